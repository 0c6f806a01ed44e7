"""One group's rows in two periods, with a loss for each whose means differ as the metric does."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csc_array
from scipy.special import roots_sh_legendre

from polars_eval._arrays import Array
from polars_eval._inference.sample import Sample
from polars_eval._metrics.metric import Metric
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Clusters, Design, Spread
from polars_eval._tables.kernel.threads import in_blocks
from polars_eval._verbs.diagnose.segments.bins import Bins
from polars_eval._verbs.diagnose.segments.subset_metrics import refuse_totals, row_values, slopes_of

_NODES = (2, 4, 8, 16)  # two are exact for an AUC whose classes keep their shares
_PRECISION = 1e-3  # of the change, or of its standard error
_ROWS_FOR_A_BIN = 50  # with fewer, the weights follow a feature's coarse bins
_MOST_SWEEPS = 50


class Periods:
    """From a sample whose groups are the reference and the others.

    Attributes:
        values: The metric in each period.
        weight: Each row's, summing to 1 in its period.
        loss: Each row's, less the mean of its period.
    """

    def __init__(self, metric: Metric, sample: Sample) -> None:
        own, self.period = sample.design, sample.design.group.astype(np.uint8)
        importance = (1 if own.importance is None else own.importance) / own.by_row(own.total)
        clusters = Clusters.of(sample.rows, 1) if "cluster" in sample.rows else None
        group = np.zeros(len(self.period), np.uint8)
        self.design = Design(group, 1, own.n, importance, clusters, self.period > 0)
        self.importance, self.weight = (
            importance,
            importance if own.n is None else importance * own.n,
        )
        if metric.is_mean_of_rows(sample.evaluator.log, sample.evaluator.how.average):
            loss = row_values(sample.evaluator, metric, sample.rows)
            self.values = np.where(own.total > 0, self.means(loss), np.nan)
        else:
            if metric.ranking is None:
                refuse_totals(metric, sample)
            self.values = sample.values(metric)
            is_defined = np.isfinite(self.values).all()
            loss = self._along_the_path(metric, sample) if is_defined else self.weight * np.nan
        self.change = float(self.values[1] - self.values[0])
        self.loss = loss - self.means(loss).take(self.period)

    def means(self, values: Array) -> Array:
        return add_up(self.period, 2, values, self.weight)

    def _along_the_path(self, metric: Metric, sample: Sample) -> Array:
        """Each row's influence, averaged while the weight moves from one period to the other."""
        rows = sample.rows.drop("cluster", strict=False).with_columns(group=pl.lit(0, pl.UInt32))
        change = self.values[1] - self.values[0]
        for count in _NODES:
            loss = np.zeros(len(rows))
            for place, share in zip(*roots_sh_legendre(count), strict=True):
                weights = self.importance * np.array([1 - place, place]).take(self.period)
                mixed = Sample(sample.evaluator, rows.with_columns(importance=weights), 1)
                loss += share * slopes_of(metric, mixed)
            scale = max(abs(change), self.spread(loss).variance[0] ** 0.5)
            if not abs(np.diff(self.means(loss))[0] - change) > _PRECISION * scale:
                break
        return loss

    def tally(
        self, features: Sequence[Bins], tilt: Array, rows: Array | None = None
    ) -> list[Array]:
        """For each feature, by period and bin: Σw, Σw·loss, and the sums of their squares."""

        def of_block(block: slice) -> list[Array]:
            own = block if rows is None else rows[block]
            weight, loss = self.weight[own] * tilt[own], self.loss[own]
            squares = weight * tilt[own] * self.importance[own]
            lines = np.column_stack([weight, weight * loss, squares, squares * loss**2])
            ones, starts = np.ones(len(loss)), np.arange(len(loss) + 1, dtype=np.int32)
            slots = ((2 * b.codes[own] + self.period[own], 2 * b.size) for b in features)
            # One pass for all four sums, where bincount would take four.
            return [csc_array((ones, s, starts), (size, len(s))) @ lines for s, size in slots]

        blocks = in_blocks(of_block, len(self.loss if rows is None else rows))
        return [np.sum(own, axis=0).reshape(-1, 2, 4).T for own in zip(*blocks, strict=True)]

    def contrast(
        self, values: Array, cell: Array, signs: Array, tilt: Array | float = 1
    ) -> tuple[float, Array]:
        """The cells' means summed with these signs, and its derivatives by the rows' weights."""
        weight = self.weight * tilt
        totals = add_up(cell, len(signs), weight).clip(1e-300)
        means = add_up(cell, len(signs), weight, values) / totals
        return signs @ means, (values - means.take(cell)) * (signs / totals).take(cell) * tilt

    def spread(self, slopes: Array) -> Spread:
        return self.design.spread(self.design.influence(slopes))


