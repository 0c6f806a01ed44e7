"""Bad input gives its message: at the call where the schema shows it, else at any collect."""

from datetime import date
from math import inf, nan

import polars as pl
import pytest

import polars_eval as pe

LOG = pl.DataFrame(
    {
        "y_true": [1, 0, 1, 0],
        "y_pred": [1, 1, 0, 0],
        "y_score": [0.9, 0.6, 0.4, 0.2],
        "fold": ["a", "a", "b", "b"],
    }
)
TEXT = {"y_true": ["cat", "dog", "cat", "dog"], "y_pred": ["cat", "cat", "dog", "dog"]}
THREE = {"y_true": [0, 1, 2, 1], "y_pred": [0, 1, 2, 2]}
LISTS = {"y_score": [[0.1, 0.9]] * 4}
LOGITS = {"y_score": [2.0, 0.4, -0.4, -1.0]}
ENUM = {"y_true": pl.Series(TEXT["y_true"], dtype=pl.Enum(["cat", "dog"]))}
F1, LOSS = {"metrics": "f1"}, {"metrics": "log_loss"}

METRIC_VERBS = [pe.group_metrics, pe.cv_metrics]
LABEL_VERBS = [pe.confusion, *METRIC_VERBS]
SCORE_VERBS = [pe.roc, pe.pr, *METRIC_VERBS]
ALL_VERBS = [pe.confusion, *SCORE_VERBS]

