"""From a schema and a verb's arguments to a `Log`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import OUTPUTS, Inputs, Needs, Reads
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, fields_of, one_or_more, resolve_column
from polars_eval._inputs.keys import Keys, resolve_keys
from polars_eval._inputs.log import SCORE_COLUMNS, Log, Model
from polars_eval._inputs.predictions import Predictions, resolve_predictions
from polars_eval._inputs.roles import ROW_ID
from polars_eval._inputs.rows import RowBuilder
from polars_eval._inputs.scores import as_float
from polars_eval._inputs.source import Source
from polars_eval._inputs.thresholds import Threshold, ThresholdTable, resolve_threshold


def resolve_log(
    schema: pl.Schema,
    inputs: Inputs,
    needs: Needs,
    extra: Mapping[str, Column] | None = None,
    *,
    within: Sequence[Column] = (),
    extra_checks: Sequence[Check] = (),
    roles: Mapping[str, str | None] | None = None,
    consumed: Collection[str] = (),
    units: bool = False,
    inline: bool = False,
) -> Log:
    """Resolve and check all that the schema can show.

    Args:
        within: The verb's own keys, such as the fold. They come last, and a null one is missing.
        extra: The verb's own inputs, by the name each gets in the rows. A null one is missing.
        extra_checks: Checks on those, by the same names.
        roles: For some of them, the input that they are needed with, or None if never.
        consumed: Columns that the verb reads itself, which are therefore not keys unasked.
        units: Whether the rows get the `cluster` that the call names, and `item` where there is an
            id. Without a cluster, the read makes the item one if it finds that items repeat.
        inline: As for `RowBuilder`.
    """
    if "in_bag" in schema and "in_bag" not in consumed:
        raise EvalError(
            "The column 'in_bag' marks a bootstrap log, which mixes training rows with held-out "
            "ones. Use bootstrap_632, or filter(pl.col('in_bag') == 0).drop('in_bag') first."
        )
    if any("\r" in name for name in schema) and set(schema.dtypes()) == {pl.String}:
        raise EvalError(
            "The columns are all text, and a name holds a line break, as when a file's rows were "
            'all taken for its header. Give read_csv eol_char="\\r", or rename that column.'
        )
    threshold = resolve_threshold(schema, inputs.threshold)
    given = resolve_predictions(schema, inputs, needs, threshold)
    extra, roles = dict(extra or {}), {"item": None, **(roles or {})} if units else roles or {}
    for name, column, own_checks in _units(schema, inputs) if units else ():
        extra[name], extra_checks = column, [*extra_checks, *own_checks]
    # A column that only helps to compute an input, as for a threshold per model, stays a key.
    read = [inputs.weight, inputs.count, *(column.source for column in given.columns)]
    read += [c.name for c in (*within, *extra.values()) if c in within or c.expr.meta.is_column()]
    consumed = [*consumed, *(name for name in read if isinstance(name, str))]
    keys = resolve_keys(schema, inputs.by, consumed=consumed)
    keys = _with_own_keys(keys, within, given.names if given.side_by_side else None)

    source = Source(is_shared=inputs.paired and len(given.names) > 1)
    shared = RowBuilder(schema, inputs, needs, given, source, inline)
    for id_, key in list(zip(keys.ids, keys.columns, strict=True))[given.side_by_side :]:
        shared.add(id_, key, "always" if key in within else None)
    has_truth = needs.without_truth != "all"
    truth = shared.add("truth", given.truth, "truth" if has_truth else None)
    for name, (argument, value) in needs.values.items():
        column = as_float(resolve_column(schema, argument, value))
        column = shared.add(name, column, None if name in needs.optional else name)
        shared.checks += (checks.no_nan if name in needs.unbounded else checks.finite)(column)
    for name, column in extra.items():
        shared.add(name, column, roles.get(name, "always"))
    shared.checks += extra_checks
    shared.add_weights()
    shared.checks += checks.finite(truth) if needs.numbers or needs.numeric_truth else []

    builders, models = [], []
    for index, name in enumerate(given.names):
        builders.append(rows := shared.of_model(index, _own(threshold, schema, keys, given, index)))
        pred = rows.pred if given.decision == "given" else None
        own = pred, tuple(rows.checks), rows.names, tuple(rows.patterns)
        models.append(Model(name if given.side_by_side else None, *own))
    log = Log(
        keys,
        given.classes,
        tuple(models),
        given.decision,
        given.scoring,
        source,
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
    return _with_parts(log, builders, {*needs.parts, *[OUTPUTS] * (needs.without_truth == "some")})


resolve_units = partial(resolve_log, units=True)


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


def _units(schema: pl.Schema, inputs: Inputs) -> Iterator[tuple[str, Column, list[Check]]]:
    item = ROW_ID if inputs.id is None and ROW_ID in schema else inputs.id
    for name, argument, value in (("cluster", "cluster", inputs.cluster), ("item", "id", item)):
        if value is None:
            continue
        parts = [resolve_column(schema, argument, part) for part in one_or_more(value)]
        if not parts:
            raise EvalError(f"{argument}= is empty. Name the columns that tell them apart.")
        own = fields_of(pl.col(name), len(parts)) if len(parts) > 1 else [pl.col(name)]
        held = (replace(part, expr=expr) for part, expr in zip(parts, own, strict=True))
        yield name, _combined(parts), [check for part in held for check in checks.no_nan(part)]


def _combined(parts: Sequence[Column]) -> Column:
    """Several columns as one, which is null where any is."""
    if len(parts) == 1:
        return parts[0]
    fields = {str(index): part for index, part in enumerate(parts)}
    is_whole = pl.all_horizontal(part.expr.is_not_null() for part in parts)
    return Column(
        parts[0].argument,
        ", ".join(part.name for part in parts),
        pl.when(is_whole).then(pl.struct(part.expr.alias(n) for n, part in fields.items())),
        pl.Struct({name: part.dtype for name, part in fields.items()}),
    )


def _with_parts(log: Log, builders: Sequence[RowBuilder], parts: Collection[Reads]) -> Log:
    """Flag the missing rows: of the whole call, and of each part that reads fewer inputs."""
    first = builders[0]
    every = frozenset(role for role, _ in first.required)
    roles_of: dict[frozenset[str], Reads] = {}  # parts that need the same columns are one
    for reads in (every, *sorted(parts, key=sorted)):
        roles_of.setdefault(first.columns_of(reads), reads)
    names = {columns: f"missing_{i}" if i else "missing" for i, columns in enumerate(roles_of)}
    flags = [
        {rows.prefix + names[columns]: rows.columns_of(roles) for rows in builders}
        for columns, roles in roles_of.items()
    ]
    for rows in builders:  # whose names are their models' columns
        rows.names.update({name: rows.prefix + name for name in names.values()})
    log = replace(log, source=replace(log.source, flags=flags))
    logs = {
        columns: _part(log, {role for role in every if first.columns_of([role]) - columns}, flag)
        for columns, flag in list(names.items())[1:]
    }
    found = {reads: logs.get(first.columns_of(reads)) for reads in parts}
    return replace(log, parts={reads: part for reads, part in found.items() if part})


def _part(log: Log, lacks: set[str], flag: str) -> Log:
    """Its rows say in `incomplete` whether they are missing in the whole log."""
    gone = {*lacks - {"truth"}, *(SCORE_COLUMNS if "score" in lacks else ())}
    models = []
    for model in log.models:
        kept = {name: own for name, own in model.columns.items() if name not in gone}
        moved = {"missing": kept[flag], "incomplete": kept["missing"]}
        models.append(replace(model, checks=(), patterns=(), columns=kept | moved))
    return replace(
        log,
        models=tuple(models),
        flag=flag,
        has_truth=log.has_truth and "truth" not in lacks,
        decision=None if "pred" in lacks else log.decision,
        scoring=None if "score" in lacks else log.scoring,
        value_columns=tuple(name for name in log.value_columns if name not in lacks),
    )
