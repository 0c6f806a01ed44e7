"""From the items of each query to the two sides of its metrics: what was found, and the most."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from polars_eval._errors import EvalError
from polars_eval._plans import ratio
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.kernel.sorting import sort_words
from polars_eval._verbs.measure.queries.names import QueryMetric
from polars_eval._verbs.measure.queries.ranks import Floats, Ranks

_ALL = 2**40


class Queries:
    """Rows in groups. They have the `keys` and `gain`, at least 0 or null if not judged."""

    def __init__(self, rows: pl.DataFrame, keys: Sequence[str], least: float | None) -> None:
        """`least` is the gain from which an item is relevant. By default, any will do."""
        self.rows = rows
        self._ids, self._keys = group_ids(rows.select(keys))
        self._gain = rows["gain"].fill_null(0).to_numpy()
        self._relevant = self._gain if least is None else self._gain * (self._gain >= least)
        self._sizes = self._count(self._ids)

    def table(self, columns: dict[str, Floats]) -> pl.DataFrame:
        return self._keys.with_columns(**columns).filter(self._sizes > 0)

    def found(self, metrics: Sequence[QueryMetric]) -> dict[str, Floats]:
        """`n`, and each metric's numerator. A row without a `score` was not retrieved."""
        score = self.rows["score"]
        kept = score.is_not_null().to_numpy() if score.has_nulls() else slice(None)
        ids, depth = self._ids[kept], _deepest(metrics)

        @cache
        def ranks(is_graded: bool) -> Ranks:
            gain = self._gain if is_graded else self._relevant
            return Ranks.of(ids, len(self._keys), score.drop_nulls(), gain[kept], depth)

        columns = {"n": self._count(ids) if score.has_nulls() else self._sizes}
        for metric in metrics:
            if metric.kind == "pass":
                columns[metric.name] = self._passes(metric.depth or 1)
            else:
                own = ranks(metric.kind == "ndcg" or self._relevant is self._gain)
                columns[metric.name] = _found(own, metric.kind, metric.depth or _ALL)
        return columns

    def _passes(self, k: int) -> Floats:
        """The chance of a hit in the top k, where all samples tie."""
        if len(short := np.flatnonzero((self._sizes > 0) & (self._sizes < k))):
            raise EvalError(
                f"pass_at_{k} needs {k:,} samples of each task, but {len(short):,} have fewer: "
                f"{self._keys['query'][int(short[0])]!r} has {self._sizes[short[0]]:,.0f}. Ask for "
                "a smaller k, or add the samples that failed to run as wrong ones."
            )
        tied = pl.zeros(len(self.rows), eager=True)
        return _found(Ranks.of(self._ids, len(self._keys), tied, self._relevant, k), "hit", k)

    def most(self, metrics: Sequence[QueryMetric]) -> dict[str, Floats]:
        """`n_judged`, `n_relevant`, and the discounted gain of the best order for each NDCG."""
        at = np.flatnonzero(self._gain > 0)
        ids, gain = self._ids[at], self._gain[at]
        is_judged = self.rows["gain"].is_not_null()
        judged = self._sizes if is_judged.all() else self._count(self._ids[is_judged.to_numpy()])
        columns = {"n_judged": judged, "n_relevant": self._count(ids[self._relevant[at] > 0])}
        if graded := [metric for metric in metrics if metric.kind == "ndcg"]:
            best = Ranks.of(ids, len(self._keys), pl.Series(gain), gain, _deepest(graded))
            columns |= {_best(m): best.discounted_gain(m.depth or _ALL) for m in graded}
        return columns

    def repeated_item(self) -> pl.DataFrame:
        """A row whose `item` its group has twice, if there is one."""
        words = self.rows["item"].hash().to_numpy() + self._ids
        sort_words(words)
        if (words[1:] != words[:-1]).all():
            return self.rows.clear()
        return self.rows.filter(pl.struct(*self._keys.columns, "item").is_duplicated()).head(1)

    def weights(self, column: str, query: str) -> Floats:
        """Each group's weight, which its rows must agree on."""
        given = self.rows[column].cast(pl.Float64)
        ids, values = self._ids[given.is_not_null().to_numpy()], given.drop_nulls().to_numpy()
        weights = np.full(len(self._keys), np.nan)
        weights[ids] = values
        if len(differing := ids[weights[ids] != values]):
            first = self._keys["query"][int(differing[0])]
            raise EvalError(
                f"The weight column varies within {query}={first!r}, but here a weight is that of "
                "a whole query. Give its rows one weight, as with "
                f"weight=pl.col(...).mean().over({query!r})."
            )
        return weights

    def _count(self, ids: np.ndarray) -> Floats:
        return np.bincount(ids, minlength=len(self._keys)).astype(float)


def value_of(metric: QueryMetric) -> pl.Expr:
    """From the columns of `found`, null where the query was skipped, and of `most`."""
    found, relevant = pl.col(metric.name).fill_null(0), pl.col("n_relevant")
    if metric.kind == "ndcg":
        found = ratio(found, pl.col(_best(metric)))
    elif metric.kind in ("recall", "average_precision"):
        found = ratio(found, relevant)
    # Sums in another order must not keep a perfect ranking from scoring 1.
    whole = pl.when(found > 1 - 1e-12).then(1.0).otherwise(found.fill_null(0))
    return pl.when(pl.col("n_judged") > 0).then(whole).alias(metric.name)


def _found(ranks: Ranks, kind: str, depth: int) -> Floats:
    if kind == "ndcg":
        return ranks.discounted_gain(depth)
    if kind == "average_precision":
        return ranks.precisions(depth)
    if kind in ("p", "recall"):
        return ranks.hits(depth) / (depth if kind == "p" else 1)
    return ranks.first_hit(depth)[kind].to_numpy()


def _deepest(metrics: Sequence[QueryMetric]) -> int:
    return max(metric.depth or _ALL for metric in metrics)


def _best(metric: QueryMetric) -> str:
    return f"best_{metric.name}"