# (verbs, changed columns, arguments, message)
IN_THE_SCHEMA = [
    (ALL_VERBS, {}, {"truth": "ytrue"}, "no column 'ytrue' for truth=. Did you mean 'y_true'"),
    (ALL_VERBS, {}, {"by": pl.col("Fold") == "a"}, "no column 'Fold' for by=.*mean 'fold'"),
    (ALL_VERBS, {}, {"truth": [1, 0, 1, 0]}, "truth= takes a column name or an expression"),
    (ALL_VERBS, {}, {"truth": pl.col("y_true", "y_pred")}, "must select one column"),
    (ALL_VERBS, {}, {"by": ["y_pred", "y_pred"]}, "two keys named 'y_pred'"),
    (ALL_VERBS, {"k": [object()] * 4}, {"by": "k"}, "'k' holds Python objects"),
    (LABEL_VERBS, {"n": [1] * 4}, {"by": "n"}, "key 'n' has the name of a result column.*alias"),
    ([pe.roc, pe.pr], {"threshold": [1] * 4}, {"by": "threshold"}, "name of a result column"),
    (ALL_VERBS, {"model": ["m"] * 4}, {"score": ["y_score"]}, "list of models adds one"),
    (ALL_VERBS, {"in_bag": [1] * 4}, {}, "'in_bag'.*bootstrap_632"),
    (ALL_VERBS, {}, {"score": []}, "empty list"),
    (ALL_VERBS, {}, {"score": ["y_score", pl.col("y_score") / 2]}, "distinct names"),
    (LABEL_VERBS, {}, {"pred": ["y_pred"], "score": "y_score"}, "a pred and a score each"),
    (LABEL_VERBS, {}, {"pred": "y_pred", "threshold": 0.3}, "does not go with pred="),
    (LABEL_VERBS, {}, {"threshold": nan}, "threshold=nan must be a number"),
    (SCORE_VERBS, TEXT, {}, "'y_true' is String.*positive="),
    (SCORE_VERBS, {}, {"classes": [0, 1, 2]}, "binary question.*3 classes"),
    (ALL_VERBS, {}, {"positive": "1"}, "'1' in positive= cannot be a class.*Int64"),
    (ALL_VERBS, TEXT, {"positive": 1}, "1 in positive= cannot be a class.*String"),
    (ALL_VERBS, {}, {"positive": LOG["y_true"].to_numpy()}, "in positive= cannot be a class"),
    (ALL_VERBS, {}, {"positive": 10**50}, "in positive= cannot be a class"),
    (ALL_VERBS, {}, {"positive": 0.5}, "0.5 in positive= cannot be a class"),
    (ALL_VERBS, TEXT | ENUM, {"positive": "Cat"}, "not in the Enum.*mean 'cat'"),
    (ALL_VERBS, {}, {"positive": 2, "classes": [0, 1]}, "positive=2 is not among"),
    (ALL_VERBS, {}, {"classes": [0, 1, 1]}, "once each"),
    (ALL_VERBS, {}, {"classes": {0, 1}}, "in order"),
    (ALL_VERBS, {"y_true": [date(2020, 1, 1)] * 4}, {}, "is Date, but a class is"),
    (LABEL_VERBS, {"y_pred": list("1100")}, {}, "Int64.*String.*never equal.*cast"),
    (SCORE_VERBS, {"y_score": ["0,9"] * 4}, {}, "'y_score'.*null_values=.*decimal_comma="),
    (ALL_VERBS, {"y_weight": ["1"] * 4}, {}, "'y_weight' must hold numbers"),
    (SCORE_VERBS, LISTS, {}, "list per row. Pass classes="),
    (
        SCORE_VERBS,
        {"y_score": pl.Series(LISTS["y_score"]).list.to_array(2)},
        {"classes": [0, 1, 2]},
        "2 scores a row, but classes= has 3",
    ),
    (ALL_VERBS, {}, {"score": {1: "y_score"}}, "two or more classes"),
    (ALL_VERBS, {}, {"score": {0: "y_pred", 2: "y_score"}, "classes": [0, 1]}, "covers 0, 2"),
    (METRIC_VERBS, {}, {"metrics": "recal"}, "no metric 'recal'. Did you mean 'recall'"),
    (METRIC_VERBS, {}, {"metrics": []}, "metrics= is empty"),
    (METRIC_VERBS, {}, {"metrics": pe.fbeta}, r"pe.fbeta\(2\)"),
    (METRIC_VERBS, {}, {"metrics": {"f1": pe.recall}}, "not as dict"),
    (METRIC_VERBS, {}, {"metrics": ["f1", "rmse"]}, "separate calls"),
    (METRIC_VERBS, {}, {"metrics": "auc", "pred": "y_pred"}, "roc_auc needs a score"),
    (METRIC_VERBS, {}, {"metrics": pe.top_k_accuracy(1)}, "needs a score per class"),
    (METRIC_VERBS, TEXT, {"metrics": "kappa_linear"}, "needs the order of the classes"),
    (METRIC_VERBS, {}, {"average": "marco"}, "average='marco'.*mean 'macro'"),
    ([pe.confusion], {}, {"normalize": "true"}, "normalize='true'.*mean 'truth'"),
    ([pe.cv_metrics], {}, {"level": 95}, "level=95 must lie between 0 and 1"),
    ([pe.cv_metrics], {}, {"test_train_ratio": -1}, "test_train_ratio=-1"),
    ([pe.cv_metrics], {}, {"fold": "Fold"}, "no column 'Fold' for fold="),
    ([pe.cv_metrics], {}, {"fold": None}, "Name it in repeat="),
    ([pe.cv_metrics], {}, {"by": "fold"}, "'fold' is also in by="),
    ([pe.cv_metrics], {"repeat": [0] * 4}, {"by": "repeat"}, "pass repeat=None"),
    ([pe.roc, pe.pr], {}, {"max_points": 1}, "max_points=1 must be a whole number, 2 or more"),
    ([pe.roc, pe.pr], {}, {"across": "fold", "max_points": 10**9}, "smaller max_points"),
]

