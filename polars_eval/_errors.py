"""The one exception, the one warning, and the pieces that their messages share."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal
from difflib import get_close_matches
from functools import partial
from itertools import islice
from math import inf, nan
from numbers import Integral, Real
from typing import TypeAlias, TypeVar

T = TypeVar("T")
# From a problem, as a sentence without its full stop, and what to do about it.
Warn: TypeAlias = Callable[[str, str], None]

MOST_DENSE_ROWS = 25_000_000
MOST_LISTED = 1_000_000
_MOST_SHOWN = 8

_TOLD: ContextVar[set[str] | None] = ContextVar("told", default=None)


class EvalError(ValueError):
    """Bad input. The message names the column or argument, the cause and the fix."""


class EvalWarning(UserWarning):
    """Input that is valid, but probably not what was meant. The result stays as it is."""


def warn(message: str) -> None:
    # A plan step runs on one of Polars' threads, whose stack has no line of the user's.
    warnings.warn(message, EvalWarning, stacklevel=1)


@contextmanager
def one_warning_each() -> Iterator[None]:
    """Within this, the plans that are built tell each problem once between them."""
    told = _TOLD.get()
    token = _TOLD.set(set() if told is None else told)
    try:
        yield
    finally:
        _TOLD.reset(token)


def warner() -> Warn:
    """What a plan keeps to warn with, since it may run later and on another thread."""
    told = _TOLD.get()
    return partial(_warn_once, set() if told is None else told)


def _warn_once(told: set[str], problem: str, fix: str) -> None:
    if problem not in told:
        warn(f"{problem}. {fix}")
        told.add(problem)  # only now, so that a warning that is an error raises every time


def listing(values: Iterable[object]) -> str:
    """The first few values as Python writes them, so that stray spaces show."""
    values = list(values)
    shown = ", ".join(map(repr, values[:_MOST_SHOWN]))
    hidden = len(values) - _MOST_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    folded = {option.strip().casefold(): option for option in known}
    if nearest := get_close_matches(str(name).strip().casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from {listing(known)}."


def check_option(argument: str, value: object, options: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise EvalError(f"{argument}={value!r} is not an option. {suggestion(value, options)}")


def as_number(value: object) -> float:
    """A real number as a float: infinite where it is too large for one. Anything else is NaN."""
    if not isinstance(value, Real | Decimal):
        return nan
    try:
        return float(value)
    except OverflowError:
        return -inf if value < 0 else inf


def check_whole(argument: str, value: object, *, at_least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
        raise EvalError(f"{argument}={value!r} must be a whole number, {at_least} or more.")
    if int(value) >= 2**63 and argument != "seed":  # a seed is no amount
        raise EvalError(f"{argument}= is too large for a 64-bit integer. Use a smaller one.")


def check_fraction(argument: str, value: object, *, example: float) -> None:
    if not isinstance(value, Real) or not 0 < as_number(value) < 1:
        raise EvalError(f"{argument}={value!r} must lie between 0 and 1, such as {example}.")


def check_share(argument: str, value: object, *, example: float) -> None:
    """As `check_fraction`, but 0 and 1 will do."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= as_number(value) <= 1:
        raise EvalError(f"{argument}={value!r} must be a share from 0 to 1, such as {example}.")


def check_size(rows: int, what: str, instead: str) -> None:
    """Refuse a dense result before it is allocated."""
    if rows > MOST_DENSE_ROWS:
        raise EvalError(
            f"{what} would make {rows:,} rows, and the limit is {MOST_DENSE_ROWS:,}. {instead}"
        )


def bounded_list(argument: str, values: Iterable[T]) -> list[T]:
    """The values, unless they are so many that even listing them could exhaust memory."""
    listed = list(islice(values, MOST_LISTED + 1))
    if len(listed) > MOST_LISTED:
        raise EvalError(
            f"{argument}= has more than the limit of {MOST_LISTED:,} values. Use fewer."
        )
    return listed
