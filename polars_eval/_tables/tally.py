"""The one pass over the rows that counts them, weighs them and gathers what the checks need."""

import polars as pl

from polars_eval._inputs.log import Log, Model


def tally(log: Log, model: Model) -> pl.LazyFrame:
    """A row per group, `missing`, and, for classes, `truth` and `pred`.

    It has `n` (Int64), `weight` (Float64) and `check_0`, `check_1`, ... for the model's checks.
    """
    labels = [] if log.classes is None else ["truth"] if log.decision is None else ["truth", "pred"]
    # A row whose count is null is one missing row. Bad counts are for the checks to report.
    count = pl.col("count").cast(pl.Int64, strict=False).fill_null(1)
    n = count.sum() if log.counted else pl.len()
    weight = pl.col("weight").sum() if log.weighted else pl.len()
    return model.rows.group_by(*log.row_keys, "missing", *labels).agg(
        n.cast(pl.Int64).alias("n"),
        weight.cast(pl.Float64).alias("weight"),
        *(c.reduced(c.values).alias(f"check_{i}") for i, c in enumerate(model.checks)),
    )
