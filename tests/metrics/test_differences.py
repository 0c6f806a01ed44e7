"""Where the manual says that scikit-learn differs."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score, log_loss

import polars_eval as pe


def test_the_manual_s_differences_and_its_ways_to_match():
    log = pl.DataFrame({"y_true": [1, 0], "y_pred": [1, 0], "y_score": np.zeros(2, np.float32)})
    theirs = log_loss(log["y_true"], log["y_score"].to_numpy())
    assert 2 * log.select(pe.log_loss()).item() == pytest.approx(36.04, abs=0.005)
    assert 2 * theirs == pytest.approx(15.94, abs=0.005)
    clipped = pe.log_loss(score=pl.col("y_score").clip(2**-23, 1 - 2**-23))
    assert log.select(clipped).item() == pytest.approx(theirs)

    asked = {"pred": "y_pred", "metrics": "f1", "classes": [0, 1, 2], "average": ["macro", "none"]}
    f1 = log.eval.group_metrics(**asked)["f1"]
    theirs = f1_score([1, 0], [1, 0], labels=[0, 1, 2], average="macro", zero_division=0)
    assert (f1[0], f1[1:].fill_null(0).mean()) == pytest.approx((1, theirs))
