"""What makes a function a verb: eager in, eager out; lazy in, lazy out; and a place on `.eval`."""

import functools
import inspect
from collections.abc import Callable, Sized
from math import inf
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

import polars as pl

from polars_eval._errors import EvalError, one_warning_each
from polars_eval._foreign import from_foreign
from polars_eval._plans import FEW_ROWS, VERY_FEW_ROWS, run

P = ParamSpec("P")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class ArrowStream(Protocol):
    """A pyarrow Table, a pandas DataFrame or any other table that exports Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | ArrowStream


class Verb(Protocol[P]):
    """A function from a frame to a frame that keeps it lazy or eager."""

    @overload
    def __call__(self, frame: pl.LazyFrame, /, *args: P.args, **kw: P.kwargs) -> pl.LazyFrame: ...
    @overload
    def __call__(self, frame: ArrowStream, /, *args: P.args, **kw: P.kwargs) -> pl.DataFrame: ...


class FrameNamespace:
    """Model evaluation. Each method is the function of that name in `polars_eval`."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame


SHARED_ARGUMENTS = {
    "truth": "The actual class or number; for several labels a row, a List of them, or a multi-hot "
    "Array or Struct. Default: `y_true`.",
    "pred": "The predicted class or number; a list compares models. Default: `y_pred`.",
    "score": "Higher means more positive; a list compares models. A score per class is a "
    "`{class: column}` mapping, a Struct, an Array, or a List with `classes`. Default: `y_score`.",
    "by": "Keys: names, expressions or selectors. `model`, `split` and `repeat` are keys unasked.",
    "weight": "Importance weight. Default: `y_weight`, where the frame has it.",
    "count": "How many identical rows each row stands for. Default: `y_count`, likewise.",
    "positive": "The positive class. Implied for Boolean, 0/1 and -1/1 labels.",
    "classes": "All classes, in order. Any other label raises.",
    "threshold": "Predict positive where `score >= threshold`: a number, a column, or a result "
    "of `best_threshold`, matched on its keys. Default: 0.5.",
    "unanswered": "A row with a truth and a null predicted class raises, unless it is to count as "
    '"wrong", or to be left out with "drop".',
    "cluster": "What makes rows depend on each other, such as the user: a column, or a list. "
    "Default: the item, where `row` repeats.",
    "metrics": "Metrics, their names or aliases, or the name of a family.",
    "average": '"auto", "binary", "micro", "macro", "weighted", "none" for a row per class, or for '
    'a multilabel log "samples".',
    "labels": "Average and list only these classes. Other rows still make errors against them.",
    "skip_undefined": "Leave an undefined precision or recall out of averages; else it counts 0.",
    "across": 'Average the curves over these columns, such as "fold", on a grid of x.',
    "max_points": "Thin each curve to this many points; with `across`, the size of the grid (101).",
    "stratify": "Give every part the same mix of this column's values, or of a list of columns. "
    "Null is a stratum.",
    "group": "Keep rows that share this column's value, such as a patient, in one part.",
    "id": "A unique column, or a list of them, that makes the assignment ignore row order.",
    "seed": "The same seed gives the same assignment in every release.",
    "as_pandas": "Give the models a pandas frame, as LightGBM and CatBoost need for categories.",
    "fit_params": 'Columns for keywords of `fit`, such as `{"sample_weight": "w"}`, cut to each '
    "fit's rows. For one model only, nest such a mapping under its name.",
    "models": "Names mapped to anything with `fit` and `predict`, copied afresh for each fit.",
    "features": "Names, expressions or selectors. The models get them as a Polars frame.",
    "level": "The confidence level of the interval.",
    "progress": "Show a progress bar.",
    "low_memory": "Read the log several times instead of holding its scores. Exact, and slower.",
}


def to_lazy(frame: Frame) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy()
    if not hasattr(frame, "__arrow_c_stream__") or isinstance(frame, pl.Series):
        raise EvalError(
            f"Expected a Polars, pyarrow or pandas frame, not {type(frame).__name__}. "
            'Put arrays in one first: pl.DataFrame({"y_true": ..., "y_score": ...}).'
        )
    return from_foreign(frame).lazy()


def is_small(frame: pl.LazyFrame) -> bool:
    """Whether a verb was given this very frame in memory, with very few rows."""
    return bool(vars(frame).get("eager_rows", inf) <= VERY_FEW_ROWS)


def method(function: FunctionT) -> FunctionT:
    """Also offer `function(frame, ...)` as `frame.eval.function(...)`, with the same help."""
    function.__doc__ = _with_shared_arguments(function)
    function = one_warning_each()(function)

    @functools.wraps(function)
    def forward(self: FrameNamespace, /, *args: Any, **kwargs: Any) -> Any:
        return function(self._frame, *args, **kwargs)

    setattr(FrameNamespace, function.__name__, forward)
    return function


def verb(plan: Callable[Concatenate[pl.LazyFrame, P], pl.LazyFrame]) -> Verb[P]:
    """Make a verb of a function that builds a lazy plan."""

    @functools.wraps(plan)
    def call(frame: Frame, /, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame | pl.LazyFrame:
        if isinstance(frame, pl.LazyFrame):
            return plan(frame, *args, **kwargs)
        lazy, rows = to_lazy(frame), len(frame) if isinstance(frame, Sized) else FEW_ROWS + 1
        vars(lazy)["eager_rows"] = rows
        return run(plan(lazy, *args, **kwargs), rows)

    return cast("Verb[P]", method(call))


def _with_shared_arguments(function: Callable[..., Any]) -> str:
    """The docstring, plus a line for each shared argument that it does not describe itself."""
    doc = inspect.getdoc(function) or ""
    lines = [
        f"    {name}: {SHARED_ARGUMENTS[name]}"
        for name in inspect.signature(function).parameters
        if name in SHARED_ARGUMENTS and f"\n    {name}:" not in doc
    ]
    return "\n".join([doc, "", "Other Parameters:", *lines]) if lines else doc
