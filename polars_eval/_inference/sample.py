"""One model's rows as inference sees them, and how a reading gives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inference.sample_columns import (
    design_columns,
    has_weight,
    row_count,
    sample_columns,
)
from polars_eval._inputs.log import Log
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.kinds.ranked import Ranked
from polars_eval._metrics.metric import Metric
from polars_eval._plans import run
from polars_eval._statistics.design import Clusters, Design
from polars_eval._tables.against_rest import each_against_rest, in_class_order
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading

Role: TypeAlias = Literal["labels", "scores", "held"]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows with weight: `group`, `n`, perhaps `importance` and `cluster`, and what metrics read.

    Attributes:
        clusters: Those of the rows, where other models' samples have the same.
    """

    evaluator: Evaluator
    rows: pl.DataFrame
    n_groups: int
    clusters: Clusters | None = None

    @classmethod
    def of(cls, evaluator: Evaluator, role: Role) -> "Sample":
        """Positions come first, so that draws do not depend on how the labels are spelled."""
        reading = evaluator.reading
        rows = with_group(_rows(reading, role), reading.groups.select(reading.keys))
        if reading.log.weighted or not reading.rows:
            rows = rows.filter(has_weight(rows.columns))
        return cls(evaluator, rows.drop(reading.keys), len(reading.groups))

    @classmethod
    def of_rows(
        cls,
        evaluator: Evaluator,
        rows: pl.DataFrame,
        n_groups: int,
        clusters: Clusters | None = None,
    ) -> "Sample":
        """From some of a model's rows with their `group` and `n`."""
        log, rows = evaluator.reading.log, evaluator.reading.with_positions(rows)
        return cls(
            evaluator, rows.select("group", *_read(log, "held", rows), "n"), n_groups, clusters
        )

    @cached_property
    def design(self) -> Design:
        return Design.of(self.rows, self.n_groups, self.clusters)

    def values(self, metric: Metric) -> Array:
        return (
            self.evaluator.values([metric], self.weighted(), self.n_groups).to_series().to_numpy()
        )

    def weighted(self, power: int = 1) -> pl.DataFrame:
        """As the evaluator takes rows, with the groups as its replicates."""
        weight = pl.col("n").cast(pl.Float64)
        if "importance" in self.rows:
            weight *= pl.col("importance").cast(pl.Float64) ** power
        return self.rows.with_columns(replicate="group", weight=weight)

    def cell(self, position: int | None) -> Array:
        """For one class against the rest, each row's place in TP, FP, FN and TN."""
        actual, flagged = self.rows.select(self.evaluator.sides(position))
        return np.asarray(~actual.to_numpy() + 2 * (~flagged.to_numpy()).astype(np.uint8))

    def class_sizes(self) -> Array:
        """The effective number of units of each group and actual class."""
        rows, design = self.rows, self.design
        if self.evaluator.log.multilabel:
            rows = rows.drop("scores", "predicted", strict=False).explode(
                "actual", empty_as_null=False
            )
            design = Design.of(rows, self.n_groups)
        return design.units_by(rows["actual"].to_numpy(), len(self.evaluator.reading.classes))

    def ranked(self) -> Iterator[Ranked]:
        """For the positive class, which is kept for the next metric, or for each chosen one."""
        log, reading = self.evaluator.log, self.evaluator.reading
        if self.evaluator.how.average == "binary":
            yield self._ranked_positive
            return
        for position in run(in_class_order(reading, pl.LazyFrame({"class": reading.chosen})))[
            "class"
        ]:
            scored = run(each_against_rest(log, self.rows.lazy(), [position], [], on_scale=False))
            yield Ranked(self.design, scored["is_positive"].to_numpy(), scored["score"])

    @cached_property
    def _ranked_positive(self) -> Ranked:
        design, score = (
            self.design_of_one_class,
            self.rows.select(self.evaluator.log.positive_score),
        )
        assert design.is_positive is not None
        return Ranked(design, design.is_positive, score.to_series())

    @cached_property
    def design_of_one_class(self) -> Design:
        """Under the binary average with the two classes as strata, which its metrics share."""
        if self.evaluator.how.average != "binary":
            return self.design
        is_positive = self.rows["actual"] == self.evaluator.reading.positive
        return self.design.stratified(is_positive.to_numpy())


def _rows(reading: Reading, role: Role) -> pl.DataFrame:
    log = reading.log
    are_cells = not design_columns(log) or "squares" in reading.sums
    if role == "labels" and are_cells and not log.multilabel:
        return _cells_as_rows(reading)
    if reading.rows:
        read = [*reading.row_keys, *sample_columns(log, role), row_count(log)]
        rows = reading.per_model(lambda own: reading.with_positions(run(own.select(read))))
    else:
        rows = run(reading.sums[role])
    return rows.select(*reading.keys, *_read(log, role, rows), "n")


def _read(log: Log, role: Role, rows: pl.DataFrame) -> list[pl.Expr | str]:
    """The columns of a sample, but for `group` and `n`."""
    names = [name for name in sample_columns(log, role) if name in rows]
    if log.multilabel or role == "labels":  # the positions say the same, in one order
        names = [name for name in names if name not in ("truth", "pred")]
    # Without a need for the truth, the draws must not depend on which labels have come.
    outcomes = (pl.when(False).then(n) if n == "truth" and not log.has_truth else n for n in names)
    return [*["actual", "predicted"] * (log.classes is not None), *outcomes]


def _cells_as_rows(reading: Reading) -> pl.DataFrame:
    """With weights, as equal rows with the same sum and sum of squares."""
    if "squares" not in reading.sums:
        return reading.cells.select(*reading.keys, actual="truth", predicted="pred", n="n")
    cell, weight = [*reading.keys, "actual", "predicted"], pl.col("weight")
    sums = reading.sums["squares"].group_by(cell).agg(pl.col("weight", "squares").sum())
    n = weight * (weight / pl.col("squares"))
    return run(sums.filter(weight > 0).select(*cell, importance=weight / n, n=n))
