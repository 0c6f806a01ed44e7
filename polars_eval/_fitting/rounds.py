"""Reads an assigned frame as rounds: which rows each fit learns from, and which it predicts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from polars_eval._errors import EvalError
from polars_eval._fitting.estimators import Estimator
from polars_eval._inputs.roles import parts_of
from polars_eval._progress import bar
from polars_eval._splits.constraints import Constraints, outside_quarantine
from polars_eval._splits.population import read_population
from polars_eval._splits.seeded_random import Indices


@dataclass(frozen=True, eq=False)
class Round:
    """One fit per model.

    Attributes:
        name: What a message calls it, such as "fold 2 of repeat 1".
        scope: The rows that take part. Rounds share it, so leave-one-out stays linear in memory.
        labels: What marks a row of the scope as held out; for a bootstrap, how often it was drawn.
        held: The label of the rows held out. None for a bootstrap, which predicts every row.
        most: Train on only this many rows, the first in the order of the scope.
    """

    name: str
    scope: Indices
    labels: Indices
    held: int | None
    most: int | None = None

    @property
    def train(self) -> Indices:
        if self.held is None:
            return self.scope.repeat(self.labels)
        return np.sort(self.scope[self.labels != self.held][: self.most])

    @property
    def predicted(self) -> Indices:
        return self.scope if self.held is None else np.sort(self.scope[self.labels == self.held])


def read_rounds(table: pl.DataFrame) -> list[Round]:
    if "in_bag" in table.columns:
        _require_bootstrap(table)
        rounds = list(_replicates(table))
    elif "backtest_start" in table.columns:
        _require_backtest(table)
        rounds = list(_holdouts(table, "fold"))
    elif "fold" in table.columns:
        rounds = list(_folds(table))
    elif "split" in table.columns:
        rounds = list(_holdouts(table, "repeat"))
    else:
        raise EvalError(
            "The frame has no column 'fold', 'split' or 'in_bag', so no rows are held out. "
            "Call folds(), split(), backtest() or bootstrap_samples() first."
        )
    if not rounds:
        raise EvalError("The frame has no rows outside the test part, so there is nothing to fit.")
    return rounds


def subsets(
    table: pl.DataFrame,
    constraints: Constraints,
    usable: pl.Series,
    folds: Sequence[Round],
    sizes: Sequence[int],
) -> list[Round]:
    """Each fold at each training size: nested random subsets of the `usable` rows."""
    population = read_population(table, constraints, usable)
    order, counts = population.shuffled("learning_curve", constraints.seed, 0)
    shuffled = np.flatnonzero(usable.to_numpy())[order]
    labels = folds[0].labels[np.searchsorted(folds[0].scope, shuffled)]
    strata = np.arange(len(counts)).repeat(counts)
    rounds = []
    for fold in folds:
        # Interleaved, so that every prefix has each stratum's share, starting with a row of each.
        side = (pl.Series(strata) * 2 + pl.Series(labels == fold.held)).to_frame("side")
        turn = side.select((pl.int_range(pl.len()) / pl.len()).over("side")).to_series()
        mixed = np.argsort(turn.to_numpy(), kind="stable")
        scope, marks = shuffled[mixed], labels[mixed]
        rounds += [
            Round(f"{fold.name} with {size:,} training rows", scope, marks, fold.held, size)
            for size in sizes
        ]
    return rounds


def each_fit(
    models: Mapping[str, Estimator],
    rounds: Sequence[Round],
    work: Callable[[str, Estimator, Round], pl.DataFrame],
    *,
    progress: bool,
) -> pl.DataFrame:
    """Stack the work's result for every model and round, under a leading `model`."""
    jobs = list(product(models, rounds))
    results = []
    with bar(len(jobs), "Fitting", wanted=progress) as fits:
        for name, round_ in jobs:
            results.append(work(name, models[name], round_))
            fits.update()
    owners = np.arange(len(jobs)).repeat([len(result) for result in results]) // len(rounds)
    stacked = pl.concat(results, how="diagonal_relaxed", rechunk=True)
    return stacked.insert_column(0, pl.Series("model", list(models)).gather(owners))


def _members(table: pl.DataFrame, name: str, rows: Indices) -> Iterator[tuple[str, Indices]]:
    """The rows with each value of a column, in order. Without the column, all of them."""
    if name not in table.columns:
        yield "", rows
        return
    values = pl.DataFrame({"value": table[name].gather(rows), "row": rows})
    if nulls := values["value"].null_count():
        raise EvalError(
            f"The column {name!r} is null in {nulls:,} rows that are not marked as test rows in "
            f"'split'. Assign them, or leave them out with drop_nulls({name!r})."
        )
    grouped = values.group_by("value").agg(pl.col("row").sort()).sort("value")
    for value, members in zip(grouped["value"], grouped["row"], strict=True):
        yield f"{name} {value!r}", members.to_numpy()


def _usable(table: pl.DataFrame) -> Indices:
    return np.flatnonzero(outside_quarantine(table).to_numpy())


def _folds(table: pl.DataFrame) -> Iterator[Round]:
    for repeat, scope in _members(table, "repeat", _usable(table)):
        folds = list(_members(table, "fold", scope))
        if len(folds) == 1:
            raise EvalError(
                f"Every row{repeat and f' of {repeat}'} is in {folds[0][0]}, so holding it out "
                "leaves nothing to fit on. Assign two or more folds."
            )
        labels = np.empty_like(scope)
        for label, (fold, members) in enumerate(folds):
            labels[np.searchsorted(scope, members)] = label
            yield Round(f"{fold} of {repeat}" if repeat else fold, scope, labels, label)


def _holdouts(table: pl.DataFrame, copies: str) -> Iterator[Round]:
    """A round for each copy of the data, which its `split` divides."""
    held_out = (parts_of(table) != "train").to_numpy().astype(np.int64)
    for copy, scope in _members(table, copies, np.arange(len(table))):
        labels = held_out[scope]
        if labels.all() or not labels.any():
            lacking = "train" if labels.all() else "validation or test"
            raise EvalError(
                f"The column 'split' has no {lacking} rows{copy and f' in {copy}'}. Pass the "
                f"whole frame that {'backtest' if copies == 'fold' else 'split'}() returned."
            )
        yield Round(copy or "the holdout", scope, labels, 1)


def _require_backtest(table: pl.DataFrame) -> None:
    if "repeat" in table.columns or not {"fold", "split"} <= set(table.columns):
        raise EvalError(
            "The column 'backtest_start' marks a backtest, which has the columns 'fold' and "
            "'split', and no 'repeat'. Pass the whole frame that backtest() returned."
        )


def _require_bootstrap(table: pl.DataFrame) -> None:
    for name in ("fold", "repeat"):
        if name in table.columns:
            raise EvalError(
                f"The frame has both 'in_bag' and {name!r}, which belong to different protocols. "
                "Drop one."
            )
    drawn = table["in_bag"]
    is_count = drawn.dtype.is_integer() and not drawn.has_nulls() and (drawn >= 0).all()
    if "replicate" not in table.columns or not is_count:
        raise EvalError(
            "A bootstrap frame has the columns 'replicate' and 'in_bag', which counts how often "
            "each row was drawn. Make it with bootstrap_samples()."
        )


def _replicates(table: pl.DataFrame) -> Iterator[Round]:
    drawn = table["in_bag"].to_numpy().astype(np.int64)
    for replicate, scope in _members(table, "replicate", _usable(table)):
        yield Round(replicate, scope, drawn[scope], None)
