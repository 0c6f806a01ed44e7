"""From a frame and a verb's arguments to a `Log`. Reads the schema, never a row."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs, pair_models
from polars_eval._inputs.checks import Check
from polars_eval._inputs.classes import declare, resolve_classes
from polars_eval._inputs.columns import Column, resolve_column
from polars_eval._inputs.keys import Keys, resolve_keys
from polars_eval._inputs.labels import Label, kind_of, require_comparable
from polars_eval._inputs.log import Log, Model
from polars_eval._inputs.rows import RowBuilder
from polars_eval._inputs.scores import IntoScore, Score, as_float, cast, resolve_score


def resolve_log(
    frame: pl.LazyFrame,
    inputs: Inputs,
    needs: Needs,
    *,
    within: Sequence[Column] = (),
    extra: Mapping[str, Column] | None = None,
    extra_checks: Sequence[Check] = (),
    consumed: Collection[str] = (),
) -> Log:
    """Resolve and check all that the schema can show.

    Args:
        within: The verb's own keys, such as the fold. They come last, and a null one is missing.
        extra: The verb's own inputs, by the name each gets in the rows. A null one is missing.
        extra_checks: Checks on those, by the same names.
        consumed: Columns that the verb reads itself, which are therefore not keys unasked.
    """
    schema = frame.collect_schema()
    if "in_bag" in schema and "in_bag" not in consumed:
        raise EvalError(
            "The column 'in_bag' marks a bootstrap log, which mixes training rows with held-out "
            "ones. Use bootstrap_632, or filter(pl.col('in_bag') == 0).drop('in_bag') first."
        )
    pred, score = inputs.predictions(schema, needs)
    side_by_side = any(isinstance(value, list | tuple) for value in (pred, score))
    pairs = pair_models(pred, score)
    truth = resolve_column(schema, "truth", inputs.truth)
    preds = [resolve_column(schema, "pred", pred) for pred, _ in pairs if pred is not None]
    if needs.numbers:
        truth, preds = _as_numbers(truth, preds, inputs)
    else:
        truth, preds = _as_labels(truth, preds, _named_labels(schema, inputs, pairs[0][1]))
    listed = declare(truth, inputs.classes)
    scores = [resolve_score(schema, s, truth, listed) for _, s in pairs if s is not None]
    names = [source.name for source in preds or scores]

    scored = _scored_classes(scores)
    named_positive = inputs.positive is not None and (needs.auto or not needs.all_classes)
    thresholds = needs.labels and inputs.threshold is not None
    single = bool(scores) and scored is None
    classes = None
    if not needs.numbers:
        binary = single or needs.binary or named_positive or thresholds
        classes = resolve_classes(
            truth, classes=listed, scored=scored, positive=inputs.positive, binary=binary
        )
        if scored is not None:
            scores = [_arrange(score, classes.declared or ()) for score in scores]
            if thresholds and needs.all_classes and len(scored) > 2:
                raise EvalError(
                    "threshold= asks one class against the rest, but the metrics or the average "
                    "need every class. Leave it out to predict the highest-scoring class."
                )
            if (named_positive or thresholds) and not needs.all_classes:
                scores = [replace(s, columns={None: s.columns[classes.positive]}) for s in scores]

    decision: Literal["given", "threshold", "highest"] | None = None
    if needs.labels or needs.numbers:
        by_threshold = thresholds or (bool(scores) and scores[0].classes is None)
        decision = "given" if preds else "threshold" if by_threshold else "highest"

    extra = extra or {}
    judged = [truth, *preds, *(column for score in scores for column in score.columns.values())]
    consumed = [*consumed, *_read_as_inputs(inputs, judged, within, extra.values())]
    keys = resolve_keys(schema, inputs.by, consumed=consumed)
    if not needs.scores and decision == "given":
        scores = []
    keys = _with_own_keys(keys, within, names if side_by_side else None)

    models = []
    for index, name in enumerate(names):
        rows = RowBuilder(keys.exprs[side_by_side:], keys.ids[len(keys.ids) - len(within) :])
        for row_name, column in {"truth": truth, **extra}.items():
            rows.add(row_name, column)
        rows.checks += extra_checks
        rows.add_weights(schema, inputs.weight, inputs.count)
        if scores:
            rows.add_score(
                scores[index], needs.probabilities or (needs.complement if single else None)
            )
        if decision == "given":
            rows.add("pred", preds[index])
        elif decision == "threshold":
            assert classes is not None
            rows.threshold(scores[index], classes.positive, inputs.threshold)
        elif decision == "highest":
            rows.pick_highest(scores[index])
        if needs.numbers:
            rows.checks += [*checks.finite(rows.read["truth"]), *checks.finite(rows.read["pred"])]
        models.append(
            Model(
                name if side_by_side else None,
                rows.build(frame),
                preds[index] if decision == "given" else None,
                tuple(rows.checks),
            )
        )
    return Log(
        keys,
        classes,
        tuple(models),
        decision,
        scores[0].row_names if scores else {},
        weighted="weight" in rows.derived,
        counted="count" in rows.read,
        low_memory=inputs.low_memory,
        within=tuple(within),
    )


def _read_as_inputs(
    inputs: Inputs, judged: Iterable[Column], within: Iterable[Column], extra: Iterable[Column]
) -> list[str]:
    """A column that only helps to compute an input, as for a threshold per model, stays a key."""
    names = [
        *(column.source for column in judged),
        *(column.name for column in within),
        *(column.name for column in extra if column.expr.meta.is_column()),
        inputs.weight,
        inputs.count,
    ]
    return [name for name in names if isinstance(name, str)]


def _as_numbers(truth: Column, preds: list[Column], inputs: Inputs) -> tuple[Column, list[Column]]:
    if inputs.positive is not None or inputs.classes is not None:
        raise EvalError("Regression has no classes. Leave out positive= and classes=.")
    truth, *preds = (as_float(column) for column in (truth, *preds))
    return truth, preds


def _named_labels(schema: pl.Schema, inputs: Inputs, score: IntoScore | None) -> Iterator[object]:
    """The classes that the arguments mention. A Struct field of digits names a number."""
    yield from [inputs.positive] if inputs.classes is None else inputs.classes
    if isinstance(score, Mapping):
        yield from score
    elif score is not None:
        dtype = resolve_column(schema, "score", score).dtype
        fields = dtype.to_schema() if isinstance(dtype, pl.Struct) else {}
        yield from (field for field in fields if not field.removeprefix("-").isdecimal())


def _as_labels(
    truth: Column, preds: list[Column], named: Iterable[object]
) -> tuple[Column, list[Column]]:
    # A column of nothing but nulls has no dtype of its own, so it takes one that fits the rest.
    if truth.dtype == pl.Null:
        hints = [
            *(pred.dtype for pred in preds),
            *(pl.Series([label], strict=False).dtype for label in named),
            pl.Int64(),
        ]
        truth = cast(truth, next(dtype for dtype in hints if dtype != pl.Null))
    preds = [cast(pred, truth.dtype) if pred.dtype == pl.Null else pred for pred in preds]
    kind_of(truth)
    for pred in preds:
        require_comparable(truth, pred)
    return truth, preds


def _scored_classes(scores: Sequence[Score]) -> list[Label] | None:
    for other in scores[1:]:
        if set(other.columns) != set(scores[0].columns):
            raise EvalError(
                f"The scores {scores[0].name!r} and {other.name!r} do not cover the same classes. "
                "Give every model a single score, or every model a score for each class."
            )
    return scores[0].classes if scores else None


def _arrange(score: Score, classes: Sequence[Label]) -> Score:
    return replace(score, columns={label: score.columns[label] for label in classes})


def _with_own_keys(keys: Keys, within: Sequence[Column], models: Sequence[str] | None) -> Keys:
    for column in within:
        if column.name in keys.names:
            other = ", or pass repeat=None" if column.argument == "repeat" else ""
            raise EvalError(f"The {column} is also in by=. Leave it out of by={other}.")
    if models is None:
        return keys.plus(*within)
    if "model" in keys.names:
        raise EvalError(
            "The key 'model' has the name of a result column: a list of models adds one. "
            "Rename or drop the column, or pass a single pred= or score=."
        )
    if len(set(models)) < len(models):
        raise EvalError(f"The models {listing(models)} need distinct names. Set them with alias().")
    model = Column("model", "model", pl.lit(None), pl.Enum(models))
    return Keys((model, *keys.columns, *within))
