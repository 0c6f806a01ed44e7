"""The `threshold=` argument: one number, one for each row, or a result of `best_threshold`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, isnan
from numbers import Real
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number, listing
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, IntoColumn, is_text, named, resolve_column
from polars_eval._inputs.labels import Label, as_labels
from polars_eval._inputs.scores import sortable
from polars_eval._results import BEST_THRESHOLD

IntoThreshold: TypeAlias = float | IntoColumn | pl.DataFrame | pl.LazyFrame | None

_BEYOND_64_BITS = 2**64
_LIMIT = pl.col("threshold")


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    """A threshold for each combination of some keys."""

    rows: pl.DataFrame  # the keys and `threshold`: after `by_label`, an Array of one for each label
    columns: Sequence[Column] = ()  # after `matched`, what gives the keys of a log's rows
    labels: Sequence[Label] = ()  # after `by_label`, the order of each Array

    @property
    def keys(self) -> list[str]:
        return [name for name in self.rows.columns if name != "threshold"]

    def only(self, key: str, value: Label | None) -> "ThresholdTable":
        """The thresholds of one model or class, where the table tells them apart."""
        if key not in self.keys:
            return self
        known = self.rows[key].to_list()
        if value not in known:
            raise EvalError(
                f"threshold= has no row for {key}={value!r}, only for "
                f"{listing(dict.fromkeys(known)) or 'none'}. {_correct(key)}"
            )
        return ThresholdTable(self.rows.filter([each == value for each in known]).drop(key))

    def by_label(self, classes: Classes) -> "ThresholdTable":
        assert classes.declared is not None
        labels = as_labels(classes.truth, self.rows["label"].to_list(), "threshold=")
        rows = self.rows.with_columns(label=classes.series(labels))
        others = [named(key) for key in self.keys if key != "label"]
        groups = rows.select(others).unique(maintain_order=True) if others else None
        grid = classes.series(classes.declared).to_frame("label")
        if groups is not None:
            grid = groups.join(grid, how="cross", maintain_order="left_right")
        on = list(map(named, grid.columns))
        found = grid.join(rows, on=on, how="left", nulls_equal=True, maintain_order="left")
        limits = found["threshold"].reshape((-1, len(classes.declared)))
        rows = limits.to_frame() if groups is None else groups.hstack([limits])
        return ThresholdTable(rows, labels=classes.declared)

    def matched(self, schema: pl.Schema, keys: Sequence[Column]) -> "ThresholdTable":
        """A key of the call comes before the frame's column of that name, as it may be binned."""
        of_call = {key.name: key for key in keys}
        if absent := [name for name in self.keys if name not in of_call and name not in schema]:
            raise EvalError(
                f"threshold= has the key {absent[0]!r}, and the frame has no such column. Add it, "
                f"or filter the thresholds to one {absent[0]} and drop({absent[0]!r})."
            )
        columns = [of_call.get(n) or resolve_column(schema, "threshold", n) for n in self.keys]
        return replace(self, columns=columns)

    def look_up(self, score: pl.Expr, keys: Sequence[pl.Expr]) -> pl.Expr:
        """Each row's threshold. A row that has a score and finds none raises."""
        fields = (key.alias(f"key_{index}") for index, key in enumerate(keys))
        return pl.struct(score.is_not_null().alias("is_scored"), *fields).map_batches(
            self._of_batch, self.rows.schema["threshold"], is_elementwise=True
        )

    def _of_batch(self, batch: pl.Series) -> pl.Series:
        rows = batch.struct.unnest()
        ids = rows.columns[1:]
        table = self.rows.select(*map(named, self.keys), "threshold")
        table.columns = [*ids, "threshold"]
        table = table.with_row_index("place")
        for id_, name in zip(ids, self.keys, strict=True):
            dtype = _common_dtype(name, rows.schema[id_], table.schema[id_])
            rows, table = rows.cast({id_: dtype}), table.cast({id_: dtype})
        if ids:
            places = table.drop("threshold")
            rows = rows.join(places, on=ids, how="left", nulls_equal=True, maintain_order="left")
        else:
            rows = rows.with_columns(place=pl.lit(0 if len(table) else None, pl.UInt32))
        is_whole = pl.concat_arr(_LIMIT).arr.to_list().list.eval(pl.element().is_not_null())
        usable = table.select(is_whole.list.all()).to_series().gather(rows["place"])
        if len(lacking := rows.filter(rows["is_scored"] & ~usable.fill_null(False))):
            raise self._lacks(lacking.select(ids).row(0) if ids else (), lacking["place"][0])
        return table["threshold"].gather(rows["place"])

    def _lacks(self, values: Sequence[object], place: int | None) -> EvalError:
        pairs = list(zip(self.keys, values, strict=True))
        if place is not None and self.labels:
            pairs.append(("label", self.labels[self.rows["threshold"][place].is_null().arg_max()]))
        where = ", ".join(f"{key}={value!r}" for key, value in pairs)
        if place is None and pairs:
            unknown = (key for key, value in pairs if value not in self.rows[key].to_list())
            advice = _correct(next(unknown, self.keys[0]))
            return EvalError(f"threshold= has no row for {where}. {advice}")
        return EvalError(
            f"threshold= has no threshold for {where or 'the log'}. If its row is null, "
            "best_threshold found none feasible. Give it one, as with with_columns("
            'pl.col("threshold").fill_null(float("inf"))), which flags nothing.'
        )