IN_THE_ROWS = [
    (SCORE_VERBS, {"y_score": [0.9, nan, 0.4, 0.2]}, {}, r"'y_score' holds NaN.*fill_nan\(None\)"),
    (ALL_VERBS, {"y_true": [1, 0, 1, nan]}, {}, r"'y_true' holds NaN.*fill_nan\(None\)"),
    (LABEL_VERBS, {"y_pred": [1, 0, 1, nan]}, {}, "'y_pred' holds NaN"),
    (ALL_VERBS, {"y_weight": [1, 1, 1, nan]}, {}, "'y_weight' holds NaN"),
    (ALL_VERBS, {"y_weight": [1, 1, 1, -2]}, {}, "'y_weight' has negative.*-2"),
    (ALL_VERBS, {"y_weight": [1, 1, 1, inf]}, {}, "'y_weight' has negative or infinite.*inf"),
    (ALL_VERBS, {"y_count": [1, 1, 1, -2]}, {}, "'y_count' has negative.*-2"),
    (ALL_VERBS, {"y_count": [1, 1, 1, 0.5]}, {}, "'y_count' has fractions.*weight="),
    (ALL_VERBS, {"y_count": [1, 1, 1, 1e19]}, {}, "'y_count' is too large"),
    (SCORE_VERBS, THREE, {}, r"binary question.*0, 1, 2.*truth=pl.col\('y_true'\) == 1"),
    (LABEL_VERBS, THREE, {"pred": "y_pred", "positive": 2}, "binary question.*3 classes"),
    (
        METRIC_VERBS,
        THREE,
        F1 | {"positive": 2, "average": ["auto", "macro"]},
        "binary question.*3 classes",
    ),
    (METRIC_VERBS, THREE, F1 | {"positive": 7, "average": "none"}, "positive=7 is none of"),
    (SCORE_VERBS, {"y_true": [1, 2, 1, 2], "y_pred": [1] * 4}, {}, "classes 1, 2.*positive=2"),
    (ALL_VERBS, TEXT, {"positive": "cow"}, "positive='cow' is neither.*'cat', 'dog'"),
    (ALL_VERBS, TEXT, {"positive": "Cat"}, "positive='Cat'.*mean 'cat'"),
    (ALL_VERBS, {"y_true": [1, 0, 1, 7]}, {"classes": [0, 1]}, "holds 7, outside the classes"),
    (LABEL_VERBS, {"y_pred": [1, 0, 1, 7]}, {"classes": [0, 1]}, "'y_pred' holds 7, outside"),
    (
        LABEL_VERBS,
        {"y_true": [True, False] * 2, "y_pred": [1, -1] * 2},
        {},
        "holds -1.*cannot hold as Boolean",
    ),
    *(
        (ALL_VERBS, TEXT | {"y_true": ["cat", "dog", "cat", label]}, {"positive": "cat"}, message)
        for label, message in [
            ("Dog ", "'Dog ', 'dog'.*case or spaces.*strip_chars"),
            ("dog\u200b", r"dog.u200b.*invisible characters.*replace_all"),
            (" ", "' '.*is empty.*null_values="),
            ("NA", "'NA'.*missing value.*null_values="),
        ]
    ),
    (
        LABEL_VERBS,
        {"y_true": ["caf\u00e9"] * 4, "y_pred": ["cafe\u0301"] * 4},
        {"pred": "y_pred"},
        r"Unicode form.*normalize",
    ),
    (LABEL_VERBS, {}, {"pred": "y_score"}, 'fractions, such as 0.2.*score=.*"regression"'),
    (METRIC_VERBS, LOGITS, LOSS, r"outside \[0, 1\], such as -1.0.*log_loss needs probabilities"),
    (LABEL_VERBS, LOGITS, {"score": "y_score"}, r"outside \[0, 1\].*Pass threshold="),
    (METRIC_VERBS, LOGITS, {"metrics": "auc", "average": "micro"}, "micro average"),
    (SCORE_VERBS, {"y_score": [[0.1, 0.9]] * 3 + [[1.0]]}, {"classes": [0, 1]}, "length differs"),
    (
        SCORE_VERBS,
        {"y_score": pl.Series([2**100 + 1, 2**100, 1, 0], dtype=pl.Int128)},
        {},
        "128-bit integers too large",
    ),
    ([pe.cv_metrics], {"fold": ["1", "1", "2", "NA"]}, {}, "'NA' in the fold column"),
    ([pe.cv_metrics], {"fold": [1, 1, 2, nan]}, {}, "'fold' holds NaN"),
    ([pe.roc, pe.pr], {"fold": ["a", "a ", "b", "b"]}, {"across": "fold"}, "case or spaces"),
]


