"""What is resampled: each group's distinct rows, and how often each occurs."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy.special import pdtr

from polars_eval._arrays import Array

# Where units occur more often than this on average, a binomial draw for each is the quicker way.
_MOST_REPEATS = 8

_RATE = 0.98  # a little under 1, so that the Poisson counts seldom overshoot their total
# A Poisson count for each value of 16 random bits.
_POISSON = np.searchsorted(pdtr(np.arange(12), _RATE), (np.arange(2**16) + 0.5) / 2**16).astype(
    np.int32
)
# So many replicates, and the function that gives their counts: a line each, and a column per unit.
Block: TypeAlias = tuple[int, Callable[[], Array]]

JACKKNIFE_PARTS = 200
_BLOCK_SIZE = 2**19


class Multinomial:
    """Units that each occur `sizes` times."""

    def __init__(self, sizes: Array) -> None:
        self._sizes, self._ends = sizes, np.cumsum(sizes)
        self._total = int(self._ends[-1])
        self._repeated = np.flatnonzero(sizes > 1)

    def draw(self, count: int, seed: list[int]) -> Array:
        """`count` lines of counts, each summing to the total of the sizes."""
        rng = np.random.default_rng(seed)
        if self._total > min(_MOST_REPEATS * len(self._sizes), np.iinfo(np.int32).max):
            return rng.multinomial(self._total, self._sizes / self._total, size=count)
        return self._topped_up(self._poisson_counts(count, rng), rng)

    def _poisson_counts(self, count: int, rng: np.random.Generator) -> Array:
        width, repeated = len(self._sizes), self._repeated
        bits = rng.bit_generator.random_raw((count, -(-width // 4))).view("<u2")[:, :width]
        counts = _POISSON.take(bits, mode="clip")
        counts[:, repeated] = rng.poisson(_RATE * self._sizes[repeated], (count, len(repeated)))
        return counts

    def _topped_up(self, counts: Array, rng: np.random.Generator) -> Array:
        """Given their sum, Poisson counts are multinomial. So only the shortfall is drawn singly.

        That takes a quarter of the time of drawing every row. A line that overshoots starts anew.
        """
        shortfall = self._total - counts.sum(axis=1, dtype=np.int32)
        counts[shortfall < 0] = 0
        shortfall[shortfall < 0] = self._total
        drawn = rng.integers(self._total, size=shortfall.sum())
        if len(self._repeated):
            drawn = np.searchsorted(self._ends, drawn, "right")
        drawn += np.repeat(np.arange(len(counts)) * counts.shape[1], shortfall)
        np.add.at(counts.reshape(-1), drawn, np.int32(1))
        return counts


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn from one group: its distinct rows, or its clusters.

    Attributes:
        span: The group's rows in the sample.
        sizes: How often each unit occurs.
        unit_of_row: Each row's cluster, if there are clusters.
        row_weight: What a row weighs each time that its unit is drawn, if not 1.
    """

    span: slice
    sizes: Array
    unit_of_row: Array | None
    row_weight: Array | None

    @property
    def n_rows(self) -> int:
        return int(self.span.stop - self.span.start)

    def weights(self, counts: Array) -> Array:
        """From counts per unit to weights per row."""
        counts = counts if self.unit_of_row is None else counts.take(self.unit_of_row, axis=1)
        return counts if self.row_weight is None else counts * self.row_weight

    def bootstrap(self, n_resamples: int, seed: Sequence[int]) -> Iterator[Block]:
        """Each block has its own generator, so it does not matter which thread draws it."""
        law, step = Multinomial(self.sizes), max(1, _BLOCK_SIZE // len(self.sizes))
        for first in range(0, n_resamples, step):
            count = min(step, n_resamples - first)
            draw = partial(law.draw, count, [*seed, first])
            if self.unit_of_row is None:
                yield count, draw
                continue
            # Models with the same clusters get the same draws, however many rows those have.
            for lines in np.array_split(draw(), min(count, 1 + count * self.n_rows // _BLOCK_SIZE)):
                yield len(lines), lines.copy

    @property
    def jackknife_repeats(self) -> Array:
        """How many deletions each line of the jackknife stands for."""
        spare = JACKKNIFE_PARTS - len(self.sizes)
        return np.pad(self.sizes, (0, spare)) if spare >= 0 else np.ones(JACKKNIFE_PARTS)

    def jackknife(self, seed: Sequence[int]) -> Iterator[Block]:
        """Leave out one of each unit in turn or, with many units, each part of a random split."""
        if len(self.sizes) <= JACKKNIFE_PARTS:
            left_out = np.eye(JACKKNIFE_PARTS, len(self.sizes))
            for lines in np.array_split(left_out, self._jackknife_blocks):
                yield len(lines), partial(self._without, lines)
            return
        rng, unassigned = np.random.default_rng(seed), self.sizes.copy()
        for parts in np.array_split(np.arange(JACKKNIFE_PARTS, 0, -1), self._jackknife_blocks):
            lines = np.empty((len(parts), len(self.sizes)), np.int64)
            for line, parts_to_go in zip(lines, parts, strict=True):
                line[:] = rng.binomial(unassigned, 1 / parts_to_go)
                unassigned -= line
            yield len(lines), partial(self._without, lines)

    @property
    def _jackknife_blocks(self) -> int:
        return min(JACKKNIFE_PARTS, 1 + JACKKNIFE_PARTS * self.n_rows // _BLOCK_SIZE)

    def _without(self, left_out: Array) -> Array:
        # Scaled back to the full size, or a total such as TP would fall with every deletion.
        kept = self.sizes - left_out
        scaled: Array = kept * (self.sizes.sum() / kept.sum(axis=1, keepdims=True))
        return scaled


class DistinctRows:
    """The rows, merged where equal and sorted by all that they hold.

    That order depends on nothing but the data, and so neither do the draws.

    Args:
        rows: `group` (below `n_groups`), `n`, perhaps `importance` and `cluster`, and the outcomes.
        unread: Outcomes that do not tell rows apart. A merged row has those of any of its rows.
    """

    def __init__(self, rows: pl.DataFrame, n_groups: int, unread: Collection[str] = ()) -> None:
        held = ["group", *(name for name in rows.columns if name not in ("group", "n", *unread))]
        table = rows.lazy().with_row_index("place")
        if "cluster" in rows:
            table = table.with_columns(pl.col("cluster").rank("dense"))
        # A matrix of scores, or a List, is merged and sorted by its rank, and joins the rest later.
        matrices = [name for name in held if rows.schema[name] in (pl.Array, pl.List)]
        table = table.with_columns(pl.col(name).rank("dense") for name in matrices)
        merged = (
            table.group_by(held)
            .agg(pl.col("n").sum().round().cast(pl.Int64), pl.col("place").first())
            .sort(held)
        )
        found = merged.collect(engine="in-memory")
        later = [name for name in rows.columns if name in matrices or name in unread]
        self.rows = found.drop("place").with_columns(rows[name][found["place"]] for name in later)
        self.n_groups = n_groups
        self._starts = np.searchsorted(self.rows["group"].to_numpy(), np.arange(n_groups + 1))
        self._n = self.rows["n"].to_numpy()
        self._importance = self._column("importance", pl.Float64())
        self._cluster = self._column("cluster", pl.Int64())

    def _column(self, name: str, dtype: pl.DataType) -> Array | None:
        return self.rows[name].cast(dtype).to_numpy() if name in self.rows else None

    def units(self, group: int) -> Units:
        span = slice(*self._starts[group : group + 2])
        importance = None if self._importance is None else self._importance[span]
        if self._cluster is None:
            return Units(span, self._n[span], None, importance)
        clusters, unit_of_row = np.unique(self._cluster[span], return_inverse=True)
        row_weight = self._n[span] if importance is None else self._n[span] * importance
        return Units(span, np.ones(len(clusters), np.int64), unit_of_row, row_weight)
