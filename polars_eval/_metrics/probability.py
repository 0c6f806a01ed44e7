"""The probability family: means over the rows' outcomes and scores."""

import sys
from math import inf

import polars as pl

from polars_eval._errors import check_whole
from polars_eval._metrics.kinds.probability import ProbabilityMetric, ScoreLoss
from polars_eval._plans import ratio
from polars_eval._statistics.basics import SHARE
from polars_eval._tables.row_sums import ClassScores, Rows

_EPSILON = sys.float_info.epsilon
_ECE_BINS = 10


def _surprise(probability: pl.Expr) -> pl.Expr:
    return -probability.clip(_EPSILON, 1 - _EPSILON).log()


def _log_loss(outcome: pl.Expr, p: pl.Expr) -> pl.Expr:
    return _surprise(pl.when(outcome == 1.0).then(p).otherwise(1.0 - p))


def _multiclass_brier(row: ClassScores) -> pl.Expr:
    # Two columns say the same thing twice, and must agree with one.
    return row.squared_error / pl.when(row.n_classes == 2).then(2).otherwise(1)


def _ece(r: Rows) -> pl.Expr:
    # Float32's 0.7 lies below 0.7, and opens that bin all the same, as it does in `calibration`.
    edges = pl.Series([index / _ECE_BINS for index in range(_ECE_BINS)], dtype=pl.Float32)
    scaled = r.pred * _ECE_BINS + r.pred.is_in(edges.to_list()).cast(pl.Float64) / 2
    bin_ = scaled.floor().clip(upper_bound=_ECE_BINS - 1)
    gaps = [r.sum(r.error * (bin_ == index)).abs() for index in range(_ECE_BINS)]
    return ratio(pl.sum_horizontal(gaps), r.total)


log_loss = ScoreLoss(
    "log_loss",
    _log_loss,
    all_classes=lambda row: _surprise(row.own),
    range=(0, inf),
    resampling="bca",
    doc="Mean surprise at the actual class.",
    definition="mean of −ln p(actual class), with p clipped at Float64's epsilon",
)
brier = ScoreLoss(
    "brier",
    lambda outcome, p: (p - outcome) ** 2,
    all_classes=_multiclass_brier,
    range=(0, 2),
    doc="Mean squared error of the probabilities.",
    definition="mean of (p − outcome)², summed over the classes if there are three or more",
)
ece = ProbabilityMetric(
    "ece",
    _ece,
    higher_is_better=False,
    bins=_ECE_BINS,
    title="ECE",
    range=SHARE,
    unit_sum=True,
    is_symmetric=True,
    doc="Expected calibration error. It averages over classes, unlike binned_ece(top_label=True), "
    "and is blind to rare positives: use oe_ratio and calibration_slope for those.",
    definition="abs(mean score − observed rate) in ten equal bins, weighted by their size",
)


def top_k_accuracy(k: int) -> ProbabilityMetric:
    """Share of rows whose class is among the `k` highest scores, named like `top_3_accuracy`.

    It needs a score per class, on any scale. Tied scores get their expected share.
    """
    check_whole("k", k, at_least=1)
    return ProbabilityMetric(
        f"top_{k}_accuracy",
        None,
        all_classes=lambda row: ((int(k) - row.above) / row.tied).clip(0, 1),
        any_scale=True,
        is_row_mean=True,
        range=SHARE,
        doc="Share of rows whose class is among the highest scores.",
        definition="rows with the actual class in the top k / n",
    )
