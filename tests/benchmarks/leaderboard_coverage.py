"""How often rank ranges and the interval of a mean with a proxy hold, at the level of 95%.

python -m tests.benchmarks.leaderboard_coverage
"""

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

import polars_eval as pe

ROWS, LABELS, ITEMS = 600, 50, 200
# How often a judge passes a right answer, and a wrong one.
JUDGES = {"nearly exact": (0.99, 0.05), "lenient": (0.97, 0.3), "useless": (0.7, 0.7)}
DESIGNS = {"plain": {}, "weights": {"weight": "w"}, "clusters": {"cluster": "pair"}}
BOARDS = {
    "12 tied": np.zeros(12),
    "12 apart": np.linspace(0, 1, 12),
    "3 tiers of 4": np.repeat([0, 0.4, 0.8], 4),
}


def answers(rng, runs, rows, skills):
    """A model is right where its `margin` is above 0. Items, and pairs of them, vary in ease."""
    run, row = np.divmod(np.arange(runs * rows), rows)
    ease = (rng.normal(size=len(row) // 2).repeat(2) + rng.normal(size=len(row))) / 2
    shared = {"run": run, "row": row, "pair": row // 2, "w": rng.uniform(0.2, 2, len(row))}
    return pl.concat(
        pl.DataFrame(shared).with_columns(
            model=model, margin=skill + ease + rng.normal(size=len(row)) / np.sqrt(2)
        )
        for model, skill in enumerate(skills)
    )


def rank_ranges(skills, runs, design="plain"):
    """The share of runs in which every range holds all the ranks of its model's tie."""
    log = answers(np.random.default_rng(0), runs, ITEMS, skills)
    log = log if design == "clusters" else log.filter(pl.col("row") % 2 == 0)
    right = pe.mean(pl.col("margin") > 0, higher_is_better=True)
    board = pe.leaderboard(log, metric=right, by="run", **DESIGNS[design])
    own = np.c_[skills[board["model"].cast(int)]]
    holds = (board["rank_lower"] <= 1 + (skills > own).sum(axis=1)) & (
        board["rank_upper"] >= (skills >= own).sum(axis=1)
    )
    return holds.to_numpy().reshape(runs, -1).all(axis=1).mean()


def with_proxy(accuracy, judge, runs, design="plain", value="right"):
    """Coverage of a mean and of a difference, and the width against that of the labels alone.

    The value is "right" or wrong, a "grade" that sums four of those, or "skewed" as a latency is.
    The judge favours the second, worse model.
    """
    grades = 4 if value == "grade" else 1
    rng, skills = np.random.default_rng(0), ndtri(accuracy) - np.array([0, 0.2])
    log = answers(rng, runs, ROWS * (1 if design == "clusters" else 2), skills)
    log = log if design == "clusters" else log.filter(pl.col("row") % 2 == 0)
    right = np.c_[log["margin"]] > np.arange(grades)
    of_right, of_wrong = JUDGES[judge]
    chance = np.where(right, of_right, of_wrong + 0.1 * np.c_[log["model"]])
    y, f = right.sum(axis=1), (rng.random(right.shape) < chance).sum(axis=1)
    true = ndtr(np.c_[skills] - np.arange(grades)).sum(axis=1)
    if value == "skewed":
        y, true = np.exp(log["margin"].to_numpy()), np.exp(skills + 1 / 2)
        f = 2 * y * rng.lognormal(sigma=of_wrong, size=len(y))
    is_labelled = pl.int_range(pl.len()) % ROWS < LABELS
    log = log.with_columns(y=pl.when(is_labelled).then(pl.Series(y)), f=f)
    metric, asked = pe.mean("y", proxy="f"), {"by": "run", **DESIGNS[design]}
    both = pe.intervals(log.filter(model=0), metrics=[metric, pe.mean("y", name="alone")], **asked)
    own, alone = both.partition_by("metric")
    lead = pe.compare(log, metric=metric, **asked)
    return {
        "mean": _holding(own, true[0]),
        "difference": _holding(lead, true[0] - true[1]),
        "width": (own["upper"] - own["lower"]).mean() / (alone["upper"] - alone["lower"]).mean(),
    }


def _holding(found, true):
    return found.select(pl.lit(true).is_between("lower", "upper").fill_null(False).mean()).item()


if __name__ == "__main__":
    for board, skills in BOARDS.items():
        for design in DESIGNS if board == "12 tied" else ["plain"]:
            print(f"ranks, {board}, {design}: {rank_ranges(skills, 1000, design):.3f}")
    worlds = [(a, judge, "plain", "right") for a in (0.5, 0.8, 0.95) for judge in JUDGES]
    for judge in ("nearly exact", "lenient"):
        worlds += [(0.8, judge, design, "right") for design in ("weights", "clusters")]
        worlds += [(0.8, judge, "plain", value) for value in ("grade", "skewed")]
    for accuracy, judge, design, value in worlds:
        found = with_proxy(accuracy, judge, 1000, design, value)
        figures = ", ".join(f"{name} {figure:.3f}" for name, figure in found.items())
        print(f"proxy, accuracy {accuracy}, {judge}, {design}, {value}: {figures}")
