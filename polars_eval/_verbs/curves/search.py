"""From a sweep to its best row, and to what that choice achieves on other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_eval._plans import aggregate, join, over, run
from polars_eval._statistics.basics import quietly
from polars_eval._tables.counts import COUNT_COLUMNS, Counts
from polars_eval._tables.sweep import SQUARES
from polars_eval._verbs.curves.costs import Costs
from polars_eval._verbs.curves.goals import TIE, Goal
from polars_eval._verbs.curves.thresholds import with_nothing_flagged, with_totals

_SWEPT = ("tp", "fp", "positives", "negatives")
_TP, _FP, _POSITIVES, _NEGATIVES = map(pl.col, _SWEPT)
# The folds of `held_out` choose among so many steps of the recall and of the false positive rate.
_RECALL_STEPS, _FPR_STEPS = 192, 64
# With a level, so many candidates are tested for each e-fold of rows from either end.
_STEPS_PER_FOLD = 256


@dataclass(frozen=True, eq=False)
class ThresholdSearch:
    """What `best_threshold` was asked.

    Attributes:
        values: The result's columns, over a costed sweep.
        sums: The sweep's running columns, with whether each is of positives.
        split: The key of that name.
    """

    aim: Goal
    limits: Sequence[Goal]
    level: float | None
    costs: Costs
    values: Mapping[str, pl.Expr]
    sums: Mapping[str, bool]
    split: str | None

    def build(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """Each sweep's best row, if it has one."""
        from polars_eval._verbs.curves.held_out import cross_validated

        short = run(self._shortlist(table, keys))
        best = self._best(short.lazy(), keys)
        pooled = with_totals(cross_validated(short, keys, self.sums, self._best), keys, self.costs)
        pooled = aggregate(pooled, keys, [self.values[self.aim.name].first().alias("held_out")])
        if self.split is not None:
            whole = with_nothing_flagged(with_totals(table, keys, self.costs), keys, self.costs)
            best = _at_the_chosen(whole, best, keys, self.split)
        chose = pl.lit(True) if self.split is None else pl.col("chose")
        return join(best, pooled, keys).select(
            *keys,
            "threshold",
            *(value.alias(name) for name, value in self.values.items()),
            held_out=pl.when(chose).then("held_out").otherwise(self.values[self.aim.name]),
        )

    def _shortlist(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """The best rows and a grid, which spares the copies of a long sweep."""
        if self.level is None:
            rates = (_TP, _POSITIVES, _RECALL_STEPS), (_FP, _NEGATIVES, _FPR_STEPS)
            up, more = (
                (part * (steps / whole)).cast(pl.Int16, strict=False)
                for part, whole, steps in rates
            )
            step, is_best = up.fill_null(0) + more.fill_null(0), over(_is_best(), keys)
        else:  # the tests hold only for candidates that the labels had no say in
            ends = pl.int_range(pl.len()), pl.int_range(pl.len(), 0, -1)
            up, down = ((end.log1p() * _STEPS_PER_FOLD).floor() for end in ends)
            step, is_best = over(up - down, keys), pl.lit(False)
        is_kept = step.ne_missing(step.shift()) | ((_TP >= _POSITIVES) & (_FP >= _NEGATIVES))
        columns = [name for name in table.collect_schema() if name not in _SWEPT]
        table = table.with_columns(pl.col(_SWEPT).name.prefix("swept_"), is_kept=is_kept)
        table = with_totals(table, keys, self.costs).with_columns(merit=self._merit)
        kept = table.filter(pl.col("is_kept") | is_best)
        return kept.select(*columns, **{name: f"swept_{name}" for name in _SWEPT})

    @property
    def _merit(self) -> pl.Expr:
        merit = self.aim.of(self.values)
        met = [limit.is_met(self.values) for limit in self.limits]
        return pl.when(met).then(merit) if met else merit

    def _best(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        table = with_nothing_flagged(with_totals(table, keys, self.costs), keys, self.costs)
        table = table.with_columns(merit=self._merit)
        if self.level is not None:
            table = self._assured(run(table), keys, 1 - self.level).lazy()
        best = table.filter(over(_is_best(), keys))
        return best.unique(keys, keep="first") if keys else best.head(1)

    @quietly
    def _assured(self, table: pl.DataFrame, keys: Sequence[str], alpha: float) -> pl.DataFrame:
        """The rows at which the limits on proportions hold, all with that one risk."""
        import numpy as np

        from polars_eval._statistics.learn_then_test import holds

        limits = [limit for limit in self.limits if limit.trials(COUNT_COLUMNS) is not None]
        starts = table.select(over(pl.int_range(pl.len()), keys) == 0).to_series().arg_true()
        is_assured = np.ones(len(table), bool)
        for limit in limits if len(table) else ():
            share, bound = limit.of(self.values) + (not limit.high), limit.bound
            columns = table.select(
                share=share, trials=_trials(limit, table, keys), flagged=_TP + _FP
            ).to_numpy()
            each = (own.T for own in np.split(columns, starts[1:].to_list()))
            test = partial(
                holds, bound=bound if limit.high else 1 - bound, alpha=alpha / len(limits)
            )
            is_assured &= np.concatenate([test(*own) for own in each])
        return table.filter(is_assured)


def _trials(limit: Goal, table: pl.DataFrame, keys: Sequence[str]) -> pl.Expr:
    """With weights, their effective number."""
    trials = limit.trials(COUNT_COLUMNS)
    assert trials is not None
    if SQUARES[0] not in table:
        return trials
    tp, fp = (pl.when(_TP + _FP > 0).then(name).otherwise(0.0) for name in SQUARES)
    squares = limit.trials(Counts(tp, fp, over(tp.last(), keys) - tp, over(fp.last(), keys) - fp))
    assert squares is not None
    return (trials * (trials / squares)).fill_nan(0)


def _at_the_chosen(
    table: pl.LazyFrame, best: pl.LazyFrame, keys: Sequence[str], split: str
) -> pl.LazyFrame:
    """Each split's row at the threshold that is best for the rows which may choose."""
    others, part = [key for key in keys if key != split], pl.col(split).cast(pl.String)
    splits = table.select(keys).unique().filter(part != "test")
    choosers = splits.filter(part == over(part.max(), others))  # "validation" sorts after "train"
    chosen = join(choosers, best, keys, "inner").select(*others, chosen="threshold", chooser=split)
    flagged = join(table, chosen, others, "inner").filter(pl.col("threshold") >= pl.col("chosen"))
    return flagged.unique(keys, keep="last").with_columns(
        threshold="chosen", chose=pl.col(split) == pl.col("chooser")
    )


def _is_best() -> pl.Expr:
    merit = pl.col("merit")
    best = merit.max()
    # A best value of 0 may be the difference of larger ones, and carry their rounding.
    scale = best.abs() + merit.min().abs().clip(upper_bound=1)
    return merit >= pl.when(best.is_finite()).then(best - TIE * scale).otherwise(best)
