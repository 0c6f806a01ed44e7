"""The kind of metric that sums something over the rows' outcomes and scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Self

import polars as pl

from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import Average, Needs
from polars_eval._inputs.log import Log
from polars_eval._metrics.calibration_fits.declared import noise_interval
from polars_eval._metrics.kinds.scored import Scope, ScoreMetric
from polars_eval._metrics.metric import Metric, OwnInterval
from polars_eval._plans import aggregate
from polars_eval._tables.against_rest import every_class_against_rest, in_class_order
from polars_eval._tables.bins import FixedBins
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._tables.row_sums import ClassScores, Rows, TracedRows


@dataclass(frozen=True, eq=False, repr=False)
class ProbabilityMetric(ScoreMetric):
    """A formula over the rows' outcomes and scores.

    Attributes:
        formula: For one class against the rest, if it has such a value.
        all_classes: What replaces averaging: a row's value from its scores for all classes.
        any_scale: Whether scores outside [0, 1] will do.
        unit_sum: Whether a row of scores that sums to more than 1 is refused.
        bins: If it is a calibration error in bins of equal width, their number.
    """

    formula: Callable[[Rows], pl.Expr] | None
    _: KW_ONLY
    all_classes: Callable[[ClassScores], pl.Expr] | None = None
    any_scale: bool = False
    unit_sum: bool = False
    bins: int | None = None

    @property
    def kind(self) -> type[Metric]:
        return ProbabilityMetric  # whose subclasses share its tables

    @property
    def per_class(self) -> bool:
        return self.formula is not None

    @property
    def overall(self) -> bool:
        return self.all_classes is not None

    def needs(self, averages: Sequence[Average]) -> Needs:
        together = any(average != "none" for average in averages)
        per_row = self.all_classes(ClassScores.of_columns(2)) if self.all_classes else pl.lit(0)
        return super().needs(averages) | Needs(
            probabilities=None if self.any_scale else self.name,
            matrix=None if self.per_class else self.name,
            all_classes=not self.per_class,
            unit_sum=self.name if together and self.unit_sum else None,
            per_row=frozenset(per_row.meta.root_names()),
        )

    def scope(self, log: Log, average: Average) -> Scope | None:
        scope = super().scope(log, average)
        if not self.needs_truth and scope != "positive" and average != "none":
            return None  # exclusive classes' scores sum to 1 whatever the model does
        # Two columns need not sum to 1, so the negative class's own score counts too.
        has_both = log.scoring == "matrix" and log.n_scored == 2
        return "overall" if scope == "positive" and self.overall and has_both else scope

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        totals: dict[str, dict[str, Total]] = {}
        for name, metric in metrics.items():
            for scope in filter(None, (metric.scope(log, average) for average in averages)):
                rows, _ = metric._traced(log, scope, name)
                totals.setdefault(_table(scope), {}).update(rows.totals)
        sums = {table: Sums(own) for table, own in totals.items()}
        if "classes" in sums:
            prepare = partial(every_class_against_rest, log)
            sums["classes"] = Sums(totals["classes"], ["class"], prepare, log.n_scored)
        return Wanted(sums)

    @classmethod
    def values(
        cls, reading: Reading, metrics: Mapping[str, Self], scope: Scope, average: Average
    ) -> pl.LazyFrame:
        sums = reading.sums[_table(scope)]
        if _table(scope) == "classes":
            sums = reading.among_chosen(in_class_order(reading, sums))
        values = (m._traced(reading.log, scope, name)[1].alias(name) for name, m in metrics.items())
        return aggregate(sums, [*reading.keys, *["class"] * (scope == "classes")], values)

    def expression(self, call: Call) -> pl.Expr | None:
        return self.formula and call.of_rows(self.formula, call.is_positive, call.column("score"))

    def own_interval(self, log: Log, average: Average) -> OwnInterval | None:
        scope = self.scope(log, average)
        if self.bins is None or scope is None or scope == "overall" or scope == "rows":
            return super().own_interval(log, average)
        return noise_interval(FixedBins.uniform(self.bins), scope, log, average)

    def _traced(self, log: Log, scope: Scope, name: str) -> tuple[TracedRows, pl.Expr]:
        """The totals that it asks for, and its value from their table."""
        outcome, score = pl.col("is_positive"), pl.col("score")
        if scope == "positive":
            outcome, score = log.is_positive, log.positive_score
        rows = TracedRows(outcome.cast(pl.Float64), score.cast(pl.Float64), log.weight, prefix=name)
        if scope == "overall":
            assert self.all_classes is not None
            return rows, rows.mean(self.all_classes(ClassScores.of_columns(log.n_scored)))
        assert self.formula is not None
        return rows, self.formula(rows)


@dataclass(frozen=True, eq=False, repr=False)
class ScoreLoss(ProbabilityMetric):
    """A mean over rows that can also be taken of each class against the rest.

    Attributes:
        loss: From a row's outcome, 1 or 0, and its probability to its loss.
    """

    formula: Callable[[Rows], pl.Expr] = field(init=False)
    loss: Callable[[pl.Expr, pl.Expr], pl.Expr]
    _: KW_ONLY
    higher_is_better: bool | None = False
    is_row_mean: bool = True
    unit_sum: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "formula", partial(_mean, self.loss))

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        if self.all_classes is not None and self.scope(log, average) == "overall":
            return self.all_classes(ClassScores.of_columns(log.n_scored))
        return self.loss(log.is_positive.cast(pl.Float64), log.positive_score.cast(pl.Float64))


def _mean(loss: Callable[[pl.Expr, pl.Expr], pl.Expr], rows: Rows) -> pl.Expr:
    return rows.mean(loss(rows.truth, rows.pred))


def _table(scope: Scope) -> str:
    """Sums by class serve their pool too."""
    return "classes" if scope == "pooled" else scope
