"""Metrics of a ranking for each query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_eval._errors import EvalError, as_number, check_size
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, IntoScores, Needs
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import (
    Column,
    IntoColumn,
    is_text,
    named,
    one_or_more,
    resolve_column,
)
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import CLEANING, look_alikes
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.scores import as_float, cast
from polars_eval._plans import in_order, join, over, run
from polars_eval._results import QUERY_METRICS
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import Frame, verb
from polars_eval._verbs.measure.queries.judgments import Judgments, place, resolve_judgments
from polars_eval._verbs.measure.queries.names import QueryMetric, resolve_query_metrics


@verb
def query_metrics(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    query: IntoColumn = "query",
    item: IntoColumn | None = None,
    judgments: Frame | None = None,
    by: IntoKeys = None,
    metrics: str | Sequence[str] | None = None,
    relevant_from: float | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Judge how each query's items are ranked, as trec_eval does.

    Tied scores get their expected value, so the order of the rows never matters. It holds the rows
    in memory. For the mean over the queries, pass the result to `intervals` or `compare` with a
    metric like `pe.mean("ndcg_at_10")`.

    Args:
        truth: An item's gain. Above 0 is relevant, and null is not judged, which counts as 0.
        score: Higher ranks first; a list compares models. Null is not retrieved.
        query: What the items are ranked for: a search, or a user.
        item: What is ranked. An item that a query has twice raises.
        judgments: A frame of the query, the item and the truth. The log then needs no truth,
            relevant items that it lacks count, and a judged query that a model skipped scores 0.
        metrics: "ndcg", "reciprocal_rank", "average_precision", "recall" and "hit", each alone or
            down to a rank, as in "ndcg_at_10"; "p_at_10", for any rank; and "pass_at_5", the chance
            that one of 5 samples of a task is right, which needs no score.
        relevant_from: The least gain that is relevant, as trec_eval's `-l`. NDCG keeps the gains.
        weight: A query's weight, the same on all its rows. Default: `y_weight`, of the judgments or
            else of the log. It passes to the result as `y_weight`.

    Returns:
        A row per query: the keys, the query, `n` (items retrieved), `n_relevant` and the metrics,
        by default `ndcg_at_10`, `reciprocal_rank`, `average_precision`, `p_at_10` and
        `recall_at_100`. They are 0 for a query with nothing relevant, and null for one without any
        judgment.
    """
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    chosen = resolve_query_metrics(metrics)
    if relevant_from is not None and not as_number(relevant_from) > 0:
        raise EvalError(f"relevant_from={relevant_from!r} must be a grade above 0, such as 2.")
    if score is None and all(metric.kind == "pass" for metric in chosen):
        inputs = replace(inputs, score=pl.lit(0.0))
    if judgments is not None and item is None:
        raise EvalError(
            "judgments= are matched by the query and the item. Name its column in item=."
        )
    given = {"query": query} | ({} if item is None else {"item": item})
    ids = {name: resolve_column(schema, name, value) for name, value in given.items()}
    if judgments is not None and ids["item"].dtype == pl.Enum:  # it may lack what nobody retrieved
        ids["item"] = cast(ids["item"], pl.String())
    log = _resolve_log(schema, inputs, ids, has_truth=judgments is None)
    judged = None if judgments is None else resolve_judgments(judgments, truth, given, log, ids)
    least = relevant_from and as_number(relevant_from)
    ranking, keys = _Ranking(log, ids, judged, chosen, least), log.keys.plus(ids["query"])
    columns = keys.schema | ranking.columns
    return keys.restore(read(frame, log, ranking.table, Wanted(rows=True), schema=columns))


def _resolve_log(
    schema: pl.Schema, inputs: Inputs, ids: dict[str, Column], *, has_truth: bool
) -> Log:
    """The truth is read as `gain`, since it is no class."""
    for value in one_or_more("y_score" if inputs.score is None else inputs.score):
        if isinstance(value, Mapping) or resolve_column(schema, "score", value).dtype.is_nested():
            raise EvalError(
                "query_metrics takes a row for each query and item, with one score. If a row holds "
                "a query's lists, explode() them first."
            )
    extra, found = dict(ids), []
    for name, column in ids.items():
        found += [_no_nulls(name, str(column)), *checks.no_nan(replace(column, expr=pl.col(name)))]
    if has_truth:
        extra["gain"] = as_float(resolve_column(schema, "truth", inputs.truth))
        found += checks.finite(replace(extra["gain"], expr=pl.col("gain")))
    needs = Needs(scores="query_metrics", without_truth="all")
    log = resolve_log(
        schema,
        replace(inputs, truth=pl.lit(None), paired=False),
        needs,
        extra=extra,
        extra_checks=found,
    )
    if ids["query"].name in log.keys.names:
        raise EvalError(f"The {ids['query']} is also in by=. Leave it out of by=.")
    return log.with_checks(_no_nulls("count", "count column")) if log.counted else log


def _no_nulls(name: str, what: str) -> Check:
    """The result has no `n_missing` to count such rows in."""
    fix = "Fill those rows in, or drop them."
    return Check(pl.col(name).is_null(), "sum", 0, f"The {what} is null", fix)


