"""From a called metric to its expression, which is resolved once Polars knows the dtypes."""

from functools import lru_cache, partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_eval._errors import EvalError
from polars_eval._expressions.batched import batched
from polars_eval._expressions.call import Call
from polars_eval._expressions.checked import checked
from polars_eval._inputs.arguments import Inputs, Needs, lists_models
from polars_eval._inputs.averages import resolve_averages
from polars_eval._inputs.columns import OTHER_LENGTH, is_pattern, may_change_length
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.source import flattened
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric
from polars_eval._plans import nan_to_null, with_dtypes

_SCHEMAS_KEPT = 8


def expression(metric: Metric, **arguments: Any) -> pl.Expr:
    inputs = Inputs.among(arguments)
    given = arguments.get("average")
    averages = resolve_averages("auto" if given is None else given, inputs.labels)
    if len(averages) > 1 or averages[0] == "none":
        raise EvalError(
            f"An expression gives one value, and average={given!r} asks for several. "
            "Use group_metrics, which gives a row for each."
        )
    if lists_models(inputs.pred, inputs.score):
        raise EvalError(
            "In an expression, pred= and score= take one column each. For several models use "
            "group_metrics, or call the metric once for each."
        )
    measures = Measures([metric], averages, arguments.get("skip_undefined", False))
    needs = measures.needs(inputs)
    needs |= Needs(binary=averages == ["auto"] and not metric.overall)
    # Within group_by, a key is among the columns only for whoever asks for it by name.
    read = _names((*(getattr(inputs, name) for name in _COLUMNS), needs.columns))
    selectors = ~cs.object(), cs.by_name([n for n in read if not is_pattern(n)], require_all=False)
    frames = [pl.struct(pl.len().alias(" "), selector) for selector in selectors]
    return with_dtypes(frames, partial(_for_schema, measures, inputs, needs, {})).alias(metric.name)


_COLUMNS = ("truth", "pred", "score", "weight", "count", "threshold")
# In a loop over small frames, resolving the call would take longer than running it.
remembered = lru_cache(maxsize=128, typed=True)(expression)


def _names(arguments: object) -> set[str]:
    names = {"y_weight", "y_count"}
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
    if (
        len(
            {
                may_change_length(x, schema)
                for x in log.source.selected.values()
                if x.meta.root_names()
            }
        )
        > 1
    ):
        raise EvalError(f"One of the inputs has another length than the others. {OTHER_LENGTH}")
    is_binary = log.classes is not None and log.classes.two_only and average in ("auto", "binary")
    is_plain = log.classes is None or (is_binary and log.scoring != "matrix")
    if is_plain and not log.source.held_checks:
        call = Call(resolve(inline=True))
        if (value := metric.expression(call)) is not None:
            return checked(call, nan_to_null(value))
    return batched(log, measures.wanted, measures.table)
