"""`plot`: the chart that fits a result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_eval import charts
from polars_eval._errors import EvalError, listing
from polars_eval._verb import Frame, method, to_lazy
from polars_eval.charts._kinds import COUNTS, KINDS, Kind
from polars_eval.charts._table import metric_columns
from polars_eval.charts._theme import Chart

_CURVES = ("roc", "pr", "det")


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
    fitting = [kind for kind in KINDS.values() if _fits(kind, schema)]
    # A result that has lost a column must not be drawn as a plainer kind that its rest would fit.
    nearest = max(KINDS.values(), key=lambda kind: _evidence(kind, schema))
    if fitting and (
        fitting[0].verb not in ("thresholds", "group_metrics") or not _evidence(nearest, schema)
    ):
        return fitting[0].verb
    raise EvalError(_advice(schema, nearest))


def _fits(kind: Kind, schema: pl.Schema) -> bool:
    if kind.lacks(schema):
        return False
    if kind.verb in _CURVES:
        # Their axes are also metrics, which a table by threshold or by group may hold.
        others = set(metric_columns(schema, KINDS["group_metrics"])).difference(kind.columns)
        traced = "tpr" in schema or "threshold" in schema or "n_curves" in schema
        return traced and not others and not {"support", *COUNTS} & set(schema)
    return not kind.has_metrics or bool(metric_columns(schema, kind))


def _evidence(kind: Kind, schema: pl.Schema) -> int:
    """How many of the columns that only this kind has are there."""
    common = {
        "model",
        "metric",
        "threshold",
        "n",
        "lower",
        "upper",
        "recall",
        "precision",
        "fpr",
        "fnr",
    }
    if "support" in schema or "tp" in schema:
        return 0
    return sum(name in schema for name in kind.needs if name not in common)


def _advice(schema: pl.Schema, nearest: Kind) -> str:
    if _evidence(nearest, schema) and nearest.lacks(schema):
        return (
            f"This looks like a result of {nearest.verb}, whose chart needs the columns "
            f"{listing(nearest.needs)}. The frame lacks {listing(nearest.lacks(schema))}. If it is "
            "a prediction log, call a verb or .eval.report(truth, pred) instead."
        )
    if "fold" in schema or "split" in schema:
        return (
            "This frame assigns rows to folds or splits, and holds no evaluation. Predict them "
            "with cross_predict(...), or name a log's columns in .eval.report(truth, pred)."
        )
    needs = "\n".join(
        f"  {kind.verb}: {', '.join([*kind.needs, *['a column per metric'] * kind.has_metrics])}"
        for kind in KINDS.values()
    )
    return (
        f"No chart fits the columns {listing(schema)}. For a prediction log, call "
        f".eval.report(truth, pred) or a verb first. Each verb's chart needs:\n{needs}"
    )
