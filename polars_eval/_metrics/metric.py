"""What every metric has, and what a kind of metric must say."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from inspect import Parameter, Signature
from operator import or_
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, SupportsIndex, TypeAlias, overload

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import OUTPUTS, Average, Averaging, Needs, Reads
from polars_eval._inputs.log import Log
from polars_eval._inputs.scores import IntoScore
from polars_eval._statistics.basics import Range
from polars_eval._tables.counts import Counts
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading

if TYPE_CHECKING:
    from polars_eval._arrays import Array
    from polars_eval._metrics.kinds.ranked import Ranked
    from polars_eval._statistics.design import Design
    from polars_eval._statistics.estimate import Estimate

    Values: TypeAlias = "list[Any] | tuple[Any, ...] | Shaped"

# The least that a resample must rebuild: the confusion cells, the sweep of one class, a value for
# each row, or the rows themselves.
Rebuilt: TypeAlias = Literal["cells", "sweep", "means", "rows"]
# Which rows limit what a metric of all classes can show.
Scarcity: TypeAlias = Literal["rarest_classes", "outside_the_largest_class"]

# The package's own metrics, by name. The registry fills it.
BUILT_IN: dict[str, "Metric"] = {}
# Every metric so far of a kind that users declare, by name and alias. A built-in one comes first.
DECLARED: dict[str, "Metric"] = {}


@dataclass(frozen=True, eq=False)
class OwnInterval:
    """An interval from a metric's own tables, which need not hold the rows.

    Attributes:
        estimate: From a reading and the metric's values, a row of `group_table` each.
        wanted: What the read must gather for it, besides what the estimate needs.
    """

    estimate: Callable[[Reading, "Array"], "Estimate"]
    wanted: Wanted = field(default_factory=Wanted)


@dataclass(frozen=True, eq=False)
class Ranking:
    """How a metric of the sweep moves with the rows' weights. See `Influence`.

    Attributes:
        slopes: Its value, and the derivatives by each step's negatives and positives.
    """

    slopes: Callable[["Ranked"], tuple["Array", "Array"]]
    bias: Callable[["Ranked"], "Array | float"] = lambda _: 0
    unseen: Callable[["Ranked"], "Array | float"] = lambda _: 0


class Shaped(Protocol):
    """An array, a Series, a frame or a tensor."""

    @property
    def shape(self) -> Any: ...


class _Signature:
    """What `inspect` shows of a metric's call. Its class keeps the constructor's."""

    def __get__(self, metric: "Metric | None", owner: type) -> Signature | None:
        return None if metric is None else _signature(metric)


@lru_cache(maxsize=256)
def _signature(metric: "Metric") -> Signature:
    """The arguments follow from what the metric reads."""
    reads, of_numbers = metric.reads, metric.needs(["auto"]).numbers
    inputs: dict[str, Any] = {"truth": "y_true"} if "truth" in reads else {}
    options: dict[str, Any] = {}
    if of_numbers:
        inputs["pred"] = "y_pred"
    elif "pred" in reads:
        inputs["pred"], options = None, {"score": None, "threshold": None}
    elif "score" in reads:
        inputs["score"] = "y_score"
    has_classes = not of_numbers and bool(reads & OUTPUTS)
    if has_classes and "truth" in reads:
        options |= {"average": None, "labels": None}
        options |= {"skip_undefined": False, "unanswered": None} if "pred" in reads else {}
    options |= dict.fromkeys(["weight", "count", *["positive", "classes"] * has_classes])
    kinds = ((Parameter.POSITIONAL_OR_KEYWORD, inputs), (Parameter.KEYWORD_ONLY, options))
    return Signature([Parameter(n, kind, default=own[n]) for kind, own in kinds for n in own])


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """A metric: pass it in `metrics=`, call it on columns for an expression, or on arrays.

    Attributes:
        name: The name of its result column.
        aliases: Other names that `metrics=` accepts.
        higher_is_better: None where neither direction is better.
        doc: What it measures.
        definition: Its formula, for people.
        undefined: When it is null, other than for no rows.
        is_row_mean: Whether it is the mean of a value per row.
        is_symmetric: Whether it is the same whichever of two classes is the positive one.
        needs_truth: If not, it counts the rows whose truth is null too.
        needs_reference: Whether it compares rows with others, so that only `monitor` computes it.
        title: What charts call it, where that is more than its name in words.
        range: The least and the most that it can be, if that is known.
        family: The rule for its limits, where that does not follow from its kind and range: "auc"
            for a share of pairs, "noise" for a distance that no sample has at 0, "maximum", or
            "proxy" for a mean of which few rows have the value.
        ranking: For a metric of the sweep, its influence.
        resampling: The bootstrap interval that `method="auto"` uses where nothing else fits.
        interval: Its `own_interval`, where its kind has none.
    """

    name: str
    _: KW_ONLY
    aliases: Sequence[str] = ()
    higher_is_better: bool | None = True
    doc: str = ""
    definition: str = ""
    undefined: str = ""
    is_row_mean: bool = False
    is_symmetric: bool = False
    needs_truth: bool = True
    needs_reference: bool = False
    title: str = ""
    range: Range | None = None
    family: Literal["auc", "noise", "maximum", "proxy"] | None = None
    ranking: Ranking | None = None
    resampling: Literal["bootstrap", "bca"] = "bootstrap"
    interval: Callable[[Log, Average], OwnInterval | None] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise EvalError(f"A metric's name is the name of its column, so not {self.name!r}.")
        if re.fullmatch(r"key_\d+", self.name):
            raise EvalError(f"The name {self.name!r} is kept for working columns. Choose another.")
        if self.higher_is_better not in (None, True, False):
            raise EvalError(f"higher_is_better={self.higher_is_better!r} must be True or False.")
        if isinstance(self.aliases, str):
            object.__setattr__(self, "aliases", (self.aliases,))
        object.__setattr__(self, "__name__", self.name)  # as scikit-learn's make_scorer expects
        if self.doc:  # what help() shows
            object.__setattr__(self, "__doc__", f"{self.doc}\n\n{self.definition}".strip())

    __signature__ = _Signature()

    @overload
    def __call__(self, first: "Values", /, *others: Any, **options: Any) -> float | None: ...
    @overload
    def __call__(self, *columns: IntoScore | None, **options: Any) -> pl.Expr: ...
    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Of columns an aggregating expression, and of arrays the value."""
        from polars_eval._metrics.called import call

        return call(self, inputs, options)

    def __repr__(self) -> str:
        return f"<metric {self.name}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A built-in metric is still that same object in a plan that has been serialised."""
        if BUILT_IN.get(self.name) is self:
            return _built_in, (self.name,)
        return super().__reduce_ex__(protocol)

    @property
    def kind(self) -> type["Metric"]:
        """The class that computes it, together with the others of that kind."""
        return type(self)

    @property
    def per_class(self) -> bool:
        """Whether it has a value for one class against the rest."""
        return True

    @property
    def overall(self) -> bool:
        """Whether it comes from all classes at once instead of being averaged."""
        return not self.per_class

    @property
    def is_rate(self) -> bool:
        """Whether it is known to lie between -1 and 1."""
        return self.range is not None and self.range[0] >= -1 and self.range[1] <= 1

    @cached_property
    def reads(self) -> Reads:
        """The inputs that a row must have for it to count."""
        needs = self.needs(["auto"])
        roles = {
            "truth": self.needs_truth,
            "pred": needs.labels or needs.numbers,
            "score": needs.scores,
            "logit": needs.logits,
        }
        return frozenset({*(role for role in roles if roles[role]), *needs.values, *needs.prices})

    @property
    def slot(self) -> str:
        """Its name, made safe for a working column."""
        return f"of_{self.name.encode().hex()}"

    # What a kind must say. `metrics` are those of the kind, by the column that each is to get.

    def needs(self, averages: Sequence[Average]) -> Needs:
        """What it reads of a log."""
        raise EvalError(
            f"The metric {self.name!r} has no formula: pe.Metric is only what all metrics share. "
            "Declare your own with pe.ConfusionMetric, pe.RowMetric or pe.mean."
        )

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        """What the one read of the log must gather besides the cells."""
        return Wanted()

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        """Add the metrics to a table of the groups, as `counts.group_table` makes it."""
        raise NotImplementedError

    def expression(self, call: Call) -> pl.Expr | None:
        """Its value as a plain aggregation, if it has one. If not, a verb's read gives it."""
        return None

    # What a kind may say.

    def require_fit(self, log: Log) -> None:
        """Refuse a log that it cannot judge, as far as the schema shows that."""

    def of(self, counts: Counts) -> pl.Expr:
        """Its value at a threshold."""
        raise EvalError(
            f"{self.name} does not depend on a threshold. Choose a metric of the confusion "
            'family, such as "f1", or compute it with group_metrics.'
        )

    @property
    def is_share_of_pairs(self) -> bool:
        return self.family == "auc"

    @property
    def is_share_of_answers(self) -> bool:
        """Whether it is the share of the rows that are predicted right, or of the others."""
        return False

    def denominator(self, counts: Counts) -> pl.Expr | None:
        """Where it is a proportion of one class's counts, what of."""
        return None

    def is_mean_of_rows(self, log: Log, average: Average) -> bool:
        """Whether, under a settled average, it is the plain mean of a value per row."""
        if log.multilabel:
            return self.is_over_rows(average)
        return self.is_row_mean and (average == "binary" or (self.overall and average != "none"))

    def row_values(self, log: Log, average: Average) -> pl.Expr | None:
        """Where it is rebuilt from "means" of rows of one class each, a row's value as Float64."""
        return None

    def few_known(self, design: "Design", rows: pl.DataFrame) -> tuple["Array", "Array", "Array"]:
        """For the family "proxy": each row's value or NaN, and its derivative in two parts.

        The first comes from that value, and the second from what all rows have.
        """
        raise NotImplementedError

    def own_interval(self, log: Log, average: Average) -> OwnInterval | None:
        """Its own interval under a settled average, if that fits the log's weights and clusters."""
        return None if self.interval is None else self.interval(log, average)

    def is_over_rows(self, average: Average) -> bool:
        """Whether its value for a multilabel log is a mean of each row's own."""
        return average == "samples" or (self.is_row_mean and average == "micro")

    def rebuilt_from(self, average: Average) -> Rebuilt:
        unaveraged = average == "binary" or (self.overall and average != "none")
        return "means" if self.is_row_mean and unaveraged else "rows"

    def rests_on(self, actual: pl.Expr, flagged: pl.Expr) -> list[pl.Expr]:
        """For one class, the sets of rows whose smallest limits how sure its value is."""
        return []

    def compares(self, actual: pl.Expr) -> list[pl.Expr]:
        """For one class, further sets of rows that must not be too small for an interval."""
        return []

    def scarcity(self, average: Average) -> Scarcity | None:
        """For all classes, which rows must not be too few for an interval."""
        return None

    def require_direction(self, needed_by: str, alternative: str = "choose another") -> None:
        if self.higher_is_better is None:
            raise EvalError(
                f"{needed_by} must know which way is worse, and {self.name} has no direction. If "
                f"it is your own metric, give it higher_is_better=True or False. "
                f"Otherwise {alternative}."
            )


