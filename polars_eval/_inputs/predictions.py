"""The truth and each model's output, and the question that they pose together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, Needs, lists_models, pair_models
from polars_eval._inputs.classes import Classes, choose, declare, resolve_classes
from polars_eval._inputs.columns import Column, resolve_column
from polars_eval._inputs.label_sets import LabelSets, as_set, is_label_set
from polars_eval._inputs.labels import Label, dtype_of_labels, kind_of, require_comparable
from polars_eval._inputs.scores import IntoScore, Score, as_float, cast, resolve_score
from polars_eval._inputs.thresholds import Threshold, ThresholdTable

# Where `pred` comes from: the user's own column, whether the score reaches the threshold, or the
# position of the highest-scoring class.
Decision: TypeAlias = Literal["given", "threshold", "highest"]
Scoring: TypeAlias = Literal["single", "matrix"]

_NO_TRUTH = Column("truth", "y_true", pl.repeat(None, pl.len()), pl.Null())


@dataclass(frozen=True, eq=False)
class Predictions:
    """`preds` and `scores` have an entry for each model, or none. The rest are as in `Log`."""

    truth: Column
    preds: Sequence[Column]
    scores: Sequence[Score]
    side_by_side: bool  # whether the models came as a list
    classes: Classes | None = None
    decision: Decision | None = None
    scoring: Scoring | None = None
    label_sets: LabelSets | None = None

    def used(self, needs: Needs, decision: Decision) -> "Predictions":
        """With what the call uses of them. `decision` is how a score would predict."""
        chosen = None if not needs.labels else "given" if self.preds else decision
        scoring: Scoring | None = None
        if self.scores and (needs.scores or chosen != "given"):
            scoring = "single" if self.scores[0].classes is None else "matrix"
        return replace(self, decision=chosen, scoring=scoring)

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.preds or self.scores or [self.truth]]

    @property
    def columns(self) -> list[Column]:
        return [self.truth, *self.preds, *(c for score in self.scores for c in score.columns)]


def resolve_predictions(
    schema: pl.Schema, inputs: Inputs, needs: Needs, threshold: Threshold
) -> Predictions:
    pred, score = inputs.predictions(schema, needs)
    side_by_side = lists_models(pred, score)
    given_preds, named = pair_models(pred, score)
    has_truth = needs.without_truth != "all"
    truth = resolve_column(schema, "truth", inputs.truth) if has_truth else _NO_TRUTH
    preds = [resolve_column(schema, "pred", pred) for pred in given_preds]
    if not has_truth:
        if not inputs.is_default("truth") or "y_true" in schema:
            unused = resolve_column(schema, "truth", inputs.truth)  # a wrong name is a mistake
            truth = unused if is_label_set(unused) else truth  # it says how to read the scores
        if needs.only_values:
            return Predictions(as_float(_NO_TRUTH), [], [], False)
        if preds:  # the classes are then theirs, and messages say so
            truth = replace(truth, argument="pred", name=preds[0].name)
    if needs.numbers or needs.numeric_truth:
        if any(given is not None for given in (inputs.positive, inputs.classes, inputs.labels)):
            raise EvalError("Regression has no classes. Leave out positive=, classes= and labels=.")
        truth, *preds = map(as_float, (truth, *preds))
        return Predictions(truth, preds, [], side_by_side, decision="given" if preds else None)

    if any(map(is_label_set, (truth, *preds))):
        return _of_label_sets(schema, inputs, needs, LabelSets(truth, preds), named)
    truth, preds = _as_labels(truth, preds, _named_labels(schema, inputs, named))
    listed = declare(truth, inputs.classes)
    scores = [resolve_score(schema, s, truth, listed) for s in named]
    scored = _scored_classes(scores)
    is_by_label = isinstance(threshold, ThresholdTable) and "label" in threshold.keys
    if is_by_label and scored is not None and inputs.positive is None and not needs.binary:
        # With a threshold each, the classes are binary questions, as a multilabel log's are.
        sets = LabelSets(as_set(truth), [], was_one_class=True)
        return _of_label_sets(schema, inputs, needs, sets, named)
    if needs.label_sets:
        raise EvalError(
            f'average="samples" averages over rows that have several labels each, and the {truth} '
            'has one class a row. Use "micro", "macro" or "weighted".'
        )
    named_positive = inputs.positive is not None and (needs.auto or not needs.all_classes)
    thresholds = needs.labels and inputs.threshold is not None
    single = bool(scores) and scored is None
    classes = resolve_classes(
        truth,
        listed=listed,
        scored=scored,
        positive=inputs.positive,
        binary=single or needs.binary or named_positive or thresholds,
        chosen=inputs.labels,
    )
    if needs.matrix and single:
        raise EvalError(f"{needs.matrix} needs a score per class: pass score={{class: column}}.")
    if scored is not None and thresholds and needs.all_classes and len(scored) > 2:
        raise EvalError(
            "threshold= asks one class against the rest, but the metrics or the average "
            "need every class. Leave it out to predict the highest-scoring class."
        )
    if scored is not None and (named_positive or thresholds) and not needs.all_classes:
        scores, single = [score.of_class(classes.positive) for score in scores], True
    elif scored is not None:
        scores = [score.in_order(classes.declared or ()) for score in scores]
    given = Predictions(truth, preds, scores, side_by_side, classes)
    return given.used(needs, "threshold" if thresholds or single else "highest")


def _of_label_sets(
    schema: pl.Schema, inputs: Inputs, needs: Needs, sets: LabelSets, named: Sequence[IntoScore]
) -> Predictions:
    sets.require_fit(inputs.positive, needs)
    label = sets.label(_named_labels(schema, inputs, named))
    sets.require_no_marks(label, inputs.classes)
    listed = declare(label, inputs.classes)
    declared = sets.declared(label, listed)
    # The order of a Struct's fields is no promise about that of an Array.
    orders = (listed if sets.has_fields and _is_bare(schema, s) else declared for s in named)
    scores = [
        resolve_score(schema, s, label, order) for s, order in zip(named, orders, strict=True)
    ]
    if scores and (scored := _scored_classes(scores)) is None:
        raise EvalError(
            f"The {sets.truth} is multilabel, so it needs a score for each label, and the "
            f"{scores[0].column} has one a row. Pass an Array, a Struct or {{label: column}}."
        )
    declared = declared or (tuple(scored or ()) if scores else None)
    chosen = choose(label, inputs.labels, declared)
    classes = Classes(label, declared, listed is not None, chosen, multilabel=True)
    scores = [score.in_order(declared or ()) for score in scores]
    truth, *preds = sets.as_lists(classes)
    given = Predictions(truth, preds, scores, lists_models(inputs.pred, inputs.score), classes)
    return replace(given, label_sets=sets).used(needs, "threshold")


def _is_bare(schema: pl.Schema, score: IntoScore) -> bool:
    """Whether only their order says which score is whose."""
    dtype = None if isinstance(score, Mapping) else resolve_column(schema, "score", score).dtype
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner != pl.Struct


def _named_labels(
    schema: pl.Schema, inputs: Inputs, scores: Sequence[IntoScore]
) -> Iterator[object]:
    """The classes that the arguments mention. A Struct field of digits names a number."""
    yield from [inputs.positive] if inputs.classes is None else islice(inputs.classes, 1)
    yield from islice(() if inputs.labels is None else inputs.labels, 1)
    if isinstance(score := next(iter(scores), None), Mapping):
        yield from score
    elif score is not None:
        dtype = resolve_column(schema, "score", score).dtype
        fields = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
        yield from (field for field in fields if not field.removeprefix("-").isdecimal())


def _as_labels(
    truth: Column, preds: list[Column], named: Iterable[object]
) -> tuple[Column, list[Column]]:
    if truth.dtype == pl.Null:
        truth = cast(truth, dtype_of_labels(preds, named))
    preds = [cast(pred, truth.dtype) if pred.dtype == pl.Null else pred for pred in preds]
    kind_of(truth)
    for pred in preds:
        require_comparable(truth, pred)
    return truth, preds


def _scored_classes(scores: Sequence[Score]) -> Sequence[Label] | None:
    for other in scores[1:]:
        if set(other.classes or ()) != set(scores[0].classes or ()):
            raise EvalError(
                f"The scores {scores[0].name!r} and {other.name!r} do not cover the same classes. "
                "Give every model a single score, or every model a score for each class."
            )
    return scores[0].classes if scores else None
