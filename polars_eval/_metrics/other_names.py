"""What to say of a metric's name that is not ours. A name that is spelt alike is no answer."""

import re
from collections.abc import Collection
from difflib import get_close_matches

# Names in scikit-learn and in common use, without "neg_", "_score" or an average.
_SYNONYMS = {
    "accuracy": "acc exact_match subset_accuracy",
    "average_precision": "pr_auc prauc auc_pr aucpr auprc aupr ap",
    "balanced_accuracy": "bacc balanced_acc",
    "brier": "brier_loss",
    "ece": "calibration_error expected_calibration_error",
    "error_rate": "zero_one_loss error misclassification_rate",
    "f1": "f_measure fmeasure f dice",
    "fbeta_0.5": "f0.5",
    "fbeta_2": "f2",
    "fdr": "false_discovery_rate",
    "fnr": "false_negative_rate",
    "fpr": "false_positive_rate",
    "gamma_deviance": "mean_gamma_deviance",
    "hamming_loss": "hamming hamming_distance",
    "jaccard": "iou jaccard_index",
    "kappa": "cohen_kappa cohens_kappa",
    "kappa_quadratic": "qwk quadratic_weighted_kappa",
    "log_loss": "logloss mlogloss cross_entropy binary_crossentropy nll",
    "lr_minus": "negative_likelihood_ratio",
    "lr_plus": "positive_likelihood_ratio",
    "mae": "mean_absolute_error l1",
    "mape": "mean_absolute_percentage_error",
    "mcc": "matthews_corrcoef matthews phi",
    "mean_error": "bias mbe",
    "median_absolute_error": "medae mdae",
    "mse": "mean_squared_error l2",
    "npv": "negative_predictive_value",
    "pinball": "mean_pinball_loss pinball_loss quantile_loss",
    "poisson_deviance": "mean_poisson_deviance",
    "precision": "positive_predictive_value",
    "r2": "r_squared rsquared rsq",
    "recall": "true_positive_rate",
    "rmse": "root_mean_squared_error",
    "rmsle": "root_mean_squared_log_error",
    "roc_auc": "auroc auc_roc rocauc roc_auc_ovr c_statistic",
    "scaled_brier": "d2_brier brier_skill",
    "specificity": "true_negative_rate",
    "tweedie_deviance": "mean_tweedie_deviance",
    "wape": "wmape",
    "youden_j": "informedness youden",
}
_OURS = {other: ours for ours, others in _SYNONYMS.items() for other in others.split()}
# Other metrics, which the rule for slips of the pen would take for ours.
_NOT_OURS = {"msle", "median_error", "d2_log_loss", "mean_squared_log_error"}
# Before other names, "weighted" means something else, as in a weighted kappa.
_AVERAGED = ("f1", "precision", "recall", "jaccard", "roc_auc", "au", "average_precision", "pr_auc")
_AVERAGE = re.compile(r"(?:^|_)(micro|macro|weighted|samples)(?:_|$)")


def advice_on_name(name: str, known: Collection[str]) -> str:
    """The sentence that offers our name for the same metric, if there is one."""
    name = re.sub(r"[\s-]+", "_", name.strip().casefold())
    folded = {option.casefold(): option for option in known}
    stem, average = re.sub(r"^neg_|_score(?=_|$)", "", name), ""
    if (match := _AVERAGE.search(stem)) and (rest := _AVERAGE.sub("", stem)).startswith(_AVERAGED):
        stem, average = rest, f', with average="{match[1]}"'
    if stem == "roc_auc_ovr" and not average:
        average = ', with average="macro"'
    if ours := folded.get(name) or folded.get(stem) or _OURS.get(stem):
        sign = " It is not negated, but by pe.scorer." if name.startswith("neg_") else ""
        return f"Did you mean {ours!r}{average}?{sign} "
    # One letter tells short names apart, as in mape, mdape and wape.
    slips = get_close_matches(stem, [option for option in folded if len(option) > 4], 1, 0.87)
    return (
        f"Did you mean {folded[slips[0]]!r}{average}? " if slips and stem not in _NOT_OURS else ""
    )