class Overlap:
    """Weights under which both periods have the same mix of some features.

    With e the chance that a row with its bins is current, additive on the logit scale, a reference
    row weighs e and a current one 1 − e: Cai, Namkoong and Yadlowsky's shared distribution.

    Attributes:
        tilt: That factor, scaled so that each period still weighs 1.
    """

    def __init__(self, periods: Periods, features: Sequence[Bins]) -> None:
        self._periods, rows = periods, periods.design.rows[0]
        self._codes = [
            bins.codes if rows >= _ROWS_FOR_A_BIN * bins.size else bins.coarse_codes
            for bins in features
        ]
        self._logits = [np.zeros(int(codes.max()) + 1) for codes in self._codes]
        self._odds = np.ones(len(periods.loss))  # of a row's own period
        for _ in range(_MOST_SWEEPS):
            gaps = [
                self._balance(*own, 1e-3 / rows)
                for own in zip(self._codes, self._logits, strict=True)
            ]
            if max(gaps, default=0) < 0.1 / rows**0.5:  # a tenth of sampling's own
                break
        self.tilt = 1 / (1 + self._odds)
        self._totals = periods.means(self.tilt)
        self.tilt /= self._totals.take(periods.period)

    def _balance(self, codes: Array, logits: Array, prior: float) -> float:
        """One Newton step for one feature. The `prior` keeps a bin of one period finite."""
        periods, odds = self._periods, self._odds

        def slots(block: slice) -> Array:
            return np.asarray(2 * codes[block].astype(np.intp) + periods.period[block])

        def weigh(block: slice) -> Array:
            weight = periods.weight[block] / (1 + odds[block])
            return np.bincount(slots(block), weight, 2 * len(logits))

        def move(block: slice) -> None:
            odds[block] *= factors.take(slots(block))

        before, after = np.sum(in_blocks(weigh, len(odds)), axis=0).reshape(-1, 2).T
        ratio = (after + prior) / (before + prior)
        factors = np.column_stack([1 / ratio, ratio]).ravel()
        in_blocks(move, len(odds))
        logits += np.log(ratio)
        return float(np.abs(after - before).sum())

    def mix(self, feature: int) -> tuple[float, Array]:
        """A feature's part of what the weights take out of the change, and its derivatives.

        Along the path from equal weights to these, each logit moves a row by its share of the sum.
        """
        periods, codes, size = self._periods, self._codes[feature], len(self._logits[feature])
        moved = self._rate * self._logits[feature].take(codes)
        sums = add_up(codes, size, periods.weight, periods.loss)
        usual = (sums / add_up(codes, size, periods.weight)).take(codes)
        _, slopes = periods.contrast(usual, periods.period, np.array([-1, 1]))
        slopes += (periods.loss - usual) * (moved - periods.means(moved).take(periods.period))
        return float(periods.means(moved * periods.loss).sum()), slopes

    @cached_property
    def _rate(self) -> Array:
        """The mean slope of the logistic curve between 0 and each row's logit."""
        logit = np.abs(np.log(self._odds)).clip(1e-9)
        return np.asarray(
            np.tanh(logit / 2) / (2 * logit) / self._totals.take(self._periods.period)
        )
