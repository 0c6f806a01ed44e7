"""The parts of a log on which a model does worse than on the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import polars as pl

from polars_eval._errors import EvalError, check_whole
from polars_eval._inference.methods import Settings
from polars_eval._inference.models import require_id, require_models
from polars_eval._inputs.arguments import (
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn, one_or_more, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._results import WEAK_SEGMENTS
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.diagnose.segments.features import resolve_features


@verb
def weak_segments(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    features: IntoFeatures,
    score: IntoScores = None,
    by: IntoKeys = None,
    metric: IntoMetric | None = None,
    beyond_score: bool = False,
    baseline: str | None = None,
    id: IntoKeys = None,
    max_depth: int = 2,
    min_share: float = 0.01,
    top: int = 10,
    level: float = 0.95,
    cluster: IntoKeys = None,
    seed: int = 0,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Find where a model does worse than elsewhere, such as `device = tablet, 31 ≤ age < 53`.

    One half of the rows is searched, and a segment is returned only if the other half confirms it.
    So the result may be empty, which is no proof of health. The rows are held in memory.

    Args:
        features: What a segment may be described by: names, selectors, or expressions with a new
            name. Numbers and dates give ranges; text and Booleans give sets. Null is a value.
        metric: Any confusion metric that is not a total, any mean over rows, or roc_auc. Default:
            error_rate, or mae for fractional numbers.
        beyond_score: Look for more errors than the scores predict, not for rows that are hard.
        baseline: Look for rows on which the other models do worse than this one.
        id: What names an item, by which models in rows are paired. Default: `row`.
        max_depth: The most conditions in a segment.
        min_share: The least share of the weight in a segment.
        top: The most segments to test, for each model and group.
        level: The confidence level of the interval. The chance of any false segment is at most
            1 - `level` for each model and group.
        cluster: What makes rows depend on each other, such as the user. It stays in one half.
        seed: Fixes the halves, whatever the order of the rows.

    Returns:
        A row per segment: the keys, `rank`, `segment` for people, `filter` for `pl.sql_expr`,
        `metric`, its `n`, the group's `n_missing`, and its `share` of all rows.
        Then, from the rows that the search did not
        see: `estimate`, `lower`, `upper`, the estimate for the `rest`, their `diff`, the one-sided
        `p_value` and Holm's `p_adjusted`. With `baseline` or `beyond_score`, the estimates are the
        model's metric less the baseline's, or less the expected one, and `metric` says so.
    """
    check_whole("max_depth", max_depth, at_least=1)
    check_whole("top", top, at_least=1)
    if isinstance(min_share, bool) or not isinstance(min_share, Real) or not 0 <= min_share <= 0.5:
        raise EvalError(f"min_share={min_share!r} must lie between 0 and 0.5, such as 0.01.")
    settings = Settings(level=level, seed=seed)
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    chosen = resolve_metric(default_metric(schema, inputs) if metric is None else metric)
    measures = Measures([chosen], ["auto"], are_defaults=metric is None)
    needs = measures.needs(inputs)
    _require_searchable(chosen)
    if beyond_score:
        _require_errors(chosen, baseline)
        needs |= Needs(scores="beyond_score=True", probabilities="beyond_score=True")
    log = resolve_units(schema, inputs, needs)
    chosen.require_fit(log)
    if log.multilabel and (beyond_score or not (chosen.is_row_mean and chosen.overall)):
        raise EvalError(
            'A multilabel log is searched by a plain mean over rows, such as "hamming_loss". For '
            'anything else ask about one label, as in truth=pl.col("y_true").list.contains("a").'
        )

    log, names = resolve_features(schema, features, log)
    request = Request(measures, names, beyond_score, baseline, max_depth, min_share, top, settings)
    if baseline is not None:
        require_models(log, baseline)
        require_id(log, may_be_unpaired=False)
    result_schema = log.keys.schema | WEAK_SEGMENTS.schema()
    wanted = measures.checks(log) | Wanted(rows=True)
    found = read(frame, log, request.table, wanted, schema=result_schema)
    return log.keys.restore(found)


@dataclass(frozen=True, eq=False)
class Request:
    """The verb's arguments. `features` has the user's name for each such column of the rows."""

    measures: Measures
    features: Mapping[str, str]
    beyond_score: bool
    baseline: str | None
    max_depth: int
    min_share: float
    top: int
    settings: Settings

    @property
    def metric(self) -> Metric:
        return self.measures.metrics[0]

    @property
    def worse(self) -> int:
        """1 if a higher value is worse, and else -1."""
        return -1 if self.metric.higher_is_better else 1

    def table(self, reading: Reading) -> pl.DataFrame:
        from polars_eval._verbs.diagnose.segments.groups import search_groups

        return search_groups(self, reading)


def default_metric(schema: pl.Schema, inputs: Inputs) -> str:
    """For a fractional truth or prediction without a score, mae. On 0 and 1 the two agree."""
    of_classes = (inputs.score, inputs.threshold, inputs.positive, inputs.classes)
    pred = "y_pred" if inputs.pred is None and "y_pred" in schema else inputs.pred
    if pred is None or any(value is not None for value in of_classes) or inputs.has_score(schema):
        return "error_rate"
    given = [("truth", inputs.truth), *(("pred", one) for one in one_or_more(pred))]
    dtypes = [resolve_column(schema, *pair).dtype for pair in given]
    return (
        "mae" if any(dtype.is_float() or dtype.is_decimal() for dtype in dtypes) else "error_rate"
    )


def _require_searchable(metric: Metric) -> None:
    if not metric.is_share_of_pairs and metric.rebuilt_from("binary") not in ("cells", "means"):
        raise EvalError(
            f"weak_segments cannot search by {metric.name}. Choose a confusion metric, roc_auc, or "
            "a mean over rows: log_loss or brier for scores, and mae or mse for numbers."
        )
    metric.require_direction("weak_segments")


def _require_errors(metric: Metric, baseline: str | None) -> None:
    if baseline is not None:
        raise EvalError(
            "beyond_score=True judges a model against its own scores, and baseline= against "
            "another model. Pass one of them."
        )
    if not metric.is_share_of_answers:
        raise EvalError(
            f"beyond_score=True counts the errors of a classifier, so it does not go with "
            f'{metric.name}. Pass metric="error_rate" and a score.'
        )
