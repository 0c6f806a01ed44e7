"""The columns of each verb's result. The verb builds its schema from them, and `plot` knows it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import polars as pl

# None stands for a dtype that follows the input.
Columns: TypeAlias = Mapping[str, pl.DataType | None]

COUNTS = ("tp", "fp", "fn", "tn")
SIZES = {"n": pl.Int64(), "n_missing": pl.Int64()}


@dataclass(frozen=True, eq=False)
class Result:
    """A verb's own columns. Keys come before them, and `average` and `label` count as keys.

    Attributes:
        columns: In order, as the verb gives them by default.
        needs: Those that its chart cannot do without. The others may have been dropped.
        variant: The columns in their place, or after them, under some argument.
        has_metrics: Whether it has a column per metric as well.
        has_sizes: Whether each row ends with its group's `n_missing`, and `n` if it has no other.
    """

    verb: str
    columns: Columns
    needs: tuple[str, ...]
    variant: Columns = field(default_factory=dict)
    has_metrics: bool = False
    has_sizes: bool = False

    def __post_init__(self) -> None:
        RESULTS[self.verb] = self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple({**self.columns, **self.variant, **(SIZES if self.has_sizes else {})})

    def schema(self, followed: pl.DataType | None = None) -> dict[str, pl.DataType]:
        """`followed` is the dtype of the columns that follow the input."""
        return typed(self.columns, followed)

    def lacks(self, columns: Collection[str]) -> list[str]:
        return [name for name in self.needs if name not in columns]


def typed(columns: Columns, followed: pl.DataType | None = None) -> dict[str, pl.DataType]:
    dtypes = {name: followed if dtype is None else dtype for name, dtype in columns.items()}
    return {name: dtype for name, dtype in dtypes.items() if dtype is not None}


def _all(dtype: pl.DataType | None, names: str) -> dict[str, pl.DataType | None]:
    return dict.fromkeys(names.split(), dtype)


def _floats(names: str) -> dict[str, pl.DataType | None]:
    return _all(pl.Float64(), names)


def _counts(names: str) -> dict[str, pl.DataType | None]:
    return _all(pl.Int64(), names)


def _texts(names: str) -> dict[str, pl.DataType | None]:
    return _all(pl.String(), names)


_ROWS = _counts("n n_missing")
_SIZES = _ROWS | _floats("support")
_AT_THRESHOLD = _floats("threshold tp fp fn tn")

# `plot` draws the first that fits, so one whose columns could pass for another's comes after it.
RESULTS: dict[str, Result] = {}

CONFUSION = Result(
    "confusion",
    _all(None, "truth pred")
    | _counts("n")
    | _floats("weight rate")
    | {"is_positive": pl.Boolean()},
    needs=("truth", "pred", "rate"),
    has_sizes=True,
)
GAPS = Result(
    "gaps",
    _texts("metric")
    | _ROWS
    | _floats("estimate")
    | _texts("baseline")
    | _floats("baseline_estimate diff std_error lower upper")
    | _floats("ratio ratio_lower ratio_upper p_value p_adjusted")
    | _texts("method"),
    needs=("metric", "estimate", "baseline", "baseline_estimate", "diff"),
)
MONITOR = Result(
    "monitor",
    _all(None, "start end")
    | _texts("metric")
    | _ROWS
    | _floats("estimate lower upper expected reference_estimate limit_lower limit_upper")
    | {"alert": pl.Boolean(), "reason": pl.String()},
    needs=("start", "end", "metric", "estimate", "alert"),
)
EXPLAIN_CHANGE = Result(
    "explain_change",
    _texts("metric part feature segment filter")
    | _floats("reference_share share diff lower upper p_adjusted reference_estimate estimate")
    | _ROWS,
    needs=("metric", "part", "segment", "diff"),
)
DRIFT = Result(
    "drift",
    _texts("feature") | _floats("drift reference_missing missing") | _ROWS,
    needs=("feature", "drift"),
)
CV_METRICS = Result(
    "cv_metrics",
    _texts("metric")
    | _floats("mean std lower upper pooled")
    | _counts("n_folds n_undefined")
    | _ROWS,
    needs=("metric", "mean", "lower", "upper"),
)
WEAK_SEGMENTS = Result(
    "weak_segments",
    _counts("rank")
    | _texts("segment filter metric")
    | _ROWS
    | _floats("share estimate lower upper rest diff p_value p_adjusted"),
    needs=("segment", "metric", "n", "share", "estimate", "lower", "upper", "rest"),
)
CHECK = Result(
    "check",
    _texts("metric rule")
    | _floats("limit estimate lower upper")
    | _ROWS
    | _texts("status")
    | {"passed": pl.Boolean()},
    needs=("metric", "rule", "limit", "estimate", "lower", "upper", "n", "status"),
)
LEADERBOARD = Result(
    "leaderboard",
    _texts("metric")
    | _floats("estimate std_error lower upper")
    | _counts("rank rank_lower rank_upper")
    | _ROWS,
    needs=("model", "metric", "estimate", "lower", "upper", "rank", "rank_lower", "rank_upper"),
)
INTERVALS = Result(
    "intervals",
    _texts("metric") | _floats("estimate std_error lower upper") | _texts("method") | _ROWS,
    needs=("metric", "estimate", "lower", "upper"),
)
COMPARE = Result(
    "compare",
    _texts("metric model_a model_b")
    | _floats("diff std_error lower upper statistic p_value p_adjusted")
    | _texts("method")
    | _ROWS,
    needs=("model_a", "model_b", "diff"),
)
RANK_MODELS = Result(
    "rank_models",
    _texts("model") | _floats("mean_rank critical_difference statistic p_value") | _ROWS,
    needs=("model", "mean_rank", "critical_difference"),
)
LEARNING_CURVE = Result(
    "learning_curve",
    _counts("n_train") | _texts("metric") | _floats("mean std") | _counts("n_folds n_missing"),
    needs=("n_train", "metric", "mean"),
)
BOOTSTRAP_632 = Result(
    "bootstrap_632",
    _floats("apparent out_of_bag error_632 error_632_plus no_information")
    | _counts("n_replicates n n_missing n_never_out"),
    needs=("apparent", "out_of_bag", "error_632", "error_632_plus"),
)
RESIDUALS = Result(
    "residuals",
    _all(None, "bin_lower bin_upper")
    | _counts("n")
    | _floats("mean_pred mean_truth mean_error lower upper error_p10 error_p90")
    | _counts("n_missing"),
    needs=("bin_lower", "bin_upper", "mean_error"),
)
CALIBRATION = Result(
    "calibration",
    _floats("bin_lower bin_upper") | _counts("n") | _floats("mean_score observed lower upper"),
    needs=("bin_lower", "bin_upper", "n", "mean_score", "observed"),
    has_sizes=True,
)
SCORE_DISTRIBUTION = Result(
    "score_distribution",
    {"truth": None, "is_positive": pl.Boolean()}
    | _floats("bin_lower bin_upper")
    | _counts("n")
    | _floats("share"),
    needs=("truth", "bin_lower", "bin_upper", "share"),
    has_sizes=True,
)
DECISION_CURVE = Result(
    "decision_curve",
    _floats("threshold net_benefit lower upper treat_all diff diff_lower diff_upper"),
    needs=("threshold", "net_benefit", "treat_all"),
    has_sizes=True,
)
QUERY_METRICS = Result(
    "query_metrics",
    _all(None, "query") | _counts("n n_relevant"),
    needs=("n_relevant",),
    variant=_floats("y_weight"),
    has_metrics=True,
)
LIFT = Result(
    "lift",
    _floats("threshold fraction gain lift"),
    needs=("fraction", "gain", "lift"),
    has_sizes=True,
)
BEST_THRESHOLD = Result(
    "best_threshold",
    _AT_THRESHOLD | _floats("held_out") | {"feasible": pl.Boolean()} | _ROWS,
    needs=("threshold", "feasible"),
    has_metrics=True,
)
OVER_TIME = Result(
    "over_time", _all(None, "start end") | _SIZES, needs=("start", "end"), has_metrics=True
)
ROC = Result(
    "roc",
    _floats("threshold fpr tpr roc_auc"),
    needs=("fpr", "tpr"),
    variant=_floats("fpr tpr std roc_auc") | _counts("n_curves") | _floats("lower upper"),
    has_sizes=True,
)
PR = Result(
    "pr",
    _floats("threshold recall precision average_precision prevalence"),
    needs=("recall", "precision"),
    variant=_floats("recall precision std average_precision prevalence") | _counts("n_curves"),
    has_sizes=True,
)
DET = Result("det", _floats("threshold fpr fnr"), needs=("fpr", "fnr"), has_sizes=True)
THRESHOLDS = Result(
    "thresholds", _AT_THRESHOLD, needs=("threshold",), has_metrics=True, has_sizes=True
)
GROUP_METRICS = Result("group_metrics", _SIZES, needs=(), has_metrics=True)
