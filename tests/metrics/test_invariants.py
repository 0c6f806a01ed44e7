"""What holds for every metric. A new built-in metric is covered without being named here."""

import inspect
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval._metrics.kinds.calibration import FittedMetric
from polars_eval._metrics.metric import BUILT_IN
from tests.logs import random_log

COSTS = {(1, 0): 5, (0, 1): 1, (1, 1): -0.5}
MADE = {
    pe.fbeta: 2,
    pe.partial_auc: 0.3,
    pe.precision_at_k: 4,
    pe.recall_at_fpr: 0.3,
    pe.recall_at_precision: 0.6,
    pe.binned_ece: 7,
    pe.top_k_accuracy: 2,
    pe.pinball: 0.8,
    pe.tweedie_deviance: 1.5,
    pe.cost: COSTS,
    pe.total_cost: COSTS,
    pe.mean: (pl.col("g").fill_null(7) + pl.col("w")).alias("grade"),
}
G_MEAN = pe.ConfusionMetric(
    "g_mean", lambda c: (c.tp / (c.tp + c.fn) * c.tn / (c.tn + c.fp)).sqrt()
)
CUBED = pe.RowMetric("cubed", lambda truth, pred: (pred - truth).abs() ** 3)
METRICS = [*BUILT_IN.values(), *(make(value) for make, value in MADE.items()), G_MEAN, CUBED]
METRICS += [pe.cost({**COSTS, (0, 1): "w"}, name="priced")]
METRICS += [pe.binned_ece(4, strategy="quantile"), pe.binned_ece(5, top_label=True)]
OF_NUMBERS = [metric for metric in METRICS if metric.needs(["auto"]).numbers]
OF_CLASSES = [metric for metric in METRICS if metric not in OF_NUMBERS]
OF_ONE_SCORE = [metric for metric in OF_CLASSES if metric.name != "top_2_accuracy"]
AMOUNTS = ["tp", "fp", "fn", "tn", "total_cost", "precision_at_4", "selected", "support"]
WITHOUT_TRUTH = [metric.name for metric in METRICS if not metric.needs_truth]


@dataclass
class Task:
    log: pl.DataFrame
    metrics: list
    arguments: dict

    def run(self, log=None, **changes):
        arguments = {
            "metrics": self.metrics,
            "by": "g",
            "unanswered": "drop",
            **self.arguments,
            **changes,
        }
        return pe.group_metrics(self.log if log is None else log, "y", **arguments)


def make_task(kind, weight):
    if kind == "regression":
        log = random_log(4).with_columns(y=pl.col("s") + 1, p=pl.col("p") + 0.75)
        return Task(log, OF_NUMBERS, {"pred": "p", "weight": weight})
    classes, averages = (2, ["binary"]) if kind == "binary" else (3, ["micro", "weighted"])
    arguments = {"pred": "p", "score": "s", "weight": weight, "classes": list(range(classes))}
    return Task(
        random_log(4, classes=classes),
        OF_ONE_SCORE if kind == "binary" else OF_CLASSES,
        arguments | {"average": [*averages, "macro", "none"]},
    )


@pytest.fixture(
    scope="module",
    params=[
        ("binary", None),
        ("binary", "w"),
        ("multiclass", "w"),
        ("regression", None),
        ("regression", "w"),
    ],
    ids=lambda param: f"{param[0]}-{param[1]}",
)
def task(request):
    return make_task(*request.param)


@pytest.fixture(scope="module")
def result(task):
    return task.run()


def assert_same(left, right, *, apart_from=()):
    assert_frame_equal(
        left.drop(apart_from, strict=False),
        right.drop(apart_from, strict=False),
        rel_tol=1e-9,
        abs_tol=1e-12,
    )


def test_every_public_metric_is_covered():
    public = [getattr(pe, name) for name in dir(pe)]
    assert {value for value in public if isinstance(value, pe.Metric)} == set(BUILT_IN.values())
    # Those that read further columns have tests of their own.
    others = pe.list_metrics, pe.scorer, pe.mase, pe.coverage, pe.interval_score
    makers = {f for f in public if getattr(f, "__module__", "").startswith("polars_eval._metrics")}
    assert {f for f in makers if not isinstance(f, type | pe.Metric)} == {*MADE, *others}


def test_values_are_floats_or_null(task, result):
    for metric in task.metrics:
        values = result[metric.name]
        assert values.dtype == pl.Float64
        assert values.is_not_null().any(), metric
        assert not values.is_nan().any(), metric


def test_row_order(task, result):
    assert_same(task.run(task.log.reverse()), result)


def test_low_memory(task, result):
    assert_same(task.run(low_memory=True), result)


def test_group_equals_its_rows_alone(task, result):
    for key in (1, None):
        rows = pl.col("g").eq_missing(key)
        assert_same(task.run(task.log.filter(rows), by=None), result.filter(rows).drop("g"))


def test_metric_alone_equals_metric_among_others(task, result):
    for metric in [m for m in task.metrics if m.needs_truth][::7]:
        alone = task.run(metrics=metric)
        assert_same(alone, result.select(alone.columns), apart_from=["n", "n_missing", "support"])


