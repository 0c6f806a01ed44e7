"""The `average=` argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from polars_eval._errors import EvalError, check_option

Average: TypeAlias = Literal["auto", "binary", "micro", "macro", "weighted", "samples", "none"]

# Under these, a row of the result is about one class against the rest.
ONE_CLASS = ("binary", "none")


@dataclass(frozen=True)
class Averaging:
    """One average, and whether an undefined precision or recall is left out of it."""

    average: Average
    skip_undefined: bool = False


def resolve_averages(value: Average | Sequence[Average], labels: object = None) -> list[Average]:
    """Each once, in order. With `labels`, the argument of that name, "auto" is "macro"."""
    averages: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not averages:
        raise EvalError('average= is empty. Name at least one, or leave it out for "auto".')
    for average in averages:
        check_option("average", average, get_args(Average))
    if labels is not None:
        if "binary" in averages:
            raise EvalError(
                'labels= chooses the classes to average over, and average="binary" has only one. '
                "Name that class in positive=, and leave out labels=."
            )
        averages = ["macro" if average == "auto" else average for average in averages]
    return list(dict.fromkeys(averages))
