"""Time each job, its peers and its floor in one run, and check that the answers agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from tests.benchmarks.logs import Sample
from tests.benchmarks.timing import best_time, milliseconds

ROWS = 10_000_000
PEER_MODULES = {
    "scikit-learn": [
        "sklearn",
        "sklearn.calibration",
        "sklearn.linear_model",
        "sklearn.metrics",
        "sklearn.model_selection",
    ],
    "polars-ds": ["polars_ds"],
    "rapidstats": ["rapidstats"],
    "polarbearings": ["polarbearings"],
    "scors": ["scors"],
    "fairlearn": ["fairlearn", "fairlearn.metrics"],
}


class DisagreementError(Exception):
    pass


@dataclass(frozen=True)
class Job:
    """One question, asked of this package and of others.

    Attributes:
        ours: Computes the answer.
        peers: By name, a function of the peer's module that computes the same answer.
        floor: The least that an exact method has to do: one sort of the scores, or one scan.
        numbers: From anyone's answer to the numbers that must agree. It is not timed.
        own_rivals: Calls of this package to measure against, where no peer does the job.
    """

    title: str
    ours: Callable
    peers: Mapping[str, Callable]
    floor: Callable
    numbers: Callable = np.asarray
    tolerance: float = 1e-9
    own_rivals: Mapping[str, Callable] = field(default_factory=dict)


def installed_peers():
    return [peer for peer, modules in PEER_MODULES.items() if find_spec(modules[0])]


def measure(job):
    """The seconds that we take, and those of each rival."""
    answer, ours = best_time(job.ours)
    expected = np.asarray(job.numbers(answer), float).ravel()
    rivals = {name: best_time(call)[1] for name, call in job.own_rivals.items()}
    for peer in installed_peers():
        if peer in job.peers:
            module, *_ = map(import_module, PEER_MODULES[peer])
            answer, rivals[peer] = best_time(lambda: job.peers[peer](module))  # noqa: B023
            found = np.asarray(job.numbers(answer), float).ravel()
            if found.shape != expected.shape or not np.allclose(
                found, expected, rtol=0, atol=job.tolerance, equal_nan=True
            ):
                raise DisagreementError(f"{job.title}: {peer} gives {found}, not {expected}.")
    return ours, rivals


def run(jobs, rows):
    sample = Sample(rows)
    for name, build in jobs.items():
        job = build(sample)
        ours, rivals = measure(job)
        ranked = sorted(rivals, key=rivals.get)
        ratio = rivals[ranked[0]] / ours if rivals else None
        yield {
            "job": f"`{name}`: {job.title}",
            "ms": milliseconds(ours),
            "floor": milliseconds(best_time(job.floor)[1]),
            "times as fast": f"{ratio:.1f}" if ratio else "",
            "as the first of (ms)": ", ".join(f"{r} {milliseconds(rivals[r])}" for r in ranked),
        }
