"""From a schema and a verb's arguments to a `Log`."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import OUTPUTS, Inputs, Needs
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, resolve_column
from polars_eval._inputs.keys import Keys, resolve_keys
from polars_eval._inputs.log import Log, Model
from polars_eval._inputs.model_rows import rows_of_model
from polars_eval._inputs.parts import with_parts
from polars_eval._inputs.predictions import Predictions, resolve_predictions
from polars_eval._inputs.row_builder import RowBuilder
from polars_eval._inputs.scores import as_float
from polars_eval._inputs.source import Source
from polars_eval._inputs.thresholds import Threshold, ThresholdTable, resolve_threshold


def resolve_log(
    schema: pl.Schema,
    inputs: Inputs,
    needs: Needs,
    *,
    within: Sequence[Column] = (),
    extra: Mapping[str, Column] | None = None,
    extra_checks: Sequence[Check] = (),
    roles: Mapping[str, str | None] | None = None,
    consumed: Collection[str] = (),
    inline: bool = False,
) -> Log:
    """Resolve and check all that the schema can show.

    Args:
        within: The verb's own keys, such as the fold. They come last, and a null one is missing.
        extra: The verb's own inputs, by the name each gets in the rows. A null one is missing.
        extra_checks: Checks on those, by the same names.
        roles: For some of them, the input that they are needed with, or None if never.
        consumed: Columns that the verb reads itself, which are therefore not keys unasked.
        inline: As for `RowBuilder`.
    """
    if "in_bag" in schema and "in_bag" not in consumed:
        raise EvalError(
            "The column 'in_bag' marks a bootstrap log, which mixes training rows with held-out "
            "ones. Use bootstrap_632, or filter(pl.col('in_bag') == 0).drop('in_bag') first."
        )
    threshold = resolve_threshold(schema, inputs.threshold)
    given = resolve_predictions(schema, inputs, needs, threshold)
    extra = extra or {}
    consumed = [*consumed, *_read_as_inputs(inputs, given.columns, within, extra.values())]
    keys = resolve_keys(schema, inputs.by, consumed=consumed)
    keys = _with_own_keys(keys, within, given.names if given.side_by_side else None)

    shared = RowBuilder(inline=inline)
    for id_, key in list(zip(keys.ids, keys.columns, strict=True))[given.side_by_side :]:
        shared.add(id_, key, "always" if key in within else None)
    has_truth = needs.without_truth != "all"
    truth = shared.add("truth", given.truth, "truth" if has_truth else None)
    for name, (argument, value) in needs.values.items():
        column = shared.add(name, as_float(resolve_column(schema, argument, value)), name)
        shared.checks += checks.finite(column)
    for name, column in extra.items():
        shared.add(name, column, (roles or {}).get(name, "always"))
    shared.checks += extra_checks
    shared.add_weights(schema, inputs.weight, inputs.count)
    if needs.numbers:
        shared.checks += checks.finite(truth)

    builders = []
    for index in range(len(given.names)):
        own = _own(threshold, schema, keys, given, index)
        builders.append(rows_of_model(shared, schema, inputs, given, index, needs, own))
    models = (
        Model(
            name if given.side_by_side else None,
            given.preds[index] if given.decision == "given" else None,
            tuple(rows.checks),
            rows.names,
            tuple(rows.patterns),
        )
        for index, (name, rows) in enumerate(zip(given.names, builders, strict=True))
    )
    log = Log(
        keys,
        given.classes,
        tuple(models),
        given.decision,
        given.scoring,
        Source(
            {name: value for rows in builders for name, value in rows.selected.items()},
            {name: value for rows in builders for name, value in rows.packed.items()},
            {name: value for rows in builders for name, value in rows.derived.items()},
            flags=[],
            held_checks=[check for rows in builders for check in rows.held_checks],
            is_shared=inputs.paired and len(builders) > 1,
        ),
        weighted="weight" in shared.names,
        counted="count" in shared.names,
        low_memory=inputs.low_memory,
        label_sets=given.label_sets,
        within=tuple(within),
        has_intervals=inputs.level is not None,
        has_threshold=threshold is not None,
        has_truth=has_truth,
        value_columns=(*needs.values, *needs.prices),
        judges_scores=needs.scores is not None,
        keeps_unanswered=inputs.unanswered == "wrong" and given.decision == "given",
    )
    return with_parts(
        log, builders, needs.parts | ({OUTPUTS} if needs.without_truth == "some" else set())
    )


def _own(
    threshold: Threshold, schema: pl.Schema, keys: Keys, given: Predictions, index: int
) -> Threshold:
    """Of a table of thresholds, this model's, with the columns that give their keys."""
    if not isinstance(threshold, ThresholdTable) or given.decision != "threshold":
        return threshold
    assert given.classes is not None
    of_rows = keys.columns[given.side_by_side :]
    columns = {*schema, *(key.name for key in of_rows)} - {given.truth.source}
    if given.side_by_side or "model" not in columns:
        threshold = threshold.only("model", given.names[index])
    if given.classes.multilabel and "label" in threshold.keys:
        threshold = threshold.by_label(given.classes)
    elif "label" not in columns or given.scoring == "matrix" or given.scores[index].is_picked:
        threshold = threshold.only("label", given.classes.positive)
    return threshold.matched(schema, of_rows)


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
