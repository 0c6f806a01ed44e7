"""The resampled intervals: their values, their reproducibility and their cost."""

import io
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from polars_eval._inference.resampling import replicates, statistics
from polars_eval._inference.resampling.units import Multinomial, Units
from polars_eval._metrics.metric import BUILT_IN
from polars_eval._metrics.registry import FAMILIES
from tests.inference.logs import CLASSES, binary, ends, few_positives, numbers, only, three_classes

# The ICI is left out: it places its knots by the number of events, which weights do not tell.
LABELLED = [metric for metric in BUILT_IN.values() if metric.needs_truth and metric.name != "ici"]
OF_CLASSES = [
    *(metric for metric in LABELLED if not metric.needs(["auto"]).numbers),
    *(pe.fbeta(2), pe.partial_auc(0.3), pe.precision_at_k(40)),
]
TWO_CLASSES = [*OF_CLASSES, pe.cost({(1, 0): 5, (0, 1): 1}), pe.total_cost({(1, 0): 5})]


def f1(truth, score, weight, axis=-1):
    flagged = score >= 0.5
    return 2 * (weight * truth * flagged).sum(axis) / (weight * (truth + flagged)).sum(axis)


def brier(truth, score, weight, axis=-1):
    return np.average(np.broadcast_to((score - truth) ** 2, weight.shape), axis, weight)


def roc_auc(truth, score, weight, axis=-1):
    positives, ranks = truth.sum(axis), stats.rankdata(score, axis=axis)
    wins = (ranks * truth).sum(axis) - positives * (positives + 1) / 2
    return wins / (positives * (1 - truth).sum(axis))


def assert_same_up_to_chance(found, wanted):
    assert found == pytest.approx(tuple(wanted), abs=0.05 * (wanted[1] - wanted[0]))


@pytest.mark.parametrize("method", ["bootstrap", "bca"])
@pytest.mark.parametrize(
    ("oracle", "weighted"), [(f1, False), (f1, True), (brier, True), (roc_auc, False)]
)
def test_matches_scipy(oracle, weighted, method):
    log = binary().with_columns(pl.col("w") if weighted else pl.lit(1.0).alias("w"))
    wanted = stats.bootstrap(
        [column.to_numpy() for column in log.select("y_true", "y_score", "w")],
        oracle,
        paired=True,
        method="percentile" if method == "bootstrap" else "bca",
        rng=0,
    ).confidence_interval
    found = pe.intervals(log, metrics=oracle.__name__, weight="w", method=method, n_resamples=9999)
    assert_same_up_to_chance(ends(found), wanted)


@pytest.mark.parametrize("rows", [180, 400], ids=["every row left out", "parts left out"])
def test_bca_corrects_a_skewed_metric_as_scipy_does(rows):
    errors = np.random.default_rng(1).lognormal(0, 0.9, rows)
    log = pl.DataFrame({"y_true": 0.0, "y_pred": errors})
    wanted = stats.bootstrap([errors**2], np.mean, n_resamples=20_000, rng=0).confidence_interval
    found, plain = (
        ends(pe.intervals(log, metrics="mse", method=method, n_resamples=20_000))
        for method in ("bca", "bootstrap")
    )
    assert_same_up_to_chance(found, wanted)
    assert wanted.high - plain[1] > 0.15 * (plain[1] - plain[0])


def test_few_rows_reach_as_far_as_a_t_interval():
    errors = stats.norm.ppf((np.arange(16) + 0.5) / 16)
    log = pl.DataFrame({"y_true": 0.0, "y_pred": errors})
    found = ends(pe.intervals(log, metrics="mean_error", method="bootstrap", n_resamples=50_000))
    assert found == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval(), rel=0.03)


