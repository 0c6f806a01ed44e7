"""Estimates with their intervals as text, for a paper or a slide."""

from math import floor, log10

import polars as pl

from polars_eval._errors import EvalError, check_whole, listing
from polars_eval._results import CV_METRICS, INTERVALS, LEADERBOARD, RESULTS
from polars_eval._verb import Frame, method, to_lazy

_MOST_DIGITS = 20
_UNDEFINED = "–"


@method
def table(result: Frame, digits: int | None = None) -> pl.DataFrame:
    """Write a result of `intervals`, `cv_metrics` or `leaderboard` as text, to paste.

    Polars prints it as Markdown, and its `.style` gives HTML and LaTeX. A LazyFrame is collected.

    Args:
        digits: How many decimals to show. Default: for each metric, enough for two digits of its
            narrowest interval's width.

    Returns:
        A row per group, in the result's order: the keys, a leaderboard's `rank`, and a column per
        metric with cells like `0.812 [0.790, 0.833]`. What is undefined is a dash.
    """
    if digits is not None:
        check_whole("digits", digits, at_least=0)
        if digits > _MOST_DIGITS:
            raise EvalError(f"digits={digits} is above the limit of {_MOST_DIGITS}. Use fewer.")
    rows = to_lazy(result).collect()
    kind = next(kind for kind in RESULTS.values() if not kind.lacks(rows.schema))
    if kind not in (INTERVALS, CV_METRICS, LEADERBOARD):
        raise EvalError(
            "table takes a result of intervals, cv_metrics or leaderboard with its metric, "
            f"estimate and interval, and this frame has {listing(rows.columns)}."
        )
    keys = {c.name: list(map(_text, c)) for c in rows if c.name not in kind.names and _tells(c)}
    groups = list(zip(*keys.values(), strict=True)) or [()] * len(rows)
    distinct = list(dict.fromkeys(groups))
    columns = {name: [group[index] for group in distinct] for index, name in enumerate(keys)}
    metrics = rows["metric"].unique(maintain_order=True)
    for metric in metrics:
        at = rows["metric"].eq_missing(metric).arg_true()
        own, parts = rows[at], {}
        if kind is LEADERBOARD:
            name = "rank" if len(metrics) == 1 else f"{metric} rank"
            parts[name] = _cells(own["rank", "rank_lower", "rank_upper"], 0)
        middle = "mean" if kind is CV_METRICS else "estimate"
        parts[str(metric)] = _cells(own[middle, "lower", "upper"], digits)
        for name, texts in parts.items():
            cells = {groups[row]: text for row, text in zip(at, texts, strict=True)}
            if len(cells) < len(own):
                raise EvalError(
                    f"Several rows have the metric {metric!r} and the same keys, so they would "
                    "share a cell. Keep the columns that tell them apart, or add one."
                )
            if name in columns:
                raise EvalError(f"The key {name!r} has the name of a metric's column. Rename it.")
            columns[name] = [cells.get(group, _UNDEFINED) for group in distinct]
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def _tells(key: pl.Series) -> bool:
    """A reader needs to be told of an average over classes, and of no other."""
    return key.name != "average" or not set(key) <= {None, "binary"}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _cells(estimates: pl.DataFrame, digits: int | None) -> list[str]:
    """From a column of values, and two of their limits."""
    if digits is None:
        values, lower, upper = estimates.cast(pl.Float64)
        widths, sizes = (x.filter(x.is_finite() & (x > 0)) for x in (upper - lower, values.abs()))
        # Without any interval, the smallest value gets three digits.
        unit = min(widths, default=min(sizes, default=1) / 10)
        digits = max(0, 1 - floor(log10(unit)))
    texts = ([_UNDEFINED if x is None else f"{x:z.{digits}f}" for x in own] for own in estimates)
    return [
        value if lower == upper == _UNDEFINED else f"{value} [{lower}, {upper}]"
        for value, lower, upper in zip(*texts, strict=True)
    ]
