"""Places whole groups: first every stratum in every part, then an even spread.

A stored format, like the seeded numbers. Sums are of integers, so no platform rounds differently.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from polars_eval._errors import check_size
from polars_eval._splits.seeded_random import Indices, Words, draw, key_of, places

_BUNDLES = 500
_STRATUM, _FRAME = 2**22, 2**20  # what all the rows of each weigh
_WORK = 2**25  # entries of the table of bundles by strata that one search may visit
_ATTEMPTS = 20


def balance_groups(
    codes: Words, cells: Sequence[Indices], shares: Sequence[int], stream: str
) -> Indices:
    """Each group's part, as a position in `shares`.

    `cells` are a group, a stratum and how many rows they share. The whole frame is stratum 0.
    """
    group, stratum, rows = cells
    totals, holders = np.bincount(stratum, rows).astype(np.int64), np.bincount(stratum)
    whole = np.array([_FRAME] + [_STRATUM] * (len(totals) - 1))
    n_bundles = min(len(codes), max(_BUNDLES, 10 * len(shares)))
    check_size(
        n_bundles * len(totals),
        f"Balancing {len(totals) - 1:,} strata over {len(codes):,} groups",
        "Stratify by a column with fewer values.",
    )
    scarcity, mass = np.full(len(codes), len(codes)), np.zeros(len(codes), np.int64)
    np.minimum.at(scarcity, group, holders[stratum])
    np.add.at(mass, group, rows * whole[stratum] // totals[stratum] + 1)

    tried = []
    visits = max(1, _WORK // (n_bundles * len(totals)))
    for attempt in range(_ATTEMPTS):
        draws = draw(key_of(stream, "balance", attempt), codes)
        priority = mass * (1 + (draws >> 12) / 2**52)
        # The holders of a scarce stratum are neighbours in this order, so no bundle gets them all.
        order = np.lexsort((draws, -priority, scarcity) if attempt == 0 else (draws,))
        bundle = places(order) % n_bundles
        counts = np.zeros((n_bundles, len(totals)), np.int64)
        np.add.at(counts, (bundle[group], stratum), rows)
        needed = (counts > 0) & (holders >= len(shares))
        layout = _Layout(counts * whole // totals, needed, np.array(shares))
        visits -= layout.improve(visits)
        tried.append((layout.lacking, layout.part[bundle]))
        if not layout.lacking or not visits:
            break
    _, part = min(tried, key=lambda result: result[0])
    return part


class _Layout:
    """Bundles in parts, judged by what the parts lack, and then by Σ load² / share.

    Args:
        amounts: What each bundle weighs in each stratum.
        holds: Whether it has rows of a stratum that every part needs.
    """

    def __init__(self, amounts: Indices, holds: NDArray[np.bool_], shares: Indices) -> None:
        self._count, self._shares, self._needed = len(amounts), shares, holds.any(axis=0)
        # Each part also has an empty bundle, so that a move is one more swap.
        empty = ((0, len(shares)), (0, 0))
        self._amounts, self._holds = np.pad(amounts, empty), np.pad(holds, empty).astype(np.int64)
        self.part = np.concatenate([np.zeros(len(amounts), np.int64), np.arange(len(shares))])
        self._loads = np.zeros((len(shares), amounts.shape[1]), np.int64)
        self._holders = np.zeros_like(self._loads)
        for bundle, amount in enumerate(amounts):
            held = np.flatnonzero(amount | holds[bundle])
            filled = (self._holders[:, held] == 0) @ self._holds[bundle, held]
            added = (2 * self._loads[:, held] + amount[held]) @ amount[held] / shares
            self._put(bundle, _first_best(-filled, added), +1)

    @property
    def lacking(self) -> int:
        return int((self._holders[:, self._needed] == 0).sum())

    def improve(self, most: int) -> int:
        """Give the bundles their best swap in turn, until none has one. Returns the visits made."""
        idle = visits = 0
        while idle < self._count and visits < most:
            idle = 0 if self._swap(visits % self._count) else idle + 1
            visits += 1
        return visits

    def _swap(self, bundle: int) -> bool:
        here, there = self.part[bundle], self.part
        gain, held = self._amounts - self._amounts[bundle], self._holds - self._holds[bundle]
        uneven = ((2 * self._loads[here] + gain) * gain).sum(axis=1) / self._shares[here]
        uneven += ((gain - 2 * self._loads[there]) * gain).sum(axis=1) / self._shares[there]
        ours, theirs = self._holders[here], self._holders[there]
        lacking = (ours == -held).sum(axis=1) - (ours == 0).sum()
        lacking += (theirs == held).sum(axis=1) - (theirs == 0).sum(axis=1)
        lacking[there == here], uneven[there == here] = 0, 0
        other = _first_best(lacking, uneven)
        if (lacking[other], uneven[other]) >= (0, 0):
            return False
        moves = [(bundle, there[other]), *[(other, here)] * (other < self._count)]
        for moved, part in moves:
            self._put(moved, self.part[moved], -1)
            self._put(moved, part, +1)
        return True

    def _put(self, bundle: int, part: int, sign: int) -> None:
        self.part[bundle] = part
        self._loads[part] += sign * self._amounts[bundle]
        self._holders[part] += sign * self._holds[bundle]


def _first_best(lacking: Indices, uneven: NDArray[np.float64]) -> int:
    return int(np.argmin(np.where(lacking == lacking.min(), uneven, np.inf)))
