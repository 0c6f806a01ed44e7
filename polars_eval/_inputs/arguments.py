"""What a verb was given, and what it needs of that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, check_option
from polars_eval._inputs.checks import Check
from polars_eval._inputs.classes import class_list
from polars_eval._inputs.columns import Column, IntoColumn, advice, has_default
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.scores import IntoScore
from polars_eval._inputs.thresholds import IntoThreshold

IntoPreds: TypeAlias = IntoColumn | Sequence[IntoColumn] | None
IntoScores: TypeAlias = IntoScore | Sequence[IntoScore] | None
Unanswered: TypeAlias = Literal["wrong", "drop"] | None
# Of a row's inputs, those that a metric reads: "truth", "pred", "score", or a column of its own.
Reads: TypeAlias = frozenset[str]
TRUTH: Reads = frozenset({"truth"})
OUTPUTS: Reads = frozenset({"pred", "score"})
IntoClasses: TypeAlias = Iterable[Label] | None
# From the actual and the predicted number to the checks that keep a metric defined.
Domain: TypeAlias = Callable[[Column, Column], list[Check]]


@dataclass(frozen=True, eq=False)
class Price:
    """What it costs to predict `pred` for a row of the class `truth`."""

    truth: Label
    pred: Label
    amount: float | IntoColumn


@dataclass(frozen=True, eq=False, kw_only=True)
class Needs:
    """What a call uses. Only a null in one of these leaves a row out.

    Attributes:
        labels: A predicted class.
        scores: What needs a score, by the name that a message should give it.
        matrix: What needs a score per class, likewise.
        probabilities: What needs scores within [0, 1], likewise.
        complement: What needs 1 - score for the negative class of a single score, likewise.
        unit_sum: What is wrong where a row's scores per class sum to more than 1, likewise.
        logits: Scores strictly between 0 and 1.
        per_row: The columns of `matrices.summarise` to derive from a score per class.
        numbers: Truth and prediction as numbers, not classes.
        domains: Further checks on those numbers.
        values: Further numbers that metrics read, by their name in the rows: what a message calls
            each, and the column.
        prices: Likewise, the costs of each row, and what they are made of.
        parts: Sets of these inputs whose complete rows are wanted apart, as by a metric.
        without_truth: Whether "some" or "all" of the metrics need no truth.
        binary: A positive class, even where the arguments do not ask for one.
        all_classes: Every class, so `positive=` alone does not make the question binary.
        auto: Whatever the arguments imply as well, so `positive=` does after all.
        one_label: What cannot judge a multilabel log, by the name that a message should give it.
        label_sets: A multilabel log, for an average over its rows.
    """

    labels: bool = False
    scores: str | None = None
    matrix: str | None = None
    probabilities: str | None = None
    complement: str | None = None
    unit_sum: str | None = None
    logits: bool = False
    per_row: frozenset[str] = frozenset()
    numbers: bool = False
    domains: tuple[Domain, ...] = ()
    values: Mapping[str, tuple[str, IntoColumn]] = field(default_factory=dict)
    prices: Mapping[str, Sequence[Price]] = field(default_factory=dict)
    parts: frozenset[Reads] = frozenset()
    without_truth: Literal["some", "all"] | None = None
    binary: bool = False
    all_classes: bool = False
    auto: bool = False
    one_label: str | None = None
    label_sets: bool = False

    def __or__(self, other: "Needs") -> "Needs":
        either = {name: value or getattr(other, name) for name, value in vars(self).items()}
        either["per_row"] = self.per_row | other.per_row
        either["parts"] = self.parts | other.parts
        either["domains"] = self.domains + other.domains
        either["values"] = {**self.values, **other.values}
        either["prices"] = {**self.prices, **other.prices}
        return Needs(**either)

    @property
    def columns(self) -> list[IntoColumn]:
        """What the metrics read besides the arguments of the verb."""
        amounts = (price.amount for prices in self.prices.values() for price in prices)
        named = [amount for amount in amounts if not isinstance(amount, float)]
        return [*(value for _, value in self.values.values()), *named]

    @property
    def only_values(self) -> bool:
        """Whether it reads no truth and no model's output."""
        return self.without_truth == "all" and not (self.labels or self.scores or self.numbers)


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """The arguments that the verbs share, as given, but with `classes` and `labels` as lists."""

    truth: IntoColumn = "y_true"
    pred: IntoPreds = None
    score: IntoScores = None
    by: IntoKeys = None
    weight: IntoColumn | None = None
    count: IntoColumn | None = None
    positive: Label | None = None
    classes: IntoClasses = None
    labels: IntoClasses = None
    threshold: IntoThreshold = None
    low_memory: bool = False
    level: float | None = None
    id: IntoKeys = None
    cluster: IntoKeys = None
    paired: bool = True
    unanswered: Unanswered = None

    def __post_init__(self) -> None:
        if self.unanswered is not None:
            check_option("unanswered", self.unanswered, ("wrong", "drop"))
        for name in ("classes", "labels"):
            if not isinstance(values := getattr(self, name), list | None):
                object.__setattr__(self, name, class_list(name, values))

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Inputs":
        """From a verb's `locals()`, so that none that its signature has can go unforwarded."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def has_score(self, schema: pl.Schema) -> bool:
        return self.score is not None or (self.pred is None and has_default(schema, "y_score"))

    def predictions(self, schema: pl.Schema, needs: Needs) -> tuple[IntoPreds, IntoScores]:
        """The `pred` and `score` to read, with the default columns filled in."""
        pred, score = self.pred, self.score
        if needs.only_values:
            if any(given is not None for given in (pred, score, self.threshold)):
                raise EvalError(
                    "pe.mean reads only its own column, so pred=, score= and threshold= would go "
                    "unused. Leave them out. Models are told apart by a column 'model': stack a "
                    'column per model with unpivot(variable_name="model").'
                )
            return None, None
        if self.threshold is not None:
            if pred is not None or needs.numbers:
                raise EvalError(
                    "threshold= turns a score into a prediction, so it does not go with pred= or "
                    "with regression. Pass score= and threshold=, or pred= alone."
                )
            return None, "y_score" if score is None else score
        if needs.numbers:
            if score is not None:
                raise EvalError("Regression reads no score=. Pass the predicted number as pred=.")
            return "y_pred" if pred is None else pred, None
        if pred is None and score is None:
            pred = "y_pred" if needs.labels and has_default(schema, "y_pred") else None
            score = "y_score" if needs.scores or pred is None else None
            if not needs.scores and pred is None and "y_score" not in schema:
                raise EvalError(
                    "The frame has no column 'y_pred' or 'y_score'. Name the predicted class with "
                    f"pred=, or a score with score=. {advice(schema, 'y_pred')}"
                )
        if needs.scores and score is None:
            raise EvalError(
                f"{needs.scores} needs a score, but only pred= was given. Pass score= too, or "
                "choose metrics of the predicted class."
            )
        return pred, score


def lists_models(pred: IntoPreds, score: IntoScores) -> bool:
    """Whether the models are columns."""
    return any(isinstance(value, list | tuple) for value in (pred, score))


def pair_models(pred: IntoPreds, score: IntoScores) -> list[tuple[Any, Any]]:
    """Each model's (pred, score)."""
    lists = [value for value in (pred, score) if isinstance(value, list | tuple)]
    if not lists:
        return [(pred, score)]
    if not all(lists):
        raise EvalError("An empty list names no model. Give pred= or score= at least one column.")
    if pred is None or score is None:
        return [(None, item) if pred is None else (item, None) for item in lists[0]]
    if len(lists) == 1 or len(lists[0]) != len(lists[1]):
        raise EvalError(
            "Several models need a pred and a score each: make pred= and score= lists of one "
            "length, or leave one out. A score per class is a mapping, {class: column}."
        )
    return list(zip(*lists, strict=True))
