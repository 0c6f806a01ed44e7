"""The forms that a score per class comes in, and what is checked of them."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import polars_eval as pe
from tests.routes import both_routes, by_verb, close_to

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(4, size=200)
LOGITS = RNG.normal(size=(200, 4)) + np.eye(4)[TRUTH]
SHARES = softmax(LOGITS, axis=1)
NAMES = ["ant", "bee", "cat", "dog"]
LOG = pl.DataFrame({"y": TRUTH, "name": np.array(NAMES)[TRUTH], "p": SHARES, "logits": LOGITS})
EXPECTED = [
    (pe.accuracy, {}, sk.accuracy_score(TRUTH, SHARES.argmax(axis=1))),
    (pe.f1, {"average": "macro"}, sk.f1_score(TRUTH, SHARES.argmax(axis=1), average="macro")),
    (pe.log_loss, {}, sk.log_loss(TRUTH, SHARES)),
    (pe.brier, {}, sk.brier_score_loss(TRUTH, SHARES)),
    (pe.top_k_accuracy(2), {}, sk.top_k_accuracy_score(TRUTH, SHARES, k=2)),
    (pe.roc_auc, {"average": "macro"}, sk.roc_auc_score(TRUTH, SHARES, multi_class="ovr")),
    (
        pe.roc_auc_ovo,
        {"average": "weighted"},
        sk.roc_auc_score(TRUTH, SHARES, multi_class="ovo", average="weighted"),
    ),
]
every_metric = pytest.mark.parametrize(("metric", "given", "expected"), EXPECTED, ids=str)


def shuffled_lists(field):
    rows = (RNG.permutation(4) for _ in SHARES)
    return [
        [{"label": NAMES[k], field: shares[k]} for k in order]
        for order, shares in zip(rows, SHARES, strict=True)
    ]


FORMS = {
    "Array": {"truth": "y", "score": "p"},
    "softmax": {"truth": "y", "score": pe.softmax("logits")},
    "softmax of a List": {"truth": "name", "score": pe.softmax("listed"), "classes": NAMES},
    "Hugging Face": {"truth": "name", "score": "hub", "classes": NAMES},
    "BigQuery": {"truth": "name", "score": "query", "classes": NAMES[::-1]},
}
WIDE = LOG.with_columns(
    listed=pl.col("logits").arr.to_list(),
    hub=pl.Series(shuffled_lists("score")),
    query=pl.Series(shuffled_lists("prob")),
)


@both_routes
@every_metric
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_form_gives_scikit_learn_s_value(route, metric, given, expected, form):
    assert route(WIDE, metric, **form, **given) == close_to(expected)


@both_routes
def test_positive_picks_a_class_of_an_array(route):
    expected = sk.roc_auc_score(TRUTH == 2, SHARES[:, 2])
    for score in ("p", pe.softmax("logits")):
        assert route(LOG, pe.roc_auc, truth="y", score=score, positive=2) == close_to(expected)


@both_routes
def test_a_class_left_out_of_a_list_scores_zero_and_a_null_list_is_missing(route):
    lists = [[{"label": "b", "score": 0.75}], [{"label": "c", "score": 0.5}], None]
    log = pl.DataFrame({"y": ["b", "a", "a"], "s": lists})
    found = route(log, pe.brier, truth="y", score="s", classes=["a", "b", "c"])
    assert found == close_to((0.25**2 + 1 + 0.5**2) / 2)


def test_softmax_keeps_the_shape_and_survives_large_logits():
    log = pl.DataFrame({"a": [1000.0, 0.0, None], "b": [999.0, -math.inf, 1.0]})
    forms = {"array": pl.concat_arr, "list": pl.concat_list, "struct": pl.struct}
    found = log.select(**{name: pe.softmax(make("a", "b")) for name, make in forms.items()})
    expected = [[expit(1), expit(-1)], [1, 0], None]
    assert found["array"].to_list() == close_to(expected)
    assert found["list"].to_list() == close_to(expected)
    assert found["struct"].struct.field("a").to_list() == close_to([expit(1), 1, None])
    assert log.select(pe.softmax("b"))["b"].to_list() == close_to([1, 0, expit(1)])


@both_routes
@pytest.mark.parametrize("classes", [[0, 1], ["no", "yes"]])
def test_two_columns_are_both_read_whatever_the_labels(route, classes):
    log = pl.DataFrame({"y": classes, "a": 0.1, "b": 0.4})
    found = route(log, pe.log_loss, truth="y", score=dict(zip(classes, "ab", strict=True)))
    assert found == close_to(-(math.log(0.1) + math.log(0.4)) / 2)


@both_routes
def test_rounded_probabilities_may_sum_to_a_little_more_than_one(route):
    log = pl.DataFrame({"y": [0], "s": np.array([[0.2, 0.2, 0.2, 0.3, 0.3]])})
    assert route(log, pe.log_loss, truth="y", score="s") == close_to(-math.log(0.2))


@pytest.mark.parametrize("metric", [pe.brier, pe.ece])
def test_a_sigmoid_for_each_class_is_refused_but_for_single_classes(metric):
    log = LOG.with_columns(p=expit(LOGITS))
    with pytest.raises(pe.EvalError, match=r"sums to more than 1.*pe.softmax"):
        pe.group_metrics(log, "y", score="p", metrics=metric)
    assert len(pe.group_metrics(log, "y", score="p", metrics=metric, average="none")) == 4


def test_spark_s_vector_names_the_call_that_reads_it():
    vector = {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]}
    log = pl.DataFrame({"y": [1], "s": [vector]})
    with pytest.raises(pe.EvalError, match=r"Spark vector.*vector_to_array.*field\('values'\)"):
        by_verb(log, pe.log_loss, truth="y", score="s")
    dense = pl.col("s").struct.field("values")
    assert by_verb(log, pe.brier, truth="y", score=dense, classes=[0, 1]) == 0.0625


@both_routes
@pytest.mark.parametrize("constant", [pl.lit(0.5), pl.when(pl.col("y") >= 0).then(0.5)])
def test_a_mapping_takes_literals_beside_columns(route, constant):
    log = pl.DataFrame({"y": [0, 1, 1, 0], "s": [0.1, 0.8, 0.4, 0.3]})
    assert route(log, pe.accuracy, truth="y", score={0: constant, 1: "s"}) == 0.75


MASKED = LOG.with_columns(pl.when(pl.int_range(pl.len()) % 3 > 0).then(pl.col("p", "logits")))


@both_routes
@pytest.mark.parametrize("metric", [pe.roc_auc, pe.recall])
def test_a_null_array_has_no_score_for_the_positive_class(route, metric):
    arguments = {"truth": "y", "score": "p", "positive": 1}
    assert route(MASKED, metric, **arguments) == route(MASKED.drop_nulls(), metric, **arguments)


@both_routes
def test_a_null_row_of_computed_scores_is_left_out(route):
    found = route(MASKED, pe.log_loss, truth="y", score=pe.softmax("logits"), classes=range(4))
    kept = np.arange(200) % 3 > 0
    assert found == close_to(sk.log_loss(TRUTH[kept], SHARES[kept]))


@both_routes
def test_the_labels_in_a_list_of_scores_may_be_floats(route):
    scores = [[{"label": 1.0, "score": 0.75}, {"label": 0.0, "score": 0.25}]] * 2
    log = pl.DataFrame({"y_true": [1, 0], "y_score": scores})
    assert route(log, pe.brier, classes=[0, 1]) == close_to((0.25**2 + 0.75**2) / 2)
