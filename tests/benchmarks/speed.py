"""Time each job, its peers and its floor in one run, and check that the answers agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from timeit import repeat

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
    """Our `Timing`, and the seconds of each rival."""
    answer, ours = best_time(job.ours)
    expected = np.asarray(job.numbers(answer), float).ravel()
    rivals = {name: best_time(call)[1].seconds for name, call in job.own_rivals.items()}
    for peer in installed_peers():
        if peer in job.peers:
            module, *_ = map(import_module, PEER_MODULES[peer])
            answer, (rivals[peer], _) = best_time(partial(job.peers[peer], module))
            found = np.asarray(job.numbers(answer), float).ravel()
            if found.shape != expected.shape or not np.allclose(
                found, expected, rtol=0, atol=job.tolerance, equal_nan=True
            ):
                raise DisagreementError(f"{job.title}: {peer} gives {found}, not {expected}.")
    return ours, rivals


def run(jobs, rows):
    """The jobs with peers, and then those with rivals of our own."""
    sample, later = Sample(rows), []
    for build in jobs.values():
        job = build(sample)
        (seconds, cpu_seconds), rivals = measure(job)
        line = {
            "job": job.title,
            "ms": milliseconds(seconds),
            "CPU/wall": f"{cpu_seconds / seconds:.1f}",
            "floor": milliseconds(min(repeat(job.floor, number=1, repeat=2))),
        }
        ranked = sorted(rivals, key=rivals.get)
        if job.own_rivals:
            costs = (f"{seconds / rivals[name]:.1f}× {name}" for name in ranked)
            later.append(line | {"costs": ", ".join(costs)})
        else:
            shown = [name for name in ranked if name in (ranked[0], "scikit-learn")]
            gains = (f"{rivals[name] / seconds:.1f}× {name}" for name in shown)
            yield line | {"speed": ", ".join(gains)}
    yield from later
