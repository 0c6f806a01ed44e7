"""How a metric is spread over the queries."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._results import QUERY_METRICS
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._lines import panel_per_metric, points_per_line
from polars_eval.charts._marks import Chart, numbers
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._table import key_text, metric_columns
from polars_eval.charts._text import shortened
from polars_eval.charts._theme import axis

_MOST_POINTS = 100
_WEIGHT, _VALUE = pl.col("weight"), pl.col("y")


def query_metrics(
    result: Frame, *, metrics: str | Sequence[str] | None = None, **options: Unpack[Options]
) -> Chart:
    """Each model's queries from its best to its worst. The area under a line is the mean.

    A mean hides whether all queries are middling or many fail outright. Point at a line for a
    query that stands there.
    """
    frame = to_lazy(result).collect()
    queries, groups = _by_group(frame)
    table = read_for(groups, "query_metrics", options)
    chosen = table.choose(metrics)
    points = points_per_line(table, _MOST_POINTS, len(chosen))
    lines = pl.concat(
        _line(queries.with_columns(y=frame[name].cast(pl.Float64)), points).with_columns(
            metric=pl.lit(name)
        )
        for name in chosen
    )
    rows = table.long(chosen).rows.join(
        lines, on=["group", "metric"], how="left", maintain_order="left_right"
    )
    figure = panel_per_metric(table.with_rows(rows).with_metric_key(), options)
    if unjudged := frame[chosen[0]].null_count():
        figure.notes.append(f"Left out: {unjudged:,} of {len(frame):,} rows, with nothing relevant")
    layers = figure.summarise("mean", "mean", left=True)
    x = numbers("x", axis("Queries, best first", format="%", tickCount=5), domain=[0, 1], padding=6)
    y = figure.metric_axis() | {"scale": x["scale"]}
    tips = {"query": "Query", "x": "Share at least as good", "y": "Value", "mean": "Mean"}
    layers += figure.marks(x, y, tips, interpolate="step-before")
    return figure.finish(layers, "Ranking quality by query", figure.square())


def _by_group(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each row's `group`, `query` and `weight`; and the first row of each group, less its query."""
    values = {*metric_columns(frame.schema, QUERY_METRICS), "n", "n_relevant", "y_weight"}
    first = next((i for i, name in enumerate(frame.columns) if name in values), 0)
    if not first:
        raise EvalError(
            "The chart of query_metrics needs the query's column, before `n` and the metrics. Pass "
            "it the result of pe.query_metrics(...), with that column kept."
        )
    query = frame.to_series(first - 1)
    later = (c for c in frame.get_columns()[first:] if c.name not in values)
    keys = [*frame.get_columns()[: first - 1], *later]
    rows = pl.DataFrame([query.alias("query"), *(k.alias(str(i)) for i, k in enumerate(keys))])
    opening = pl.col("index").min().over(rows.columns[1:]) if keys else pl.col("index") * 0
    rows = rows.with_row_index().select(
        "query",
        opening=opening,
        weight=frame.get_column("y_weight", default=pl.lit(1.0)),
    )
    group = (pl.col("opening").rank("dense") - 1).cast(pl.UInt32)
    firsts = frame[rows["opening"].unique().sort()]
    return rows.with_columns(group=group), pl.DataFrame(c for c in firsts if c.name != query.name)


def _line(queries: pl.DataFrame, points: int) -> pl.DataFrame:
    """Steps that each end at `x`, the share of the queries that reach `y`."""
    counted = queries.filter(_VALUE.is_finite(), _WEIGHT > 0)
    total = _WEIGHT.sum().over("group")
    steps = counted.sort("group", -_VALUE, maintain_order=True).with_columns(
        x=_WEIGHT.cum_sum().over("group") / total,
        mean=(_VALUE * _WEIGHT).sum().over("group") / total,
    )
    origins = steps.unique("group", keep="first").with_columns(x=0.0)
    kept = steps.filter((pl.col("x") * points).round(6).ceil().is_last_distinct().over("group"))
    line = pl.concat([origins, kept]).sort("group", "x")
    names = pl.Series([shortened(key_text(query)) for query in line["query"]], dtype=pl.String)
    return line.select("group", "x", "y", "mean", query=names)
