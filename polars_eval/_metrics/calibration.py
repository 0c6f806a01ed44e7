"""Whether scores can be read as probabilities, in one number."""

from functools import partial
from math import inf
from typing import Literal

import polars as pl

from polars_eval._errors import check_option
from polars_eval._metrics.calibration_fits.declared import fitted_interval
from polars_eval._metrics.kinds.calibration import BinnedError, FittedMetric
from polars_eval._metrics.kinds.probability import ProbabilityMetric
from polars_eval._plans import ratio
from polars_eval._statistics.basics import SHARE
from polars_eval._tables.bins import check_bins
from polars_eval._tables.row_sums import Rows


def _scaled_brier(r: Rows) -> pl.Expr:
    return 1 - ratio(r.mean(r.error**2), r.mean(r.truth) * r.mean(1 - r.truth))


calibration_slope = FittedMetric(
    "calibration_slope",
    "slope",
    higher_is_better=None,
    is_symmetric=True,
    doc="1 if calibrated, and less where the scores are too extreme.",
    definition="b in the logistic regression logit P(positive) = a + b logit(p), for 0 < p < 1",
    undefined="one class, or classes that the score separates",
)
calibration_intercept = FittedMetric(
    "calibration_intercept",
    "intercept",
    higher_is_better=None,
    doc="0 if calibrated in the large, and less where the scores are too high.",
    definition="a in the logistic regression logit P(positive) = a + logit(p), for 0 < p < 1",
    undefined="one class",
)
ici = FittedMetric(
    "ici",
    "ici",
    higher_is_better=False,
    title="ICI",
    range=SHARE,
    is_symmetric=True,
    doc="Integrated calibration index.",
    definition="mean of abs(the smooth calibration curve at p − p)",
    undefined="one class",
)
oe_ratio = ProbabilityMetric(
    "oe_ratio",
    lambda r: ratio(r.sum(r.truth), r.sum(r.pred)),
    higher_is_better=None,
    title="O:E ratio",
    range=(0, inf),
    doc="Observed over expected positives: 1 if calibrated in the large.",
    definition="Σ outcome / Σ p",
    undefined="every score is 0",
)
scaled_brier = ProbabilityMetric(
    "scaled_brier",
    _scaled_brier,
    interval=partial(fitted_interval, "scaled_brier"),
    title="Scaled Brier",
    range=(-inf, 1),
    is_symmetric=True,
    doc="The Brier score's gain over always predicting the prevalence.",
    definition="1 − brier / (prevalence × (1 − prevalence))",
    undefined="one class",
)


def binned_ece(
    bins: int, *, strategy: Literal["uniform", "quantile"] = "uniform", top_label: bool = False
) -> BinnedError:
    """Expected calibration error in the bins of `calibration`, named like `binned_ece_15`.

    Args:
        bins: How many bins to make.
        strategy: "uniform" for equal widths. "quantile", for equal weights, suits rare positives,
            and adds `_quantile` to the name.
        top_label: Bin each row's highest score against whether that class is right, as papers on
            deep learning do, instead of averaging over the classes. It adds `_top_label`.
    """
    check_bins(bins)
    check_option("strategy", strategy, ("uniform", "quantile"))
    is_quantile, top_label = strategy == "quantile", bool(top_label)
    return BinnedError(
        f"binned_ece_{bins}{'_quantile' * is_quantile}{'_top_label' * top_label}",
        int(bins),
        strategy,
        top_label,
        higher_is_better=False,
        title=f"{'Top-label ' * top_label}ECE, {bins} {'quantile ' * is_quantile}bins",
        range=SHARE,
        doc="Expected calibration error, with a choice of bins or of the top label.",
        definition="abs(mean score − observed rate) in each bin, weighted by its size",
    )
