"""What a verb was given, and what it needs of that."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias, get_args

import polars as pl

from polars_eval._errors import EvalError, check_option
from polars_eval._inputs.checks import Check
from polars_eval._inputs.classes import class_list
from polars_eval._inputs.columns import IntoColumn, advice, has_default, one_or_more
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.scores import IntoScore
from polars_eval._inputs.thresholds import IntoThreshold

Average: TypeAlias = Literal["auto", "binary", "micro", "macro", "weighted", "samples", "none"]

# Under these, a row of the result is about one class against the rest.
ONE_CLASS = ("binary", "none")
IntoPreds: TypeAlias = IntoColumn | Sequence[IntoColumn] | None
IntoScores: TypeAlias = IntoScore | Sequence[IntoScore] | None
Unanswered: TypeAlias = Literal["wrong", "drop"] | None
# Of a row's inputs, those that a metric reads: "truth", "pred", "score", or a column of its own.
Reads: TypeAlias = frozenset[str]
TRUTH: Reads = frozenset({"truth"})
OUTPUTS: Reads = frozenset({"pred", "score"})
IntoClasses: TypeAlias = Iterable[Label] | None
# From the numbers that a metric reads to the checks that keep it defined.
Domain: TypeAlias = Callable[..., list[Check]]


@dataclass(frozen=True)
class Averaging:
    """One average, and whether an undefined precision or recall is left out of it."""

    average: Average
    skip_undefined: bool = False


def resolve_averages(value: Average | Sequence[Average], labels: object = None) -> list[Average]:
    """Each once, in order. With `labels`, the argument of that name, "auto" is "macro"."""
    averages: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not averages:
        raise EvalError('average= is empty. Name at least one, or leave it out for "auto".')
    for average in averages:
        check_option("average", average, get_args(Average))
    if labels is not None:
        if "binary" in averages:
            raise EvalError(
                'labels= chooses the classes to average over, and average="binary" has only one. '
                "Name that class in positive=, and leave out labels=."
            )
        averages = ["macro" if average == "auto" else average for average in averages]
    return list(dict.fromkeys(averages))


@dataclass(frozen=True, eq=False)
class Price:
    """What it costs to predict `pred` for a row of the class `truth`."""

    truth: Label
    pred: Label
    amount: float | IntoColumn


@dataclass(frozen=True, eq=False, kw_only=True)
class Needs:
    """What a call uses. Only a null in one of these leaves a row out.

    A text is the name by which a message calls what needs it.
    """

    labels: bool = False  # a predicted class
    scores: str | None = None
    matrix: str | None = None  # a score per class
    probabilities: str | None = None  # scores within [0, 1]
    complement: str | None = None  # 1 - score, for the negative class of a single score
    unit_sum: str | None = None  # a row's scores per class summing to no more than 1
    logits: bool = False  # scores strictly between 0 and 1
    per_row: frozenset[str] = frozenset()  # these columns of `matrices.summarise`
    numbers: bool = False  # truth and prediction as numbers, not classes
    numeric_truth: bool = False  # the truth as a number, with a prediction or without
    domains: tuple[tuple[Domain, Sequence[str]], ...] = ()  # checks on the numbers of these names
    # Further numbers, by their name in the rows: what a message calls each, and the column.
    values: Mapping[str, tuple[str, IntoColumn]] = field(default_factory=dict)
    prices: Mapping[str, Sequence[Price]] = field(default_factory=dict)  # likewise, rows' costs
    optional: frozenset[str] = frozenset()  # the values that a row counts without
    unbounded: frozenset[str] = frozenset()  # the values that may be infinite
    parts: frozenset[Reads] = frozenset()  # sets of inputs whose complete rows are wanted apart
    without_truth: Literal["some", "all"] | None = None  # how many of the metrics need no truth
    binary: bool = False  # a positive class, even where the arguments do not ask for one
    all_classes: bool = False  # every class, so `positive=` alone does not make it binary
    auto: bool = False  # whatever the arguments imply as well, so `positive=` does after all
    one_label: str | None = None  # one class a row, so no multilabel log
    label_sets: bool = False  # a multilabel log, for an average over its rows

    def __or__(self, other: "Needs") -> "Needs":
        either = {name: value or getattr(other, name) for name, value in vars(self).items()}
        either["per_row"] = self.per_row | other.per_row
        either["optional"] = self.optional | other.optional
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
        """Whether it reads no model's output."""
        has_no_classes = self.without_truth == "all" or self.numeric_truth
        return has_no_classes and not (self.labels or self.scores or self.numbers)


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

    def is_default(self, argument: Literal["truth", "pred", "score"]) -> bool:
        value, default = getattr(self, argument), f"y_{argument}".replace("truth", "true")
        return value is None or (isinstance(value, str) and value == default)

    def has_score(self, schema: pl.Schema) -> bool:
        return self.score is not None or (self.pred is None and has_default(schema, "y_score"))

    def predictions(self, schema: pl.Schema, needs: Needs) -> tuple[IntoPreds, IntoScores]:
        """The `pred` and `score` to read, with the default columns filled in."""
        pred, score = self.pred, self.score
        if needs.only_values:
            if any(given is not None for given in (pred, score, self.threshold)):
                raise EvalError(
                    "A metric like pe.mean names its own columns, so pred=, score= and threshold= "
                    "would go unused. Leave them out. Models are told apart by a column 'model': "
                    'stack a column per model with unpivot(variable_name="model").'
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


def pair_models(pred: IntoPreds, score: IntoScores) -> tuple[list[Any], list[Any]]:
    """A pred and a score for each model, or none of the one."""
    preds, scores = one_or_more(pred), one_or_more(score)
    if (pred is not None and not preds) or (score is not None and not scores):
        raise EvalError("An empty list names no model. Give pred= or score= at least one column.")
    is_even = len(preds) == len(scores) and lists_models(pred, None) == lists_models(None, score)
    if preds and scores and not is_even:
        raise EvalError(
            "Several models need a pred and a score each: make pred= and score= lists of one "
            "length, or leave one out. A score per class is a mapping, {class: column}."
        )
    return preds, scores
