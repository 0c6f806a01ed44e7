"""The leaderboard, the scores by class and the binary confusion matrix, as they are drawn."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import polars_eval as pe
from tests.charts.drawing import MARKUP, ONE_MODEL, WINE, WINE_SCORES, drawn, in_proportion
from tests.verbs.compare.test_many_models import graded_models

TRUTH, SCORE = ONE_MODEL["y_true"].to_numpy(), ONE_MODEL["y_score"].to_numpy()
LABELLED = ONE_MODEL.with_columns(y_pred=(pl.col("y_score") >= 0.3).cast(int))


def test_forty_models_have_a_row_each_with_their_ranks():
    log, names = graded_models(40)
    board = pe.leaderboard(log, score=names)
    chart = drawn(board)
    assert [label for label in chart.labels if label in names] == board["model"].to_list()
    x, y = chart.places("symbol").T
    assert in_proportion(x, board["estimate"])
    assert np.diff(y).min() >= 14
    ranks = board.select("rank", "rank_lower", "rank_upper").rows()
    assert chart.texts()[:40] == [f"{rank} [{best}, {worst}]" for rank, best, worst in ranks]
    spans = chart.rules()[80:120]
    assert in_proportion(
        [*spans[:, 0], *spans[:, 2]], [*board["rank_lower"] - 1, *board["rank_upper"]]
    )
    assert board["model"][0] in drawn(board.head(1)).labels


def test_the_errors_at_a_threshold_are_shaded_and_counted():
    chart = drawn(ONE_MODEL.eval.score_distribution(bins=10), threshold=0.3)
    misses, alarms = (SCORE[TRUTH == 1] < 0.3).mean(), (SCORE[TRUTH == 0] >= 0.3).mean()
    assert set(chart.texts()) == {f"Misses: {misses:.1%}", f"False alarms: {alarms:.1%}"}
    [[limit, *_]] = chart.rules()
    solid = [bar for bar in chart.marks("rect") if bar.get("opacity") == "0.95"]
    sides = {(b.get("fill"), float(b.get("d")[1:].split(",")[0]) < limit - 1) for b in solid}
    assert sides == {("#882255", True), ("#52606d", False)}


@pytest.mark.parametrize(
    ("threshold", "text"), [(0.75, "25.0% to 100.0%"), (1, "25.0% to 100.0%"), (0.5, "25.0%")]
)
def test_a_threshold_inside_a_bin_gives_a_range(threshold, text):
    log = pl.DataFrame({"y_true": [0, 1, 1, 1, 1], "y_score": [0.1, 0.2, 0.6, 0.9, 1.0]})
    chart = drawn(log.eval.score_distribution(bins=2), threshold=threshold)
    assert f"Misses: {text}" in chart.texts()


def test_each_other_class_has_its_false_alarms():
    result = WINE.eval.score_distribution(score=WINE_SCORES, positive="B", bins=10)
    texts = drawn(result, threshold=0.5).texts()
    assert {text.split(":")[0] for text in texts} == {
        "Misses in B",
        "False alarms in A",
        "False alarms in C",
    }


@pytest.mark.parametrize("threshold", ["0.5", float("nan"), float("inf")])
def test_a_threshold_must_be_a_number(threshold):
    with pytest.raises(pe.EvalError, match="finite number"):
        ONE_MODEL.eval.score_distribution().eval.plot(threshold=threshold)


def below(chart, name):
    """The text that stands right under this one."""
    texts, places = chart.texts(), chart.places("text")
    across, down = (places - places[texts.index(name)]).T
    return texts[np.where((abs(across) < 1) & (down > 0), down, np.inf).argmin()]


@pytest.mark.parametrize("positive", [0, 1, "a", MARKUP])
def test_cells_and_margins_are_those_of_the_positive_class(positive):
    log = LABELLED.with_columns(y_weight=pl.col("row") % 3 + 1)
    if isinstance(positive, str):
        log = log.with_columns(pl.col("y_true", "y_pred").replace_strict({0: MARKUP, 1: "a"}))
    chart = drawn(log.eval.confusion(positive=positive, normalize="all").reverse())
    truth, pred = (log[name] == positive for name in ("y_true", "y_pred"))
    tn, fp, fn, tp = metrics.confusion_matrix(truth, pred, sample_weight=log["y_weight"]).flat
    cells = {"True negative": tn, "False positive": fp, "False negative": fn, "True positive": tp}
    rates = {"Recall": tp / (tp + fn), "Specificity": tn / (tn + fp)}
    rates |= {"Precision": tp / (tp + fp), "NPV": tn / (tn + fn)}
    assert {name: int(below(chart, name)) for name in cells} == cells
    assert [below(chart, name) for name in rates] == [f"{rate:.1%}" for rate in rates.values()]


def test_a_rate_without_rows_is_undefined():
    chart = drawn(LABELLED.with_columns(y_pred=0).eval.confusion())
    assert below(chart, "Precision") == "undefined"


def test_no_cell_is_named_without_a_positive_class_or_with_cells_missing():
    result = LABELLED.eval.confusion()
    for plain in (result.drop("is_positive", "n_missing"), result.head(3)):
        chart = drawn(plain)
        assert len(chart.marks("rect")) == len(plain)
        assert not {"True negative", "Specificity"} & set(chart.texts())
