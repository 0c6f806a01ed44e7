"""Predictions that ignore the features, which a chosen model ought to beat."""

import polars as pl

from polars_eval._fitting.fits import Dataset
from polars_eval._inputs.arguments import Needs


def constant_logs(log: pl.DataFrame, dataset: Dataset, needs: Needs) -> pl.DataFrame:
    """One model's rows with constant answers instead. `model` says what is always predicted."""
    log = log.drop_nulls("y_true")
    truth = log["y_true"]
    if needs.numbers:
        mean = pl.col("y_true").cast(pl.Float64).mean()
        return log.with_columns(model=pl.lit("the mean"), y_pred=mean)
    shares = truth.value_counts(name="share", normalize=True)
    shares = shares.sort("share", "y_true", descending=[True, False])
    if needs.scores:
        share = dict(shares.iter_rows())
        prior = pl.lit(share.get(1 if dataset.positive is None else dataset.positive, 0.0))
        if log["y_score"].dtype == pl.Struct:
            prior = pl.struct(pl.lit(share.get(c, 0.0)).alias(str(c)) for c in dataset.classes)
        commonest = shares["y_true"].new_from_index(0, len(log))
        return log.with_columns(model=pl.lit("the same scores"), y_pred=commonest, y_score=prior)
    # Always predicting the rarer of two classes is the easy way to a high recall or F1.
    guesses = shares["y_true"].head(2 if len(shares) == 2 else 1)
    return pl.concat(
        log.with_columns(
            model=pl.lit(f"one class, {label!r}"), y_pred=guesses.new_from_index(index, len(log))
        )
        for index, label in enumerate(guesses)
    )
