"""How often a backtest's interval holds the truth, and its test raises a false alarm.

`python -m tests.benchmarks.backtest_coverage` prints the table in docs/reference/backtests.md.
"""

import numpy as np
import polars as pl

import polars_eval as pe

ROWS, FEATURES, HISTORY = 100, 5, 2
# The spread of the distance between the classes, and its correlation between adjacent periods.
WORLDS = {
    "no change": (0, 0),
    "independent changes": (0.4, 0),
    "changes correlate 0.5": (0.4, 0.5),
    "changes correlate 0.9": (0.4, 0.9),
}


def backtests(trials, periods, spread, persistence, seed=0):
    """Counts of right and wrong answers, by two equally good nearest-centroid learners.

    Each has features of its own, and is refitted for every period on all the earlier ones.
    """
    rng, shape = np.random.default_rng(seed), (trials, 2, HISTORY + periods)
    change = rng.normal(size=shape)
    for t in range(1, shape[-1]):
        change[..., t] *= np.sqrt(1 - persistence**2)
        change[..., t] += persistence * change[..., t - 1]
    side = np.resize([-0.5, 0.5], ROWS)
    distance = (1.4 + spread * change) / np.sqrt(FEATURES)
    x = rng.standard_normal((*shape, ROWS, FEATURES), np.float32)
    x += (distance[..., None] * side)[..., None]
    seen = np.arange(1, shape[-1] + 1)[:, None]
    centre = x.mean(axis=3).cumsum(axis=2) / seen
    direction = np.einsum("...rf,r->...f", x, side).cumsum(axis=2)
    past = np.s_[:, :, HISTORY - 1 : -1]
    score = np.einsum(
        "...rf,...f->...r", x[:, :, HISTORY:] - centre[past][..., None, :], direction[past]
    )
    right = (score * side > 0).sum(axis=-1)
    trial, model, fold, is_right = np.indices((*right.shape, 2)).reshape(4, -1)
    return pl.DataFrame(
        {
            "trial": trial,
            "model": model.astype(str),
            "fold": fold,
            "backtest_start": pl.Series(fold).cast(pl.Date),
            "y_true": np.ones_like(fold),
            "y_pred": is_right,
            "y_count": np.stack([ROWS - right, right], axis=-1).ravel(),
        }
    )


def rates(log, test_train_ratio=None):
    """The coverage of the mean accuracy over all such histories, and the false alarms."""
    asked = {"by": "trial", "test_train_ratio": test_train_ratio}
    summary = pe.cv_metrics(log, metrics="accuracy", **asked)
    truth = summary["mean"].mean()
    per_fold = pe.group_metrics(log, by=["trial", "fold"], metrics="accuracy")
    p_values = pe.compare_folds(per_fold, "accuracy", **asked)["p_value"]
    covered = (summary["lower"] <= truth) & (truth <= summary["upper"])
    return covered.fill_null(False).mean(), (p_values < 0.05).fill_null(False).mean()


if __name__ == "__main__":
    for name, world in WORLDS.items():
        for periods in (5, 12, 36):
            log = backtests(1000, periods, *world)
            found = [rates(log, ratio) for ratio in (None, 0, 1 / (periods - 1))]
            cells = (f"{100 * rate:.1f}" for rate in np.transpose(found).ravel())
            print(f"| {name} | {periods} | {' | '.join(cells)} |", flush=True)
