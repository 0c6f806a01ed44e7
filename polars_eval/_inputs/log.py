"""What a call knows of a prediction log before any row is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from polars_eval._errors import Warn, warner
from polars_eval._inputs.checks import Aggregate, Check, Doubt
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.label_sets import LabelSets
from polars_eval._inputs.labels import Label, require_distinct_folds
from polars_eval._inputs.predictions import Decision, Scoring
from polars_eval._inputs.row_builder import Source


@dataclass(frozen=True, eq=False)
class Model:
    """One model's columns in the source, and the checks that they have yet to pass.

    Its rows have the keys (but for a side-by-side `model`), `truth`, `missing` (whether an input
    that the call uses is null) and the verb's extra inputs, and where they apply:

    - `pred`: see `Decision`
    - `score`; or the Array `scores`, the position of the `actual` class in it, and `Needs.per_row`
    - in a multilabel log, `truth` and `pred` are Lists of labels, and `actual` one of positions
    - `importance` and `count`, as given, and `weight`, their product as Float64
    """

    name: str | None
    pred: Column | None
    checks: tuple[Check, ...]
    columns: Mapping[str, str]
    doubts: tuple[Doubt, ...] = ()

    @property
    def aggregates(self) -> dict[str, Aggregate]:
        """What a reduction must gather for the checks and the doubts, by its column."""
        every = [*self.checks, *(one for doubt in self.doubts for one in doubt.aggregates)]
        return {f"check_{index}": aggregate for index, aggregate in enumerate(every)}

    def rows(self, source: pl.LazyFrame) -> pl.LazyFrame:
        is_renamed = any(name != own for name, own in self.columns.items())
        return source.select(**self.columns) if self.name is not None or is_renamed else source


@dataclass(frozen=True, eq=False)
class Log:
    """A log's keys, classes and models. It holds no rows, so a plan step may keep it.

    Attributes:
        keys: The keys of the result. Side-by-side models are the first.
        classes: None for regression.
        decision: None where no predicted class or number is used.
        scoring: None where no score is used.
        weighted: Whether the rows have `weight`.
        counted: Whether they have `count`.
        label_sets: The columns of a multilabel log, as they were given.
        within: The verb's own keys, such as the fold.
        has_truth: Whether a row needs one. If not, each row is taken as of its predicted class.
        value_columns: The further numbers that its metrics read.
        judges_scores: Whether they read the score itself, and not only the class it predicts.
        with_unlabelled: The same log for the metrics that need no truth, where others need one.
        has_intervals: Whether the verb was given a level.
        warn: Tells of a problem, unless the call has done so already.
    """

    keys: Keys
    classes: Classes | None
    models: tuple[Model, ...]
    decision: Decision | None
    scoring: Scoring | None
    source: Source
    weighted: bool
    counted: bool
    low_memory: bool
    label_sets: LabelSets | None
    within: tuple[Column, ...] = ()
    has_truth: bool = True
    value_columns: tuple[str, ...] = ()
    judges_scores: bool = True
    with_unlabelled: "Log | None" = None
    has_intervals: bool = False
    warn: Warn = field(default_factory=warner)

    @property
    def side_by_side(self) -> bool:
        return self.models[0].name is not None

    @property
    def multilabel(self) -> bool:
        return self.label_sets is not None

    @property
    def row_keys(self) -> list[str]:
        """The keys that a model's rows have."""
        return self.keys.ids[self.side_by_side :]

    @property
    def weight(self) -> pl.Expr | None:
        return pl.col("weight") if self.weighted else None

    @property
    def weight_columns(self) -> list[str]:
        return ["weight"] if self.weighted else []

    @property
    def score_columns(self) -> list[str]:
        """All that a metric may read of a model, but for `pred`."""
        names = ("score", "scores", "own", "above", "tied", "squared_error", *self.value_columns)
        return [name for name in names if self.has(name)]

    @property
    def positive(self) -> Label | None:
        return None if self.classes is None else self.classes.positive

    @property
    def n_scored(self) -> int:
        """How many classes the score speaks of. A single one speaks of two."""
        declared = None if self.classes is None else self.classes.declared
        return len(declared) if declared and self.scoring == "matrix" else 2

    @property
    def is_positive(self) -> pl.Expr:
        assert self.classes is not None
        assert self.positive is not None
        truth = pl.col("truth")
        if self.has_truth and self.classes.truth.dtype == pl.Boolean:
            return truth if self.positive else ~truth
        positive = self.classes.literal(self.positive)
        return truth == positive if self.has_truth else truth.eq_missing(positive)

    @property
    def positive_score(self) -> pl.Expr:
        if self.scoring == "single":
            return pl.col("score")
        assert self.classes is not None
        return pl.col("scores").arr.get((self.classes.declared or ()).index(self.positive))

    def weighed(self, values: pl.Expr) -> pl.Expr:
        values = values.cast(pl.Float64)
        return values if self.weight is None else values * self.weight

    def has(self, column: str) -> bool:
        return column in self.models[0].columns

    def with_checks(self, *more: Check) -> "Log":
        return replace(self, models=tuple(replace(m, checks=m.checks + more) for m in self.models))

    def with_doubts(self, *more: Doubt) -> "Log":
        return replace(self, models=tuple(replace(m, doubts=m.doubts + more) for m in self.models))

    def counting_unlabelled(self) -> "Log":
        """With its twin, whose rows say in `unlabelled` whether they are missing here."""
        twins = []
        for model in self.models:
            moved = {"missing": model.columns["unusable"], "unlabelled": model.columns["missing"]}
            twins.append(replace(model, checks=(), doubts=(), columns={**model.columns, **moved}))
        return replace(self, with_unlabelled=replace(self, models=tuple(twins), has_truth=False))

    def model_key(self, model: Model) -> list[pl.Expr]:
        """The key that tells this model's table from the others', if there are others."""
        if model.name is None:
            return []
        return [pl.lit(model.name, dtype=self.keys.columns[0].dtype).alias(self.keys.ids[0])]

    def check_keys(self, groups: pl.DataFrame) -> None:
        """The verb's own keys do not show in the result, so a slip in one would go unseen."""
        for key, id_ in zip(self.keys.columns, self.keys.ids, strict=True):
            if key in self.within:
                require_distinct_folds(key, groups[id_])
