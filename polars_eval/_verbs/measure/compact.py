"""A small, mergeable prediction log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import polars as pl

from polars_eval._errors import EvalError, as_number, check_whole, listing
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Needs
from polars_eval._inputs.checks import MANY_ROWS
from polars_eval._inputs.columns import IntoColumn, is_text
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label, distinct_labels
from polars_eval._inputs.log import Log, Model
from polars_eval._inputs.resolve import resolve_log, resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._plans import over
from polars_eval._tables.items import item_sample, items_repeat
from polars_eval._tables.reductions import Merge, Reduction, reduce_together
from polars_eval._tables.tally_checks import judge_checks, judge_coding
from polars_eval._verb import verb

_MANTISSA_BITS, _DEFAULT_BITS = 52, 10
_DECIMALS, _DECIMAL_REACH = 3, 100
_MOST_TIED = 0.02  # of the pairs of rows, which moves an AUC by up to half as much


@verb
def compact(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    bits: int | None = 10,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Shrink a log to a small one that every verb reads and that merges by concatenation.

    Label metrics stay exact at the threshold given here, and missing rows stay counted. Scores move
    down to a fixed grid; the metric `auc_tie_bound` bounds what that does to AUC. The rows stream,
    and memory grows with the result.

    Args:
        bits: The grid has 2^bits points for each halving of the distance to 0 or to 1. None keeps
            the scores.

    Returns:
        The keys, `y_true`, `y_pred`, `y_score` (if there is a score), `y_weight` and `y_count`.
    """
    inputs = Inputs.among(locals())
    compactors = resolve_compactors(frame.collect_schema(), inputs, bits, resolve_units)
    log = compactors[0].log
    source = log.source(frame)
    reductions, columns = [one.reduction for one in compactors], compactors[0].schema(source)
    if log.has("item") and "row" not in log.keys.names:
        reductions.append(item_sample(log))
    finish = partial(_finish, compactors)
    return log.keys.restore(reduce_together(source, reductions, finish, columns))


def _finish(compactors: Sequence["Compactor"], sums: Sequence[pl.DataFrame]) -> pl.DataFrame:
    if any(map(items_repeat, sums[len(compactors) :])):
        raise EvalError(
            "The column 'row' repeats, so its rows are samples of one item. A compact log would "
            'pass them off as independent. Keep the items with by="row" and read that log '
            'with cluster="row", or drop the column.'
        )
    return pl.concat(map(Compactor.finish, compactors, sums))


def resolve_compactors(
    schema: pl.Schema, inputs: Inputs, bits: int | None, resolve: Callable[..., Log] = resolve_log
) -> list["Compactor"]:
    if bits is not None:
        check_whole("bits", bits, at_least=0)
        if bits > _MANTISSA_BITS:
            raise EvalError(
                f"bits={bits} is more than Float64 has. Pass bits=None to keep the scores."
            )
    scores = "compact" if inputs.has_score(schema) else None
    inputs = replace(inputs, unanswered="drop")  # they stay null, for the verb that reads them
    log = resolve(schema, inputs, Needs(labels=True, scores=scores, one_label="compact"))
    assert log.classes is not None
    if log.scoring and not log.classes.two_only:
        truth, label = log.classes.truth, (log.classes.declared or ())[-1]
        raise EvalError(
            "compact keeps one score a row, and this is a score per class. Compact each class "
            f"against the rest, as in compact(truth={truth.code} == {label!r}, score=<its score>), "
            "or the labels alone with compact(pred=...)."
        )
    if log.scoring and bits is None:
        source = log.source(pl.LazyFrame(schema=schema)).collect_schema()
        dtypes = dict.fromkeys(source[model.columns["score"]] for model in log.models)
        if len(dtypes) > 1:
            raise EvalError(
                f"bits=None keeps the scores in one column, and the models' are {listing(dtypes)}. "
                "Cast them to one dtype, or compact each model on its own."
            )
    fixed = as_number(inputs.threshold) if isinstance(inputs.threshold, Real) else None
    return [Compactor(log, model, bits, fixed) for model in log.models]