def needs_of(
    metrics: Sequence[Metric], averages: Sequence[Average], labels: object = None
) -> Needs:
    """What these metrics read under these averages. `labels` is the argument of that name."""
    needs = reduce(or_, (metric.needs(averages) for metric in metrics))
    needs |= Needs(parts=frozenset(metric.reads for metric in metrics))
    if spared := sum(not metric.needs_truth for metric in metrics):
        needs = replace(needs, without_truth="all" if spared == len(metrics) else "some")
    if (
        needs.only_values
        and not needs.numeric_truth
        and (list(averages) != ["auto"] or labels is not None)
    ):
        raise EvalError("pe.mean has no classes to average over. Leave out average= and labels=.")
    if needs.numbers or needs.only_values:
        if list(averages) != ["auto"] and labels is None:
            raise EvalError("Regression has no classes to average over. Leave out average=.")
        return needs
    if labels is not None and (whole := [metric.name for metric in metrics if metric.overall]):
        raise EvalError(
            f"{whole[0]} comes from all classes at once, so labels= cannot narrow it. Ask for it "
            "in a call without labels=, or filter the rows by their truth first."
        )
    return needs | Needs(
        binary="binary" in averages,
        all_classes=not {"auto", "binary"}.issuperset(averages),
        auto="auto" in averages,
        label_sets="samples" in averages,
    )


def _built_in(name: str) -> Metric:
    return BUILT_IN[name]
