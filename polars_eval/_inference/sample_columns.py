"""What the one read must gather, so that a `Sample` can be made of it."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal

import polars as pl

from polars_eval._inputs.arguments import Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Metric
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reductions import Reduction, Sums, Total


def role_of(metric: Metric) -> Literal["labels", "scores"]:
    """Which distinct rows it reads: those of "labels", or of "scores" and numbers."""
    needs = metric.needs(["auto"])
    return "labels" if needs.labels and not needs.prices else "scores"


def sample_columns(log: Log, role: str) -> list[str]:
    """The role "held" serves both."""
    has_pred = log.decision is not None and (role != "scores" or log.classes is None)
    scores = [] if role == "labels" else log.score_columns
    return ["truth", *["pred"] * has_pred, *scores, *design_columns(log)]


def wanted_for(log: Log, roles: Collection[str], given: Wanted, *, resampled: bool) -> Wanted:
    """What the samples of these roles need besides what is `given` for the estimates."""
    if log.multilabel:
        return Wanted(rows=True)
    columns, sums, holds = {role: sample_columns(log, role) for role in roles}, {}, given.rows
    if "labels" in roles and not log.has("cluster") and not (resampled and log.has("importance")):
        del columns["labels"]  # the cells will do
        if log.has("importance"):
            squares = Total("sum", pl.col("importance").cast(pl.Float64) * pl.col("weight"))
            sums["squares"] = Sums({"squares": squares}, ["truth", "pred"])
    if "scores" in roles and log.scoring == "matrix":
        # Rows of many scores are hardly ever equal, so there is no point in merging them.
        holds |= resampled or _reads_matrix(given)
        columns["scores"].remove("scores")
    elif "scores" in roles:
        holds |= not resampled and not log.low_memory
    n = pl.col("count").cast(pl.Int64, strict=False) if log.counted else ~pl.col("missing")
    if not holds:
        sums |= {
            role: Sums({"n": Total("sum", n.cast(pl.Int64))}, by) for role, by in columns.items()
        }
    return Wanted(sums, rows=holds)


def _reads_matrix(wanted: Wanted) -> bool:
    """If not, a few numbers of each row say all that the metrics need of its scores."""
    return any(
        not sums.is_plain
        or any("scores" in t.values.meta.root_names() for t in sums.totals.values())
        for sums in wanted.sums.values()
    )


def row_count(log: Log) -> pl.Expr:
    """`n`: how many rows each row stands for. One whose count is null is one missing row."""
    if not log.counted:
        return pl.repeat(1, pl.len(), dtype=pl.Int64).alias("n")
    return pl.col("count").cast(pl.Int64, strict=False).fill_null(1).alias("n")


def has_weight(columns: Sequence[str]) -> pl.Expr:
    """Whether a row is evidence at all."""
    return pl.all_horizontal(pl.col(name) > 0 for name in ("n", "importance") if name in columns)


def design_columns(log: Log) -> list[str]:
    """Which of `importance` and `cluster` the rows have."""
    return [name for name in ("importance", "cluster") if log.has(name)]


def unread_by(metric: Metric, log: Log) -> frozenset[str]:
    """The outcomes that only other metrics of the call read, which must not change its draws."""
    needs = metric.needs(["auto"])
    unread = set(log.value_columns if needs.scores else log.score_columns)
    if not (needs.labels or needs.numbers):
        unread |= {"pred", "predicted"}
    if not metric.needs_truth:
        unread |= {"truth", "actual"}
    return frozenset(unread - {*needs.values, *needs.prices})


def is_resampled(metric: Metric, log: Log, average: Average) -> bool:
    """Whether its default interval draws resamples, at least in a small group."""
    if metric.is_mean_of_rows(log, average):
        return False
    if metric.ranking is not None:
        return average == "micro"
    return (
        average not in ("binary", "none")
        if role_of(metric) == "labels"
        else log.classes is not None
    )


def outcome_columns(log: Log) -> list[str]:
    """What the metrics read of each model."""
    numbers = log.score_columns if log.judges_scores else log.value_columns
    return [*numbers, *["pred"] * (log.decision is not None)]


def joint_rows(log: Log, source: pl.LazyFrame, extra: Sequence[str] = ()) -> pl.LazyFrame:
    """Of models in columns: what belongs to the row, and each model's own, as `0:pred`."""
    own = {
        f"{index}:{name}": model.columns[name]
        for index, model in enumerate(log.models)
        for name in ("missing", *outcome_columns(log))
    }
    design = {name: log.models[0].columns[name] for name in design_columns(log)}
    return source.select(*log.row_keys, "truth", *extra, row_count(log), **design, **own)


def merged_rows(log: Log) -> Reduction:
    """`joint_rows` with equal ones as one, which pays where they hold only labels."""
    return Reduction(_merge, {"n": "sum"}).after(partial(joint_rows, log))


def _merge(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.group_by(pl.exclude("n")).agg(pl.col("n").sum())
