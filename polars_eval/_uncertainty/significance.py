"""The tests of a difference that need no resampling. Each gives the columns of `VERDICT`."""

import polars as pl

from polars_eval._metrics.confusion import error_rate
from polars_eval._plans import ratio
from polars_eval._resampling.units import fewest_units
from polars_eval._statistics import normal_quantile
from polars_eval._uncertainty.closed_forms import (
    PLACEMENT_SPREADS,
    binomial_variance,
    delong_variance,
)
from polars_eval._uncertainty.folds import t_quantile
from polars_eval._uncertainty.two_models import TwoModels

VERDICT = ("lower", "upper", "statistic", "p_value")

# The textbook condition of the z test: so many rows, right and wrong, if the models are equal.
_FEWEST_EXPECTED = 5

_N, _DIFF, _VARIANCE = pl.col("n").cast(pl.Float64), pl.col("diff"), pl.col("variance")
_POSITIVES, _NEGATIVES = pl.col("positives"), pl.col("negatives")


def mcnemar(pair: TwoModels, level: float) -> pl.DataFrame:
    """The exact p-value, the uncorrected chi-square, and Bonett and Price's interval."""
    from scipy.special import betainc

    a, b = (_counts_for_metric(pair, side) for side in pair.sides)
    rows = pair.sides[0].with_columns(only_a=a & ~b, only_b=b & ~a)
    only_a, only_b = pl.col("only_a"), pl.col("only_b")
    table = pair.per_group(rows, n=_N.sum(), only_a=(_N * only_a).sum(), only_b=(_N * only_b).sum())
    fewer, more = table.select(
        fewer=pl.min_horizontal(only_a, only_b), more=pl.max_horizontal(only_a, only_b)
    )
    as_few = pl.Series(betainc(more.to_numpy(), fewer.to_numpy() + 1, 0.5), nan_to_null=True)
    centre = (only_a - only_b) / (_N + 2)
    variance = ((only_a + only_b + 2) / (_N + 2) - centre**2) / (_N + 2)
    even = only_a == only_b
    return table.select(
        *_ends(centre, normal_quantile(level) * variance.sqrt()),
        statistic=pl.when(even).then(0.0).otherwise((only_a - only_b) ** 2 / (only_a + only_b)),
        p_value=pl.when(even).then(1.0).otherwise((2 * pl.lit(as_few)).clip(upper_bound=1)),
    )


def _counts_for_metric(pair: TwoModels, side: pl.DataFrame) -> pl.Series:
    actual, predicted = side["actual"], side["predicted"]
    if pair.evaluator.how.average == "binary":
        positive = pair.evaluator.reading.positive
        actual, predicted = actual == positive, predicted == positive
    return actual != predicted if pair.metric is error_rate else actual == predicted


def z_test(pair: TwoModels, level: float) -> pl.DataFrame:
    """Two independent proportions, each with its own variance."""
    sizes = [pair.per_group(side, n=_N.sum()).to_series() for side in pair.sides]
    n_a, n_b, smaller = pl.col("n_a"), pl.col("n_b"), pl.min_horizontal("n_a", "n_b")
    pooled = (pl.col("a") * n_a + pl.col("b") * n_b) / (n_a + n_b)
    expected = smaller * pl.min_horizontal(pooled, 1 - pooled)
    table = pair.estimates.with_columns(n_a=sizes[0], n_b=sizes[1]).with_columns(
        variance=binomial_variance(pl.col("a"), n_a) + binomial_variance(pl.col("b"), n_b),
        fewest=pl.when(expected.round(6) >= _FEWEST_EXPECTED).then(smaller),
    )
    return _wald_test(table, level)


def delong(pair: TwoModels, level: float) -> pl.DataFrame:
    table = _paired_variance(pair) if pair.paired else _unpaired_variance(pair)
    return _wald_test(table.with_columns(diff=pair.estimates["diff"]), level)


def _class_sizes(pair: TwoModels) -> dict[str, pl.Expr]:
    is_positive = pl.col("actual") == pair.evaluator.reading.positive
    return {"positives": (_N * is_positive).sum(), "negatives": (_N * ~is_positive).sum()}


def _paired_variance(pair: TwoModels) -> pl.DataFrame:
    log, is_positive = pair.evaluator.log, pl.col("actual") == pair.evaluator.reading.positive
    rank = log.positive_score.rank("average")
    # A row's rank among all, less that in its own class, is how many of the others it outscores.
    outscored = rank.over("group") - rank.over("group", is_positive)
    a, b = (side.select(outscored).to_series() for side in pair.sides)
    gap = pl.col("gap")
    table = pair.per_group(
        pair.sides[0].with_columns(gap=a - b),
        among_positives=gap.filter(is_positive).var(),
        among_negatives=gap.filter(~is_positive).var(),
        **_class_sizes(pair),
    )
    return table.select(
        variance=ratio(pl.col("among_positives"), _POSITIVES * _NEGATIVES**2)
        + ratio(pl.col("among_negatives"), _NEGATIVES * _POSITIVES**2),
        fewest=pl.min_horizontal(_POSITIVES, _NEGATIVES),
    )


def _unpaired_variance(pair: TwoModels) -> pl.DataFrame:
    """With Welch's degrees of freedom, as in pROC."""
    a, b = (
        pair.measure(side, PLACEMENT_SPREADS)
        .hstack(pair.per_group(side, **_class_sizes(pair)))
        .select(
            variance=delong_variance(),
            share=delong_variance() ** 2 / (_POSITIVES + _NEGATIVES - 1),
            fewest=pl.min_horizontal(_POSITIVES, _NEGATIVES),
        )
        for side in pair.sides
    )
    is_blind = pair.smaller_is_flat(a["variance"] == 0, b["variance"] == 0)
    return (a + b).select(
        _VARIANCE,
        degrees=ratio(_VARIANCE**2, pl.col("share")),
        fewest=pl.when(~is_blind).then(pl.min_horizontal(a["fewest"], b["fewest"])),
    )


def _wald_test(table: pl.DataFrame, level: float) -> pl.DataFrame:
    """From `diff`, `variance`, the `fewest` units behind it and, for a t test, `degrees`."""
    from scipy.special import stdtr

    degrees = table.get_column("degrees", default=pl.repeat(float("inf"), len(table), eager=True))
    error = pl.when(_VARIANCE > 0, pl.col("fewest") >= fewest_units(level)).then(_VARIANCE.sqrt())
    table = table.with_columns(
        *_ends(_DIFF, error * t_quantile(level, degrees)), statistic=_DIFF / error
    )
    p_value = 2 * stdtr(degrees.to_numpy(), -table["statistic"].abs().to_numpy())
    # Models that are equal on every row are no evidence of a difference, though the test is 0/0.
    never_differ = (_DIFF == 0) & (_VARIANCE == 0)
    return table.with_columns(
        p_value=pl.when(never_differ).then(1.0).otherwise(pl.Series(p_value, nan_to_null=True))
    ).select(VERDICT)


def _ends(centre: pl.Expr, margin: pl.Expr) -> list[pl.Expr]:
    return [
        (centre - margin).clip(-1, 1).alias("lower"),
        (centre + margin).clip(-1, 1).alias("upper"),
    ]
