"""Puts `.eval` on DataFrame, LazyFrame and Expr."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import polars as pl

from polars_eval._metrics.metric import BUILT_IN
from polars_eval._verb import FrameNamespace


class ExprNamespace:
    """Each built-in metric, with this as its first argument: `pl.col("y").eval.f1("pred")`."""

    def __init__(self, first: pl.Expr) -> None:
        self._first = first


def _metric_method(metric: Callable[..., pl.Expr]) -> Callable[..., pl.Expr]:
    @functools.wraps(metric, assigned=("__doc__",), updated=())
    def forward(self: ExprNamespace, /, *args: Any, **kwargs: Any) -> pl.Expr:
        return metric(self._first, *args, **kwargs)

    # Binding the method hides the first parameter, which is the expression.
    forward.__signature__ = inspect.signature(metric)  # type: ignore[attr-defined]
    return forward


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
    for metric in BUILT_IN.values():
        setattr(ExprNamespace, metric.name, _metric_method(metric))
    owners = {pl.DataFrame: FrameNamespace, pl.LazyFrame: FrameNamespace, pl.Expr: ExprNamespace}
    for owner, namespace in owners.items():
        setattr(owner, "eval", _Uncached(namespace))  # noqa: B010