# A number, a column, or a table. None is the default, 0.5.
Threshold: TypeAlias = float | Column | ThresholdTable | None


def resolve_threshold(schema: pl.Schema, value: object) -> Threshold:
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return resolve_table(value)
    if isinstance(value, str | pl.Expr):
        return sortable(resolve_column(schema, "threshold", value))
    if value is None or (isinstance(value, Real) and not isnan(as_number(value))):
        return value  # type: ignore[return-value]
    shown = repr(value) if isinstance(value, Real) else f"<{type(value).__name__}>"
    raise EvalError(f"threshold={shown} must be a number, a column or a result of best_threshold.")


def reaches(score: pl.Expr, dtype: pl.DataType, threshold: float) -> pl.Expr:
    """`score >= threshold`, for a float in its own dtype and for an integer without rounding."""
    if dtype.is_float():
        return score >= pl.lit(as_number(threshold)).cast(dtype)
    return score >= (as_number(threshold) if abs(threshold) > _BEYOND_64_BITS else ceil(threshold))


def least_reaching(limits: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Thresholds as what scores of this dtype are to reach, by the rule of `reaches`."""
    if dtype.is_float():
        return limits.cast(dtype)
    whole = limits.ceil().cast(pl.Int128, strict=False)
    beyond = pl.lit(_BEYOND_64_BITS, pl.Int128) * limits.sign().cast(pl.Int8, strict=False)
    return whole.fill_null(beyond)


def resolve_table(frame: pl.DataFrame | pl.LazyFrame) -> ThresholdTable:
    result = frame.lazy().collect()
    if "threshold" not in result:
        raise EvalError(
            "A frame in threshold= needs a column 'threshold' after its keys, as in a result of "
            f"best_threshold. This one has {listing(result.columns) or 'no columns'}."
        )
    limits = sortable(resolve_column(result.schema, "threshold", "threshold"))
    position = result.get_column_index("threshold")
    keys = [
        named(name)
        for index, (name, dtype) in enumerate(result.schema.items())
        # What follows the threshold are values, unless a table made by hand has its keys there.
        if index < position or not (dtype.is_float() or name in BEST_THRESHOLD.names)
    ]
    rows = result.select(*keys, limits.expr.cast(pl.Float64).fill_nan(None))
    if len(rows) > 1 and (not keys or rows.select(keys).is_duplicated().any()):
        same = f"the same {listing(rows.columns[:-1])}" if keys else "a log without keys"
        raise EvalError(
            f"threshold= has several thresholds for {same}. Keep the keys that tell them apart, "
            "or filter it to one row for each."
        )
    return ThresholdTable(rows)


def _common_dtype(name: str, of_log: pl.DataType, of_table: pl.DataType) -> pl.DataType:
    """A result names its models in String, and one read back from a file has wider numbers."""
    if of_table in (of_log, pl.Null):
        return of_log
    if of_log == pl.Null:
        return of_table
    if is_text(of_log) and is_text(of_table):
        return pl.String()
    if of_log.is_numeric() and of_table.is_numeric():
        is_whole = of_log.is_integer() and of_table.is_integer()
        return pl.Int128() if is_whole else of_log if of_log.is_float() else pl.Float64()
    raise EvalError(
        f"The key {name!r} is {of_table} in threshold= and {of_log} in the log. Cast one of them."
    )


def _correct(key: str) -> str:
    return f"Add one, or if the same threshold is meant for every {key}, drop({key!r}) from it."
