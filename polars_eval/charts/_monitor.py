"""A control chart: each window against the reference and its limits."""

from functools import partial
from typing import Any, Unpack

import polars as pl

from polars_eval._metrics.registry import IntoMetrics
from polars_eval._results import MONITOR
from polars_eval._verb import Frame
from polars_eval.charts._figure import SIZES
from polars_eval.charts._lines import BOUNDS, Lines, X, Y, in_pieces, points_per_line, thinned
from polars_eval.charts._marks import Chart, Layer, Spec, categories, expr, mark
from polars_eval.charts._options import Options, arrange, read_for
from polars_eval.charts._table import Table
from polars_eval.charts._text import readable
from polars_eval.charts._theme import GRID, INK, MUTED, PALETTE, PAPER, legend
from polars_eval.charts._times import (
    MOST_DOTS,
    along_time,
    bounds_as_text,
    position,
    span_note,
    time_axis,
)

_ALERT = pl.col("alert") == 1
_LIMITS = ("limit_lower", "limit_upper")
_HAS_LIMIT = pl.any_horizontal(pl.col(_LIMITS).is_not_null())
_WARNING, _FORESEEN = PALETTE[1], PALETTE[2]
_TIPS = {
    "start": "From",
    "end": "Until",
    "y": "Measured",
    **BOUNDS,
    "expected": "Expected",
    "reference_estimate": "Reference",
    "limit_lower": "Alert below",
    "limit_upper": "Alert above",
    "reason": "Reason",
    **SIZES,
}
# What each reason for an alert is called, and the shape of its ring.
_REASONS = {
    "window": ("Alert", "circle"),
    "lasting": ("Alert: lasting", "square"),
    "expected": ("Alert: expected value", "diamond"),
    "labels so far": ("Alert: labels so far", "triangle-down"),
    "missing": ("Alert: answers missing", "cross"),
}
_BLIND_SPOT = (
    "Expected values assume that a score means what it did in the reference.",
    "They follow a change in the cases, and cannot see a model that has become wrong about them.",
)


def monitor(
    result: Frame, *, metrics: IntoMetrics = None, max_points: int = 400, **options: Unpack[Options]
) -> Chart:
    """A panel per metric and group: measured and expected values, the limits, and the alerts."""
    table = read_for(result, "monitor", options, per=["metric", "end"])
    names = table.choose(metrics)
    dropped = (pl.lit(None, pl.Float64).alias(n) for n in MONITOR.names if n not in table.rows)
    reason = pl.when(_ALERT).then(pl.col("reason").cast(pl.String).fill_null("window"))
    rows = table.rows.with_columns(dropped).with_columns(reason)
    series = [along_time(rows.filter(metric=name))[0] for name in names]
    rows, points = pl.concat(series), points_per_line(table, max_points, len(names))
    drawn = pl.concat(_drawn(own, points) for own in series).with_columns(bounds_as_text())
    figure = _figure(table.with_rows(drawn).with_metric_key(), options)
    size = figure.size(*((640, 260) if len(figure.panels) == 1 else (420, 150)))
    x, y = time_axis(rows, "start", size[0]), figure.metric_axis()

    figure.notes += [*span_note(rows, "start"), " ".join([_verdict(rows), *_caveats(rows)])]
    if "psi" in names:
        figure.notes.append("PSI: how far the scores have moved from those of the reference.")
    if len(drawn) < len(rows):
        figure.notes.append(f"Thinned to {points:,} windows a line, with the alerts first")
    if rows["expected"].count():
        figure.notes += _BLIND_SPOT
    is_sparse = rows["x"].n_unique() <= MOST_DOTS
    layers = [
        *_backdrop(figure, x),
        *_limits(x),
        *figure.marks(x, y, _TIPS, dots=is_sparse),
        *_signs(figure, x, is_sparse=is_sparse),
        _key(figure),
    ]
    return figure.finish(layers, "Monitoring", size, columns=2, own_scale=figure.own_y)


def _figure(table: Table, options: Options) -> Lines:
    """Each series has its own limits, so it gets its own panel unless colours are asked for."""
    colors = [] if options.get("color") is None else arrange(table, options)[0]
    panels = [key for key in table.keys if key not in colors]
    return Lines(table, options, colors, sorted(panels, key=lambda key: key.field != "metric"))


