"""Significance tests between models, on the rows of a prediction log."""

from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._errors import check_option
from polars_eval._inference.differences import Differences
from polars_eval._inference.methods import Settings, require_closed_test
from polars_eval._inference.models import (
    Models,
    holm,
    require_id,
    require_models,
    with_model_key,
)
from polars_eval._inputs.arguments import (
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys, Keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import resolve_measures
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import Schema
from polars_eval._results import COMPARE
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb

RowTest: TypeAlias = Literal["auto", "mcnemar", "delong", "z", "bootstrap"]
OneAverage: TypeAlias = Literal["auto", "binary", "micro", "macro", "weighted", "samples"]

_TESTS = ("mcnemar", "delong", "z")


@verb
def compare(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metric: IntoMetrics = None,
    average: OneAverage = "auto",
    labels: IntoClasses = None,
    method: RowTest = "auto",
    baseline: str | None = None,
    model: IntoColumn | None = None,
    id: IntoKeys = None,
    paired: bool = True,
    cluster: IntoKeys = None,
    level: float = 0.95,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    progress: bool = True,
) -> pl.LazyFrame:
    """Test whether fitted models differ in a metric, on the rows that both were scored on.

    Models are columns, as in `pred=["a", "b"]`, or rows told apart by `model`. Their rows are held
    in memory, except for a label metric of models in columns.

    Args:
        metric: One metric, or a list. Default: accuracy where there is a predicted class or a
            threshold (f1 with `labels`), else roc_auc.
        average: "auto", "binary", "micro", "macro", "weighted" or "samples".
        method: "mcnemar" (exact; paired) and "z" (unpaired) are for a mean of Booleans,
            "delong" for the AUC of one class, and "bootstrap" for any metric. Paired, "auto" is
            "mcnemar" or "delong" where they fit, else a t test of each row's influence on the
            difference, and "bootstrap" for a metric that has none; it widens the interval where
            errors are few. Unpaired, it joins the two models' default intervals.
        baseline: Compare each model with this one, instead of every pair.
        model: The column that names each row's model. Default: `model`.
        id: What names the same item for every model: a column, or a list. Default: `row`.
        paired: False if each model was scored on rows of its own.
        n_resamples: How many resamples the bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per metric and pair: the keys, `average`, `metric`, `model_a`, `model_b`, `diff`
        (a - b), `std_error`, `lower`, `upper`, `statistic`,
        the two-sided `p_value`, `p_adjusted` (Holm's, over the pairs
        of one group and metric), `method`, and the rows that both have in full (`n`) or not
        (`n_missing`). Unpaired, those count both models' rows.
    """
    check_option("method", method, get_args(RowTest))
    check_option("average", average, get_args(OneAverage))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    metric = default_metric(schema, inputs, method) if metric is None else metric
    measures = resolve_measures(schema, inputs, metric, average, skip_undefined, decides=True)
    for chosen in measures.metrics if method in _TESTS else []:
        [asked] = measures.averages
        require_closed_test(method, chosen, "binary" if asked == "auto" else asked, paired=paired)
    inputs, name = with_model_key(schema, inputs, model)
    named_from = model.meta.root_names() if isinstance(model, pl.Expr) else []
    log = resolve_units(schema, inputs, measures.needs(inputs), consumed=named_from)
    require_models(log, baseline, name)
    if paired:
        require_id(log)
    keys = Keys(tuple(key for key in log.keys.columns if key.name != name))
    columns = keys.schema | {"average": pl.String()} | COMPARE.schema()
    differences = Differences(measures, settings, paired=paired, method=method)
    step = partial(_table, differences, name, baseline, columns)
    return keys.restore(read(frame, log, step, differences.wanted, schema=columns))


def _table(
    differences: Differences, name: str, baseline: str | None, columns: Schema, reading: Reading
) -> pl.DataFrame:
    models = Models(reading, name)
    if not (pairs := models.pairs(baseline, len(differences.measures.metrics))):
        return pl.DataFrame(schema=columns)
    keys = dict(zip(columns, models.groups.columns, strict=False))
    adjusted = holm(pl.col("p_value"), ["group", "metric"])
    found = differences.table(models, pairs).with_columns(**keys, p_adjusted=adjusted)
    return found.select(list(columns))


def default_metric(schema: pl.Schema, inputs: Inputs, method: RowTest) -> str:
    if method in _TESTS:
        return "roc_auc" if method == "delong" else "accuracy"
    has_labels = inputs.pred is not None or inputs.threshold is not None
    if has_labels or (inputs.score is None and "y_pred" in schema):
        return "accuracy" if inputs.labels is None else "f1"
    return "roc_auc"
