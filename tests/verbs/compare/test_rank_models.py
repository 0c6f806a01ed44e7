import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_eval as pe
from tests.reference import dataset, expected

COLUMNS = {
    "average_rank": "mean_rank",
    "nemenyi_cd": "critical_difference",
    "friedman_statistic": "statistic",
    "friedman_p_value": "p_value",
}


def results(**models):
    wide = pl.DataFrame(models).with_row_index("dataset")
    return wide.unpivot(index="dataset", variable_name="model", value_name="rmse")


@pytest.mark.parametrize(
    "entry", expected(*COLUMNS, where=lambda e: e["args"].get("tie_correction", True))
)
def test_reference_values(entry):
    long, args = (
        dataset(entry["dataset"]).unpivot(index="dataset", variable_name="model"),
        entry["args"],
    )
    result = long.eval.rank_models(
        "value", higher_is_better=args["higher_is_better"], alpha=args.get("alpha", 0.05)
    )
    row = result.filter(model=args.get("model", "C4.5"))
    assert row[COLUMNS[entry["quantity"]]].item() == pytest.approx(entry["value"], rel=1e-7)


def test_groups_with_ties_equal_scipy():
    groups = np.random.default_rng(0).integers(0, 4, (2, 3, 12))
    table = pl.concat(
        results(a=a, b=b, c=c).with_columns(g=g) for g, (a, b, c) in enumerate(groups)
    )
    result = table.eval.rank_models("rmse", by="g")
    for g, values in enumerate(groups):
        assert result.filter(g=g)["mean_rank"].to_numpy() == pytest.approx(
            stats.rankdata(values, axis=0).mean(1)
        )
        assert result.filter(g=g)["p_value"][0] == pytest.approx(
            stats.friedmanchisquare(*values).pvalue
        )


def test_incomplete_data_sets_are_left_out_and_counted():
    result = results(a=[1, 1, None, 9], b=[2, 2, 0, 0]).head(7).eval.rank_models("rmse")
    assert result.select("model", "mean_rank", "n", "n_missing").rows() == [
        ("a", 1, 2, 2),
        ("b", 2, 2, 2),
    ]


def test_one_data_set_gives_no_test_and_all_ties_no_evidence():
    one = results(a=[1], b=[2]).eval.rank_models("rmse")
    assert one.select("critical_difference", "p_value").row(0) == (None, None)
    assert results(a=[1, 2], b=[1, 2]).eval.rank_models("rmse")["p_value"].to_list() == [1, 1]


def test_no_rows_keep_the_schema():
    plan = results(a=[1], b=[2]).head(0).lazy().eval.rank_models("rmse")
    assert plan.collect().schema == plan.collect_schema()


@pytest.mark.parametrize("value", ["dataset", -pl.col("rmse")])
def test_direction_is_not_guessed(value):
    with pytest.raises(pe.EvalError, match="higher_is_better="):
        results(a=[1], b=[2]).eval.rank_models(value)


def test_text_is_no_direction():
    with pytest.raises(pe.EvalError, match="True or False"):
        results(a=[1], b=[2]).eval.rank_models("rmse", higher_is_better="no")
