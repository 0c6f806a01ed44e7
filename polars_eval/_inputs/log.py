"""A prediction log, resolved: the rows that every reduction reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from polars_eval._inputs.checks import Check
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.labels import Label, require_distinct_folds


@dataclass(frozen=True, eq=False)
class Model:
    """One model's rows, and the checks that they have yet to pass.

    `rows` has the keys (but for a side-by-side `model`), `truth`, `missing` (whether an input that
    the call uses is null) and the verb's extra inputs, and where they apply:

    - `pred`: see `Log.decision`
    - `score`, or `score_0`, `score_1`, ... in class order
    - `importance` and `count`, as given, and `weight`, their product as Float64
    """

    name: str | None
    rows: pl.LazyFrame
    pred: Column | None
    checks: tuple[Check, ...]

    @property
    def complete(self) -> pl.LazyFrame:
        return self.rows.filter(~pl.col("missing"))


@dataclass(frozen=True, eq=False)
class Log:
    """A log's keys, classes and models.

    Attributes:
        keys: The keys of the result. Side-by-side models are the first.
        classes: None for regression.
        decision: What `pred` holds: the user's own column, whether the score reaches the
            threshold, or the position of the highest-scoring class. None where it is not used.
        scores: Each class's score column. A single score is there under None.
        weighted: Whether the rows have `weight`.
        counted: Whether they have `count`.
        within: The verb's own keys, such as the fold.
    """

    keys: Keys
    classes: Classes | None
    models: tuple[Model, ...]
    decision: Literal["given", "threshold", "highest"] | None
    scores: Mapping[Label | None, str]
    weighted: bool
    counted: bool
    low_memory: bool
    within: tuple[Column, ...] = ()

    @property
    def side_by_side(self) -> bool:
        return self.models[0].name is not None

    @property
    def row_keys(self) -> list[str]:
        """The keys that a model's rows have."""
        return self.keys.ids[self.side_by_side :]

    @property
    def weight(self) -> pl.Expr | None:
        return pl.col("weight") if self.weighted else None

    @property
    def positive(self) -> Label | None:
        return None if self.classes is None else self.classes.positive

    @property
    def bare(self) -> "Log":
        """Without its rows, for a plan step to hold: serialising must not write them twice."""
        return replace(self, models=tuple(replace(m, rows=pl.LazyFrame()) for m in self.models))

    def model_key(self, model: Model) -> list[pl.Expr]:
        """The key that tells this model's table from the others', if there are others."""
        if model.name is None:
            return []
        return [pl.lit(model.name, dtype=self.keys.columns[0].dtype).alias(self.keys.ids[0])]

    def per_model(self, reduce: Callable[[Model], pl.LazyFrame]) -> pl.LazyFrame:
        """Stack each model's table, in the order of the models."""
        return pl.concat(reduce(m).select(*self.model_key(m), pl.all()) for m in self.models)

    def check_keys(self, groups: pl.DataFrame) -> None:
        """The verb's own keys do not show in the result, so a slip in one would go unseen."""
        for key, id_ in zip(self.keys.columns, self.keys.ids, strict=True):
            if key in self.within:
                require_distinct_folds(key, groups[id_])

    def is_class(self, label: Label) -> pl.Expr:
        assert self.classes is not None
        if self.classes.truth.dtype == pl.Boolean:
            return pl.col("truth") if label else ~pl.col("truth")
        return pl.col("truth") == self.classes.literal(label)

    def scored(self, model: Model, label: Label | None = None) -> pl.LazyFrame:
        """The complete rows as one class against the rest, with `is_positive` and `score`.

        That class is the positive one, unless `label` names one with a score of its own.
        """
        label = self.positive if label is None else label
        assert label is not None
        score = self.scores.get(label, "score")
        return model.complete.with_columns(is_positive=self.is_class(label), score=pl.col(score))
