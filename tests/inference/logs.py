"""Seeded logs for the tests of intervals and compare."""

import numpy as np
import polars as pl
from scipy.special import expit, softmax

CLASSES = {"low": "p_low", "mid": "p_mid", "top": "p_top"}


def binary(rows=300, seed=0):
    """Two models' scores, `y_score` and the weaker `other`, rounded so that some tie."""
    rng = np.random.default_rng(seed)
    truth, shared = rng.random(rows) < 0.35, rng.normal(size=rows)
    return pl.DataFrame(
        {
            "row": np.arange(rows),
            "y_true": truth.astype(int),
            "y_score": expit(1.6 * truth + shared - 1).round(2).clip(0.01, 0.99),
            "other": expit(1.2 * truth + 0.7 * (shared + rng.normal(size=rows)) - 0.8).round(2),
            "w": rng.lognormal(0, 0.6, rows),
            "user": rng.integers(rows // 5, size=rows),
            "site": rng.choice(["east", "west"], rows),
        }
    )


def few_positives(count):
    return binary().filter((pl.col("y_true") == 0) | (pl.col("y_true").cum_sum() <= count))


def three_classes(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    scores = softmax(rng.normal(size=(rows, 3)) + 1.3 * np.eye(3)[truth], axis=1)
    names = np.array(list(CLASSES))
    other = np.where(rng.random(rows) < 0.5, truth, rng.integers(3, size=rows))
    return pl.DataFrame(
        {
            "y_true": names[truth],
            "y_pred": names[scores.argmax(axis=1)],
            "other": names[other],
            **dict(zip(CLASSES.values(), scores.T, strict=True)),
        }
    )


def numbers(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(10, 2, rows)
    errors = rng.normal(size=(2, rows))
    return pl.DataFrame(
        {"y_true": truth, "y_pred": truth + errors[0], "other": truth + 1.3 * errors[1]}
    )


def stacked(wide):
    """The two models of a binary log as rows."""
    index = [name for name in wide.columns if name not in ("y_score", "other")]
    named = wide.rename({"y_score": "a", "other": "b"})
    return named.unpivot(["a", "b"], index=index, variable_name="model", value_name="y_score")


def placements(truth, score):
    """DeLong's components, from every pair of a positive and a negative."""
    truth, score = np.asarray(truth, bool), np.asarray(score)
    wins = np.sign(score[truth][:, None] - score[~truth]) / 2 + 0.5
    return wins.mean(axis=1), wins.mean(axis=0)


def only(result):
    [row] = result.iter_rows(named=True)
    return row


def ends(result):
    row = only(result)
    return row["lower"], row["upper"]
