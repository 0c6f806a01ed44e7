import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_eval as pe
from polars_eval._inference.models import holm
from tests.reference import dataset, expected

METHODS = ["corrected_t", "paired_t", "5x2cv_t", "5x2cv_f", "wilcoxon"]


def results(**models):
    return pl.DataFrame(models).with_row_index("fold").unpivot(index="fold", variable_name="model")


def five_by_two(**models):
    return results(**models).with_columns(repeat=pl.col("fold") // 2, fold=pl.col("fold") % 2)


@pytest.mark.parametrize(
    "entry",
    expected(
        "wilcoxon_statistic", *(f"{m}_{q}" for m in METHODS[:4] for q in ("statistic", "p_value"))
    ),
)
def test_reference_values(entry):
    wide, args = dataset(entry["dataset"]), entry["args"]
    column = "statistic" if entry["quantity"].endswith("statistic") else "p_value"
    wide = wide.rename({"dataset": "fold"}, strict=False)
    long = wide.unpivot(
        [args["a"], args["b"]],
        index=[c for c in ("repeat", "fold") if c in wide],
        variable_name="model",
    )
    method = entry["quantity"].removesuffix(f"_{column}")
    result = long.sample(fraction=1, shuffle=True, seed=0).eval.compare_folds(
        "value", method=method, baseline=args["b"]
    )
    assert result[column].item() == pytest.approx(entry["value"], rel=1e-8)


def test_t_tests_and_their_intervals():
    a, b = np.random.default_rng(0).random((2, 8))
    plain = results(a=a, b=b).eval.compare_folds("value", method="paired_t", level=0.9)
    test = stats.ttest_rel(a, b)
    assert plain.select("lower", "upper", "p_value").row(0) == pytest.approx(
        (*test.confidence_interval(0.9), test.pvalue)
    )
    for given, ratio in ((None, 1 / 7), (0.5, 0.5)):
        corrected = results(a=a, b=b).eval.compare_folds("value", test_train_ratio=given)
        assert corrected["statistic"].item() == pytest.approx(
            test.statistic / np.sqrt(1 + 8 * ratio)
        )


def test_wilcoxon_p_value_is_exact_for_few_data_sets():
    result = results(a=[2, 3, 4, 5, 6, 7], b=[1] * 6).eval.compare_folds("value", method="wilcoxon")
    assert result["p_value"].item() == pytest.approx(2 / 2**6)


def test_holm_within_groups():
    table = pl.DataFrame({"g": [0, 0, 0, 0, 1, 1], "p": [0.04, None, 0.01, 0.03, 0.6, 0.7]})
    adjusted = table.select(holm(pl.col("p"), ["g"]))["p"].to_list()
    assert adjusted == pytest.approx([0.06, None, 0.03, 0.06, 1, 1])


def test_unmatched_and_undefined_folds_are_counted():
    table = results(a=[0.9, 0.8, None, 0.7, 0.5], b=[0.5, 0.6, 0.7, 0.6, 0.1]).head(9)
    row = table.eval.compare_folds("value").row(0, named=True)
    assert (row["n"], row["n_missing"], row["diff"]) == (3, 2, pytest.approx(0.7 / 3))


@pytest.mark.parametrize("method", METHODS)
def test_models_that_never_differ(method):
    values = np.linspace(0.5, 0.9, 10)
    row = (
        five_by_two(a=values, b=values)
        .eval.compare_folds("value", method=method)
        .row(0, named=True)
    )
    assert (row["diff"], row["p_value"], row["lower"]) == (0, 1, None)


@pytest.mark.parametrize(
    "table", [results(a=[0.3, 0.2, 0.8], b=[0.2, 0.1, 0.7]), results(a=[0.3], b=[0.2])]
)
def test_no_spread_gives_no_verdict(table):
    assert (
        table.eval.compare_folds("value").select("lower", "statistic", "p_value").row(0)
        == (None,) * 3
    )


def test_reads_group_metrics_with_a_group_per_label():
    log = pl.read_csv("examples/data/breast_cancer_cv.csv")
    per_fold = log.eval.group_metrics(by="fold", metrics="recall", average="none")
    result = per_fold.eval.compare_folds("recall")
    assert result.select("average", "label", "metric", "model_a", "n").rows() == [
        ("none", label, "recall", "logistic", 5) for label in (0, 1)
    ]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [0, 30])
def test_declared_schema(method, rows):
    a, b, c = np.random.default_rng(1).random((3, 10))
    plan = five_by_two(a=a, b=b, c=c).head(rows).lazy().eval.compare_folds("value", method=method)
    assert plan.collect().schema == plan.collect_schema()
    assert (
        plan.collect().select("model_a", "model_b").rows()
        == [("a", "b"), ("a", "c"), ("b", "c")][:rows]
    )


TWO = results(a=[0.1, 0.2], b=[0.3, 0.5])


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (pl.concat([TWO, TWO]), {}, "several rows for model='a', fold=0"),
        (TWO, {"baseline": "B"}, "Did you mean 'b'"),
        (TWO.head(2), {}, "two or more models"),
        (TWO.with_columns(value=float("nan")), {}, "'value' holds NaN"),
        (TWO.with_columns(pl.col("value").cast(pl.String)), {}, "decimal_comma"),
        (TWO.with_columns(pl.col("model").replace("a", None)), {}, "'model' holds nulls"),
        (TWO.with_columns(pl.concat_list("model")), {}, "a name or a number"),
        (TWO.with_columns(fold=pl.Series(["a", "b", "a ", "b"])), {}, "case or spaces"),
        (TWO.rename({"fold": "repeat"}), {}, "test_train_ratio="),
        (TWO, {"method": "5x2cv_t"}, "both fold= and repeat="),
        (TWO.with_columns(repeat=0), {"method": "5x2cv_f"}, "five repeats of two folds"),
        (TWO, {"method": "wilcox"}, "Did you mean 'wilcoxon'"),
    ],
)
def test_bad_input(table, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        table.eval.compare_folds("value", **arguments)
