"""Generated logs for `weak_segments` and `check`, whose true state is known."""

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

FEATURES = [
    *("age", "income", "tenure", "visits", "balance", "ratio", "joined"),
    *("device", "city", "plan", "channel", "is_new"),
]
# Two conditions, which 5% of the rows meet.
PLANTED = (pl.col("device") == "tablet") & pl.col("age").is_between(31, 46, closed="left")


def features(rows, rng):
    def text(names, chances=None):
        return pl.Series(names).gather(rng.choice(len(names), rows, p=chances))

    sizes = 1 / np.arange(1, 301)
    return pl.DataFrame(
        {
            "age": rng.integers(18, 78, rows),
            "income": rng.lognormal(10, 1, rows),
            "tenure": rng.exponential(5, rows),
            "visits": rng.poisson(3, rows),
            "balance": pl.Series(
                np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)), nan_to_null=True
            ),
            "ratio": rng.random(rows),
            "joined": pl.Series(rng.integers(18_000, 20_000, rows)).cast(pl.Date),
            "device": text(["phone", "desktop", "tablet"], [0.5, 0.3, 0.2]),
            "city": text([f"city {rank}" for rank in range(300)], sizes / sizes.sum()),
            "plan": text(list("ABCDE")),
            "channel": text([f"channel {rank}" for rank in range(12)]),
            "is_new": rng.random(rows) < 0.3,
        }
    )


def scored(frame, error_rate, rng):
    """With a truth and a score that errs at this rate in each row, at the threshold 0.5."""
    truth = rng.random(len(frame)) < 0.5
    margin = rng.normal(size=len(frame)) - ndtri(error_rate)
    return frame.with_columns(y_true=truth, y_score=expit(1.68 * np.where(truth, margin, -margin)))


def planted(rows, seed, where=PLANTED):
    """Errors of 30% where the expression holds, and of 20% elsewhere."""
    rng = np.random.default_rng(seed)
    frame = features(rows, rng)
    inside = frame.select(where.fill_null(False)).to_series().to_numpy()
    return scored(frame, np.where(inside, 0.3, 0.2), rng)


def healthy(rows, seed):
    rng = np.random.default_rng(seed)
    return scored(features(rows, rng), 0.2, rng)


def weighted(rows, seed):
    weight = np.random.default_rng([seed, 1]).lognormal(0, 1.5, rows)
    return healthy(rows, seed).with_columns(y_weight=weight)


def repeated_users(rows, seed):
    """Users of very unequal activity, each with fixed features and an error rate of their own."""
    rng, users = np.random.default_rng(seed), rows // 25
    activity = rng.lognormal(0, 1, users)
    user = rng.choice(users, rows, p=activity / activity.sum())
    frame = features(users, rng)[user].with_columns(user=user, ratio=rng.random(rows))
    return scored(frame, rng.beta(1, 4, users)[user], rng)


def heavy_tails(rows, seed):
    """Errors from Student's t on 2.5 degrees of freedom, whose squares have no variance."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=rows)
    return features(rows, rng).with_columns(y_true=truth, y_pred=truth + rng.standard_t(2.5, rows))


def overlap(log, filter, where=PLANTED):
    """Jaccard's, of the rows that a segment's filter selects and those that were planted."""
    found, true = pl.sql_expr(filter).fill_null(False), where.fill_null(False)
    return log.select((found & true).sum() / (found | true).sum()).item()
