"""Puts `.eval` on DataFrame, LazyFrame and Expr."""

from typing import Any

import polars as pl

from polars_eval._verb import FrameNamespace


class _Uncached:
    """Builds the namespace on each access.

    Polars' own descriptor stores it on the frame. That is a reference cycle, which keeps a large
    frame alive until the next garbage collection.
    """

    def __init__(self, namespace: type) -> None:
        self._namespace = namespace

    def __get__(self, instance: object, owner: type) -> Any:
        return self._namespace if instance is None else self._namespace(instance)


def register() -> None:
    for owner in (pl.DataFrame, pl.LazyFrame):
        setattr(owner, "eval", _Uncached(FrameNamespace))  # noqa: B010
