"""The features whose mix changed a metric, and the segments in which the model changed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import inf, log, nan
from typing import Any

import numpy as np
import polars as pl
from scipy.special import log_ndtr, stdtr

from polars_eval._arrays import Array
from polars_eval._inference.sample import Sample
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._results import EXPLAIN_CHANGE
from polars_eval._statistics.basics import fewest_units, quietly
from polars_eval._statistics.contrast import t_test
from polars_eval._statistics.families import ROUNDING
from polars_eval._tables.reading import Reading
from polars_eval._verbs.diagnose.change.periods import Overlap, Periods
from polars_eval._verbs.diagnose.explain_change import Request
from polars_eval._verbs.diagnose.reference import require_both_periods
from polars_eval._verbs.diagnose.segments import groups
from polars_eval._verbs.diagnose.segments.bins import Bins

_FAMILIES = 3  # of tests, which share the level: the mix, the segments and the rest
_RISE = np.array([-1, 1])
_MOST_MISSING = 0.1  # as `monitor` allows by default

# From the sums of `Periods.tally` for some segments, and those for all rows, to z-scores.
_Score = Callable[[Array, Array], Array]


@quietly
def explained(request: Request, split: Reading) -> pl.DataFrame:
    """The result, from a reading whose last key is the reference."""
    require_both_periods(split)
    *keys, marked = split.keys
    reading, [metric] = split.regrouped(keys), request.measures.metrics
    evaluator, found = Evaluator(reading, *request.measures.settled(reading)), {}
    subjects = groups.subjects_of(reading, request.features)
    _warn_of_missing_rows(split)
    for group, rows in groups.rows_by_group(reading):
        rows = rows.with_columns(group=(~pl.col(marked)).cast(pl.UInt32))
        sample = Sample(evaluator, rows.drop(*subjects), 2)
        if "day" in rows and "cluster" not in rows:
            sample = _by_day(sample, rows["day"], request.level)
        periods = Periods(metric, sample)
        features = groups.features_of(rows, subjects) if np.isfinite(periods.change) else []
        table = _Explanation(periods, [f.binned() for f in features], request).table()
        before, after = periods.values
        table = table.with_columns(
            metric=pl.lit(metric.name), reference_estimate=before, estimate=after
        )
        found[group] = table.drop("n", "n_missing").fill_nan(None)
    return groups.with_keys(reading, found, request.schema)


def _by_day(sample: Sample, day: pl.Series, level: float) -> Sample:
    rows = sample.rows.with_columns(cluster=day)
    if (rows.group_by("group").agg(pl.n_unique("cluster"))["cluster"] >= fewest_units(level)).all():
        return Sample(sample.evaluator, rows, 2)
    sample.evaluator.log.warn(
        f"A period has fewer than {fewest_units(level)} days, so a finding says how these days "
        "differ, and not that they differ more than days usually do",
        "Compare longer periods, or name the unit of evidence in cluster=.",
    )
    return sample


def _warn_of_missing_rows(split: Reading) -> None:
    periods = split.groups.group_by(split.keys[-1]).agg(pl.sum("n", "n_missing"))
    shares = periods["n_missing"] / (periods["n"] + periods["n_missing"])
    if len(shares) > 1 and (gap := abs(shares[0] - shares[1])) > _MOST_MISSING:
        split.log.warn(
            f"The share of rows without a truth or a prediction differs by {gap:.0%} between the "
            "periods, and the change is that of the other rows alone",
            "Leave out the time whose labels have not arrived.",
        )


@dataclass(frozen=True, eq=False)
class _Cut:
    """One condition on a feature. `tries` is the log of how many tests it was chosen from."""

    bins: Bins
    held: Array
    z: float
    merit: float
    tries: float

    @property
    def is_inside(self) -> Array:
        return self.held.take(self.bins.codes)


class _Explanation:
    def __init__(self, periods: Periods, features: Sequence[Bins], request: Request) -> None:
        self._periods, self._features, self._request = periods, features, request
        self._tests = _FAMILIES * len(features)

    def table(self) -> pl.DataFrame:
        periods = self._periods
        if not self._features:
            return pl.DataFrame([{"part": "mix"}, {"part": "within"}], EXPLAIN_CHANGE.schema())
        shifted = list(self._shifted())
        overlap, found = Overlap(periods, [cut.bins for cut, _ in shifted]), []
        for index, (cut, p_value) in enumerate(shifted):
            row = self._row("mix", *overlap.mix(index), self._tests)
            p_adjusted = np.maximum(row["p_adjusted"], p_value)
            found.append((row | self._described(cut) | {"p_adjusted": p_adjusted}, cut))
        mixes = [row for row, _ in found]
        found += islice(self._changed(overlap.tilt), self._request.top)
        shown = [own for own in found if own[0]["p_adjusted"] < 1 - self._request.level]
        shown.sort(key=lambda own: -own[0]["diff"] * np.sign(periods.change))
        del shown[self._request.top :]

        rows, mix, slopes = [row for row, _ in shown], 0.0, np.zeros(len(periods.loss))
        for index in (index for index, row in enumerate(mixes) if row not in rows):
            mix, slopes = mix + mixes[index]["diff"], slopes + overlap.mix(index)[1]
        rows.append(self._row("mix", mix, slopes, nan))
        is_rest = np.ones(len(periods.loss), bool)
        for cut in (cut for row, cut in shown if row["part"] == "within"):
            is_rest &= ~cut.is_inside
        rest = periods.change - sum(row["diff"] for row in rows)
        rows.append(self._row("within", rest, self._part(is_rest, overlap.tilt)[1], _FAMILIES))
        return pl.DataFrame(rows, EXPLAIN_CHANGE.schema())

    def _shifted(self) -> Iterator[tuple[_Cut, float]]:
        """The features that both moved and matter, each with the segment that shows it best."""
        periods = self._periods
        tables = periods.tally(self._features, np.broadcast_to(1.0, periods.loss.shape))
        orders = _moved, _matters, lambda *sums: -_matters(*sums)
        for cut in self._cuts(tables, _moved_and_matters, orders):
            inside = cut.is_inside
            tests = (inside, periods.period, _RISE), (periods.loss, inside, _RISE)
            if (p_value := max(self._p_value(cut, *t) for t in tests)) < 1 - self._request.level:
                yield cut, p_value

    def _changed(self, tilt: Array) -> Iterator[tuple[dict[str, Any], _Cut]]:
        """Segments whose change differs from the other rows', among those not yet explained."""
        periods, is_free = self._periods, np.ones(len(tilt), bool)
        tables = periods.tally(self._features, tilt)
        orders = _differs, lambda *sums: -_differs(*sums)
        while True:
            for cut in self._cuts(tables, partial(_changed_more, periods.change), orders):
                inside = cut.is_inside & is_free
                cell = np.where(is_free, 2 * inside.astype(np.uint8) + periods.period, 4)
                p_value = self._p_value(cut, periods.loss, cell, np.r_[-_RISE, _RISE, 0], tilt)
                if p_value < 1 - self._request.level:
                    break
            else:
                return
            row = self._row("within", *self._part(inside, tilt), nan) | self._described(cut)
            yield row | {"p_adjusted": p_value}, cut
            is_free &= ~inside
            gone = periods.tally(self._features, tilt, np.flatnonzero(inside))
            tables = [table - own for table, own in zip(tables, gone, strict=True)]

    def _cuts(self, tables: Sequence[Array], score: _Score, orders: Sequence[_Score]) -> list[_Cut]:
        """The best condition of each feature, if it passes for independent rows. Best first."""
        cuts = []
        for bins, table in zip(self._features, tables, strict=True):
            total, best = table.sum(axis=-1, keepdims=True), []
            for order in orders:
                choices = bins.choices(partial(np.nan_to_num, order(table, total)), None)
                z = np.nan_to_num(score(choices.sums(table), total), posinf=0).clip(0)
                tries = np.maximum(log(len(z)), choices.cost / 2) + log(2 * self._tests)
                passes = log_ndtr(-z) + tries < log(1 - self._request.level)
                merit = np.where(passes, z**2 - choices.cost, -inf)
                if passes[at := int(merit.argmax())]:
                    best.append(
                        _Cut(bins, choices.bins(at, bins.size), z[at], merit[at], tries[at])
                    )
            cuts += sorted(best, key=lambda cut: -cut.merit)[:1]
        return sorted(cuts, key=lambda cut: -cut.merit)

    def _p_value(
        self, cut: _Cut, values: Array, cell: Array, signs: Array, tilt: Array | float = 1
    ) -> float:
        """After Bonferroni. With clusters, that contrast of the cells must stand their test too."""
        periods, tail = self._periods, log_ndtr(-cut.z)
        if periods.design.clusters is not None:
            units = periods.design.units_by(cell, len(signs))[0, signs != 0].min()
            if units < fewest_units(self._request.level) - 1e-9:
                return 1
            value, slopes = periods.contrast(values, cell, signs, tilt)
            spread = periods.spread(slopes)
            t = abs(value) / np.sqrt(spread.variance[0] * units / (units - 1))
            tail = np.maximum(tail, np.log(stdtr(min(spread.degrees[0], 2 * units - 2), -t)))
        return float(np.exp(tail + cut.tries))

    def _part(self, inside: Array, tilt: Array) -> tuple[float, Array]:
        """What these rows add to the change within, and its derivatives."""
        periods = self._periods
        share, cell = periods.means(inside * tilt).mean(), np.where(inside, periods.period, 2)
        value, slopes = periods.contrast(periods.loss, cell, share * np.r_[_RISE, 0], tilt)
        return value + share * periods.change, slopes

    def _row(self, part: str, diff: float, slopes: Array, tests: float) -> dict[str, Any]:
        spread = self._periods.spread(slopes)
        estimate, _, [p_value] = t_test(np.array([diff]), spread.variance, spread.degrees, "t")
        [lower], [upper] = estimate.limits(self._request.level)
        row = {"part": part, "diff": diff, "lower": lower, "upper": upper}
        return row | {"p_adjusted": np.minimum(p_value * tests, 1)}

    def _described(self, cut: _Cut) -> dict[str, Any]:
        condition, shares = cut.bins.condition(cut.held), self._periods.means(cut.is_inside)
        row = {"feature": cut.bins.subject.name, "segment": condition.text, "filter": condition.sql}
        return row | {"reference_share": shares[0], "share": shares[1]}


