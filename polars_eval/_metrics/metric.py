"""The kinds of metric. Each is a formula over one of the small tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, SupportsIndex, TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, IntoClasses
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.labels import Label
from polars_eval._inputs.scores import IntoScore
from polars_eval._plans import nan_to_null
from polars_eval._tables.counts import COUNT_COLUMNS, COUNTS, Counts
from polars_eval._tables.sweep import Sweep
from polars_eval._tables.views import Pairs, Rows

Average: TypeAlias = Literal["auto", "binary", "micro", "macro", "weighted", "none"]

# Every ConfusionMetric so far, so that a user's own can be asked for by name. The latest wins.
DECLARED: dict[str, "Metric"] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A metric: pass it in `metrics=`, or call it for a Polars expression.

    Attributes:
        name: The name of its result column.
        aliases: Other names that `metrics=` accepts.
        higher_is_better: None where neither direction is better.
        doc: What it measures.
        definition: Its formula, for people.
        undefined: When it is null, other than for no rows.
        is_row_mean: Whether it is the mean of a value per row.
    """

    name: str
    _: KW_ONLY
    aliases: Sequence[str] = ()
    higher_is_better: bool | None = True
    doc: str = ""
    definition: str = ""
    undefined: str = ""
    is_row_mean: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise EvalError(f"A metric's name is the name of its column, so not {self.name!r}.")
        if re.fullmatch(r"key_\d+", self.name):
            raise EvalError(f"The name {self.name!r} is kept for working columns. Choose another.")
        if isinstance(self.aliases, str):
            object.__setattr__(self, "aliases", (self.aliases,))
        if self.doc:  # what help() shows
            object.__setattr__(self, "__doc__", f"{self.doc}\n\n{self.definition}".strip())

    def __repr__(self) -> str:
        return f"<metric {self.name}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A built-in metric is still that same object in a plan that has been serialised."""
        from polars_eval._metrics.registry import BUILT_IN, resolve_metric  # it imports this module

        return (
            (resolve_metric, (self.name,)) if self in BUILT_IN else super().__reduce_ex__(protocol)
        )

    @property
    def per_class(self) -> bool:
        """Whether it has a value for one class against the rest."""
        return True

    @property
    def overall(self) -> bool:
        """Whether it comes from all classes at once instead of being averaged."""
        return not self.per_class

    def _expression(
        self, average: Average | None = None, skip_undefined: bool = False, **inputs: Any
    ) -> pl.Expr:
        from polars_eval._expressions import build  # it imports this module

        return build(self, Inputs(**inputs), average, skip_undefined=skip_undefined)


class LabelMetric(Metric):
    """A metric of the predicted class."""

    def __call__(
        self,
        truth: IntoColumn = "y_true",
        pred: IntoColumn | None = None,
        *,
        score: IntoScore | None = None,
        threshold: float | None = None,
        average: Average | None = None,
        skip_undefined: bool = False,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
        positive: Label | None = None,
        classes: IntoClasses = None,
    ) -> pl.Expr:
        """The metric as an aggregating expression. It is binary unless `average` is given."""
        return self._expression(
            truth=truth,
            pred=pred,
            score=score,
            threshold=threshold,
            average=average,
            skip_undefined=skip_undefined,
            weight=weight,
            count=count,
            positive=positive,
            classes=classes,
        )