def test_clusters_match_resampling_them_by_hand():
    log = binary()
    users = log["user"].rank("dense").to_numpy() - 1
    count = users.max() + 1
    drawn = np.random.default_rng(0).multinomial(count, [1 / count] * count, 9999)
    truth, score, weight = (log[name].to_numpy() for name in ("y_true", "y_score", "w"))
    wanted = np.quantile(f1(truth, score, drawn[:, users] * weight), [0.025, 0.975])
    options = {"weight": "w", "cluster": "user", "method": "bootstrap", "n_resamples": 9999}
    found = pe.intervals(log, metrics="f1", **options)
    assert_same_up_to_chance(ends(found), wanted)


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 0.01), ("bootstrap", 1e-9)])
def test_copies_within_a_cluster_add_no_evidence(method, tolerance):
    logs = binary(), pl.concat([binary()] * 4)
    once, often = (pe.intervals(rows, cluster="row", method=method) for rows in logs)
    assert_frame_equal(once.drop("n"), often.drop("n"), abs_tol=tolerance)
    assert once["lower"].null_count() == 0


@pytest.mark.parametrize("sizes", [[1] * 40, [1, 5, 1, 2, 9, 1], [300, 1, 40], [1] * 4000])
def test_draws_are_multinomial(sizes):
    sizes = np.array(sizes)
    counts = Multinomial(sizes).draw(400_000 // len(sizes), [0])
    assert (counts.sum(axis=1) == sizes.sum()).all()
    standard = (counts - sizes) / np.sqrt(sizes * (1 - sizes / sizes.sum()))
    assert np.abs(standard.mean(axis=0)).max() < 5 / np.sqrt(len(counts))
    assert standard.var() == pytest.approx(1, abs=0.015)


CASES = {
    "binary": (binary(), {"metrics": TWO_CLASSES}),
    "weighted": (binary(), {"metrics": TWO_CLASSES, "weight": "w"}),
    "regression": (numbers(), {"metrics": FAMILIES["regression"]}),
    **{
        average: (
            three_classes(),
            {
                "score": CLASSES,
                "average": average,
                "metrics": [*OF_CLASSES, pe.top_k_accuracy(2)],
                "skip_undefined": average == "weighted",
            },
        )
        for average in ("macro", "micro", "weighted", "none")
    },
}


@pytest.mark.parametrize("case", CASES)
def test_every_metric_of_a_resample_is_that_of_its_rows(case, monkeypatch):
    """Two fixed resamples make the two ends, and `group_metrics` says what they must be."""
    log, options = CASES[case]
    clusters = 60
    log = log.with_columns(part=pl.int_range(pl.len()) % clusters)
    drawn = np.random.default_rng(0).multinomial(clusters, [1 / clusters] * clusters, 2)
    monkeypatch.setattr(Units, "bootstrap", lambda *_, **__: [(2, lambda: drawn)])
    found = pe.intervals(log, cluster="part", method="bootstrap", **options)

    def values(count):
        table = pe.group_metrics(log.with_columns(y_count=count[log["part"]]), **options)
        return table.select(metric.name for metric in options["metrics"]).to_numpy().ravel()

    first, second, estimate = (values(count) for count in (*drawn, np.ones(clusters, int)))
    np.testing.assert_allclose(found["estimate"], estimate, atol=1e-12)
    differ = np.where(np.isclose(first, second, rtol=1e-12, atol=0), np.nan, 1)
    assert np.isnan(differ).mean() < 0.15
    for end, pick in (("lower", np.min), ("upper", np.max)):
        wanted = pick([first, second, estimate], axis=0) * differ
        np.testing.assert_allclose(found[end], wanted, atol=1e-12)


@pytest.mark.parametrize("method", ["bootstrap", "bca"])
def test_the_quick_ways_equal_the_general_one(method, monkeypatch):
    options = {"metrics": TWO_CLASSES, "method": method, "n_resamples": 100, "by": "site"}
    quick = pe.intervals(binary(), **options)
    for way in ("FromCells", "FromMeans", "FromSweep", "FromPairs"):
        monkeypatch.setattr(statistics, way, statistics.FromRows)
    assert_frame_equal(quick, pe.intervals(binary(), **options), rel_tol=1e-9)


def test_a_metric_of_the_user_s_own():
    own = pe.ConfusionMetric("dice", lambda c: 2 * c.tp / (2 * c.tp + c.fp + c.fn))
    result = pe.intervals(three_classes(), metrics=[own, "f1"], method="bootstrap")
    assert ends(result.head(1)) == pytest.approx(ends(result.tail(1)))
    assert result["lower"].null_count() == 0


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}])
def test_the_seed_alone_fixes_the_interval(options):
    log, options = binary(), {"by": "site", "method": "bca", "n_resamples": 200, **options}
    first = pe.intervals(log, **options)
    shuffled = log.sample(fraction=1, shuffle=True, seed=1).lazy()
    for engine in ("in-memory", "streaming"):
        assert_frame_equal(
            pe.intervals(shuffled, **options).collect(engine=engine), first, rel_tol=1e-12
        )
    alone = pe.intervals(log.filter(site="west"), metrics="average_precision", **options)
    assert_frame_equal(alone, first.tail(1), rel_tol=1e-12)
    assert ends(pe.intervals(log, seed=1, **options).tail(1)) != ends(first.tail(1))


