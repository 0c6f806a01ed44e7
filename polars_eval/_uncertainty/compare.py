"""Significance tests between models, on the rows of a prediction log."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._errors import EvalError, check_option
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.averages import resolve_averages
from polars_eval._inputs.columns import IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys, Keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._plans import run
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import resolve_with, with_group
from polars_eval._tables.read import Wanted, read
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty import significance
from polars_eval._uncertainty.matching import Stacked, from_columns, merged
from polars_eval._uncertainty.methods import (
    closed_test,
    no_clusters,
    no_unequal_weights,
    require_closed_test,
)
from polars_eval._uncertainty.pairings import COMPARISON, holm, pair_up
from polars_eval._uncertainty.two_models import TwoModels
from polars_eval._verb import verb

RowTest: TypeAlias = Literal["auto", "mcnemar", "delong", "z", "bootstrap"]
OneAverage: TypeAlias = Literal["auto", "binary", "micro", "macro", "weighted"]

_TESTS = {"mcnemar": significance.mcnemar, "delong": significance.delong, "z": significance.z_test}


@verb
def compare(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metric: IntoMetric | None = None,
    average: OneAverage = "auto",
    labels: IntoClasses = None,
    method: RowTest = "auto",
    baseline: str | None = None,
    model: IntoColumn | None = None,
    id: IntoColumn | None = None,
    paired: bool = True,
    cluster: IntoColumn | None = None,
    level: float = 0.95,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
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
        metric: Default: accuracy where there is a predicted class or a threshold (f1 with
            `labels`), else roc_auc.
        average: "auto", "binary", "micro", "macro" or "weighted".
        method: "mcnemar" (exact; paired) and "z" (unpaired) are for accuracy and error_rate,
            "delong" for the AUC of one class, and "bootstrap" for any metric. "auto" is the first
            that fits, and "bootstrap" with unequal weights or clusters.
        baseline: Compare each model with this one, instead of every pair.
        model: The column that names each row's model. Default: `model`.
        id: What names the same row for every model. Default: `row`.
        paired: False if each model was scored on rows of its own.
        cluster: What makes rows depend on each other, such as the user. It is resampled whole.
        n_resamples: How many resamples the bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per pair: the keys, `metric`, `model_a`, `model_b`, `diff` (a - b), `lower`, `upper`,
        `statistic`, the two-sided `p_value`, Holm's `p_adjusted`, `method`, and the rows that both
        have in full (`n`) or not (`n_missing`). Unpaired, those count both models' rows.
    """
    check_option("method", method, get_args(RowTest))
    check_option("average", average, get_args(OneAverage))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    if cluster is not None and method in _TESTS:
        raise no_clusters(method)
    inputs = Inputs.among(locals())
    schema = frame.collect_schema()
    chosen = resolve_metric(_default_metric(schema, inputs, method) if metric is None else metric)
    measures = Measures([chosen], resolve_averages(average, labels), skip_undefined)
    if method in _TESTS:
        [asked] = measures.averages
        require_closed_test(method, chosen, "binary" if asked == "auto" else asked, paired=paired)
    model, id = _model_and_id(schema, inputs, model, id, paired=paired)
    log = resolve_with(
        schema,
        inputs,
        measures.needs(inputs),
        {"model": model, "id": id, "cluster": cluster},
        single_rows="A paired test" if paired else None if cluster is None else "cluster=",
    )
    chosen.require_fit(log)
    keys = Keys(log.keys.columns[log.side_by_side :])
    if model is None:
        stacked, select = None, partial(from_columns, log)
        pair_up(_names(log), baseline)  # for its checks
    else:
        id_column = None if id is None else resolve_column(schema, "id", id)
        stacked = Stacked(keys, resolve_column(schema, "model", model), id_column)
        select = partial(stacked.rows, log)
    request = _Request(
        keys=keys,
        stacked=stacked,
        select=select,
        measures=measures,
        method="bootstrap" if cluster is not None else method,
        baseline=baseline,
        paired=paired,
        settings=settings,
    )
    are_few = log.classes is not None and log.decision is not None and id is None
    wanted = Wanted(joint={"rows": merged(select)}) if are_few else Wanted(rows=True)
    step = partial(_compare, request)
    return keys.restore(read(frame, log, step, wanted, schema=keys.schema | COMPARISON))


def _default_metric(schema: pl.Schema, inputs: Inputs, method: RowTest) -> str:
    if method in _TESTS:
        return "roc_auc" if method == "delong" else "accuracy"
    has_labels = inputs.pred is not None or inputs.threshold is not None
    if has_labels or (inputs.score is None and "y_pred" in schema):
        return "accuracy" if inputs.labels is None else "f1"
    return "roc_auc"