def _drawn(rows: pl.DataFrame, points: int) -> pl.DataFrame:
    """One metric's windows, with all that the marks read."""
    is_reference = (~_HAS_LIMIT & (pl.col("alert") == 0)).fill_null(False)
    stretch = pl.struct("group", is_reference).rle_id()
    middle = (position(rows["start"]) + position(rows["end"])) / 2
    rows = rows.with_columns(y="estimate", middle=middle, shaded=is_reference, stretch=stretch)
    rows = in_pieces(rows).with_columns(
        shade_from=X.min().over("stretch"),
        shade_to=pl.min_horizontal(pl.col("middle").max().over("stretch"), X.max()),
        lone_limit=pl.len().over(pl.struct("group", _HAS_LIMIT).rle_id()) == 1,
        judged=pl.coalesce("estimate", "expected"),
    )
    # A total over the whole reference is on another scale than a window's.
    usual = pl.col("reference_estimate")
    seen = [pl.col(name) for name in ("judged", "lower", "upper", "expected", *_LIMITS)]
    seen = [pl.when(value.is_finite()).then(value) for value in seen]
    low, high = pl.min_horizontal(seen), pl.max_horizontal(seen)
    is_near = usual.is_between(low.min().over("group"), high.max().over("group"))
    rows = rows.with_columns(low=low, high=high, usual=pl.when(is_near).then(usual))
    # An alert without a value, as when all answers are missing, is drawn on the limit.
    floor = pl.coalesce(*_LIMITS, pl.col("low").min().over("group"))
    rows = rows.with_columns(ringed=pl.when(_ALERT).then(pl.coalesce("judged", floor)))
    if rows["group"].unique_counts().gt(points).any():
        rows = rows.with_row_index("place")
        alerts = rows.filter(_ALERT).filter(pl.int_range(pl.len()).over("group") < points // 2)
        shape = thinned(rows.with_columns(y="judged"), max(2, points // 2))
        rows = rows[pl.concat([shape["place"], alerts["place"]]).unique().sort()].drop("place")
    opens = pl.col("shaded") & pl.col("stretch").is_first_distinct()
    return rows.with_columns(shaded=opens).drop("skips", "middle", "stretch", "estimate")


def _verdict(rows: pl.DataFrame) -> str:
    judged = rows.filter(_HAS_LIMIT | _ALERT).drop_nulls("alert")
    alerts, windows = rows.filter(_ALERT).sort("x"), judged["x"].n_unique()
    if not windows:
        return "No window could be judged against the reference."
    among = f"of {windows:,} window{'s' * (windows > 1)} judged"
    if alerts.is_empty():
        return f"No alert in any {among}." if windows > 1 else "No alert in the one window judged."
    first = alerts.select(bounds_as_text(), "metric").row(0, named=True)
    start = first["start"].removesuffix(" 00:00:00")
    which = f" ({readable(first['metric'])})" if rows["metric"].n_unique() > 1 else ""
    return f"Alerts in {alerts['x'].n_unique():,} {among}. The first: {start}{which}."


def _caveats(rows: pl.DataFrame) -> list[str]:
    """The windows of which "no alert" says less, or nothing."""
    is_foreseen = pl.col("estimate").is_null() & pl.col("expected").is_not_null()
    kinds = {
        "Judged on expected values, for want of labels": is_foreseen & _HAS_LIMIT,
        "Lacking a value or a limit to judge by": pl.col("alert").is_null(),
    }
    counts = {text: rows.filter(kind)["x"].n_unique() for text, kind in kinds.items()}
    return [f"{text}: {count:,}." for text, count in counts.items() if count]


def _backdrop(figure: Lines, x: Spec) -> list[Layer]:
    """The reference windows, the reference's value, and each window's interval."""
    shade = {"x": x | {"field": "shade_from"}, "x2": "shade_to:Q", "color": GRID, "opacity": 0.7}
    usual = mark("line", x=x, y="usual:Q", detail="line:N", color=MUTED, strokeWidth=1)
    return [mark("rect", "datum.shaded", **shade), usual, figure.area(x, "lower", "upper")]


def _limits(x: Spec) -> list[Layer]:
    limit = partial(mark, x=x, detail="line:N", color=_WARNING, strokeWidth=1.5)
    line = partial(limit, "line", strokeDash=[5, 3])
    # A line needs two windows, and a tick shows the limit of one.
    ticks = partial(limit, "point", "datum.lone_limit", shape="stroke", size=20)
    return [marks(y=f"{name}:Q") for name in _LIMITS for marks in (line, ticks)]


def _signs(figure: Lines, x: Spec, *, is_sparse: bool) -> list[Layer]:
    """The expected values, which have a point where they stand in, and the alerts."""
    sign = partial(figure.colored, x=x, color=_FORESEEN)
    point, size = partial(sign, "point", tooltip=figure.tooltip(_TIPS)), 56 if is_sparse else 16
    shapes = {reason: shape for reason, (_, shape) in _REASONS.items()}
    ring = {"shape": expr(f"{shapes}[datum.reason]"), "color": _WARNING, "strokeWidth": 2}
    return [
        sign("line", y="expected:Q", detail="line:N", strokeWidth=1.5, strokeDash=[2, 2]),
        point("!isValid(datum.y)", y="judged:Q", shape="diamond", size=size, fill=PAPER),
        point("datum.alert == 1", y="ringed:Q", size=3 * size, **ring),
    ]


def _key(figure: Lines) -> Layer:
    """A layer without marks, whose legend names those of the others."""
    own = INK if figure.color_keys else PALETTE[0]
    entries: dict[str, tuple[str, Any, Any, pl.Expr]] = {
        "Measured, with its interval": ("circle", own, own, Y),
        "Expected from the scores": ("diamond", _FORESEEN, PAPER, pl.col("expected")),
        "Reference period": ("square", GRID, GRID, pl.when("shaded").then(True)),
        "Reference value": ("stroke", MUTED, PAPER, pl.col("usual")),
        "Limit": ("stroke", _WARNING, PAPER, pl.coalesce(_LIMITS)),
    }
    for reason, (name, shape) in _REASONS.items():
        entries[name] = (shape, _WARNING, PAPER, pl.when(reason=reason).then(True))
    shown = {name: e for name, e in entries.items() if figure.rows.select(e[3].count()).item()}
    guide = legend(None, orient="top", columns=3 if len(figure.panels) == 1 else 6, offset=8)
    channels = {
        name: categories("role", [*shown], {"range": [e[i] for e in shown.values()]}, legend=guide)
        for i, name in enumerate(("shape", "stroke", "fill"))
    }
    return mark("point", "false", opacity=1, **channels)
