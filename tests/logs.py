"""Seeded prediction logs with ties, weights, groups and absent classes."""

import numpy as np
import polars as pl


def random_log(seed, *, classes=2, rows=60):
    """Columns `y`, `p`, `s`, `w` and `g`. With three or more classes, `s` is a Struct.

    Group 1 lacks the last class in its truth, group 2 lacks it in its prediction too, and the
    null group has one class only.
    """
    rng = np.random.default_rng(seed)
    group = np.arange(rows) % 4
    truth = rng.integers(0, np.array([classes, max(classes - 1, 2), classes - 1, 1])[group])
    guess = rng.integers(0, np.array([classes, classes, classes - 1, classes])[group])
    shares = rng.dirichlet(np.ones(classes), rows) + 0.3 * np.eye(classes)[truth]
    sixteenths = rng.multinomial(16, shares / 1.3) / 16  # exact, so they tie and sum to 1
    scores = {str(label): sixteenths[:, label] for label in range(classes)}
    return pl.DataFrame(
        {
            "y": truth,
            "p": np.where(rng.random(rows) < 0.4, truth, guess),
            "s": scores["1"] if classes == 2 else pl.DataFrame(scores).to_struct(),
            "w": rng.exponential(size=rows) + 0.01,
            "g": pl.Series(group).replace(3, None),
        }
    ).sample(fraction=1, shuffle=True, seed=seed)
