"""What a call knows of a prediction log before any row is read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import polars as pl

from polars_eval._errors import Warn, warner
from polars_eval._inputs.arguments import Reads
from polars_eval._inputs.checks import Aggregate, Check, Pattern
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.label_sets import LabelSets
from polars_eval._inputs.labels import Label
from polars_eval._inputs.predictions import Decision, Scoring
from polars_eval._inputs.source import Source

SCORE_COLUMNS = ("score", "scores", "own", "above", "tied", "squared_error")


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
    patterns: tuple[Pattern, ...] = ()

    @cached_property
    def aggregates(self) -> dict[str, Aggregate]:
        """What a reduction must gather for the checks and the patterns, by its column."""
        every = [*self.checks, *(one for pattern in self.patterns for one in pattern.aggregates)]
        return {f"check_{index}": aggregate for index, aggregate in enumerate(every)}

    def judge(self, rows: int, found: Iterator[Any]) -> None:
        """`found` has the value of each of the `aggregates` over so many rows."""
        for check in self.checks:
            check.judge(next(found))
        for pattern in self.patterns:
            if None not in (values := list(islice(found, len(pattern.aggregates)))):
                pattern.judge(rows, values)

    def rows(self, source: pl.LazyFrame) -> pl.LazyFrame:
        return source.select(**self.columns)


@dataclass(frozen=True, eq=False)
class Log:
    """A log's keys, classes and models. It holds no rows, so a plan step may keep it."""

    keys: Keys  # of the result. Side-by-side models are the first
    classes: Classes | None  # None for regression
    models: tuple[Model, ...]
    decision: Decision | None  # None where no predicted class or number is used
    scoring: Scoring | None  # None where no score is used
    source: Source
    weighted: bool  # whether the rows have `weight`
    counted: bool  # and `count`
    low_memory: bool
    label_sets: LabelSets | None  # the columns of a multilabel log, as they were given
    within: tuple[Column, ...] = ()  # the verb's own keys, such as the fold
    has_truth: bool = True  # if no row needs one, each is taken as of its predicted class
    value_columns: tuple[str, ...] = ()  # the further numbers that its metrics read
    judges_scores: bool = True  # whether they read the score itself, and not only its class
    # The same log for what reads fewer of the inputs, and so may have more rows.
    parts: Mapping[Reads, "Log"] = field(default_factory=dict)
    flag: str = "missing"  # of a part, the whole log's column that marks its missing rows
    keeps_unanswered: bool = False  # whether a null predicted class is a miss, not a missing row
    has_intervals: bool = False  # whether the verb was given a level
    has_threshold: bool = False  # and a threshold
    warn: Warn = field(default_factory=warner)  # tells each problem once a call

    @property
    def side_by_side(self) -> bool:
        return self.models[0].name is not None

    @property
    def multilabel(self) -> bool:
        return self.label_sets is not None

    @property
    def is_by_item(self) -> bool:
        """Whether its clusters are its items, which the read has found to repeat."""
        return self.models[0].columns.get("cluster") == "item"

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
        return [name for name in (*SCORE_COLUMNS, *self.value_columns) if self.has(name)]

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

    def with_patterns(self, *more: Pattern) -> "Log":
        models = (replace(model, patterns=model.patterns + more) for model in self.models)
        return replace(self, models=tuple(models))

    def with_columns(self, **sources: str) -> "Log":
        """With more of the source's columns in every model's rows."""
        models = tuple(replace(m, columns={**m.columns, **sources}) for m in self.models)
        parts = {reads: part.with_columns(**sources) for reads, part in self.parts.items()}
        return replace(self, models=models, parts=parts)

    def part(self, reads: Reads) -> "Log":
        return self.parts.get(reads, self)

    @property
    def distinct_parts(self) -> dict[str, "Log"]:
        return {part.flag: part for part in self.parts.values()}

    def model_key(self, model: Model) -> list[pl.Expr]:
        """The key that tells this model's table from the others', if there are others."""
        if model.name is None:
            return []
        return [pl.lit(model.name, dtype=self.keys.columns[0].dtype).alias(self.keys.ids[0])]
