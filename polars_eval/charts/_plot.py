"""`plot`: the chart that fits a result."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_eval import charts
from polars_eval._errors import EvalError, listing
from polars_eval._results import COUNTS, RESULTS, SIZES, Result
from polars_eval._verb import Frame, method, to_lazy
from polars_eval.charts._marks import Chart
from polars_eval.charts._table import is_metric, metric_columns

_CURVES = ("roc", "pr", "det")
_TALLIES = {"support", *COUNTS}
_PLAIN = ("thresholds", "group_metrics")
_COMMON = {"model", "metric", "threshold", "n", "lower", "upper", "start", "end"}


@method
def plot(
    frame: Frame,
    *,
    color: str | Sequence[str] | None = None,
    facet: str | Sequence[str] | None = None,
    title: str | None = None,
    width: int | None = None,
    height: int | None = None,
    columns: int | None = None,
    **options: Any,
) -> Chart:
    """Draw a verb's result, which is known by its columns. A LazyFrame is collected.

    Keys become colours, then panels. One with a single value goes in the subtitle.

    Args:
        color: The key or keys to colour by. `[]` is for none.
        facet: The key or keys that get a panel for each value. `[]` is for none.
        title: Replaces the chart's own.
        width: Of one panel, in pixels.
        height: Likewise.
        columns: How many panels stand side by side.
        options: For the function in `polars_eval.charts` that is named after the verb.

    Returns:
        An Altair chart.
    """
    result = to_lazy(frame)
    draw = getattr(charts, recognise(result.collect_schema()))
    shared = {"title": title, "width": width, "height": height, "columns": columns}
    chart: Chart = draw(result, color=color, facet=facet, **shared, **options)
    return chart


def recognise(schema: pl.Schema) -> str:
    """The verb that gives these columns."""
    is_log = "y_true" in schema and ("y_pred" in schema or "y_score" in schema)
    if "in_bag" in schema:
        raise EvalError(
            "This frame holds bootstrap samples, not an evaluation. Predict them with "
            "cross_predict(...), then draw .eval.bootstrap_632().eval.plot()."
        )
    if is_log:
        raise EvalError(
            "This is a prediction log, not an evaluation. Call .eval.report() for all the charts, "
            "or a verb first, as in .eval.roc().eval.plot()."
        )
    fitting = next((kind.verb for kind in RESULTS.values() if _fits(kind, schema)), None)
    likely = [kind for kind in RESULTS.values() if _evidence(kind, schema)]
    nearest = max(likely, key=lambda k: _evidence(k, schema) - len(k.lacks(schema)), default=None)
    # A result that has lost a column must not pass for a plain table of metrics.
    if fitting in (None, *_PLAIN) and nearest and nearest.lacks(schema):
        raise EvalError(
            f"This looks like a result of {nearest.verb}, whose chart needs the columns "
            f"{listing(nearest.needs)}. The frame lacks {listing(nearest.lacks(schema))}. If it is "
            "a prediction log, call a verb or .eval.report(truth, pred) instead."
        )
    if fitting is None:
        raise EvalError(_advice(schema))
    return fitting


def _fits(kind: Result, schema: pl.Schema) -> bool:
    if kind.lacks(schema):
        return False
    if kind.verb in _CURVES:
        # Their axes are also metrics, which a table by threshold or by group may hold.
        others = [
            name for name in metric_columns(schema, RESULTS["group_metrics"]) if is_metric(name)
        ]
        traced = {"tpr", "threshold", "n_curves", "prevalence"} & set(schema) or len(schema) == 2
        return bool(traced) and set(others) <= set(kind.names) and not _TALLIES & set(schema)
    return not kind.has_metrics or bool(metric_columns(schema, kind))


def _evidence(kind: Result, schema: pl.Schema) -> int:
    """How many of the kind's columns are there, if any of them is one that points to it."""
    found = [name for name in kind.needs if name in schema]
    if kind.verb in _CURVES:
        found = [name for name in kind.names if name in schema and name not in SIZES]
        telling = "tpr" in found or len(found) > 2
    else:
        telling = not _COMMON.issuperset(found)
    return len(found) if telling and not _TALLIES & set(schema) else 0


def _advice(schema: pl.Schema) -> str:
    if "fold" in schema or "split" in schema:
        return (
            "This frame assigns rows to folds or splits, and holds no evaluation. Predict them "
            "with cross_predict(...), or name a log's columns in .eval.report(truth, pred)."
        )
    needs = "\n".join(
        f"  {kind.verb}: {', '.join([*kind.needs, *['a column per metric'] * kind.has_metrics])}"
        for kind in RESULTS.values()
    )
    return (
        f"No chart fits the columns {listing(schema)}. For a prediction log, call "
        f".eval.report(truth, pred) or a verb first. Each verb's chart needs:\n{needs}"
    )
