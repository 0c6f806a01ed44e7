"""What a verb reads, and what it groups by, when it is not told."""

import polars as pl
import pytest

import polars_eval as pe

LOG = pl.DataFrame(
    {"y_true": [1, 0, 1, 0], "y_pred": [1, 0, 1, 0], "y_score": [0.9, 0.6, 0.4, None]}
)


@pytest.mark.parametrize(
    ("arguments", "n", "accuracy", "ranks"),
    [
        ({}, 3, 1, True),
        ({"metrics": "accuracy"}, 4, 1, False),
        ({"pred": "y_pred"}, 4, 1, False),
        ({"score": "y_score"}, 3, 1 / 3, True),
        ({"threshold": 0.7}, 3, 2 / 3, True),
    ],
)
def test_which_prediction_is_read(arguments, n, accuracy, ranks):
    result = LOG.eval.group_metrics(**arguments)
    assert result.select("n", "n_missing", "accuracy").row(0) == (n, 4 - n, accuracy)
    assert ("roc_auc" in result.columns) == ranks


def test_default_weight_and_count():
    log = LOG.with_columns(y_weight=0.5, y_count=3, other=2)
    sizes = pl.col("n", "n_missing", "support")
    assert log.eval.group_metrics().select(sizes).row(0) == (9, 3, 3)
    assert log.eval.group_metrics(weight="other").select(sizes).row(0) == (9, 3, 12)


@pytest.mark.parametrize(
    ("truth", "pred", "average"),
    [
        ([True, False], [True, True], "binary"),
        ([0, 0], [0, 0], "binary"),
        ([-1.0, 1.0], [1, 1], "binary"),
        ([1, 2], [1, 2], "macro"),
        ([0, 1], [0, 2], "macro"),
        ([-1, 0], [1, 1], "macro"),
        (["0", "1"], ["0", "1"], "macro"),
    ],
)
def test_auto_average_looks_at_the_whole_frame(truth, pred, average):
    log = pl.DataFrame({"y_true": truth, "y_pred": pred, "row": [0, 1]})
    assert log.eval.group_metrics(by="row")["average"].to_list() == [average] * 2


@pytest.mark.parametrize("verb", [pe.confusion, pe.group_metrics, pe.roc, pe.pr])
def test_model_split_and_repeat_are_keys(verb):
    log = LOG.with_columns(site=1, repeat=0, split=pl.lit("test"), model=pl.lit("m"))
    assert verb(log, by="site").columns[:4] == ["model", "split", "repeat", "site"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("split", {"truth": pl.col("split") > 0.5}),
        ("model", {"score": "model"}),
        ("repeat", {"weight": "repeat"}),
    ],
)
def test_an_input_is_not_a_key(name, arguments):
    result = LOG.with_columns(pl.col("y_score").alias(name)).eval.group_metrics(**arguments)
    assert result.columns[0] == "average"


def test_a_threshold_per_model_does_not_pool_the_models():
    log = pl.concat(LOG.with_columns(model=pl.lit(name)) for name in "ab")
    pred = pl.col("model").replace_strict({"a": 0.3, "b": 0.7}) <= pl.col("y_score")
    result = log.eval.group_metrics(pred=pred, unanswered="drop")
    assert result.select("model", "recall").rows() == [("a", 1), ("b", 0.5)]


def test_models_side_by_side_keep_their_order_and_share_their_rows():
    result = LOG.eval.group_metrics(score=["y_score", "y_pred"])
    assert result.schema["model"] == pl.String
    assert result.select("model", "n_missing", "roc_auc").rows() == [
        ("y_score", 1, 0.5),
        ("y_pred", 1, 1),
    ]


def test_class_order():
    log = pl.DataFrame({"y_true": ["b", "c", "a"], "y_pred": ["b", "c", "a"]})
    enum = log.cast(pl.Enum(["c", "z", "a", "b"]))

    def order(frame, **arguments):
        return "".join(frame.eval.group_metrics(average="none", **arguments)["label"])

    assert order(log) == order(log.cast(pl.Categorical)) == "abc"
    assert order(enum) == "czab"
    assert order(enum, classes=list("bac")) == "bac"


def test_the_rest_has_no_label():
    log = pl.DataFrame({"y_true": ["fraud", "fraud"], "y_score": [0.9, 0.1]})
    matrix = log.eval.confusion(positive="fraud").filter(n=1)
    assert matrix.select("truth", "pred").rows() == [("fraud", None), ("fraud", "fraud")]


def test_every_alias_gives_the_canonical_column():
    for name, aliases in pe.list_metrics().select("name", "aliases").iter_rows():
        for alias in aliases:
            assert LOG.lazy().eval.group_metrics(metrics=[alias, name]).collect_schema().names()[
                4:
            ] == [name]
