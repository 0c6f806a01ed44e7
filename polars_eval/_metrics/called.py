"""A metric that is called. Its expression is resolved once Polars knows the dtypes."""

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_eval._errors import EvalError
from polars_eval._expressions.batched import batched
from polars_eval._expressions.call import Call, checked
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.columns import DEFAULT_NAMES, OTHER_LENGTH, is_pattern, may_change_length
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.source import flattened
from polars_eval._metrics.arrays import of_arrays
from polars_eval._metrics.measures import Measures, resolve_call
from polars_eval._metrics.metric import Metric
from polars_eval._plans import nan_to_null, with_dtypes

_SCHEMAS_KEPT = 8
_COLUMNS = ("truth", "pred", "score", "weight", "count", "threshold")
_CATCH_ERRORS = ("sklearn.model_selection._validation", "sklearn.metrics._scorer")


def call(metric: Metric, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if inputs and hasattr(inputs[0], "fit"):
        error = EvalError(
            f"{metric.name} is a metric, which takes a truth and not an estimator. Pass "
            f"scoring=pe.scorer(...) with the metric, as in pe.scorer({metric.name!r})."
        )
        return stopping_a_search(error, depth=2)
    parameters = metric.__signature__
    assert parameters is not None
    own = {name: options[name] for name in options if name not in parameters.parameters}
    if own and not own.keys() <= _names(metric.needs(["auto"]).columns):
        own = {}  # for `bind` to name
    given = parameters.bind(*inputs, **{n: options[n] for n in options if n not in own}).arguments
    first = next((given[name] for name in _COLUMNS[:3] if given.get(name) is not None), None)
    first = next(iter(first.values()), None) if isinstance(first, Mapping) else first
    if own or not isinstance(first, str | pl.Expr | None):
        return of_arrays(metric, given, own)
    is_plain = all(isinstance(value, str | int | float | None) for value in given.values())
    return (_remembered if is_plain else _expression)(metric, **given)


def stopping_a_search(error: EvalError, depth: int) -> EvalError:
    """Raise, unless scikit-learn made the call `depth` frames up.

    Its searches score an exception as NaN and go on. A result that is no number stops them.
    """
    if sys._getframe(depth + 1).f_globals.get("__name__") in _CATCH_ERRORS:
        return error
    raise error


def _expression(metric: Metric, **given: Any) -> pl.Expr:
    assert metric.__signature__ is not None
    defaults = {name: p.default for name, p in metric.__signature__.parameters.items()}
    measures, inputs, needs = resolve_call(metric, defaults | given)
    # Within group_by, a key is among the columns only for whoever asks for it by name.
    read = _names((*(getattr(inputs, name) for name in _COLUMNS), needs.columns, DEFAULT_NAMES[3:]))
    selectors = ~cs.object(), cs.by_name([n for n in read if not is_pattern(n)], require_all=False)
    frames = [pl.struct(pl.len().alias(" "), selector) for selector in selectors]
    return with_dtypes(frames, partial(_for_schema, measures, inputs, needs, {})).alias(metric.name)


# In a loop over small frames, resolving the call would take longer than running it.
_remembered = lru_cache(maxsize=128, typed=True)(_expression)


def _names(arguments: object) -> set[str]:
    names: set[str] = set()
    for value in flattened(arguments):
        if isinstance(value, pl.DataFrame | pl.LazyFrame):
            names.update(value.collect_schema())
        elif isinstance(value, str | pl.Expr):
            names.update([value] if isinstance(value, str) else value.meta.root_names())
    return names


def _for_schema(
    measures: Measures,
    inputs: Inputs,
    needs: Needs,
    kept: dict[object, pl.Expr],
    frames: list[tuple[pl.Expr, Any]],
) -> pl.Expr:
    columns = tuple((field.name, field.dtype) for _, dtype in frames for field in dtype.fields[1:])
    if (found := kept.get(key := repr(columns))) is None:
        if len(kept) >= _SCHEMAS_KEPT:
            kept.clear()
        found = kept[key] = _resolved(measures, inputs, needs, pl.Schema(dict(columns)))
    return found


def _resolved(measures: Measures, inputs: Inputs, needs: Needs, schema: pl.Schema) -> pl.Expr:
    resolve = partial(resolve_log, schema, inputs, needs, consumed=schema.names())
    log, [metric], [average] = resolve(), measures.metrics, measures.averages
    measures.wanted(log)  # for its checks
    columns = (value for value in log.source.selected.values() if value.meta.root_names())
    if len({may_change_length(value, schema) for value in columns}) > 1:
        raise EvalError(f"One of the inputs has another length than the others. {OTHER_LENGTH}")
    is_binary = log.classes is not None and log.classes.two_only and average in ("auto", "binary")
    is_plain = log.classes is None or (is_binary and log.scoring != "matrix")
    if is_plain and not log.source.held_checks:
        call = Call(resolve(inline=True))
        if (value := metric.expression(call)) is not None:
            return checked(call, nan_to_null(value))
    return batched(log, measures.wanted, measures.table)