@dataclass(frozen=True, eq=False)
class Compactor:
    """Compacts one model in two steps, so that the first can run on pieces of a log, anywhere.

    `reduction` turns rows into partial sums, which merge by grouping on `cell`. `finish` checks
    the merged sums and writes them as a prediction log.
    """

    log: Log
    model: Model
    bits: int | None
    threshold: float | None

    @property
    def cell(self) -> list[str]:
        return [*self.log.row_keys, "truth", *["score"] * bool(self.log.scoring), "pred", "band"]

    @property
    def reduction(self) -> Reduction:
        checks = {name: one.reduce for name, one in self.model.aggregates.items()}
        own: dict[str, Merge] = {"n": "sum", "total": "sum", "lightest": "min", "heaviest": "max"}
        own |= {"lowest": "min", "highest": "max"} if self.log.scoring else {}
        return Reduction(self._reduce, own | checks).after(self.model.rows)

    def _reduce(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        weighted = self.log.has("importance")
        importance = pl.col("importance").cast(pl.Float64) if weighted else pl.lit(1.0, pl.Float64)
        # Weights share a band where they lie between the same two powers of two.
        band, n = importance.abs().reinterpret(dtype=pl.Int64) // (1 << _MANTISSA_BITS), pl.len()
        if self.log.counted:
            # A row without a count is one missing row, which the log says with a null weight.
            band = pl.when(pl.col("count").is_not_null()).then(band)
            n = pl.col("count").cast(pl.Int64, strict=False).fill_null(1).sum()
        cell = {name: pl.col(name) for name in self.cell} | {"band": band}
        if "score" in cell and self.bits is not None:
            cell["score"] = _on_grid(pl.col("score"), int(self.bits))
        sums = {
            "n": n.cast(pl.Int64),
            "total": pl.col("weight").sum() if self.log.weighted else pl.len().cast(pl.Float64),
            "lightest": importance.min(),
            "heaviest": importance.max(),
            **{name: one.reduced(one.values) for name, one in self.model.aggregates.items()},
        }
        if self.log.scoring:
            score = pl.col("score").cast(pl.Float64)
            sums |= {"lowest": score.min(), "highest": score.max()}
        # The checks read the scores as they came, so the cell's columns take other names at first.
        grouped = rows.with_columns(**{f"cell_{name}": value for name, value in cell.items()})
        table = grouped.group_by(f"cell_{name}" for name in cell).agg(**sums)
        return table.rename({f"cell_{name}": name for name in cell})

    def schema(self, source: pl.LazyFrame) -> dict[str, pl.DataType]:
        sums = self.reduction.plan(source).collect_schema()
        return {
            **self.log.keys.schema,
            "y_true": sums["truth"],
            "y_pred": sums["truth"],
            **({"y_score": sums["score"]} if self.log.scoring else {}),
            "y_weight": pl.Float64(),
            "y_count": pl.Int64(),
        }

    def finish(self, sums: pl.DataFrame) -> pl.DataFrame:
        judge_checks(self.log, self.model, sums)
        if self.log.scoring and self.bits is not None and self.bits >= _DEFAULT_BITS:
            self._require_fine_grid(sums)
        # Kept within its rows' range, so that equal weights come out equal to the last bit.
        mean = (pl.col("total") / pl.col("n")).fill_nan(0).clip("lightest", "heaviest")
        columns = {
            "y_true": pl.col("truth"),
            "y_pred": self._predicted_class(sums),
            **({"y_score": self._stored_score()} if self.log.scoring else {}),
            "y_weight": pl.when(pl.col("band").is_not_null()).then(mean),
            "y_count": pl.col("n"),
        }
        keys = [*self.log.model_key(self.model), *map(pl.col, self.log.row_keys)]
        return sums.sort(self.cell, nulls_last=True).select(*keys, **columns)

    def _stored_score(self) -> pl.Expr:
        score = pl.col("score")
        if self.bits is None or (self.threshold is None and not self.log.counted):
            return score
        # No flagged row moves below the threshold, so applying it again flags the same rows. Where
        # compact logs are merged, their lowest flagged score stands for it.
        assert self.log.classes is not None
        flagged = pl.col("pred")
        if self.model.pred is not None:
            flagged = self.log.classes.is_positive(replace(self.model.pred, expr=flagged))
        least = over(pl.when(flagged).then("lowest").min(), self.log.row_keys)
        limit = least if self.threshold is None else self.threshold
        return pl.when(flagged).then(score.clip(limit)).otherwise(score)

    def _require_fine_grid(self, sums: pl.DataFrame) -> None:
        """The grid is fine near 0 and 1. Scores that crowd elsewhere would lose their order."""
        merges = pl.col("lowest").min() < pl.col("highest").max()
        points = sums.drop_nulls("score").group_by("score").agg(pl.sum("n"), merges=merges)
        n = pl.col("n").cast(pl.Float64)
        tied = (n * (n - 1) * pl.col("merges")).sum() / n.sum() ** 2
        if points.select((tied > _MOST_TIED) & (n.sum() >= MANY_ROWS)).item():
            raise EvalError(
                "The scores lie too close together for the grid, near "
                f"{sums.select(pl.median('lowest')).item():.6g}, and would lose their order. "
                "Subtract their offset, or pass more bits=, or bits=None to keep them."
            )

    def _predicted_class(self, sums: pl.DataFrame) -> pl.Expr:
        """Check the labels, and give the prediction in the truth's dtype."""
        classes, pred = self.log.classes, pl.col("pred")
        assert classes is not None
        complete = sums.drop_nulls(["truth", "pred", "band"])
        seen = {classes.truth: distinct_labels(classes.truth, complete["truth"])}
        if self.model.pred is not None:
            seen[self.model.pred] = distinct_labels(self.model.pred, complete["pred"])
        labels, positive = classes.settle(seen, int(complete["n"].sum()))
        judge_coding(self.log, self.model, complete)
        if self.log.decision == "given":
            plain = pl.String if is_text(classes.truth.dtype) else pl.Int128
            return pred.cast(plain, strict=False).cast(classes.truth.dtype, strict=False)
        [negative] = (label for label in labels if label != positive)
        # Beside 1 it could be 0, -1 or 2, and a wrong guess would be a third class once merged.
        known = [*seen[classes.truth], *(classes.order or ())]
        is_known = classes.truth.dtype == pl.Boolean or negative in known
        if not is_known and not complete["pred"].all():
            raise EvalError(
                f"The {classes.truth} holds only {positive!r}, so there is no name to store for a "
                f"negative prediction. Give both, as in classes=[<negative>, {positive!r}]."
            )
        return pl.lit(classes.series([negative, positive])).gather(pred.cast(pl.UInt8))


def _on_grid(score: pl.Expr, bits: int) -> pl.Expr:
    """The highest grid point at or below the score, which keeps `score >= t` for every such t.

    A grid point's distance from 0, or from 1 if it is 0.5 or more, has `bits` bits after the
    leading one. People write thresholds in decimals, so unless the grid is to be coarse, a score of
    few decimals stays too. Near 0, where there are few such numbers, all of them are points.
    """
    wide = score.cast(pl.Float64)
    anchor = (wide >= 0.5).cast(pl.Float64)
    pattern = (wide - anchor).reinterpret(dtype=pl.Int64)
    dropped = (1 << (_MANTISSA_BITS - bits)) - 1
    # The pattern holds a sign and a magnitude, so rounding a negative number down makes it larger.
    rounded = (pattern + (pattern < 0).cast(pl.Int64) * dropped) & ~dropped
    binary = anchor + rounded.reinterpret(dtype=pl.Float64)
    if bits < _DEFAULT_BITS:
        return binary
    nearest = wide.round(_DECIMALS)
    as_held = nearest.cast(pl.dtype_of(score), strict=False)  # Float32's 0.7 is below 0.7
    previous = (nearest - 10**-_DECIMALS).round(_DECIMALS)
    below = pl.when(as_held <= score).then(nearest).otherwise(previous)
    is_point = (as_held == score) | (wide.abs() < _DECIMAL_REACH)
    return pl.when(is_point & ((below > binary) | (as_held == score))).then(below).otherwise(binary)