def _mean(sums: Array, total: Array) -> tuple[Array, Array]:
    """The loss and its variance. That of all rows is the least, or a few that agree would pass."""
    weight, loss, squares, spread = np.where(sums[0] > ROUNDING, sums, nan)
    return loss / weight, np.maximum(spread, squares * total[3] / total[2]) / weight**2


def _moved(sums: Array, total: Array) -> Array:
    """How far a segment's share rose."""
    share = sums[0].mean(axis=0)
    return np.asarray((sums[0, 1] - sums[0, 0]) / np.sqrt(share * (1 - share) * total[2].sum()))


def _matters(sums: Array, total: Array) -> Array:
    """How far its loss lies above that of the other rows of the same period."""
    sums, total = sums.sum(axis=1), total.sum(axis=1)
    (inside, own), (outside, other) = _mean(sums, total), _mean(total - sums, total)
    return np.asarray((inside - outside) / np.sqrt(own + other))


def _moved_and_matters(sums: Array, total: Array) -> Array:
    return np.asarray(np.minimum(_moved(sums, total), np.abs(_matters(sums, total))))


def _differs(sums: Array, total: Array) -> Array:
    """How far its change lies above that of the other rows."""
    (inside, own), (outside, other) = _mean(sums, total), _mean(total - sums, total)
    return np.asarray(_RISE @ (inside - outside) / np.sqrt((own + other).sum(axis=0)))


def _changed_more(change: float, sums: Array, total: Array) -> Array:
    """Of a segment and the other rows, it is the one that changed more that is to be named."""
    inside, outside = (np.abs(_RISE @ _mean(s, total)[0] + change) for s in (sums, total - sums))
    return np.asarray(np.abs(_differs(sums, total)) * (inside > outside))
