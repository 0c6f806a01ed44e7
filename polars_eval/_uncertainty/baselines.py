"""Each model against one that is named as the baseline, where `model` is one of the keys."""

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, lists_models
from polars_eval._inputs.columns import Column, IntoColumn, resolve_column
from polars_eval._inputs.log import Log
from polars_eval._plans import in_order, join, run
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.matching import IntoIds, id_inputs, id_or_row, shared_columns
from polars_eval._uncertainty.pairings import model_names, pair_up, require_names


def pairing_id(
    schema: pl.Schema, inputs: Inputs, id: IntoIds | None, *, may_be_unpaired: bool = False
) -> IntoColumn | None:
    """What names the same row for every model. Models in columns need nothing."""
    if lists_models(inputs.pred, inputs.score):
        if id is not None:
            raise EvalError(
                "id= is for models in rows, but pred= or score= lists models in columns. "
                "Leave out the one or the other."
            )
        return None
    if id is None and "row" not in schema and "model" not in schema:
        return None  # `require_baseline` says what is wrong
    id = id_or_row(schema, id, may_be_unpaired=may_be_unpaired)
    if isinstance(id, list | tuple):
        parts = {n: resolve_column(schema, "id", part).expr for n, part in id_inputs(id).items()}
        is_whole = pl.all_horizontal(part.is_not_null() for part in parts.values())
        return pl.when(is_whole).then(pl.struct(p.alias(n) for n, p in parts.items()))
    return id


def require_baseline(log: Log, baseline: str) -> None:
    """As far as the schema shows it."""
    if "model" not in log.keys.names:
        raise EvalError(
            f"baseline={baseline!r} needs two or more models. List their columns, as in "
            'pred=["old", "new"] or score=["old", "new"], or name each row\'s model in a column '
            "'model'."
        )
    require_names(_model_column(log))
    if log.side_by_side:
        pair_up([str(model.name) for model in log.models], baseline)


def against_baseline(reading: Reading, baseline: str) -> pl.DataFrame:
    """A row for every other model in every group, in order, even where one of the two is absent.

    It has the keys, and the positions in `reading.groups` of the model, `a`, and the baseline, `b`.
    """
    keys, (model, others) = reading.keys, _model_and_other_keys(reading)
    names = model_names(_model_column(reading.log), reading.groups[model])
    pair_up(names.cast(pl.String).to_list(), baseline)
    groups = reading.groups.lazy().select(keys).with_row_index("a")
    is_baseline = pl.col(model).cast(pl.String) == baseline
    grid = groups.select(model).unique().filter(~is_baseline)
    grid = join(grid, groups.select(others).unique(), []) if others else grid
    baselines = groups.filter(is_baseline).select(*others, b="a")
    return run(in_order(join(join(grid, groups, keys), baselines, others), keys))


def require_pairs(reading: Reading) -> None:
    """Where models are rows, an id must name one row of each, and the same one."""
    model, others = _model_and_other_keys(reading)
    [(_, rows)] = reading.rows
    shared = [name for name in shared_columns(reading.log) if name in rows.collect_schema()]
    faults = rows.group_by(*others, "id").agg(
        pl.col(shared).n_unique() > 1, is_repeated=pl.len() > pl.col(model).n_unique()
    )
    found = faults.filter(pl.any_horizontal(*shared, "is_repeated")).head(1).collect()
    for fault in found.iter_rows(named=True):
        if fault["is_repeated"]:
            raise EvalError(
                f"A model has several rows with the id {fault['id']!r}, so the rows cannot be "
                "paired. Add the column that tells them apart to id= or by=."
            )
        what = next(name for name in shared if fault[name]).replace("importance", "weight")
        raise EvalError(
            f"The models disagree on the {what} of the id {fault['id']!r}, so that is not one row. "
            "Pass an id= that names the same row for every model."
        )


def _model_column(log: Log) -> Column:
    return log.keys.columns[log.keys.names.index("model")]


def _model_and_other_keys(reading: Reading) -> tuple[str, list[str]]:
    model = reading.keys[reading.log.keys.names.index("model")]
    return model, [key for key in reading.keys if key != model]
