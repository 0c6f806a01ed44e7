"""What a report says under its title."""

from collections.abc import Sequence

from polars_eval._inputs.columns import Column, named, resolve_column
from polars_eval._inputs.keys import resolve_keys
from polars_eval._inputs.thresholds import ThresholdTable, resolve_threshold
from polars_eval._report.evaluation import Evaluation
from polars_eval._version import __version__
from polars_eval.charts._table import key_text
from polars_eval.charts._text import shortened, span_text

_MOST_THRESHOLDS = 4


def under_the_title(log: Evaluation) -> list[str]:
    has, notes = log.has, [f"{_size(log)}. {_design(log)}"]
    if has.multilabel:
        notes.append(f"Several labels a row{_rule(log)}. Accuracy is the exact match")
    elif log.is_binary and (has.labels or has.scores):
        # Whether integer labels are 0/1 shows only once they are read.
        positive = 1 if has.positive is None else has.positive
        notes.append(f"Positive class: {shortened(key_text(positive))}{_rule(log)}")
    elif has.labels and log.n_classes == 2:
        notes.append("Neither class is taken as the positive one. Pass positive= to name it")
    if has.scores and not has.probabilities:
        note = "Some scores lie outside [0, 1], so there is no calibration panel."
        notes.append(note if has.labels else f"{note} Pass threshold= for a confusion matrix.")
    return [*notes, f"polars_eval {__version__}"]


def _rule(log: Evaluation) -> str:
    """How the predicted class came about."""
    threshold = resolve_threshold(log.rows.schema, log.has.threshold)
    if isinstance(threshold, Column):
        return f", predicted at a score ≥ the row's {shortened(threshold.name)}"
    if isinstance(threshold, ThresholdTable):
        rows = threshold.rows.drop_nulls("threshold")
        if len(rows) > _MOST_THRESHOLDS:
            span = span_text([min(rows["threshold"]), max(rows["threshold"])], ".6g")
            return f", predicted at a score ≥ {span}, by {' and '.join(threshold.keys)}"
        each = ((group_text(keys), f"{value:.6g}") for *keys, value in rows.iter_rows())
        return ", predicted at a score ≥ " + ", ".join(f"{t} for {k}" if k else t for k, t in each)
    if threshold is not None:
        return f", predicted at a score ≥ {threshold}"
    return ", predicted as in the log, at no threshold" * (log.has.labels and log.has.scores)


def group_text(keys: Sequence[object]) -> str:
    return " · ".join(shortened(key_text(value), 16) for value in keys)


def _size(log: Evaluation) -> str:
    n, n_missing = log.metrics["n", "n_missing"]
    text = span_text([min(n, default=0), max(n, default=0)], ",")
    text += " row" if text == "1" else " rows"
    text += f" per {' and '.join(map(shortened, log.keys))}" if log.keys else ""
    if missing := max(n_missing, default=0):
        bound = "up to " if n_missing.n_unique() > 1 else ""
        text += f"; {bound}{missing:,} more left out for a missing value"
    return text


def _design(log: Evaluation) -> str:
    schema, given = log.rows.schema, log.arguments

    def columns(argument: str, usual: str = "") -> Sequence[Column]:
        value = usual if given[argument] is None and usual in schema else given[argument]
        return resolve_keys(schema, value, implicit=()).columns

    units, items = columns("cluster"), columns("id", "row")
    if items and not units:
        ids = (column.expr.alias(f"id {index}") for index, column in enumerate(items))
        within = [named(key) for key in log.keys if key in schema]
        units = (
            items if log.rows.select(*within, *ids).drop_nulls("id 0").is_duplicated().any() else []
        )
    text = "Weighted by y_weight" if "y_weight" in schema else "Unweighted"
    if given["weight"] is not None:
        text = f"Weighted by {shortened(resolve_column(schema, 'weight', given['weight']).name)}"
    names = " and ".join(shortened(column.name) for column in units)
    return f"{text}, and clustered by {names}" if units else text