def cases(table):
    return pytest.mark.parametrize(
        ("verbs", "columns", "arguments", "message"), table, ids=[row[-1][:40] for row in table]
    )


def changed(columns):
    return LOG.lazy().with_columns(
        values.alias(name)
        if isinstance(values, pl.Series)
        else pl.Series(name, values, strict=False)
        for name, values in columns.items()
    )


@cases(IN_THE_SCHEMA)
def test_raised_at_the_call(verbs, columns, arguments, message):
    for verb in verbs:
        with pytest.raises(pe.EvalError, match=message):
            verb(changed(columns), **arguments)


@cases(IN_THE_ROWS)
def test_raised_at_collect(verbs, columns, arguments, message):
    for verb in verbs:
        plan = verb(changed(columns), **arguments)
        with pytest.raises(pe.EvalError, match=message):
            plan.collect()


PARTS = {
    "first column": lambda plan: plan.select(pl.first()),
    "last column": lambda plan: plan.select(pl.last()),
    "length": lambda plan: plan.select(pl.len()),
    "head": lambda plan: plan.head(1),
    "tail": lambda plan: plan.tail(1),
    "slice": lambda plan: plan.slice(1, 1),
    "the good group": lambda plan: plan.filter(site="good"),
}


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize("verb", ALL_VERBS)
def test_raised_for_any_part_of_the_result(verb, engine):
    log = changed({"y_weight": [1, 1, 1, -1], "site": ["good"] * 3 + ["other"]})
    for part in PARTS.values():
        with pytest.raises(pe.EvalError, match="negative"):
            part(verb(log, by="site")).collect(engine=engine)


def test_listed_classes_may_look_like_slips():
    labels = ["NA", "", "us", "US"]
    log = pl.DataFrame({"y_true": labels, "y_pred": labels})
    assert log.eval.confusion(classes=labels).filter(n=1)["truth"].to_list() == labels


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pe.fbeta(0), "above 0"),
        (lambda: pe.partial_auc(10), "false positive rate"),
        (lambda: pe.pinball(10**400), "quantile=.* from 0 to 1"),
        (lambda: pe.recall_at_precision(90), "min_precision=90 .* from 0 to 1"),
        (lambda: pe.precision_at_k(0.1), "whole number"),
        (lambda: pe.top_k_accuracy(0), "1 or more"),
        (lambda: pe.ConfusionMetric("mine", lambda c: 1), "formula of 'mine'"),
        (lambda: pe.ConfusionMetric("key_0", lambda c: c.tp), "kept for working columns"),
        (lambda: pe.ConfusionMetric("mine", lambda c: c.tp * pl.col("price")), "of them alone"),
        (lambda: pe.group_metrics(LOG, metrics=pe.ConfusionMetric("n", lambda c: c.tp)), "Rename"),
        (lambda: pe.ConfusionMetric("mine", lambda tp, fp, fn, tn: tp), "lambda c: c.tp"),
        (lambda: pe.roc(LOG.to_pandas().assign(y_score=[1, "a", 2, 3])), "'y_score'.*mixed types"),
        (lambda: pe.roc(LOG.to_arrow()["y_true"]), "cannot read this ChunkedArray"),
        (lambda: pe.group_metrics(LOG, metrics="selected", classes=3), "a list of the classes"),
        (lambda: pe.confusion(pl.DataFrame(LISTS), "y_score", "y_score", classes=3), "a list of"),
        (lambda: pe.group_metrics({"y_true": [1]}), "not dict"),
        (lambda: pe.confusion(LOG.select("y_true")), "no column 'y_pred' or 'y_score'"),
    ],
)
def test_bad_metric_or_frame(make, message):
    with pytest.raises(pe.EvalError, match=message):
        make()


def test_error_is_a_value_error():
    assert issubclass(pe.EvalError, ValueError)