def test_the_thread_count_does_not_matter():
    script = (
        "import polars_eval as pe; from tests.inference.logs import binary; log = binary(8000);"
        "a = pe.intervals(log, weight='w', metrics=['f1', 'auc'], method='bca', n_resamples=400);"
        "b = pe.compare(log, score=['y_score', 'other'], metric='f1', method='bootstrap');"
        "print([round(x, 12) for r in (a, b) for x in (*r['lower'], *r['upper'])])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"POLARS_MAX_THREADS": threads},
            timeout=120,
        )
        for threads in ("1", "3")
    }
    assert len(outputs) == 1


def test_the_batch_size_does_not_matter(monkeypatch):
    whole = pe.intervals(binary(), by=pl.col("row") % 5, method="bca")
    monkeypatch.setattr(replicates, "_BATCH_SIZE", 5000)
    assert_frame_equal(pe.intervals(binary(), by=pl.col("row") % 5, method="bca"), whole)


def test_a_compact_log_gives_the_interval_of_its_rows():
    log = binary(1000)
    small = pe.compact(log, bits=None)
    assert len(small) < len(log) / 4
    assert_frame_equal(pe.intervals(small), pe.intervals(log))
    weighted = pe.intervals(pe.compact(log, weight="w"), metrics="f1", n_resamples=9999)
    wanted = ends(pe.intervals(log, weight="w", metrics="f1", n_resamples=9999))
    assert_same_up_to_chance(ends(weighted), wanted)


def test_billions_of_rows_resample_as_four_cells():
    counts = [3 * 10**9, 10**9, 10**9, 5 * 10**9]
    log = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_pred": [1, 1, 0, 0], "y_count": counts})
    wanted = ends(pe.intervals(log, metrics="recall", method="wilson"))
    found = pe.intervals(log, metrics="recall", method="bca", n_resamples=9999)
    assert_same_up_to_chance(ends(found), wanted)


def test_memory_does_not_grow_with_the_resamples(monkeypatch):
    monkeypatch.setattr(replicates, "_MOST_THREADS", 1)
    log = binary(20_000).with_columns(pl.col("y_score") + pl.col("row") / 1e7)

    def peak(n_resamples):
        tracemalloc.start()
        pe.intervals(log, metrics=["roc_auc", "ks"], method="bootstrap", n_resamples=n_resamples)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1600) < 2 * peak(320)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (binary().head(5), {"metrics": "brier"}),
        (binary(), {"metrics": "accuracy", "cluster": "site"}),
        (binary(), {"metrics": "accuracy", "weight": pl.when(row=0).then(1000).otherwise(1)}),
        (few_positives(5), {"metrics": "average_precision"}),
        (few_positives(7), {"metrics": "recall", "weight": pl.col("w") ** 2}),
        (few_positives(2), {"metrics": "youden_j"}),
        (binary(), {"metrics": "f1", "pred": "y_true"}),
    ],
    ids=[
        "5 rows",
        "2 clusters",
        "one heavy row",
        "few positives",
        "few trials",
        "often undefined",
        "no width",
    ],
)
def test_too_little_evidence_gives_an_estimate_without_ends(rows, options):
    row = only(pe.intervals(rows, method="bootstrap", **options))
    assert row["estimate"] is not None
    assert (row["lower"], row["upper"]) == (None, None)


