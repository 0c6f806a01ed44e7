"""A small, mergeable prediction log."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._plans import deferred
from polars_eval._tables.reductions import Split, reduce_together
from polars_eval._verb import verb
from polars_eval._verbs.measure.compactor import Compactor, resolve_compactors


@verb
def compact(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    bits: int | None = 10,
    threshold: IntoThreshold = None,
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
    inputs = Inputs.among(locals())
    compactors = resolve_compactors(frame.collect_schema(), inputs, bits)
    log = compactors[0].log
    source = log.source(frame)
    sums, split = reduce_together(source, [compactor.reduction for compactor in compactors])
    columns = compactors[0].schema(source)
    return log.keys.restore(deferred(partial(_finish, compactors, split), sums, schema=columns))


def _finish(compactors: Sequence[Compactor], split: Split, sums: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(map(Compactor.finish, compactors, split(sums)))
