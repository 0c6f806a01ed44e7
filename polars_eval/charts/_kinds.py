"""The columns by which each verb's result is known."""

from collections.abc import Collection
from dataclasses import dataclass

COUNTS = ("tp", "fp", "fn", "tn")
SIZES = ("n", "n_missing", "support")


@dataclass(frozen=True)
class Kind:
    """A verb's result.

    Attributes:
        needs: The columns that its chart cannot do without.
        others: The verb's other columns. They are not keys, and may have been dropped.
        has_metrics: Whether it has a column per metric as well.
    """

    verb: str
    needs: tuple[str, ...]
    others: tuple[str, ...] = ()
    has_metrics: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.needs, *self.others)

    def lacks(self, columns: Collection[str]) -> list[str]:
        return [name for name in self.needs if name not in columns]


_MEAN_CURVE = ("threshold", "std", "n_curves")
_INTERVAL = ("lower", "upper", "n", "n_missing")
_TEST = ("statistic", "p_value")

# The first that fits is drawn, so one whose columns could pass for another's comes after it.
KINDS = {
    kind.verb: kind
    for kind in (
        Kind("confusion", ("truth", "pred", "rate"), ("n", "weight")),
        Kind(
            "cv_metrics",
            ("metric", "mean", "lower", "upper"),
            (*_INTERVAL, "std", "pooled", "n_folds", "n_undefined"),
        ),
        Kind("intervals", ("metric", "estimate", "lower", "upper"), (*_INTERVAL, "method")),
        Kind(
            "compare",
            ("model_a", "model_b", "diff"),
            (*_INTERVAL, *_TEST, "metric", "p_adjusted", "method"),
        ),
        Kind("rank_models", ("model", "mean_rank", "critical_difference"), (*_TEST, *SIZES)),
        Kind("learning_curve", ("n_train", "metric", "mean"), ("std", "n_folds", "n_undefined")),
        Kind(
            "bootstrap_632",
            ("apparent", "out_of_bag", "error_632", "error_632_plus"),
            ("no_information", "n_replicates", "n_never_out", *SIZES),
        ),
        Kind("calibration", ("bin_lower", "bin_upper", "n", "mean_score", "observed"), _INTERVAL),
        Kind("lift", ("fraction", "gain", "lift"), ("threshold", "bin", "n")),
        Kind("best_threshold", ("threshold", "feasible"), (*COUNTS, *SIZES), has_metrics=True),
        Kind("over_time", ("start", "end"), SIZES, has_metrics=True),
        Kind("roc", ("fpr", "tpr"), (*_MEAN_CURVE, "roc_auc")),
        Kind("pr", ("recall", "precision"), (*_MEAN_CURVE, "average_precision", "prevalence")),
        Kind("det", ("fpr", "fnr"), ("threshold",)),
        Kind("thresholds", ("threshold",), (*COUNTS, *SIZES), has_metrics=True),
        Kind("group_metrics", (), SIZES, has_metrics=True),
    )
}
