"""Which models are compared with which, and what every comparison reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import polars as pl

from polars_eval._errors import EvalError, check_size, listing, suggestion
from polars_eval._inputs.arguments import Inputs, lists_models
from polars_eval._inputs.columns import Column, IntoColumn, one_or_more, resolve_column
from polars_eval._inputs.keys import resolve_keys
from polars_eval._inputs.log import Log
from polars_eval._plans import join, over, run
from polars_eval._tables.reading import Reading


def require_names(models: Column) -> None:
    """The result names its models in text."""
    if models.dtype.is_nested() or models.dtype in (pl.Object, pl.Duration):
        raise EvalError(f"The {models} is {models.dtype}. Give each model a name or a number.")


def model_names(models: Column, values: pl.Series) -> pl.Series:
    """Each once, in the order of their own dtype."""
    if values.has_nulls():
        raise EvalError(f"The {models} holds nulls. Name each row's model, or drop the row.")
    return values.unique().sort()


def pair_up(models: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Every (a, b) in the order given, or each model with the baseline as b."""
    if len(models) == 1:
        raise EvalError(
            f"A comparison needs two or more models, and there is only {listing(models)}."
        )
    if baseline is None or not models:
        return list(combinations(models, 2))
    if baseline not in models:
        raise EvalError(f"baseline={baseline!r} is not a model. {suggestion(baseline, models)}")
    return [(model, baseline) for model in models if model != baseline]


def holm(p_value: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """Holm's adjustment among each group's p-values. A null is no test."""
    remaining = p_value.count() - pl.int_range(pl.len())
    stepped = (p_value.sort(nulls_last=True) * remaining).cum_max().clip(upper_bound=1)
    return over(stepped.gather(p_value.rank("ordinal") - 1), keys)


def require_models(log: Log, baseline: str | None, name: str = "model") -> None:
    """As far as the schema shows it. `name` is the key that tells them apart."""
    if name not in log.keys.names:
        raise EvalError(
            f"baseline={baseline!r} needs two or more models. List their columns, as in "
            'pred=["old", "new"] or score=["old", "new"], or name each row\'s model in a column '
            "'model'."
        )
    require_names(log.keys.columns[log.keys.names.index(name)])
    if log.side_by_side:
        pair_up([str(model.name) for model in log.models], baseline)


def require_id(log: Log, *, may_be_unpaired: bool = True) -> None:
    if not log.side_by_side and not log.has("item"):
        instead = ", or pass paired=False if the models were scored on different rows"
        raise EvalError(
            "The frame has no column 'row' to pair the models' rows by. "
            f"Name one in id={instead * may_be_unpaired}."
        )


@dataclass(frozen=True, eq=False)
class Models:
    """A reading's models, which its key of this `name` tells apart. Its other keys make groups."""

    reading: Reading
    name: str = "model"

    @property
    def key(self) -> str:
        return self.reading.keys[self.reading.log.keys.names.index(self.name)]

    @cached_property
    def values(self) -> pl.Series:
        keys = self.reading.log.keys
        column = replace(keys.columns[keys.names.index(self.name)], argument="model")
        return model_names(column, self.reading.groups[self.key])

    @property
    def names(self) -> list[str]:
        return self.values.cast(pl.String).to_list()

    @cached_property
    def groups(self) -> pl.DataFrame:
        """Without other keys, the frame has no columns, and stands for one group."""
        others = [key for key in self.reading.keys if key != self.key]
        if not others:
            return pl.DataFrame()
        return self.reading.groups.select(others).unique().sort(others, nulls_last=True)

    @property
    def n_groups(self) -> int:
        return len(self.groups) if self.groups.width else 1

    def pairs(self, baseline: str | None, n_metrics: int = 1) -> list[tuple[int, int]]:
        """As `pair_up`, by position."""
        names = self.names
        count = len(names) * (len(names) - 1) // 2 if baseline is None else len(names)
        check_size(
            count * self.n_groups * n_metrics,
            f"{count:,} pairs of models for each group and metric",
            "Pass baseline= to compare each model with one, or use fewer keys or models.",
        )
        number = {name: index for index, name in enumerate(names)}
        return [(number[a], number[b]) for a, b in pair_up(names, baseline)]

    def cases(self, pairs: Sequence[tuple[int, int]]) -> pl.DataFrame:
        """A row by `pair` and then `group`, with both models' names and the keys of the first.

        `a` and `b` are the positions of the two in the reading's groups, or -1 for no rows.
        """
        keys = self.reading.keys
        places = self.reading.groups.lazy().select(keys).with_row_index("place")
        groups = self.groups.with_row_index("group") if self.groups.width else pl.select(group=0)
        sides = []
        for side, models in zip("ab", zip(*pairs, strict=True), strict=True):
            own = self.values.gather(list(models)).to_frame().with_row_index("pair")
            found = join(join(own.lazy(), groups.lazy(), []), places, keys).with_columns(
                pl.col("place").cast(pl.Int64).fill_null(-1).alias(side),
                pl.col(self.key).cast(pl.String).alias(f"model_{side}"),
            )
            sides.append(run(found.drop("place").sort("pair", "group")))
        return sides[0].hstack(sides[1].select("b", "model_b"))


def with_model_key(
    schema: pl.Schema, inputs: Inputs, model: IntoColumn | None
) -> tuple[Inputs, str]:
    """The inputs with the `model=` argument among the keys, and the name of that key."""
    if lists_models(inputs.pred, inputs.score):
        if model is not None:
            raise EvalError(
                "model= is for models in rows, but pred= or score= lists models in columns. "
                "Leave out the one or the other."
            )
        return inputs, "model"
    if model is None and "model" not in schema:
        raise EvalError(
            'A comparison needs two or more models. List their columns, as in pred=["a", "b"] or '
            'score=["a", "b"], or name the column that tells their rows apart in model=.'
        )
    column = resolve_column(schema, "model", "model" if model is None else model)
    require_names(column)
    if column.name in resolve_keys(schema, inputs.by, implicit=()).names:
        raise EvalError(
            f"The {column} is also in by=, which leaves one model in each group. "
            "Leave it out of by=."
        )
    by = [*one_or_more(inputs.by), "model" if model is None else model]
    return replace(inputs, by=by), column.name
