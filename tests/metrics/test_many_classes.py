"""Many classes: real values, `labels=`, the commonest errors, and plans that stay small."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe
from polars_eval._metrics.registry import resolve_metric
from tests import reference
from tests.routes import both_routes, close_to

RNG = np.random.default_rng(1)
TAGS = ["O", "LOC", "ORG", "PER"]
TRUTH, NOISE = RNG.choice(TAGS, (2, 300), p=[0.7, 0.1, 0.1, 0.1])
PRED, WEIGHT = np.where(RNG.random(300) < 0.6, TRUTH, NOISE), RNG.exponential(size=300)
SCORES = RNG.random((300, 4)) + 0.4 * (TRUTH[:, None] == np.array(TAGS))
LOG = pl.DataFrame({"y_true": TRUTH, "y_pred": PRED, "w": WEIGHT, "s": SCORES})
ENTITIES = ["PER", "LOC", "ORG"]


def wide_log(rows, classes):
    scores = RNG.dirichlet(np.ones(classes), rows).astype(np.float32)
    return pl.DataFrame({"y_true": np.arange(rows) % classes, "y_score": scores})


@both_routes
@pytest.mark.parametrize("entry", reference.expected_in_more("news20"))
def test_twenty_newsgroups(route, entry):
    log, metric = reference.dataset_in_more(entry["dataset"]), resolve_metric(entry["quantity"])
    found = route(log, metric, score="y_score", **entry["args"])
    if metric.name != "top_5_accuracy":
        assert found == close_to(entry["value"])
        return
    # scikit-learn breaks a tie for fifth place by the class's number. We count its expected share.
    truth, scores = (column.to_numpy() for column in log)
    own = scores[np.arange(len(truth)), truth, None]
    above, tied = (scores > own).sum(axis=1), (scores == own).sum(axis=1)
    in_doubt = (above < 5) & (above + tied > 5)
    assert abs(found - entry["value"]) < in_doubt.mean() < 0.01
    clear = sk.top_k_accuracy_score(truth[~in_doubt], scores[~in_doubt], k=5)
    assert route(log.filter(~in_doubt), metric, score="y_score") == close_to(clear)


@both_routes
@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_labels_leave_a_class_out_of_the_average_but_not_its_errors(route, average):
    given = {"average": average, "labels": ENTITIES}
    found = route(LOG, pe.precision, weight="w", **given)
    assert found == close_to(sk.precision_score(TRUTH, PRED, sample_weight=WEIGHT, **given))
    columns = [TAGS.index(tag) for tag in ENTITIES]
    expected = sk.roc_auc_score(TRUTH[:, None] == ENTITIES, SCORES[:, columns], average=average)
    assert route(LOG, pe.roc_auc, score="s", classes=TAGS, **given) == close_to(expected)


def test_labels_list_their_classes_in_order_and_narrow_the_defaults():
    result = LOG.eval.group_metrics(labels=ENTITIES, average=["none", "auto"])
    assert result.columns[-4:] == ["precision", "recall", "specificity", "f1"]
    assert "accuracy" not in result
    assert result["label"].to_list() == [*ENTITIES, None]
    supports = [(TRUTH == tag).sum() for tag in ENTITIES]  # noqa: SIM300
    assert result["support"].to_list() == [*supports, sum(supports)]
    assert result["f1"][:3].to_list() == close_to(
        sk.f1_score(TRUTH, PRED, labels=ENTITIES, average=None).tolist()
    )


def test_labels_reach_the_resamples():
    asked = {"metrics": "f1", "method": "bootstrap", "average": "none", "n_resamples": 99}
    every = LOG.eval.intervals(**asked)
    assert_frame_equal(LOG.eval.intervals(labels=["PER"], **asked), every.filter(label="PER"))


def test_top_gives_the_commonest_errors_with_the_rates_of_the_whole_matrix():
    errors = Counter(pair for pair in zip(TRUTH, PRED, strict=True) if pair[0] != pair[1])
    top = LOG.eval.confusion(top=3)
    assert top["n"].to_list() == [n for _, n in errors.most_common(3)]
    for truth, pred, n, rate in top.select("truth", "pred", "n", "rate").rows():
        assert n == errors[truth, pred]
        assert rate == close_to(n / (truth == TRUTH).sum())


def test_top_builds_no_matrix():
    labels = pl.int_range(100_000)
    log = pl.select(y_true=labels, y_pred=labels - labels % 2, half=labels // 50_000)
    assert log.eval.confusion(top=2, by="half")["truth"].to_list() == [1, 3, 50_001, 50_003]


def test_errors_alone_are_drawn_as_bars():
    filtered = LOG.eval.confusion().filter(pl.col("truth") != pl.col("pred")).top_k(4, by="n")
    for result in (LOG.eval.confusion(top=4), filtered):
        assert result.eval.plot().to_dict()["layer"][0]["mark"]["type"] == "bar"


def test_a_metric_is_found_by_the_name_of_its_column():
    made = [pe.top_k_accuracy(2), pe.fbeta(0.5), pe.partial_auc(0.1), pe.precision_at_k(20)]
    given = {"score": "s", "classes": TAGS}
    by_name = LOG.eval.group_metrics(metrics=[metric.name for metric in made], **given)
    assert_frame_equal(by_name, LOG.eval.group_metrics(metrics=made, **given))
    values = pl.DataFrame(
        {"model": [*"abab"], "dataset": [1, 1, 2, 2], "partial_auc_0.1": [4, 3, 2, 1]}
    )
    assert values.eval.rank_models("partial_auc_0.1")["mean_rank"].to_list() == [1, 2]


@both_routes
def test_a_thousand_classes(route):
    log = wide_log(1000, 1000)
    truth, scores = (column.to_numpy() for column in log)
    found = route(log, pe.top_k_accuracy(5), score="y_score")
    assert found == close_to(sk.top_k_accuracy_score(truth, scores, k=5))
    # With one positive, a class's AUC is the share of the other rows that it outscores.
    expected = ((scores < scores.diagonal()).sum(axis=0) / 999).mean()
    found = route(log, pe.roc_auc, score="y_score", average="macro")
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("verb", [pe.group_metrics, pe.roc, pe.calibration, pe.best_threshold])
def test_a_plan_does_not_grow_with_the_classes(verb):
    few, many = (len(verb(wide_log(5, classes).lazy()).explain()) for classes in (10, 1000))
    assert many < 1.1 * few


@pytest.mark.parametrize("metric", [pe.top_k_accuracy(5), pe.roc_auc, pe.log_loss, pe.f1], ids=str)
def test_an_expression_grows_no_faster_than_the_classes(metric):
    def size(classes):
        score = {label: f"p{label:03}" for label in range(classes)}
        return len(metric("y", score=score, average="macro").meta.serialize())

    assert size(200) < 2.1 * size(100)