class ScoreMetric(Metric):
    """A metric of the score."""

    def __call__(
        self,
        truth: IntoColumn = "y_true",
        score: IntoScore = "y_score",
        *,
        average: Average | None = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
        positive: Label | None = None,
        classes: IntoClasses = None,
    ) -> pl.Expr:
        """The metric as an aggregating expression. It is binary unless `average` is given."""
        return self._expression(
            truth=truth,
            score=score,
            average=average,
            weight=weight,
            count=count,
            positive=positive,
            classes=classes,
        )


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMetric(LabelMetric):
    """A formula over `tp`, `fp`, `fn` and `tn`. Averages, folds and intervals come with it.

    Attributes:
        formula: From the counts to an expression. 0/0 becomes null.
        undefined_as: What an undefined class counts as inside an average. By default it is skipped.
        trials: For a proportion, its denominator. That gives it Wilson's and the exact intervals.
        all_classes: A formula that replaces averaging. It aggregates the counts of all classes.

    Examples:
        >>> g_mean = ConfusionMetric(
        ...     "g_mean", lambda c: (c.tp / (c.tp + c.fn) * c.tn / (c.tn + c.fp)).sqrt()
        ... )
    """

    formula: Callable[[Counts], pl.Expr]
    _: KW_ONLY
    undefined_as: float | None = None
    trials: Callable[[Counts], pl.Expr] | None = None
    all_classes: Callable[[Counts], pl.Expr] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        message = (
            f"The formula of {self.name!r} must turn the counts into an expression of them "
            "alone, as in lambda c: c.tp / (c.tp + c.fp)."
        )
        try:
            value = self.formula(COUNT_COLUMNS)
        except TypeError as error:
            raise EvalError(f"{message} It raised: {error}") from error
        if not isinstance(value, pl.Expr) or not set(value.meta.root_names()) <= set(COUNTS):
            raise EvalError(message)
        DECLARED.update(dict.fromkeys((self.name, *self.aliases), self))

    @property
    def overall(self) -> bool:
        return self.all_classes is not None

    def of(self, counts: Counts) -> pl.Expr:
        """The formula's value, with null for undefined."""
        return nan_to_null(self.formula(counts).cast(pl.Float64))


@dataclass(frozen=True, eq=False, repr=False)
class PairMetric(LabelMetric):
    """A formula that needs to know which class was mistaken for which.

    Attributes:
        ordered: Whether it reads the classes' places on a scale.
        labels: The classes that it names.
    """

    formula: Callable[[Pairs], pl.Expr]
    _: KW_ONLY
    ordered: bool = False
    labels: Sequence[Label] = ()

    @property
    def per_class(self) -> bool:
        return False


@dataclass(frozen=True, eq=False, repr=False)
class RankingMetric(ScoreMetric):
    """A formula over the sweep.

    Attributes:
        without_positives: Its value for a group with negatives only.
        pairwise: Whether it is the mean over pairs of classes. That is the macro average after
            giving every class the same total weight.
    """

    formula: Callable[[Sweep], pl.Expr]
    _: KW_ONLY
    without_positives: float | None = None
    pairwise: bool = False

    @property
    def overall(self) -> bool:
        return self.pairwise


@dataclass(frozen=True, eq=False, repr=False)
class ProbabilityMetric(ScoreMetric):
    """A formula over the rows' outcomes and scores.

    Attributes:
        formula: For one class against the rest, if it has such a value.
        all_classes: A formula that replaces averaging. It sees the rows once for each class.
        any_scale: Whether scores outside [0, 1] will do.
    """

    formula: Callable[[Rows], pl.Expr] | None
    _: KW_ONLY
    all_classes: Callable[[Sequence[Rows]], pl.Expr] | None = None
    any_scale: bool = False

    @property
    def per_class(self) -> bool:
        return self.formula is not None

    @property
    def overall(self) -> bool:
        return self.all_classes is not None


@dataclass(frozen=True, eq=False, repr=False)
class RegressionMetric(Metric):
    """A formula over the rows' actual and predicted numbers."""

    formula: Callable[[Rows], pl.Expr]

    @property
    def per_class(self) -> bool:
        return False

    def __call__(
        self,
        truth: IntoColumn = "y_true",
        pred: IntoColumn = "y_pred",
        *,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
    ) -> pl.Expr:
        """The metric as an aggregating expression."""
        return self._expression(truth=truth, pred=pred, weight=weight, count=count)