def _model_and_id(
    schema: pl.Schema,
    inputs: Inputs,
    model: IntoColumn | None,
    id: IntoColumn | None,
    *,
    paired: bool,
) -> tuple[IntoColumn | None, IntoColumn | None]:
    """With the defaults filled in. Neither is used for models in columns, nor `id` unpaired."""
    if any(isinstance(value, list | tuple) for value in (inputs.pred, inputs.score)):
        if model is not None or id is not None:
            raise EvalError(
                "model= and id= are for models in rows, but pred= or score= lists models in "
                "columns. Leave out the one or the other."
            )
        return None, None
    if model is None and "model" not in schema:
        raise EvalError(
            'A comparison needs two or more models. List their columns, as in pred=["a", "b"] or '
            'score=["a", "b"], or name the column that tells their rows apart in model=.'
        )
    if not paired and id is not None:
        resolve_column(schema, "id", id)  # unused, but a wrong name is still a mistake
    if paired and id is None and "row" not in schema:
        raise EvalError(
            "The frame has no column 'row' to pair the models' rows by. Name one in id=, or pass "
            "paired=False if the models were scored on different rows."
        )
    return "model" if model is None else model, ("row" if id is None else id) if paired else None


def _names(log: Log) -> list[str]:
    return [str(model.name) for model in log.models]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Request:
    keys: Keys
    stacked: Stacked | None
    select: Callable[[pl.LazyFrame], pl.LazyFrame]
    measures: Measures
    method: RowTest
    baseline: str | None
    paired: bool
    settings: Settings


def _compare(request: _Request, reading: Reading) -> pl.DataFrame:
    log, keys, [metric] = reading.log, request.keys, request.measures.metrics
    rows = reading.joint["rows"] if reading.source is None else run(request.select(reading.source))
    # Models in columns have the same groups, one model after the other.
    n_groups = len(reading.groups) // len(log.models) if keys.ids else 1
    groups = reading.groups.head(n_groups).select(log.row_keys)
    matched, models = with_group(rows, groups), _names(log)
    if request.stacked is not None:
        matched, models = request.stacked.match(log, matched)
    evaluator = Evaluator(reading, *request.measures.settled(reading))
    groups = groups.rename(dict(zip(log.row_keys, keys.ids, strict=True)))
    first = TwoModels(evaluator, metric, matched, n_groups, (0, 1), request.paired)
    parts = [
        judge_pair(
            replace(first, models=(models.index(a), models.index(b))),
            request.method,
            request.settings,
        )
        .with_columns(*groups, model_a=pl.lit(a), model_b=pl.lit(b))
        .with_row_index("group")
        for a, b in pair_up(models, request.baseline)
    ]
    if not parts or not n_groups:
        return pl.DataFrame(schema=keys.schema | COMPARISON)
    return (
        pl.concat(parts)
        .sort("group", maintain_order=True)
        .with_columns(metric=pl.lit(metric.name), p_adjusted=holm(pl.col("p_value"), ["group"]))
        .select(*keys.ids, *COMPARISON)
    )


def judge_pair(pair: TwoModels, method: str, settings: Settings) -> pl.DataFrame:
    """Under "auto", the groups with unequal weights are left to the bootstrap."""
    average = pair.evaluator.how.average
    if method in _TESTS:
        require_closed_test(method, pair.metric, average, paired=pair.paired)
    closed = closed_test(pair.metric, average, paired=pair.paired)
    table = pair.tally().with_columns(diff=pair.estimates["diff"])
    if pair.paired and not table["n"].sum() and all(len(pair.rows_of([m])) for m in pair.models):
        pair.evaluator.log.warn(
            "Two of the models share no row, so their paired comparison is null",
            "If each was scored on rows of its own, as in an A/B test, pass paired=False.",
        )
    if closed is None or method == "bootstrap":
        resampled = pl.repeat(True, pair.n_groups, eager=True)
        table = table.with_columns(pl.lit(None, pl.Float64).alias(n) for n in significance.VERDICT)
    else:
        resampled = pair.has_unequal_weights()
        if method == closed and resampled.any():
            raise no_unequal_weights(closed)
        table = table.hstack(_TESTS[closed](pair, settings.level))
    if resampled.any():
        from polars_eval._uncertainty.bootstrap_test import bootstrap_test

        verdict = bootstrap_test(pair, resampled, settings)
        table = table.with_columns(v.zip_with(resampled, table[v.name]) for v in verdict)
    used = pl.when(resampled).then(pl.lit("bootstrap")).otherwise(pl.lit(closed, pl.String))
    return table.with_columns(method=used)
