"""The ranking family: formulas over the sweep."""

from collections.abc import Callable
from functools import partial
from numbers import Real

import polars as pl

from polars_eval._errors import EvalError, as_number, check_share, check_whole
from polars_eval._metrics.kinds.ranking import RankingMetric
from polars_eval._metrics.kinds.recall_limits import recall_interval
from polars_eval._metrics.metric import Ranking
from polars_eval._plans import ratio
from polars_eval._statistics.basics import SHARE
from polars_eval._tables.sweep import Sweep

# The maximum of a noisy curve overstates by n^(−2/3) (Kim and Pollard). The factor is that of two
# normal classes, in simulations.
_KS_BIAS = 0.525
_ROUNDING = 1e-13  # a limit that is missed by less is met


def _share_of_pairs(s: Sweep, negatives: pl.Expr) -> pl.Expr:
    """Pair each positive with so many negatives, as a share of all positive-negative pairs."""
    return ratio((s.weight * negatives).sum(), s.positives * s.negatives)


def _auc(s: Sweep) -> pl.Expr:
    s = s.rescaled
    return 1.0 - _share_of_pairs(s, s.fp + s.fp_above) / 2.0


def _tie_bound(s: Sweep) -> pl.Expr:
    s = s.rescaled
    return _share_of_pairs(s, s.fp - s.fp_above) / 2


def _ks(s: Sweep) -> pl.Expr:
    s = s.rescaled
    e = s.per_entry
    lead = e.tp * e.negatives - e.fp * e.positives
    lag = e.fp_above * e.positives - e.tp_above * e.negatives
    return ratio(pl.max_horizontal(lead.max(), lag.max()), s.positives * s.negatives)


def _precision_of_top(s: Sweep, size: Callable[[Sweep], pl.Expr]) -> pl.Expr:
    above = s.tp_above + s.fp_above
    share_inside = ratio(size(s.per_entry) - above, s.tp + s.fp - above).clip(0, 1)
    return ratio((s.weight * share_inside).sum(), size(s))


_of_both_classes = partial(RankingMetric, range=SHARE, undefined="one class")

roc_auc = _of_both_classes(
    "roc_auc",
    _auc,
    aliases=("auc",),
    family="auc",
    ranking=Ranking(lambda ranked: ranked.auc()),
    title="ROC AUC",
    is_symmetric=True,
    doc="Area under the ROC curve.",
    definition="P(a positive outscores a negative), ties counting half",
)
average_precision = RankingMetric(
    "average_precision",
    lambda s: ratio((s.weight * ratio(s.tp, s.tp + s.fp)).sum(), s.positives),
    range=SHARE,
    ranking=Ranking(
        lambda ranked: ranked.average_precision(),
        bias=lambda ranked: ranked.average_precision_bias(),
        unseen=lambda ranked: ranked.average_precision_unseen(),
    ),
    resampling="bca",
    doc="Area under the precision-recall curve, in steps.",
    definition="mean precision at the positives' scores",
    undefined="no positives",
)
gini = RankingMetric(
    "gini",
    lambda s: 2 * _auc(s) - 1,
    ranking=Ranking(lambda ranked: (2 * (auc := ranked.auc())[0] - 1, 2 * auc[1])),
    range=(-1, 1),
    is_symmetric=True,
    doc="AUC rescaled so that chance is 0.",
    definition="2 AUC − 1",
    undefined="one class",
)
ks = _of_both_classes(
    "ks",
    _ks,
    title="KS",
    family="noise",
    ranking=Ranking(
        lambda ranked: ranked.widest_gap(),
        bias=lambda ranked: _KS_BIAS * (1 / ranked.sizes).sum(axis=0) ** (2 / 3),
    ),
    resampling="bca",
    is_symmetric=True,
    doc="Kolmogorov-Smirnov distance between the two classes' scores.",
    definition="max abs(tpr − fpr)",
)
break_even = RankingMetric(
    "break_even",
    lambda s: _precision_of_top(s, lambda t: t.positives),
    range=SHARE,
    doc="Precision where it equals recall.",
    definition="precision of the top rows, as many as there are positives",
    undefined="no positives",
)
roc_auc_ovo = _of_both_classes(
    "roc_auc_ovo",
    _auc,
    pairwise=True,
    title="ROC AUC, one against one",
    doc="Hand and Till's multiclass AUC.",
    definition="mean AUC over the ordered pairs of classes in the truth",
)
auc_tie_bound = RankingMetric(
    "auc_tie_bound",
    _tie_bound,
    higher_is_better=False,
    title="AUC tie bound",
    range=(0, 0.5),
    is_symmetric=True,
    doc="How far AUC could move if its ties were broken.",
    definition="half the share of positive-negative pairs that tie",
    undefined="one class",
)


