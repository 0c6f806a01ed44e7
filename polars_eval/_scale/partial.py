"""Compacting in two steps, so that the first can run on pieces of a log, anywhere.

`reduce` turns rows into partial sums. Partial sums merge by grouping on `cell` and applying
`merges`. `finish` checks the merged sums and writes them as a prediction log.
"""

from dataclasses import dataclass, replace

import polars as pl

from polars_eval._errors import EvalError, check_whole, listing
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.columns import is_text
from polars_eval._inputs.labels import distinct_labels
from polars_eval._inputs.log import Log, Model
from polars_eval._inputs.resolve import resolve_log
from polars_eval._scale.grid import MANTISSA_BITS, score_on_grid, weight_band


def resolve_for_compact(frame: pl.LazyFrame, inputs: Inputs, bits: int | None) -> Log:
    if bits is not None:
        check_whole("bits", bits, at_least=0)
        if bits > MANTISSA_BITS:
            raise EvalError(
                f"bits={bits} is more than Float64 has. Pass bits=None to keep the scores."
            )
    scores = "compact" if inputs.has_score(frame.collect_schema()) else None
    log = resolve_log(frame, inputs, Needs(labels=True, scores=scores))
    assert log.classes is not None
    if log.scores and not log.classes.two_only:
        truth, label = log.classes.truth, (log.classes.declared or ())[-1]
        raise EvalError(
            "compact keeps one score a row, and this is a score per class. Compact each class "
            f"against the rest, as in compact(truth={truth.code} == {label!r}, score=<its score>), "
            "or the labels alone with compact(pred=...)."
        )
    if log.scores and bits is None:
        dtypes = dict.fromkeys(model.rows.collect_schema()["score"] for model in log.models)
        if len(dtypes) > 1:
            raise EvalError(
                f"bits=None keeps the scores in one column, and the models' are {listing(dtypes)}. "
                "Cast them to one dtype, or compact each model on its own."
            )
    return log


@dataclass(frozen=True, eq=False)
class Compactor:
    """Compacts one model of a log."""

    log: Log
    model: Model
    bits: int | None
    threshold: float | None

    @property
    def bare(self) -> "Compactor":
        return replace(self, log=self.log.bare, model=replace(self.model, rows=pl.LazyFrame()))

    @property
    def cell(self) -> list[str]:
        return [
            *self.log.row_keys,
            "truth",
            *(["score"] if self.log.scores else []),
            "pred",
            "band",
        ]

    @property
    def merges(self) -> dict[str, str]:
        checks = {f"check_{i}": check.reduce for i, check in enumerate(self.model.checks)}
        return {"n": "sum", "total": "sum", "lightest": "min", "heaviest": "max", **checks}

    def reduce(self) -> pl.LazyFrame:
        rows = self.model.rows
        weighted = "importance" in rows.collect_schema()
        importance = pl.col("importance").cast(pl.Float64) if weighted else pl.lit(1.0, pl.Float64)
        band = weight_band(importance)
        n = pl.len()
        if self.log.counted:
            # A row without a count is one missing row, which the log says with a null weight.
            band = pl.when(pl.col("count").is_not_null()).then(band)
            n = pl.col("count").cast(pl.Int64, strict=False).fill_null(1).sum()
        cell = {name: pl.col(name) for name in self.cell} | {"band": band}
        if "score" in cell and self.bits is not None:
            cell["score"] = score_on_grid(pl.col("score"), int(self.bits))
        sums = {
            "n": n.cast(pl.Int64),
            "total": pl.col("weight").sum() if self.log.weighted else pl.len().cast(pl.Float64),
            "lightest": importance.min(),
            "heaviest": importance.max(),
            **{
                f"check_{i}": check.reduced(check.values)
                for i, check in enumerate(self.model.checks)
            },
        }
        # The checks read the scores as they came, so the cell's columns take other names at first.
        grouped = rows.with_columns(**{f"cell_{name}": value for name, value in cell.items()})
        return (
            grouped.group_by(f"cell_{name}" for name in cell)
            .agg(**sums)
            .rename({f"cell_{name}": name for name in cell})
        )

    def schema(self, sums: pl.Schema) -> dict[str, pl.DataType]:
        return {
            **{key: sums[key] for key in self.log.row_keys},
            "y_true": sums["truth"],
            "y_pred": sums["truth"],
            **({"y_score": sums["score"]} if self.log.scores else {}),
            "y_weight": pl.Float64(),
            "y_count": pl.Int64(),
        }

    def finish(self, sums: pl.DataFrame) -> pl.DataFrame:
        for index, check in enumerate(self.model.checks):
            check.judge(sums.select(check.reduced(pl.col(f"check_{index}"))).item())
        # Kept within its rows' range, so that equal weights come out equal to the last bit.
        mean = (pl.col("total") / pl.col("n")).fill_nan(0).clip("lightest", "heaviest")
        columns = {
            "y_true": pl.col("truth"),
            "y_pred": self._predicted_class(sums),
            **({"y_score": self._stored_score()} if self.log.scores else {}),
            "y_weight": pl.when(pl.col("band").is_not_null()).then(mean),
            "y_count": pl.col("n"),
        }
        return sums.sort(self.cell, nulls_last=True).select(*self.log.row_keys, **columns)

    def _stored_score(self) -> pl.Expr:
        score = pl.col("score")
        if self.bits is None or self.threshold is None:
            return score
        # No flagged row moves below the threshold, so applying it again flags the same rows.
        return pl.when("pred").then(score.clip(float(self.threshold))).otherwise(score)

    def _predicted_class(self, sums: pl.DataFrame) -> pl.Expr:
        """Check the labels, and give the prediction in the truth's dtype."""
        classes, pred = self.log.classes, pl.col("pred")
        assert classes is not None
        complete = sums.drop_nulls(["truth", "pred", "band"])
        seen = {classes.truth: distinct_labels(classes.truth, complete["truth"])}
        if self.model.pred is not None:
            seen[self.model.pred] = distinct_labels(self.model.pred, complete["pred"])
        labels, positive = classes.settle(seen)
        if self.log.decision == "given":
            plain = pred.cast(
                pl.String if is_text(classes.truth.dtype) else pl.Int128, strict=False
            )
            return plain.cast(classes.truth.dtype, strict=False)
        [negative] = (label for label in labels if label != positive)
        # Beside 1 it could be 0, -1 or 2, and a wrong guess would be a third class once merged.
        is_known = classes.truth.dtype == pl.Boolean or negative in (
            *seen[classes.truth],
            *(classes.order or ()),
        )
        if not is_known and not complete["pred"].all():
            raise EvalError(
                f"The {classes.truth} holds only {positive!r}, so there is no name to store for a "
                f"negative prediction. Give both, as in classes=[<negative>, {positive!r}]."
            )
        return pl.lit(classes.series([negative, positive])).gather(pred.cast(pl.UInt8))