def test_truth_does_not_matter_to_a_metric_that_needs_none():
    task = make_task("binary", "w")
    result = task.run().select(WITHOUT_TRUTH)
    late = task.log.with_columns(pl.when(pl.col("w") > 1).then("y"))
    assert_same(task.run(late).select(WITHOUT_TRUTH), result)
    metrics = [metric for metric in METRICS if not metric.needs_truth]
    found = pe.group_metrics(task.log.drop("y"), metrics=metrics, by="g", **task.arguments)
    assert_same(found.select(WITHOUT_TRUTH), result)


def test_count_equals_repeated_rows(task):
    log = task.log.with_columns(times=pl.int_range(pl.len()) % 3)
    repeated = log[np.repeat(np.arange(len(log)), log["times"])]
    assert_same(task.run(log, count="times"), task.run(repeated))


def test_whole_weight_equals_count_but_for_n(task):
    log = task.log.with_columns(times=pl.int_range(pl.len()) % 3)
    weighted, counted = task.run(log, weight="times"), task.run(log, weight=None, count="times")
    assert_same(weighted, counted, apart_from=["n", "ici"])  # its curve follows the evidence
    assert set(weighted["n"] + weighted["n_missing"]) == {len(log) // 4}


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300], ids=["tiny", "huge"])
def test_scale_of_weights(task, result, factor):
    weight = pl.col("w") if task.arguments["weight"] else pl.lit(1.0)
    assert_same(task.run(weight=weight * factor), result, apart_from=AMOUNTS)


def test_null_rows_change_only_n_missing(task, result):
    holes = [task.log.with_columns(pl.when(False).then(pl.col(*n))) for n in ("y", "ps")]
    found = task.run(pl.concat([task.log, *holes]))
    assert_same(found, result, apart_from=["n_missing", "selected"])
    assert found["n_missing"].equals(2 * result["n"] + 3 * result["n_missing"])


def test_no_weight_gives_null(task):
    names = [metric.name for metric in task.metrics]
    for found in (task.run(weight=pl.col("w") * 0), task.run(task.log.clear(), by=None)):
        assert len(found) > 0
        assert found.select(pl.col(names).count()).sum_horizontal().item() == 0


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_each_metric_of_no_rows_is_one_null(kind):
    task = make_task(kind, "w")
    for metric in (m for m in task.metrics if m.needs_truth):
        found = task.run(task.log.clear(), by=None, metrics=metric, average="auto")
        assert found[metric.name].to_list() == [None], metric


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["c", "a", "b"])], ids=str)
def test_relabelling(kind, dtype):
    task = make_task(kind, "w")
    names = ["b", "a", "c"][: len(task.arguments["classes"])]
    log = task.log.with_columns(pl.col("y", "p").replace_strict(dict(enumerate(names))).cast(dtype))
    if kind == "multiclass":
        log = log.with_columns(pl.col("s").struct.rename_fields(names))
    costs = {(names[truth], names[pred]): amount for (truth, pred), amount in COSTS.items()}
    renamed = {"cost": pe.cost(costs), "total_cost": pe.total_cost(costs)}
    renamed["priced"] = pe.cost({**costs, (names[0], names[1]): "w"}, name="priced")
    found = task.run(
        log,
        metrics=[renamed.get(metric.name, metric) for metric in task.metrics],
        classes=names,
        positive="a" if kind == "binary" else None,
    )
    expected = task.run()
    assert_same(found, expected, apart_from=["label"])
    assert found["label"].to_list() == [None if i is None else names[i] for i in expected["label"]]


def test_expression_equals_verb(task, result):
    def expression(metric, average):
        given = {"truth": "y", **task.arguments, "average": average}
        taken = set(inspect.signature(metric).parameters)
        taken -= {"score"} if "pred" in taken else set()
        return metric(**{name: value for name, value in given.items() if name in taken})

    for (average,), rows in result.partition_by("average", as_dict=True).items():
        if average != "none":
            defined = (m for m in task.metrics if m.needs_truth or m.overall or average == "binary")
            defined = (m for m in defined if not isinstance(m, FittedMetric))
            found = task.log.group_by("g").agg(expression(m, average) for m in defined)
            assert_same(found.sort("g", nulls_last=True), rows.select(found.columns))


def test_better_prediction_moves_each_metric_its_declared_way():
    truth = pl.Series([0, 1] * 10)
    good = pl.Series([1, 0] + [0, 1] * 9)
    bad = pl.Series([1, 0] * 7 + [0, 1] * 3)
    log = pl.DataFrame({"y": truth, "good": good, "bad": bad, "w": 2})
    for rows, of_kind, score in (
        (log, OF_ONE_SCORE, ["good", "bad"]),
        (log + 1, OF_NUMBERS, None),
    ):
        metrics = [metric for metric in of_kind if metric.higher_is_better is not None]
        result = rows.eval.group_metrics("y", ["good", "bad"], score=score, metrics=metrics)
        for metric in metrics:
            better, worse = result[metric.name]
            if metric is not pe.max_error:
                assert better > worse if metric.higher_is_better else better < worse, metric
