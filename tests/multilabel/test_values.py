"""Multilabel metrics against scikit-learn, and the invariants that every one of them keeps."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe
from polars_eval._metrics.metric import BUILT_IN
from tests.multilabel.logs import NAMES, Tagged, lists, struct
from tests.reference import dataset_in_more, expected_in_more
from tests.routes import both_routes, close_to

AVERAGES = ["micro", "macro", "weighted", "samples"]
OF_LABELS = {
    pe.precision: sk.precision_score,
    pe.recall: sk.recall_score,
    pe.f1: sk.f1_score,
    pe.fbeta(2): partial(sk.fbeta_score, beta=2),
    pe.jaccard: sk.jaccard_score,
}
seeds = pytest.mark.parametrize("seed", range(3))
LOG = Tagged.of(0)


@both_routes
@pytest.mark.parametrize("entry", expected_in_more("audioset"))
def test_audioset(route, entry):
    clips = dataset_in_more("audioset")
    assert route(clips, getattr(pe, entry["quantity"]), **entry["args"]) == close_to(entry["value"])


@seeds
@pytest.mark.parametrize("average", AVERAGES)
def test_label_metrics_by_group_with_weights(seed, average):
    log, labels = Tagged.of(seed), [None, [3, 1], [4]][seed]
    shared = {"average": average, "weight": "w", "labels": labels}
    found = log.frame.eval.group_metrics(metrics=list(OF_LABELS), by="g", **shared)
    called = log.frame.group_by("g").agg(metric(**shared) for metric in OF_LABELS).sort("g")
    for group in (0, 1):
        own = log.only(log.group == group)
        options = {"average": average, "sample_weight": own.weight, "zero_division": 0}
        for metric, peer in OF_LABELS.items():
            expected = peer(own.truth, own.pred, labels=labels, **options)
            if average == "samples":  # where scikit-learn's 0 is ours but for the empty rows
                is_empty = ~(own.truth | own.pred)[:, labels or slice(None)].any(axis=1)
                expected += np.average(is_empty, weights=own.weight)
            expected = close_to(expected)
            assert found[metric.name][group] == expected
            assert called[metric.name][group] == expected
        assert found["n"][group] == len(own.truth)
        assert found["support"][group] == close_to((own.weight @ own.truth)[labels or ...].sum())


@both_routes
@seeds
def test_exact_match_and_hamming_loss(route, seed):
    log = Tagged.of(seed)
    for metric, peer in ((pe.accuracy, sk.accuracy_score), (pe.hamming_loss, sk.hamming_loss)):
        expected = peer(log.truth, log.pred, sample_weight=log.weight)
        assert route(log.frame, metric, weight="w") == close_to(expected)
    wider = np.pad(log.truth, [(0, 0), (0, 3)]), np.pad(log.pred, [(0, 0), (0, 3)])
    assert route(log.frame, pe.hamming_loss, classes=range(8)) == close_to(sk.hamming_loss(*wider))


@both_routes
def test_hamming_loss_of_one_class_a_row(route):
    frame = pl.DataFrame({"y_true": [0, 1, 2, 2], "y_pred": [0, 2, 2, 2]})
    assert route(frame, pe.hamming_loss) == sk.hamming_loss(*frame)


@both_routes
def test_rows_without_a_value_can_be_skipped(route):
    for metric, peer in list(OF_LABELS.items())[:3]:
        expected = peer(LOG.truth, LOG.pred, average="samples", zero_division=np.nan)
        found = route(LOG.frame, metric, average="samples", skip_undefined=True)
        assert found == close_to(expected)


@both_routes
def test_formulas_of_exclusive_classes_are_averaged_over_labels(route):
    peers = {
        pe.mcc: sk.matthews_corrcoef,
        pe.kappa: sk.cohen_kappa_score,
        pe.balanced_accuracy: sk.balanced_accuracy_score,
    }
    for metric, peer in peers.items():
        each = list(map(peer, LOG.truth.T, LOG.pred.T))
        assert route(LOG.frame, metric, average="macro") == close_to(np.mean(each))
        pooled = peer(LOG.truth.ravel(), LOG.pred.ravel())
        assert route(LOG.frame, metric, average="micro") == close_to(pooled)


@seeds
@pytest.mark.parametrize("low_memory", [False, True])
def test_score_metrics_by_group_with_weights(seed, low_memory):
    log, peers = Tagged.of(seed), {"roc_auc": sk.roc_auc_score}
    peers["average_precision"] = sk.average_precision_score
    found = log.frame.eval.group_metrics(
        metrics=list(peers), average=[*AVERAGES, "none"], by="g", weight="w", low_memory=low_memory
    )
    for (group, average), values in found.group_by("g", "average"):
        own = log.only(log.group == group)
        for name, peer in peers.items():
            if average == "samples":  # a row without a value is left out
                size = own.truth.sum(axis=1)
                own_rows = own.only((size > 0) & ((size < len(NAMES)) | (name != "roc_auc")))
            else:
                own_rows = own
            how = {"average": None if average == "none" else average}
            expected = peer(own_rows.truth, own_rows.score, sample_weight=own_rows.weight, **how)
            assert values[name].to_list() == close_to(np.atleast_1d(expected).tolist())


def test_probabilities_need_not_sum_to_one():
    found = LOG.frame.eval.group_metrics(metrics=["brier", "log_loss"], average=AVERAGES[::3])
    pairs = LOG.truth.ravel(), LOG.score.ravel()
    assert found["brier"].to_list() == close_to([sk.brier_score_loss(*pairs)] * 2)
    assert found["log_loss"].to_list() == close_to([sk.log_loss(*pairs)] * 2)


def test_precision_at_k_of_each_row():
    frame = pl.DataFrame(
        {"y_true": [[0, 2], [1], []], "y_score": np.array([[9, 5, 1], [1, 9, 5], [3, 2, 1]])}
    )
    found = frame.eval.group_metrics(metrics="precision_at_2", average="samples")
    assert found["precision_at_2"].item() == close_to((1 / 2 + 1 / 2 + 0) / 3)


@pytest.mark.parametrize("weight", [None, "w"])
def test_confusion_of_each_label(weight):
    found = LOG.frame.eval.confusion(weight=weight, classes=range(5))
    peer = partial(sk.multilabel_confusion_matrix, LOG.truth, LOG.pred)
    weighted = peer(sample_weight=weight and LOG.weight)
    assert found["n"].to_list() == peer().ravel().tolist()
    assert found["weight"].to_list() == close_to(weighted.ravel().tolist())
    rates = weighted / weighted.sum(axis=2, keepdims=True)
    assert found["rate"].to_list() == close_to(rates.ravel().tolist())
    errors = found.filter(pl.col("truth") != pl.col("pred"))
    heaviest = errors.sort("weight", descending=True, maintain_order=True).head(3)
    assert_frame_equal(LOG.frame.eval.confusion(weight=weight, top=3), heaviest)


@pytest.mark.parametrize(
    "verb",
    [
        *(pe.roc, pe.pr, pe.det, pe.lift, pe.calibration, pe.thresholds, pe.best_threshold),
        partial(pe.thresholds, at=[0.3, 0.5]),
        partial(pe.roc, low_memory=True),
    ],
)
def test_a_curve_of_a_label_is_that_of_its_binary_question(verb):
    found = verb(LOG.frame, by="g", weight="w")
    for label in (0, 3):
        question = pl.col("y_true").list.contains(label), pl.col("y_score").arr.get(label)
        expected = verb(LOG.frame, *question, by="g", weight="w")
        assert_frame_equal(found.filter(label=label).drop("label"), expected)


FORMS = {
    "text": lambda marks: lists(marks, NAMES),
    "enum": lambda marks: lists(marks, NAMES).cast(pl.List(pl.Enum(NAMES))),
    "categorical": lambda marks: lists(marks, NAMES).cast(pl.List(pl.Categorical)),
    "repeated": lambda marks: pl.Series([row[::-1] * 2 for row in lists(marks, NAMES).to_list()]),
    "booleans": pl.Series,
    "ones": lambda marks: pl.Series(marks.astype(np.float32)),
    "struct": struct,
    "shuffled struct": lambda marks: struct(marks[:, ::-1].astype(np.int8), NAMES[::-1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(form):
    options = {"average": ["none", "samples"], "classes": NAMES}
    expected = LOG.frame.eval.group_metrics(average=options["average"]).drop("label")
    frame = LOG.frame.with_columns(y_true=FORMS[form](LOG.truth), y_pred=FORMS[form](LOG.pred))
    mixed = frame.with_columns(y_pred=FORMS["text"](LOG.pred), y_score=struct(LOG.score))
    for log in (frame, mixed, frame.drop("y_pred")):
        found = log.eval.group_metrics(**options)
        assert found["label"].to_list() == [*NAMES, None]
        assert_frame_equal(found.drop("label"), expected)


@pytest.mark.parametrize("labels", [[-7, 3, 2**40, 5, 0], [4.0, 1.0, 0.0, 2.0, 9.0], NAMES])
@both_routes
def test_what_the_labels_are_called_does_not_matter(route, labels):
    frame = pl.DataFrame({"y_true": lists(LOG.truth, labels), "y_pred": lists(LOG.pred, labels)})
    expected = sk.f1_score(LOG.truth, LOG.pred, average="macro")
    assert route(frame, pe.f1, average="macro") == close_to(expected)


def _fits(metric):
    needs = metric.needs(["macro"])
    return metric.needs_truth and not (needs.numbers or needs.one_label or needs.matrix)


FITTING = [metric for metric in BUILT_IN.values() if _fits(metric)]
OF_PREDICTIONS = [metric for metric in FITTING if metric.needs(["macro"]).labels]


def _measure(frame, **arguments):
    own = {"metrics": OF_PREDICTIONS, "average": "samples"}
    every = {"metrics": FITTING, "average": [*AVERAGES[:3], "none"]}
    return [frame.eval.group_metrics(**asked, **arguments) for asked in (own, every)]


def _assert_same(found, expected, but=()):
    for ours, theirs in zip(found, expected, strict=True):
        assert_frame_equal(ours.drop(but, strict=False), theirs.drop(but, strict=False))


def test_every_metric_ignores_row_order_and_counts_missing_rows():
    frame = Tagged.of(1).frame
    unknown = frame.head(3).with_columns(y_true=pl.lit(None, frame.schema["y_true"]))
    found = _measure(pl.concat([unknown, frame.reverse()]))
    _assert_same(found, _measure(frame), but="n_missing")
    assert found[0]["n_missing"].item() == 3


def test_every_metric_takes_counts_as_repeated_rows():
    frame = Tagged.of(1).frame.with_columns(c=pl.int_range(pl.len()) % 3 + 1)
    repeated = frame[np.arange(len(frame)).repeat(frame["c"])]
    _assert_same(_measure(frame, count="c"), _measure(repeated))


def test_every_metric_of_a_group_or_a_model_is_that_of_its_own_log():
    frame = Tagged.of(1).frame.with_columns(other=lists(Tagged.of(2).pred))
    found = _measure(frame, by="g", pred=["y_pred", "other"], score=["y_score", "y_score"])
    own = [table.filter(g=1, model="other").drop("g", "model") for table in found]
    _assert_same(own, _measure(frame.filter(g=1), pred="other", score="y_score"))


@pytest.mark.parametrize("average", ["micro", "samples"])
def test_every_label_metric_is_the_same_as_an_expression(average):
    found = LOG.frame.select(metric(average=average, weight="w") for metric in OF_PREDICTIONS)
    expected = LOG.frame.eval.group_metrics(metrics=OF_PREDICTIONS, average=average, weight="w")
    assert_frame_equal(found, expected.select(found.columns))


def test_expressions_take_expressions_of_either_form():
    frame = pl.DataFrame({"y_true": ["a b", "b"], "y_pred": ["a", "b"]})
    as_lists = (pl.col(name).str.split(" ") for name in frame.columns)
    as_classes = (pl.col(name).str.to_uppercase() for name in frame.columns)
    assert frame.select(pe.recall(*as_lists, average="micro")).item() == close_to(2 / 3)
    assert frame.select(pe.recall(*as_classes, average="micro")).item() == close_to(1 / 2)


def test_folds_and_windows_are_groups():
    frame = LOG.frame.with_columns(fold="g", day=pl.col("g").cast(pl.Date))
    asked = {"metrics": ["f1", "roc_auc"], "average": "samples"}
    groups = frame.eval.group_metrics(by="g", **asked)
    windows = frame.eval.over_time(time="day", every="1d", **asked)
    assert_frame_equal(windows.drop("start", "end"), groups.drop("g"))
    folds, whole = frame.eval.cv_metrics(**asked), frame.eval.group_metrics(**asked)
    assert folds["mean"].to_list() == close_to([groups["f1"].mean(), groups["roc_auc"].mean()])
    assert folds["pooled"].to_list() == close_to(list(whole.select("f1", "roc_auc").row(0)))


def test_selection_rate_counts_rows_without_a_truth():
    frame = LOG.frame.drop("y_pred").with_columns(y_true=pl.when(g=0).then("y_true"))
    for metrics in (["selection_rate"], ["f1", "selection_rate"]):
        found = frame.eval.group_metrics(metrics=metrics, average="none")
        assert found["selection_rate"].to_list() == close_to(LOG.pred.mean(axis=0).tolist())


def test_many_batches_add_up():
    rng, size = np.random.default_rng(0), 300_000
    truth, pred = rng.random((2, size, 4)) < 0.3
    frame = pl.LazyFrame({"y_true": truth, "y_pred": pred, "g": np.arange(size) % 2})
    found = frame.eval.group_metrics(metrics=["tp", "tn"], average="none", by="g")
    found = found.collect(engine="streaming").filter(g=1)
    assert found["tp"].to_list() == (truth & pred)[1::2].sum(axis=0).tolist()
    assert found["tn"].to_list() == (~truth & ~pred)[1::2].sum(axis=0).tolist()
