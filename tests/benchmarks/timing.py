"""Timing, and tables in Markdown."""

import os
import platform
import time
from importlib.metadata import version

import polars as pl

MOST_RUNS = 7
_PATIENCE_SECONDS = 1.5
# A first run pays for fresh memory, so only what is very slow is judged by that one alone.
_FEWEST_RUNS, _SECONDS_FOR_THOSE = 3, 20


def best_time(function):
    """The result, and the best wall time in seconds. What is slow runs fewer times."""
    times = []
    while len(times) < MOST_RUNS and sum(times) < (
        _SECONDS_FOR_THOSE if len(times) < _FEWEST_RUNS else _PATIENCE_SECONDS
    ):
        result = None  # freed before the next run allocates
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def milliseconds(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.01 else 0}f}"


def markdown(rows):
    """The lines of a table. Each is given as soon as its row is measured."""
    for index, row in enumerate(rows):
        if index == 0:
            yield f"| {' | '.join(row)} |"
            yield f"|{' --- |' * len(row)}"
        yield f"| {' | '.join(row.values())} |"


def setting(packages):
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return (
        f"{platform.system()} on {platform.machine()}, {pl.thread_pool_size()} threads on "
        f"{os.cpu_count()} cores; Python {platform.python_version()}, {versions}."
    )
