"""Each group's metrics against those of a baseline group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from polars_eval._errors import EvalError, check_option, listing
from polars_eval._inference.intervals import Intervals, Measured
from polars_eval._inference.methods import Settings
from polars_eval._inference.models import holm
from polars_eval._inputs.arguments import (
    ONE_CLASS,
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
)
from polars_eval._inputs.columns import Column, IntoColumn, one_or_more, resolve_column
from polars_eval._inputs.keys import IntoKeys, resolve_keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import resolve_measures
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import Schema, over
from polars_eval._results import GAPS
from polars_eval._statistics.basics import quietly
from polars_eval._tables.groups import with_group
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb

_DEFAULTS = ("selection_rate", "recall", "fpr", "precision")


@verb
def gaps(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    across: IntoColumn | Sequence[IntoColumn],
    baseline: object = None,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    average: Average = "auto",
    labels: IntoClasses = None,
    level: float = 0.95,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    progress: bool = True,
) -> pl.LazyFrame:
    """Compare each group with a baseline group, by difference and by ratio, with intervals.

    It measures gaps, and gives no verdict on whether they are fair.

    Args:
        across: The column whose values are the groups. A list makes a group of each combination.
            Null is a group.
        baseline: The group to compare with; for a list in `across`, a tuple. Default: the one with
            the most rows in the whole frame.
        metrics: Default: recall, fpr and precision, after selection_rate unless they are averaged
            over classes.
        id: What names an item, of which there may be several rows. Default: `row`.
        n_resamples: How many resamples to draw, for a metric whose interval needs them.
        seed: Fixes those draws.

    Returns:
        A row per metric and group, but for the baseline: the keys, the `across` columns,
        `average`, `label` (only with "none"), `metric`, `n`, `n_missing`, `estimate`, `baseline`
        (as text), `baseline_estimate`, `diff` with its `std_error`, `lower` and `upper`, `ratio`
        with its `ratio_lower` and `ratio_upper`,
        `p_value`, `p_adjusted` (Holm's, over the groups of a metric) and `method`. Undefined
        values are null.
    """
    check_option("average", average, get_args(Average))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs = Inputs.among(locals())
    schema = frame.collect_schema()
    groups = _resolve_across(schema, across, resolve_keys(schema, by, implicit=()).names, average)
    inputs = replace(inputs, by=[*one_or_more(by), *one_or_more(across)])
    chosen = _DEFAULTS if metrics is None else metrics
    measures = resolve_measures(schema, inputs, chosen, average, skip_undefined, decides=True)
    log = resolve_units(schema, inputs, measures.needs(inputs))
    request = _Request(
        Intervals(measures, settings),
        metrics is None,
        [column.name for column in groups],
        _resolve_baseline(baseline, groups),
        log.keys.schema | measures.leading(log) | GAPS.schema(),
    )
    wanted = request.intervals.wanted
    return log.keys.restore(read(frame, log, request.table, wanted, schema=request.schema))


def _resolve_across(
    schema: pl.Schema, across: object, keys: Sequence[str], average: Average
) -> list[Column]:
    columns = [resolve_column(schema, "across", item) for item in one_or_more(across)]
    if not columns:
        raise EvalError("across= is empty. Name the column whose groups are to be compared.")
    names = [*keys, *(column.name for column in columns)]
    for column in columns:
        if names.count(column.name) > 1:
            raise EvalError(f"The {column} is named twice in across= and by=. Leave one out.")
        if column.name in (*GAPS.names, "average") or (
            column.name == "label" and average == "none"
        ):
            raise EvalError(
                f"The {column} has the name of a result column. "
                f"Rename it: across={column.code}.alias('group')."
            )
    return columns


def _resolve_baseline(baseline: object, groups: Sequence[Column]) -> tuple[object, ...] | None:
    if baseline is None:
        return None
    values = tuple(one_or_more(baseline))
    if len(values) != len(groups) or any(isinstance(v, pl.Expr | pl.Series) for v in values):
        raise EvalError(
            f"baseline= takes one value for each column of across=, here "
            f"{listing(column.name for column in groups)}, but is {baseline!r}. "
            "Name a group by its value, or by a tuple of its values."
        )
    return values


@dataclass(frozen=True, eq=False)
class _Request:
    """The `across` columns are the last keys of the reading."""

    intervals: Intervals
    has_defaults: bool
    across: Sequence[str]
    baseline: tuple[object, ...] | None
    schema: Schema

    @quietly
    def table(self, reading: Reading) -> pl.DataFrame:
        if reading.groups.is_empty():
            return pl.DataFrame(schema=self.schema)
        outer, across = reading.keys[: -len(self.across)], reading.keys[-len(self.across) :]
        is_baseline, name = self._baseline(reading.groups, across)
        label = ["label"] * ("label" in self.schema)
        parts = [
            self._of_metric(own, is_baseline, [*outer, *label]) for own in self._estimates(reading)
        ]
        table = pl.concat(parts).sort("order", maintain_order=True)
        return table.with_columns(baseline=pl.lit(name)).select(list(self.schema))

    def _of_metric(
        self, own: Measured, is_baseline: pl.Series, keys: Sequence[str]
    ) -> pl.DataFrame:
        from polars_eval._inference.significance import unpaired_test
        from polars_eval._statistics.contrast import correlation_of, ratio_of

        place, level = pl.int_range(pl.len()), self.intervals.settings.level
        marks = pl.lit(is_baseline).gather(place // (len(own.cases) // len(is_baseline)))
        cases = own.cases.with_columns(a=place, b=pl.when(marks).then(place))
        cases = cases.with_columns(over(pl.col("b").min(), keys).fill_null(-1)).filter(
            pl.col("a") != pl.col("b")
        )
        a, b = cases["a"].to_numpy(), cases["b"].to_numpy()
        group, base = own.estimate.take(a), own.estimate.take(b)
        ratios = ratio_of(group, base, correlation_of(own.estimate, a, b), level)
        columns = dict(zip(("ratio", "ratio_lower", "ratio_upper"), ratios, strict=True))
        columns |= {"estimate": group.value, "baseline_estimate": base.value}
        are_plain = (group.methods == "wilson") & (base.methods == "wilson")
        return cases.with_columns(
            *pl.DataFrame(columns, nan_to_null=True), *unpaired_test(own, a, b, "auto", level)
        ).with_columns(
            metric=pl.lit(own.metric.name),
            method=pl.when(are_plain).then(pl.lit("newcombe")).otherwise("method"),
            p_adjusted=holm(pl.col("p_value"), keys),
        )

    def _estimates(self, reading: Reading) -> list[Measured]:
        measures = self.intervals.measures
        if self.has_defaults and measures.settled(reading)[0].average not in ONE_CLASS:
            measures = replace(measures, metrics=[m for m in measures.metrics if m.needs_truth])
        return replace(self.intervals, measures=measures).estimates(reading)

    def _baseline(self, sizes: pl.DataFrame, across: Sequence[str]) -> tuple[pl.Series, str]:
        """Which of the reading's groups are of the baseline, and its name."""
        totals = sizes.group_by(across).agg((pl.col("n") + pl.col("n_missing")).sum())
        totals = totals.sort(across, nulls_last=True)
        groups = totals.select(across).rows()
        chosen = self.baseline or groups[totals["n"].arg_max() or 0]
        places = [place for place, group in enumerate(groups) if all(map(_same, group, chosen))]
        if not places:
            asked, *known = (g if len(g) > 1 else g[0] for g in (chosen, *groups))
            raise EvalError(
                f"baseline={asked!r} is not a group of {listing(self.across)}. Choose from "
                f"{listing(known)}, or leave it out for the largest."
            )
        numbers = with_group(sizes.select(across), totals.select(across))["group"]
        return numbers == places[0], _text(groups[places[0]])


def _same(a: object, b: object) -> bool:
    return bool(a == b or (a != a and b != b))  # NaN is a group too


def _text(group: tuple[object, ...]) -> str:
    return ", ".join("(null)" if value is None else str(value) for value in group)
