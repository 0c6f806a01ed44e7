"""What a report says in words."""

from numbers import Real

import polars as pl

from polars_eval._inputs.columns import resolve_column
from polars_eval._report.subject import Offer, Subject
from polars_eval.charts._table import key_text
from polars_eval.charts._text import interval_text, shortened

CALIBRATION_TITLES = {"calibration_slope": "slope", "oe_ratio": "O:E"}


def key_names(result: pl.DataFrame) -> list[str]:
    return result.columns[: result.columns.index("average")]


def under_the_title(subject: Subject, offer: Offer, headline: pl.DataFrame) -> list[str]:
    notes = [f"{_size(headline)}. {_design(subject)}"]
    # Whether integer labels are 0/1 shows only once they are read.
    positive = 1 if offer.positive is None and "binary" in headline["average"] else offer.positive
    limit = offer.threshold if isinstance(offer.threshold, Real) else "its own threshold"
    rule = "" if offer.threshold is None else f", predicted at a score ≥ {limit}"
    if offer.multilabel:
        notes.append(f"Several labels a row{rule}. Accuracy is the exact match")
    elif positive is not None and (offer.labels or offer.scores):
        notes.append(f"Positive class: {shortened(key_text(positive))}{rule}")
    if offer.scores and not offer.probabilities:
        note = "Some scores lie outside [0, 1], so there is no calibration panel."
        notes.append(note if offer.labels else f"{note} Pass threshold= for a confusion matrix.")
    return notes


def calibration_figures(estimates: pl.DataFrame) -> list[str]:
    """A line for each group, from the `intervals` of the `CALIBRATION_TITLES`."""
    keys = key_names(estimates)
    lines: dict[str, list[str]] = {}
    for row in estimates.iter_rows(named=True):
        figure = interval_text(row["estimate"], row["lower"], row["upper"])
        group = " · ".join(shortened(key_text(row[key]), 16) for key in keys)
        lines.setdefault(group, []).append(f"{CALIBRATION_TITLES[row['metric']]} {figure}")
    return [f"{group}{': ' * bool(keys)}{', '.join(texts)}" for group, texts in lines.items()]


def _size(headline: pl.DataFrame) -> str:
    low, high = min(headline["n"], default=0), max(headline["n"], default=0)
    text = f"{high:,}" if low == high else f"{low:,} to {high:,}"
    text += " row" if high == 1 else " rows"
    keys = list(map(shortened, key_names(headline)))
    text += f" per {' and '.join(keys)}" if keys else ""
    if missing := max(headline["n_missing"], default=0):
        bound = "up to " if headline["n_missing"].n_unique() > 1 else ""
        text += f"; {bound}{missing:,} more left out for a missing value"
    return text


def _design(subject: Subject) -> str:
    schema, given = subject.rows.schema, subject.arguments

    def name(argument: str) -> str:
        return shortened(resolve_column(schema, argument, given[argument]).name)

    text = "Weighted by y_weight" if "y_weight" in schema else "Unweighted"
    text = text if given["weight"] is None else f"Weighted by {name('weight')}"
    return text if given["cluster"] is None else f"{text}, and clustered by {name('cluster')}"
