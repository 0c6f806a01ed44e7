"""Each model against one that is named as the baseline, where `model` is one of the keys."""

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.log import Log
from polars_eval._plans import in_order, join, run
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.pairings import pair_up, require_names


def pairing_id(schema: pl.Schema, inputs: Inputs, id: IntoColumn | None) -> IntoColumn | None:
    """What names the same row for every model. Models in columns need nothing."""
    if any(isinstance(value, list | tuple) for value in (inputs.pred, inputs.score)):
        if id is not None:
            raise EvalError(
                "id= is for models in rows, but pred= or score= lists models in columns. "
                "Leave out the one or the other."
            )
        return None
    if id is None and "row" not in schema and "model" in schema:
        raise EvalError(
            "The frame has no column 'row' to pair the models' rows by. Name one in id=."
        )
    return "row" if id is None and "row" in schema else id


def require_baseline(log: Log, baseline: str) -> None:
    """As far as the schema shows it."""
    if "model" not in log.keys.names:
        raise EvalError(
            f"baseline={baseline!r} needs two or more models. List their columns, as in "
            'pred=["old", "new"] or score=["old", "new"], or name each row\'s model in a column '
            "'model'."
        )
    require_names(log.keys.columns[log.keys.names.index("model")])
    if log.side_by_side:
        pair_up([str(model.name) for model in log.models], baseline)


def against_baseline(reading: Reading, baseline: str) -> pl.DataFrame:
    """A row for every other model in every group, in order, even where one of the two is absent.

    It has the keys, and the positions in `reading.groups` of the model, `a`, and the baseline, `b`.
    """
    keys = reading.keys
    model = keys[reading.log.keys.names.index("model")]
    others = [key for key in keys if key != model]
    if reading.groups[model].has_nulls():
        raise EvalError("The column 'model' holds nulls. Name each row's model, or drop the row.")
    pair_up(reading.groups[model].unique().sort().cast(pl.String).to_list(), baseline)
    groups = reading.groups.lazy().select(keys).with_row_index("a")
    is_baseline = pl.col(model).cast(pl.String) == baseline
    grid = groups.select(model).unique().filter(~is_baseline)
    grid = join(grid, groups.select(others).unique(), []) if others else grid
    baselines = groups.filter(is_baseline).select(*others, b="a")
    return run(in_order(join(join(grid, groups, keys), baselines, others), keys))