def test_an_end_may_be_infinite():
    log = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_pred": [1, 1, 0, 0], "y_count": [30, 1, 8, 60]})
    lower, upper = ends(pe.intervals(log, metrics="lr_plus", method="bootstrap"))
    assert 10 < lower < 48
    assert upper == np.inf


def test_an_infinite_row_spoils_only_the_resamples_that_draw_it():
    log = pl.DataFrame({"y_true": [0.0, *range(1, 30)], "y_pred": 2.0})
    lower, upper = ends(pe.intervals(log, metrics="mape"))
    assert 0.5 < lower < 1
    assert upper == np.inf


@pytest.mark.parametrize(("terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_progress_shows_only_on_a_terminal_and_when_wanted(terminal, progress, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(replicates, "_QUIET_SECONDS", 0)
    pe.intervals(binary(), metrics="f1", method="bootstrap", progress=progress)
    pe.compare(
        binary(), score=["y_score", "other"], metric="f1", method="bootstrap", progress=progress
    )
    assert screen.getvalue().count("Resampling:   0%") == (2 if terminal and progress else 0)


@pytest.mark.parametrize("progress", [True, False])
def test_a_notebook_without_widgets_gets_a_text_bar_and_no_warning(progress):
    script = f"""
import sys, io, types
kernel = sys.modules["ipykernel.zmqshell"] = types.ModuleType("ipykernel.zmqshell")
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: kernel)
sys.modules["ipywidgets"] = None
sys.stderr = type("OutStream", (io.StringIO,), dict(__module__="ipykernel.iostream"))()
import polars_eval._inference.resampling.replicates as replicates
replicates.bar(3, "Resampling", wanted={progress}).close()
print(sys.stderr.getvalue())
"""
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert ("Resampling:" in shown) == progress
    assert "Warning" not in shown


def has_ends(result):
    return result["lower"].is_not_null().to_list()


@pytest.mark.parametrize("positives", [1, 4, 8])
@pytest.mark.parametrize("design", [{}, {"cluster": "row"}])
@pytest.mark.parametrize(
    ("metric", "average"),
    [
        *((name, "binary") for name in ("balanced_accuracy", "kappa", "youden_j", "kappa_linear")),
        *((name, "macro") for name in ("balanced_accuracy", "recall", "f1", "mcc", "roc_auc")),
        ("roc_auc", "weighted"),
        ("roc_auc_ovo", "micro"),
    ],
)
def test_a_metric_that_hangs_on_a_rare_class_needs_enough_of_it(metric, average, design, positives):
    log = few_positives(positives)
    a, b = (
        pl.struct((1 - pl.col(n)).alias("0"), pl.col(n).alias("1")) for n in ("y_score", "other")
    )
    options = {"average": average, "method": "bootstrap", "n_resamples": 99, **design}
    assert has_ends(pe.intervals(log, score=a, metrics=metric, **options)) == [positives >= 6]
    both = [a.alias("a"), b.alias("b")]
    assert has_ends(pe.compare(log, score=both, metric=metric, **options)) == [positives >= 6]


def test_a_rare_class_spares_the_metrics_that_do_not_hang_on_it():
    metrics = ["fp", "specificity", "accuracy", pe.cost({(0, 1): 1})]
    for average in ("binary", "macro"):
        log = few_positives(2).select("y_true", y_pred=pl.col("y_score") > 0.5)
        result = pe.intervals(log, metrics=metrics, average=average, method="bootstrap")
        assert all(has_ends(result))


def test_many_small_classes_are_enough_for_a_macro_average():
    truth = np.arange(200) // 4
    log = pl.DataFrame({"y_true": truth, "y_pred": np.roll(truth, 1)})
    assert all(has_ends(pe.intervals(log, metrics=["recall", "f1"], n_resamples=99)))
