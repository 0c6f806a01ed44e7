"""Reads an assigned frame as rounds: which rows each fit learns from, and which it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.roles import ASSIGNED, parts_of
from polars_eval._splits.constraints import outside_quarantine

# The values that tell a round from the others, such as {"fold": 2, "repeat": 1}.
Marks: TypeAlias = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Round:
    """One fit per model. It learns from the `pool`, less the predicted rows if it `holds_out`.

    That lets folds share their pool, so that leave-one-out stays linear in memory.
    """

    marks: Marks
    pool: pl.Series
    predicted: pl.Series
    holds_out: bool = False
    name: str | None = None

    def __str__(self) -> str:
        return self.name or _named(self.marks) or "the holdout"

    @property
    def train(self) -> pl.Series:
        if not self.holds_out:
            return self.pool
        return self.pool.filter(~self.pool.is_in(self.predicted.implode()))


def read_rounds(table: pl.DataFrame, period: int | None = None) -> list[Round]:
    """Rows are positions in the frame, or with `period`, in each of its copies of that length."""
    position = pl.int_range(pl.len(), dtype=pl.get_index_type())
    places = table.select(
        *(n for n in ASSIGNED if n in table), row=position % (period or len(table))
    )
    if "in_bag" in places:
        rounds = list(_replicates(places.filter(outside_quarantine(places))))
    elif "backtest_start" in places:
        if "repeat" in places or not {"fold", "split"} <= set(places.columns):
            raise EvalError(
                "The column 'backtest_start' marks a backtest, which has the columns 'fold' and "
                "'split', and no 'repeat'. Pass the whole frame that backtest() returned."
            )
        rounds = list(_holdouts(places, "fold"))
    elif "fold" in places:
        rounds = list(_folds(places.filter(outside_quarantine(places))))
    elif "split" in places:
        rounds = list(_holdouts(places, "repeat"))
    else:
        raise EvalError(
            "The frame has no column 'fold', 'split' or 'in_bag', so no rows are held out. "
            "Call folds(), split(), backtest() or bootstrap_samples() first."
        )
    if not rounds:
        raise EvalError("The frame has no rows outside the test part, so there is nothing to fit.")
    return rounds


def _named(marks: Marks, before: str = "") -> str:
    return before * bool(marks) + " of ".join(f"{name} {value!r}" for name, value in marks.items())


def _divided(places: pl.DataFrame, name: str) -> list[tuple[Marks, pl.DataFrame]]:
    """The rows with each value of a column, in order. Without the column, all of them."""
    if name not in places:
        return [({}, places)]
    if nulls := places[name].null_count():
        raise EvalError(
            f"The column {name!r} is null in {nulls:,} rows that are not marked as test rows in "
            f"'split'. Assign them, or leave them out with drop_nulls({name!r})."
        )
    parts = places.sort(name, maintain_order=True).partition_by(name)
    return [({name: part[name][0]}, part) for part in parts if len(part)]


def _folds(places: pl.DataFrame) -> Iterator[Round]:
    for repeat, copy in _divided(places, "repeat"):
        folds = _divided(copy, "fold")
        if len(folds) == 1:
            raise EvalError(
                f"Every row{_named(repeat, ' of ')} is in {_named(folds[0][0])}, so holding it out "
                "leaves nothing to fit on. Assign two or more folds."
            )
        for fold, held in folds:
            yield Round(fold | repeat, copy["row"], held["row"], holds_out=True)


def _holdouts(places: pl.DataFrame, copies: str) -> Iterator[Round]:
    """A round for each copy of the data, which its `split` divides."""
    for marks, copy in _divided(places, copies):
        trains = parts_of(copy) == "train"
        if trains.all() or not trains.any():
            lacking = "validation or test" if trains.any() else "train"
            raise EvalError(
                f"The column 'split' has no {lacking} rows{_named(marks, ' in ')}. Pass the whole "
                f"frame that {'backtest' if copies == 'fold' else 'split'}() returned."
            )
        yield Round(marks, copy["row"].filter(trains), copy["row"].filter(~trains))


def _replicates(places: pl.DataFrame) -> Iterator[Round]:
    if others := [name for name in ("fold", "repeat") if name in places]:
        raise EvalError(
            f"The frame has both 'in_bag' and {others[0]!r}, which belong to different protocols. "
            "Drop one."
        )
    drawn = places["in_bag"]
    is_count = drawn.dtype.is_integer() and not drawn.has_nulls() and (drawn >= 0).all()
    if "replicate" not in places or not is_count:
        raise EvalError(
            "A bootstrap frame has the columns 'replicate' and 'in_bag', which counts how often "
            "each row was drawn. Make it with bootstrap_samples()."
        )
    for marks, copy in _divided(places, "replicate"):
        bag = copy["row"].repeat_by(copy["in_bag"]).explode(empty_as_null=False)
        yield Round(marks, bag, copy["row"])
