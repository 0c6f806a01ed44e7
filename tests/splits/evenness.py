"""How evenly `folds`, and scikit-learn's StratifiedGroupKFold, spreads classes over folds.

`python -m tests.splits.evenness` prints the table in docs/reference/protocols.md.
"""

import warnings

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedGroupKFold

import polars_eval as pe

# Groups, how many of them hold each class but the first, and folds.
WORLDS = {
    "12 groups, 5 with positives, 5 folds": (12, [5], 5),
    "12 groups, 5 with positives, 3 folds": (12, [5], 3),
    "30 groups, 15 with positives, 5 folds": (30, [15], 5),
    "20 groups, 5 classes, 5 folds": (20, [5, 6, 8, 12], 5),
    "100 groups, 4 classes, 10 folds": (100, [10, 20, 60], 10),
    "2,000 groups, 3 classes, 5 folds": (2000, [5, 300], 5),
}


def sample(seed, n_groups, holders):
    """Groups of log-normal sizes. Each other class adds some rows to its holders."""
    rng = np.random.default_rng(seed)
    counts = np.zeros((n_groups, len(holders) + 1), int)
    counts[:, 0] = np.ceil(rng.lognormal(2.5, 1, n_groups))
    for label, count in enumerate(holders, 1):
        counts[rng.permutation(n_groups)[:count], label] = np.ceil(rng.lognormal(0.5, 1, count))
    group, label = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
    return pl.DataFrame({"g": group, "y": label})


def judged(data, fold):
    """Whether a fold lacks a class, and the spread that scikit-learn minimises."""
    counts = np.zeros((max(fold) + 1, data["y"].max() + 1))
    np.add.at(counts, (fold, data["y"].to_numpy()), 1)
    return (counts == 0).any(), (counts / counts.sum(axis=0)).std(axis=0).mean()


def results(world, trials):
    """By trial and method (ours, scikit-learn): both judgements."""
    n_groups, holders, k = world
    found = []
    for seed in range(trials):
        data = sample(seed, n_groups, holders)
        with warnings.catch_warnings(action="ignore"):
            ours = pe.folds(data, k, stratify="y", group="g", seed=seed)["fold"]
        theirs = np.empty(len(data), int)
        for fold, (_, rows) in enumerate(StratifiedGroupKFold(k).split(data, data["y"], data["g"])):
            theirs[rows] = fold
        found.append([judged(data, np.asarray(fold)) for fold in (ours, theirs)])
    return np.array(found)


if __name__ == "__main__":
    for name, world in WORLDS.items():
        lacks, spread = results(world, 200 if world[0] < 1000 else 20).T
        worse = (spread[0] > spread[1] + 1e-4) & (lacks[1] == 0)
        cells = [f"{100 * x.mean():.0f}%" for x in lacks] + [f"{x.mean():.4f}" for x in spread]
        print(f"| {name} | {' | '.join(cells)} | {100 * worse.mean():.0f}% |", flush=True)
