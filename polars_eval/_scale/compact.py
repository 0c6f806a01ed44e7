"""A small, mergeable prediction log."""

from collections.abc import Iterable

import polars as pl

from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._plans import deferred
from polars_eval._scale.partial import Compactor, resolve_for_compact
from polars_eval._verb import verb


@verb
def compact(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    bits: int | None = 10,
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Shrink a log to a small one that every verb reads and that merges by concatenation.

    Label metrics stay exact at the threshold given here, and missing rows stay counted. Scores move
    down to a fixed grid; the metric `auc_tie_bound` bounds what that does to AUC. The rows stream,
    and memory grows with the result.

    Args:
        bits: The grid has 2^bits points for each halving of the distance to 0 or to 1. None keeps
            the scores.

    Returns:
        The keys, `y_true`, `y_pred`, `y_score` (if there is a score), `y_weight` and `y_count`.
    """
    inputs = Inputs(
        truth=truth,
        pred=pred,
        score=score,
        by=by,
        threshold=threshold,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
    )
    log = resolve_for_compact(frame, inputs, bits)
    parts = []
    for model in log.models:
        compactor = Compactor(log, model, bits, threshold)
        sums = compactor.reduce()
        parts.append(
            deferred(compactor.bare.finish, sums, schema=compactor.schema(sums.collect_schema()))
        )
    return stack_models(log, parts)


def stack_models(log: Log, parts: Iterable[pl.LazyFrame]) -> pl.LazyFrame:
    keyed = [part.with_columns(log.model_key(m)) for m, part in zip(log.models, parts, strict=True)]
    return log.keys.restore(pl.concat(keyed))
