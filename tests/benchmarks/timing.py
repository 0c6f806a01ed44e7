"""Timing, and tables in Markdown."""

import os
import platform
import time
from importlib.metadata import version
from typing import NamedTuple

import polars as pl

MOST_RUNS = 7
_PATIENCE_SECONDS = 1.2
_SECONDS_FOR_ONE_RUN = 2.5  # a first run pays for fresh memory, so a shorter one is repeated


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


def best_time(function):
    """The result, and the `Timing` of the fastest run. What is slow runs fewer times."""
    runs = []
    while len(runs) < MOST_RUNS and sum(run.seconds for run in runs) < (
        _SECONDS_FOR_ONE_RUN if len(runs) < 2 else _PATIENCE_SECONDS
    ):
        result = None  # freed before the next run allocates
        start, cpu = time.perf_counter(), time.process_time()
        result = function()
        runs.append(Timing(time.perf_counter() - start, time.process_time() - cpu))
    return result, min(runs)


def milliseconds(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.01 else 0}f}"


def markdown(rows):
    """The lines of a table, each as soon as it is measured. Other columns start a new table."""
    columns = None
    for row in rows:
        if list(row) != columns:
            yield from [""] * (columns is not None)
            yield f"| {' | '.join(columns := list(row))} |"
            yield f"|{'---|' * len(row)}"
        yield f"| {' | '.join(row.values())} |"


def setting(packages):
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return (
        f"{platform.system()} on {platform.machine()}, {pl.thread_pool_size()} threads on "
        f"{os.cpu_count()} cores; Python {platform.python_version()}, {versions}."
    )
