"""What `weak_segments` finds and `check` passes on generated logs, and how fast the search is.

Run `python -m tests.benchmarks.segments`, with the names of parts to run only those.
"""

import sys
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks import segment_worlds as worlds
from tests.benchmarks.segment_worlds import FEATURES, overlap
from tests.benchmarks.timing import markdown, setting

search = partial(pe.weak_segments, features=FEATURES)


def recovery(logs=10, rows=200_000):
    found = {"error_rate": [], "log_loss": [], "roc_auc": []}
    for seed in range(logs):
        log = worlds.planted(rows, seed)
        for metric, overlaps in found.items():
            filters = search(log, metric=metric)["filter"]
            overlaps.append([overlap(log, filter) for filter in filters] or [0])
    for metric, overlaps in found.items():
        first = [each[0] for each in overlaps]
        yield {
            "metric": f"`{metric}`",
            "logs with an overlap of 0.9": f"{sum(value >= 0.9 for value in first)} of {logs}",
            "mean overlap": f"{np.mean(first):.3f}",
            "logs with a further segment": f"{sum(len(each) > 1 for each in overlaps)}",
        }


def power(logs=20):
    for rows in (10_000, 20_000, 40_000, 80_000):
        best = []
        for seed in range(logs):
            log = worlds.planted(rows, seed)
            best.append(max((overlap(log, f) for f in search(log)["filter"]), default=0))
        yield {
            "rows": f"{rows:,}",
            "logs with a segment": f"{sum(value > 0 for value in best)} of {logs}",
            "with an overlap of 0.9": f"{sum(value >= 0.9 for value in best)}",
        }


HEALTHY = {
    "independent rows": (worlds.healthy, {}),
    "by `roc_auc`": (worlds.healthy, {"metric": "roc_auc"}),
    "by `mcc`, with very unequal weights": (worlds.weighted, {"metric": "mcc"}),
    "repeated users, with `cluster=`": (worlds.repeated_users, {"cluster": "user"}),
    "heavy tails, by `mse`": (worlds.heavy_tails, {"metric": "mse"}),
    "heavy tails on the better side": (
        worlds.heavy_tails,
        {"metric": pe.RowMetric("gain", lambda y, p: (p - y) ** 2, higher_is_better=True)},
    ),
}
# Five features of all kinds, since the test on unseen rows does not hang on how many there are.
FEW_FEATURES = ["age", "balance", "joined", "city", "is_new"]


def false_findings(world, arguments, logs, rows=4_000):
    """The share of the logs in which any segment is reported. Each is a group of one frame."""
    stacked = pl.concat(world(rows, seed).with_columns(log=seed) for seed in range(logs))
    found = pe.weak_segments(stacked, features=FEW_FEATURES, by="log", **arguments)
    return found["log"].n_unique() / logs


def healthy(logs=300):
    cases = HEALTHY | {"repeated users, without `cluster=`": (worlds.repeated_users, {})}
    for name, (world, arguments) in cases.items():
        share = false_findings(world, arguments, logs // 5 if "without" in name else logs)
        yield {"healthy log": name, "with any segment": f"{share:.1%}"}


def _pysubgroup(table):
    import pysubgroup as ps

    task = ps.SubgroupDiscoveryTask(
        table,
        ps.BinaryTarget("is_wrong", True),
        ps.create_selectors(table, ignore=["is_wrong"]),
        result_set_size=10,
        depth=2,
        qf=ps.StandardQF(0.5),
    )
    return ps.DFS(ps.BitSetRepresentation).execute(task).results[0][1].covers(table)


def _timed(name, log, features, call, runs=1):
    """`call` gives a segment's filter, or its rows as a Boolean array."""
    seconds = []
    for _ in range(runs):
        start = time.process_time()
        found = call()
        seconds.append(time.process_time() - start)
    if not isinstance(found, str):
        log, found = log.with_columns(found=found), "found"
    return {
        "search": name,
        "rows": f"{len(log):,}",
        "features": f"{len(features)}",
        "CPU seconds": f"{min(seconds):.2f}",
        "overlap": f"{overlap(log, found):.2f}",
    }


def _first_filter(log, **arguments):
    return search(log, **arguments)["filter"][0]


def speed(rows=200_000, many=5_000_000):
    log = worlds.planted(rows, 0)
    is_wrong = (pl.col("y_score") >= 0.5) != pl.col("y_true")
    for features in (FEATURES, [name for name in FEATURES if name != "city"]):
        ours = partial(_first_filter, log, features=features)
        yield _timed("`weak_segments`", log, features, ours, runs=3)
        if find_spec("pysubgroup"):
            table = log.select(*features, is_wrong=is_wrong).cast({"joined": pl.Int32})
            table = table.cast({pl.String: pl.Categorical}).to_pandas()
            yield _timed("pysubgroup", log, features, partial(_pysubgroup, table), runs=2)
    log = worlds.planted(many, 0)
    for metric in ("error_rate", "log_loss", "roc_auc"):
        ours = partial(_first_filter, log, metric=metric)
        yield _timed(f"`weak_segments` by `{metric}`", log, FEATURES, ours)


PARTS = {part.__name__: part for part in (recovery, power, healthy, speed)}

if __name__ == "__main__":
    print(setting(["polars", "numpy"]))
    for name in sys.argv[1:] or PARTS:
        print(f"\n{name}", *markdown(PARTS[name]()), sep="\n", flush=True)
