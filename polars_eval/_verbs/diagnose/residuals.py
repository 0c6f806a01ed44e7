"""Where a numeric prediction runs high or low, and where its errors are large."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_eval._errors import EvalError, check_fraction
from polars_eval._inference.sample_columns import design_columns, has_weight, row_count
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, IntoPreds, Needs
from polars_eval._inputs.columns import Column, IntoColumn, is_text, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.scores import as_float
from polars_eval._metrics.regression import mean_error
from polars_eval._plans import in_order, join, over, run
from polars_eval._results import RESIDUALS
from polars_eval._tables.bins import check_bins
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.compare.intervals import intervals

_ALONG, _ERROR, _WEIGHT = pl.col("along"), pl.col("error"), pl.col("weight")
_QUANTILES = {"error_p10": 0.1, "error_p90": 0.9}


@verb
def residuals(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    along: IntoColumn | None = None,
    by: IntoKeys = None,
    bins: int = 20,
    level: float = 0.95,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Show a regression's bias and the spread of its errors, in bins of equal weight.

    An error is the prediction minus the truth. It holds the rows in memory.

    Args:
        along: A number, Date or Datetime to bin by. Default: the prediction. Rows where it is
            null make a last bin, without bounds.
        bins: How many bins to make. Equal values share a bin, so there may be fewer.
        id: What names an item, of which there may be several rows. Default: `row`.

    Returns:
        A row per bin, rising: the keys, its lowest and highest value (`bin_lower`, `bin_upper`),
        `n`, `mean_pred`, `mean_truth`, `mean_error` with the interval that `intervals` gives it
        (`lower`, `upper`), the percentiles `error_p10` and `error_p90`, and the group's
        `n_missing`.
    """
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    check_fraction("level", level, example=0.95)
    check_bins(bins)
    axis = None if along is None else _resolve_along(schema, along)
    # In a Struct, a null leaves its row in.
    extra = (
        {}
        if axis is None
        else {"along": resolve_column(schema, "along", pl.struct(along=axis.expr))}
    )
    log = resolve_units(schema, inputs, Needs(numbers=True), extra)
    if axis is not None:
        log = log.with_checks(*checks.finite(replace(axis, expr=_ALONG.struct.field("along"))))
    columns = log.keys.schema | RESIDUALS.schema(pl.Float64() if axis is None else axis.dtype)
    actual = resolve_column(schema, "truth", truth)
    along_truth = axis is not None and actual.source in axis.expr.meta.root_names()
    step = _Bins(log, int(bins), level, columns, along_truth).table
    return log.keys.restore(read(frame, log, step, Wanted(rows=True), schema=columns))


def _resolve_along(schema: pl.Schema, along: IntoColumn) -> Column:
    column = resolve_column(schema, "along", along)
    if is_text(column.dtype):
        raise EvalError(
            f"The {column} is text, which has no order to bin by. For a row per value, pass "
            f"by={column.name!r} and bins=1. Parse dates with str.to_date()."
        )
    return column if column.dtype in (pl.Date, pl.Datetime) else as_float(column)


@dataclass(frozen=True, eq=False)
class _Bins:
    log: Log
    count: int
    level: float
    columns: dict[str, pl.DataType]
    along_truth: bool

    def table(self, reading: Reading) -> pl.DataFrame:
        if self.along_truth:
            self.log.warn(
                "along= reads the truth, along which even a perfect model runs high at the low end "
                "and low at the high end",
                "Leave out along= to bin by the prediction.",
            )
        bins = reading.per_model(replace(self, log=reading.log)._of_model)
        return reading.with_sizes(bins).select(list(self.columns))

    def _of_model(self, rows: pl.LazyFrame) -> pl.DataFrame:
        keys = [*self.log.row_keys, "bin"]
        binned = run(self._binned(rows, self.log.row_keys))
        total = _WEIGHT.sum()
        summary = (
            binned.lazy()
            .sort("error")
            .group_by(keys)
            .agg(
                pl.col("n").sum(),
                bin_lower=_ALONG.min(),
                bin_upper=_ALONG.max(),
                **{f"mean_{n}": (pl.col(n) * _WEIGHT).sum() / total for n in ("pred", "truth")},
                **{name: _quantile(share) for name, share in _QUANTILES.items()},
            )
        )
        ends = intervals(
            binned,
            "truth",
            "pred",
            by=[pl.col(key).alias(f"of_{key}") for key in keys],
            metrics=mean_error,
            level=self.level,
            weight="importance" if "importance" in binned else None,
            count="n" if self.log.counted else None,
            cluster="cluster" if "cluster" in binned else None,
            progress=False,
        ).select("lower", "upper", mean_error="estimate", **{key: f"of_{key}" for key in keys})
        return run(in_order(join(summary, ends.lazy(), keys), keys))

    def _binned(self, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """A value's bin follows from the share of the weight that lies below it."""
        log, design = self.log, design_columns(self.log)
        rows = rows.select(
            *keys,
            *design,
            "truth",
            "pred",
            row_count(log),
            along=_ALONG.struct.field("along") if log.has("along") else "pred",
            error=pl.col("pred") - pl.col("truth"),
            weight=log.weighed(pl.lit(1.0)),
        ).filter(has_weight(["n", *design]))
        placed = _WEIGHT * _ALONG.is_not_null()
        below = placed.cum_sum().shift(fill_value=0.0) / placed.sum()
        of_first = pl.when(_ALONG.ne_missing(_ALONG.shift())).then(below).forward_fill()
        bin_ = (of_first * self.count).round(9).floor().clip(0, self.count - 1)
        ordered = rows.sort("along", nulls_last=True)
        return ordered.with_columns(
            bin=pl.when(_ALONG.is_not_null()).then(over(bin_, keys)).cast(pl.UInt32)
        )


def _quantile(share: float) -> pl.Expr:
    """The least of the sorted errors that this share of the weight does not exceed."""
    return _ERROR.filter(_WEIGHT.cum_sum() >= (share - 1e-12) * _WEIGHT.sum()).first()