@dataclass(frozen=True, eq=False)
class _Ranking:
    log: Log
    ids: dict[str, Column]
    judgments: Judgments | None
    metrics: Sequence[QueryMetric]
    relevant_from: float | None

    @property
    def columns(self) -> dict[str, pl.DataType]:
        names = [*["y_weight"] * self._is_weighted, *(m.name for m in self.metrics)]
        return QUERY_METRICS.schema() | dict.fromkeys(names, pl.Float64())

    @property
    def _is_weighted(self) -> bool:
        return self.log.has("importance") or bool(self.judgments and self.judgments.is_weighted)

    def table(self, reading: Reading) -> pl.DataFrame:
        from polars_eval._verbs.measure.queries.sums import Queries, value_of

        log, judgments, source = self.log, self.judgments, reading.source
        assert source is not None
        judged = None if judgments is None else judgments.read()
        self._require_one_spelling(run(source.select(list(self.ids))), judged)
        found = pl.concat(
            self._of_model(run(model.rows(source)), judged).with_columns(log.model_key(model))
            for model in log.models
        )
        table = found.lazy()
        if judgments is not None and judged is not None:
            queries = Queries(judged, judgments.keys, self.relevant_from)
            columns = queries.most(self.metrics)
            if judgments.is_weighted:
                columns["judged_weight"] = queries.weights("y_weight", self.ids["query"].name)
            table = judgments.with_skipped(found, judged, log).lazy()
            table = join(table, queries.table(columns).lazy().fill_nan(None), judgments.keys)
            if self._is_weighted:  # a skipped query weighs what it does for the other models
                weight = pl.coalesce(pl.col("^(judged|y)_weight$"))
                table = table.with_columns(
                    y_weight=weight.fill_null(over(weight.max(), judgments.keys))
                )
        keys = [*log.keys.ids, "query"]
        values = in_order(table, keys).with_columns(
            pl.col("n", "n_relevant").fill_null(0).cast(pl.Int64), *map(value_of, self.metrics)
        )
        result = run(values.select(*keys, *self.columns))
        has_value = pl.any_horizontal(named(metric.name).is_not_null() for metric in self.metrics)
        is_unweighted = pl.col("y_weight").is_null() & has_value
        if self._is_weighted and len(unweighted := result.filter(is_unweighted)):
            raise EvalError(
                f"There is no weight for {place({'query': self.ids['query']}, unweighted)}, so a "
                "mean of the result would leave that query out, even where it scores 0. Give every "
                "query a weight, in the log or in a column y_weight of judgments=."
            )
        return result.rename({"query": f"key_{len(keys) - 1}"})

    def _of_model(self, rows: pl.DataFrame, judged: pl.DataFrame | None) -> pl.DataFrame:
        from polars_eval._verbs.measure.queries.sums import Queries

        log = self.log
        if log.counted:
            check_size(int(rows["count"].cast(pl.Float64).sum()), "The counts", "Rank fewer items.")
            copies = pl.int_range(pl.len()).repeat_by(pl.col("count").cast(pl.UInt32))
            rows = rows[rows.select(copies.explode(empty_as_null=False)).to_series()]
        if self.judgments is not None and judged is not None:
            rows = self.judgments.graded(rows, judged)
            if len(rows) and not rows["gain"].count():
                raise EvalError(
                    "No retrieved item is in judgments=, so every metric would be 0 or null. "
                    f"Check that both frames spell the {self.ids['query']} and the "
                    f"{self.ids['item']} alike.",
                )
        else:
            self._require_whole_judgments(rows)
        rows = rows.with_columns(pl.col("gain").clip(0))
        queries = Queries(rows, [*log.row_keys, "query"], self.relevant_from)
        if "item" in self.ids and len(twice := queries.repeated_item()):
            keys = dict(zip(log.row_keys, log.keys.columns[log.side_by_side :], strict=True))
            raise EvalError(
                f"The log has {place(keys | self.ids, twice)} twice, so the item would count "
                "twice. Keep its best row, as with sort(score, descending=True).unique([query, "
                'item], keep="first"), or name the column that tells the runs apart in by=.'
            )
        columns = queries.found(self.metrics)
        if judged is None:
            columns |= queries.most(self.metrics)
        if log.has("importance"):
            columns["y_weight"] = queries.weights("importance", self.ids["query"].name)
        return queries.table(columns).with_columns(pl.col("^y_weight$").fill_nan(None))

    def _require_one_spelling(self, rows: pl.DataFrame, judged: pl.DataFrame | None) -> None:
        for name, column in self.ids.items():
            values = rows[name] if judged is None else pl.concat([rows[name], judged[name]])
            if is_text(column.dtype) and (alike := look_alikes(values)):
                raise EvalError(
                    f"{alike[0]!a} and {alike[1]!a} in the {column} look alike, but would count "
                    f"apart. To join them, pass {column.code}{CLEANING}, or number them to keep "
                    "them apart."
                )

    def _require_whole_judgments(self, rows: pl.DataFrame) -> None:
        """A run that was left-joined to its judgments has lost the items that it missed."""
        sampled = [metric.name for metric in self.metrics if metric.kind == "pass"]
        if sampled and (ungraded := rows["gain"].null_count()):
            raise EvalError(
                f"{sampled[0]} needs a grade for every sample, and the truth is null in "
                f"{ungraded:,} rows. Count them as wrong with fill_null(0), or drop them."
            )
        gain = rows["gain"]
        if sampled and self.relevant_from is None and gain.is_between(0, 1, "none").any():
            raise EvalError(
                f"{sampled[0]} would count any partial credit in the truth as a pass. Name the "
                "least grade that passes, as in relevant_from=1."
            )
        needy = [m.name for m in self.metrics if m.kind in ("ndcg", "recall", "average_precision")]
        if needy and 0 < rows["gain"].count() < len(rows) and not rows["score"].has_nulls():
            raise EvalError(
                f"{needy[0]} needs all relevant items, but some truths are null and no score is, "
                "as when a run is left-joined to its judgments. Pass those in judgments=. If the "
                "log does hold every relevant item, pass the truth with fill_null(0)."
            )
