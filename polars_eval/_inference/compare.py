"""Significance tests between models, on the rows of a prediction log."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._comparison.pairs import COMPARISON, holm, pair_up
from polars_eval._errors import EvalError, check_option
from polars_eval._evaluate.metric_table import needs_of, plan_metrics, settle_average
from polars_eval._inference import significance
from polars_eval._inference.matching import Stacked, from_columns
from polars_eval._inference.methods import (
    closed_test,
    no_clusters,
    no_unequal_weights,
    require_closed_test,
)
from polars_eval._inference.options import Options
from polars_eval._inference.pair import Pair
from polars_eval._inference.recompute import Question
from polars_eval._inference.rows import resolve_with, with_group
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys, Keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Average, Metric
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._plans import own_pass
from polars_eval._tables.cells import Cells, with_cells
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
    threshold: float | None = None,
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
        metric: Default: accuracy where there is a predicted class or a threshold, else roc_auc.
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
    options = Options(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    if cluster is not None and method in _TESTS:
        raise no_clusters(method)
    inputs = Inputs(
        truth=truth,
        pred=pred,
        score=score,
        by=by,
        threshold=threshold,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
    )
    schema = frame.collect_schema()
    chosen = resolve_metric(_default_metric(schema, inputs, method) if metric is None else metric)
    if method in _TESTS:
        require_closed_test(
            method, chosen, "binary" if average == "auto" else average, paired=paired
        )
    model, id = _model_and_id(schema, inputs, model, id, paired=paired)
    resolve = partial(
        resolve_with,
        inputs=inputs,
        needs=needs_of([chosen], [average]),
        extra={"model": model, "id": id, "cluster": cluster},
        single_rows="A paired test" if paired else None if cluster is None else "cluster=",
    )
    log = resolve(frame)
    plan_metrics(log, [chosen], [average], skip_undefined=skip_undefined)  # for its checks
    keys = Keys(log.keys.columns[log.side_by_side :])
    if model is None:
        stacked, rows = None, from_columns(resolve(frame.cache()))
        pair_up(_names(log), baseline)  # likewise
    else:
        id_column = None if id is None else resolve_column(schema, "id", id)
        stacked = Stacked(keys, resolve_column(schema, "model", model), id_column)
        rows = stacked.rows(log)
    request = _Request(
        log=log.bare,
        keys=keys,
        stacked=stacked,
        metric=chosen,
        average=average,
        method="bootstrap" if cluster is not None else method,
        baseline=baseline,
        paired=paired,
        options=options,
        skip_undefined=skip_undefined,
    )
    step = partial(_compare, request)
    return keys.restore(with_cells(log, step, own_pass(rows), schema=keys.schema | COMPARISON))


def _default_metric(schema: pl.Schema, inputs: Inputs, method: RowTest) -> str:
    if method in _TESTS:
        return "roc_auc" if method == "delong" else "accuracy"
    has_labels = inputs.pred is not None or inputs.threshold is not None
    return "accuracy" if has_labels or (inputs.score is None and "y_pred" in schema) else "roc_auc"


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
    log: Log
    keys: Keys
    stacked: Stacked | None
    metric: Metric
    average: Average
    method: RowTest
    baseline: str | None
    paired: bool
    options: Options
    skip_undefined: bool


def _compare(request: _Request, cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    log, keys = request.log, request.keys
    # Models in columns have the same groups, one model after the other.
    n_groups = len(cells.groups) // len(log.models) if keys.ids else 1
    groups = cells.groups.head(n_groups).select(log.row_keys)
    matched, models = with_group(rows, groups), _names(log)
    if request.stacked is not None:
        matched, models = request.stacked.match(log, matched)
    question = Question(log, cells, settle_average(cells, request.average), request.skip_undefined)
    groups = groups.rename(dict(zip(log.row_keys, keys.ids, strict=True)))
    first = Pair(question, request.metric, matched, n_groups, (0, 1), request.paired)
    parts = [
        _test(request, replace(first, models=(models.index(a), models.index(b))))
        .with_columns(*groups, model_a=pl.lit(a), model_b=pl.lit(b))
        .with_row_index("group")
        for a, b in pair_up(models, request.baseline)
    ]
    if not parts or not n_groups:
        return pl.DataFrame(schema=keys.schema | COMPARISON)
    return (
        pl.concat(parts)
        .sort("group", maintain_order=True)
        .with_columns(
            metric=pl.lit(request.metric.name), p_adjusted=holm(pl.col("p_value"), ["group"])
        )
        .select(*keys.ids, *COMPARISON)
    )


def _test(request: _Request, pair: Pair) -> pl.DataFrame:
    """Under "auto", the groups with unequal weights are left to the bootstrap."""
    average, options = pair.question.average, request.options
    if request.method in _TESTS:
        require_closed_test(request.method, pair.metric, average, paired=pair.paired)
    closed = closed_test(pair.metric, average, paired=pair.paired)
    table = pair.tally().with_columns(diff=pair.estimates["diff"])
    if closed is None or request.method == "bootstrap":
        resampled = pl.repeat(True, pair.n_groups, eager=True)
        table = table.with_columns(pl.lit(None, pl.Float64).alias(n) for n in significance.VERDICT)
    else:
        resampled = pair.has_unequal_weights()
        if request.method == closed and resampled.any():
            raise no_unequal_weights(closed)
        table = table.hstack(_TESTS[closed](pair, options.level))
    if resampled.any():
        from polars_eval._inference.resampling.difference import bootstrap_test

        verdict = bootstrap_test(pair, resampled, options)
        table = table.with_columns(v.zip_with(resampled, table[v.name]) for v in verdict)
    method = pl.when(resampled).then(pl.lit("bootstrap")).otherwise(pl.lit(closed, pl.String))
    return table.with_columns(method=method)
