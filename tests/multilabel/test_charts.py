"""A multilabel log's charts stay legible, or say how to narrow them."""

import numpy as np
import polars as pl
import pytest

import polars_eval as pe

_RNG = np.random.default_rng(0)
WIDE = pl.DataFrame({"y_true": _RNG.random((20, 500)) < 0.3, "y_score": _RNG.random((20, 500))})


def test_errors_are_bars_by_label():
    log = pl.DataFrame({"y_true": [["a"], ["a"], []], "y_pred": [[], ["b"], []]})
    chart = log.eval.confusion(top=5).eval.plot()
    assert chart.data["pair"].to_list() == ["a: missed", "b: false alarm"]


@pytest.mark.parametrize(
    ("verb", "advice"), [(pe.confusion, "Pass top="), (pe.roc, "Filter the result on 'label'")]
)
def test_500_labels_say_how_to_narrow_them(verb, advice):
    with pytest.raises(pe.EvalError, match=advice):
        verb(WIDE).eval.plot()
