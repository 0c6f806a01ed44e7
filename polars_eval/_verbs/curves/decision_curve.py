"""Whether acting on the scores does more good than treating everyone, or no one."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from polars_eval._errors import EvalError, check_fraction, listing
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._results import DECISION_CURVE
from polars_eval._tables.sweep import squared_weights
from polars_eval._verb import verb
from polars_eval._verbs.curves.buckets import in_buckets, resolve_at

_PERCENTS = [percent / 100 for percent in range(1, 100)]


@verb
def decision_curve(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    at: float | Iterable[float] | None = None,
    level: float = 0.95,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Trace the net benefit of treating the rows with `score >= threshold`.

    Whoever acts at a risk of t holds a needless treatment to be t / (1 - t) as bad as a missed
    positive. The net benefit is the true positives less the false ones at that rate, per row.
    Treating no one has 0. It streams. A score per class gives a curve for each `label`.

    Args:
        at: The risks at which one might act, from 0 to below 1. Default: 0.01, 0.02, ..., 0.99.
        id: What names an item, of which there may be several rows. Default: `row`.

    Returns:
        A row per threshold, rising: the keys, `threshold`, `net_benefit` with `lower` and `upper`,
        the net benefit of `treat_all`, and the model's lead over that, `diff`, with `diff_lower`
        and `diff_upper`. The group's `n` and `n_missing` come last.
    """
    inputs = Inputs.among(locals())
    from polars_eval._verbs.curves.net_benefit import net_benefits

    check_fraction("level", level, example=0.95)
    edges = _PERCENTS if at is None else resolve_at(at)
    if outside := [edge for edge in edges if not 0 <= edge < 1]:
        raise EvalError(
            f"at= takes risks from 0 to below 1, not {listing(outside)}. For 20%, write 0.2."
        )
    needs = Needs(scores="decision_curve", probabilities="decision_curve")
    log = resolve_units(frame.collect_schema(), inputs, needs)
    build = partial(net_benefits, edges, level)
    return in_buckets(frame, log, edges, squared_weights(log), build, DECISION_CURVE.schema())
