"""An expression gives the verb's value in every context that Polars has."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

import polars_eval as pe

CLASSES = ["low", "mid", "high"]
PER_CLASS = {label: f"p_{label}" for label in CLASSES}
COSTS = pe.cost({("low", "high"): 5, ("mid", "low"): 2, ("high", "high"): -1})


def make_log(n=240):
    rng = np.random.default_rng(1)
    shares = rng.dirichlet(np.ones(3), n).round(1)
    log = pl.DataFrame(
        {
            "time": np.arange(n) // 4,
            "y": rng.integers(0, 2, n),
            "p": rng.random(n) < 0.4,
            "s": rng.random(n).round(1).astype("float32"),
            "w": rng.choice([0, 0.1, 1, 7.3], n),
            "c": rng.integers(0, 3, n),
            "level": pl.Series(rng.choice(CLASSES, n), dtype=pl.Enum(CLASSES)),
            "guess": rng.choice(CLASSES, n),
            **{name: shares[:, index] for index, name in enumerate(PER_CLASS.values())},
        }
    ).with_columns(g=pl.col("time") // 10)
    holes = {name: pl.Series(rng.random(n) < 0.03) for name in log.columns[1:-1]}
    log = log.with_columns(pl.when(~hole).then(name).alias(name) for name, hole in holes.items())
    # One group has no complete row, one no positive, and one no weight.
    return log.with_columns(
        pl.when(pl.col("g") != 0).then(pl.col("level")),
        y=pl.when(pl.col("g") == 1).then(0).when(pl.col("g") != 0).then("y"),
        w=pl.when(pl.col("g") == 2).then(0).otherwise("w"),
    ).with_columns(
        answer=pl.col("y").replace_strict({0: "no", 1: "yes"}).cast(pl.Categorical),
        struct=pl.struct(**PER_CLASS),
        list=pl.concat_list(PER_CLASS.values()),
        array=pl.concat_arr(PER_CLASS.values()),
    )


LOG = make_log()
BINARY = {"truth": "y", "score": "s"}
LABELS = {"truth": "level", "pred": "guess", "unanswered": "wrong"}
ANSWERED = LABELS | {"unanswered": "drop"}
SCORES = {"truth": "level", "score": PER_CLASS}
CALLS = [
    (pe.tp, {"truth": "y", "pred": "p", "unanswered": "wrong"}),
    (pe.mcc, {**BINARY, "threshold": 0.7}),
    (pe.precision, {**BINARY, "average": "macro"}),
    (pe.f1, {"truth": "answer", "score": "s", "positive": "yes"}),
    (pe.total_cost({(1, 0): 9, (0, 1): 1}), BINARY),
    (pe.kappa_linear, BINARY),
    (pe.accuracy, {"truth": "y", "pred": "p", "unanswered": "wrong"}),
    (pe.kappa, LABELS),
    (pe.precision, {**LABELS, "average": "weighted"}),
    (pe.npv, {**LABELS, "average": "micro", "classes": CLASSES}),
    (pe.kappa_linear, ANSWERED),
    (pe.kappa_quadratic, {**ANSWERED, "classes": ["mid", "low", "high"]}),
    (COSTS, ANSWERED),
    (COSTS, SCORES),
    (pe.recall, {**SCORES, "average": "macro"}),
    (pe.recall, {**SCORES, "positive": "mid"}),
    (pe.specificity, {"truth": "y", "score": {0: "p_low", 1: "p_mid"}}),
    (pe.roc_auc, BINARY),
    (pe.ks, BINARY),
    (pe.precision_at_k(5), BINARY),
    (pe.average_precision, {**BINARY, "average": "macro"}),
    (pe.average_precision, {**BINARY, "average": "micro"}),
    (pe.roc_auc, {**SCORES, "average": "weighted"}),
    (pe.roc_auc, {"truth": "level", "score": "struct", "positive": "high"}),
    (pe.roc_auc, {"truth": "level", "score": "struct", "classes": CLASSES, "average": "micro"}),
    (pe.roc_auc_ovo, SCORES),
    (pe.log_loss, BINARY),
    (pe.log_loss, {"truth": "level", "score": "list", "classes": CLASSES}),
    (pe.brier, {"truth": "level", "score": "array", "classes": CLASSES}),
    (pe.top_k_accuracy(2), SCORES),
    (pe.ece, {**SCORES, "average": "micro"}),
    (pe.r2, {"truth": "y", "pred": "s"}),
    (pe.median_absolute_error, {"truth": "y", "pred": "s"}),
    (pe.max_error, {"truth": "y", "pred": "s"}),
]


def same(got, want):
    assert_series_equal(got, want, rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize("weights", [{}, {"weight": "w", "count": "c"}], ids=["plain", "weighted"])
@pytest.mark.parametrize(("metric", "arguments"), CALLS, ids=[metric.name for metric, _ in CALLS])
def test_every_context_gives_the_verbs_value(metric, arguments, weights):
    name, expression = metric.name, metric(**arguments, **weights)

    def verb(log, by=None):
        return log.eval.group_metrics(metrics=metric, by=by, **arguments, **weights)[name]

    by_group = verb(LOG, "g")
    assert by_group.null_count() < len(by_group)
    lazy = LOG.lazy()
    for engine in ("streaming", "in-memory"):
        same(lazy.select(expression).collect(engine=engine)[name], verb(LOG))
        same(lazy.group_by("g").agg(expression).sort("g").collect(engine=engine)[name], by_group)
        assert lazy.clear().select(expression).collect(engine=engine).rows() == [(None,)]
    assert lazy.select(expression).collect_schema() == {name: pl.Float64}
    same(LOG.group_by_dynamic("time", every="10i").agg(expression)[name], by_group)
    same(LOG.select(expression.over("g"))[name], by_group.gather(LOG["g"]))
    trailing = LOG.rolling("time", period="10i").agg(expression)
    same(trailing.filter(pl.col("time") % 10 == 9)[name].gather_every(4), by_group)