def partial_auc(max_fpr: float) -> RankingMetric:
    """AUC up to a false positive rate, named like `partial_auc_0.1`. Chance is 0.5 (McClish)."""
    if not isinstance(max_fpr, Real) or not 0 < as_number(max_fpr) <= 1:
        raise EvalError(
            f"partial_auc takes a false positive rate in (0, 1], such as 0.1, not {max_fpr!r}."
        )
    max_fpr = float(max_fpr)  # a NumPy number times an expression is a Python function
    chance = max_fpr**2 / 2

    def formula(s: Sweep) -> pl.Expr:
        # A positive adds area from where its score's stretch of the curve begins: as a ramp across
        # the tied negatives, then in full.
        s = s.rescaled
        room = (max_fpr * s.per_entry.negatives - s.fp_above).clip(0)
        tied = s.fp - s.fp_above
        width = pl.when(room >= tied).then(room - tied / 2).otherwise(room * room / (2 * tied))
        return (1 + (_share_of_pairs(s, width) - chance) / (max_fpr - chance)) / 2

    return _of_both_classes(
        f"partial_auc_{max_fpr:g}",
        formula,
        title=f"Partial AUC {max_fpr:g}",
        doc="Area under the ROC curve up to a false positive rate.",
        definition="(1 + (area − chance) / (perfect − chance)) / 2",
    )


def precision_at_k(k: int) -> RankingMetric:
    """Precision of the `k` highest scores, named like `precision_at_100`.

    Tied scores get their expected share. With weights, `k` is an amount of weight. A group with
    fewer rows than `k` uses them all.
    """
    check_whole("k", k, at_least=1)
    return RankingMetric(
        f"precision_at_{k}",
        lambda s: _precision_of_top(s, lambda t: (t.positives + t.negatives).clip(upper_bound=k)),
        without_positives=0,
        range=SHARE,
        doc="Share of positives among the highest scores.",
        definition="positives in the top k / min(k, n)",
    )


def recall_at_fpr(max_fpr: float) -> RankingMetric:
    """The highest recall at a false positive rate of at most this, named like `recall_at_fpr_0.01`.

    It is that of a threshold, as from `best_threshold`, and is not interpolated across ties.
    """
    check_share("max_fpr", max_fpr, example=0.01)
    max_fpr = float(max_fpr)
    return _of_both_classes(
        f"recall_at_fpr_{max_fpr:g}",
        lambda s: pl.when(s.negatives > 0).then(
            _highest_recall(s, s.fp <= max_fpr * (1 + _ROUNDING) * s.per_entry.negatives)
        ),
        interval=partial(recall_interval, "fpr", max_fpr),
        title=f"Recall at FPR {max_fpr:g}",
        doc="Recall within a budget of false alarms.",
        definition="highest recall of a threshold whose fpr is at most the limit",
    )


def recall_at_precision(min_precision: float) -> RankingMetric:
    """The highest recall at a precision of at least this, named like `recall_at_precision_0.9`.

    It is 0 where no threshold is that precise.
    """
    check_share("min_precision", min_precision, example=0.9)
    min_precision = float(min_precision)
    return RankingMetric(
        f"recall_at_precision_{min_precision:g}",
        lambda s: _highest_recall(s, s.tp >= min_precision * (1 - _ROUNDING) * (s.tp + s.fp)),
        interval=partial(recall_interval, "precision", min_precision),
        title=f"Recall at precision {min_precision:g}",
        range=SHARE,
        doc="Recall while the flags stay trustworthy.",
        definition="highest recall of a threshold whose precision is at least the limit, else 0",
        undefined="no positives",
    )


def _highest_recall(s: Sweep, meets_limit: pl.Expr) -> pl.Expr:
    return ratio((s.tp * meets_limit).max(), s.positives)
