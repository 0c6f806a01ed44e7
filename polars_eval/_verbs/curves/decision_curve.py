"""Whether acting on the scores does more good than treating everyone, or no one."""

from collections.abc import Iterable, Sequence
from functools import partial

import polars as pl

from polars_eval._errors import EvalError, check_fraction, listing
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._plans import join, over
from polars_eval._results import DECISION_CURVE
from polars_eval._verb import verb
from polars_eval._verbs.curves.buckets import every_bucket, in_buckets, resolve_at
from polars_eval._verbs.curves.net_benefit import Side, cluster_sums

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

    Returns:
        A row per threshold, rising: the keys, `threshold`, `net_benefit` with `lower` and `upper`,
        the net benefit of `treat_all`, and the model's lead over that, `diff`, with `diff_lower`
        and `diff_upper`.
    """
    inputs = Inputs.among(locals())
    check_fraction("level", level, example=0.95)
    edges = _PERCENTS if at is None else resolve_at(at)
    if outside := [edge for edge in edges if not 0 <= edge < 1]:
        raise EvalError(
            f"at= takes risks from 0 to below 1, not {listing(outside)}. For 20%, write 0.2."
        )
    needs = Needs(scores="decision_curve", probabilities="decision_curve")
    log = resolve_units(frame.collect_schema(), inputs, needs)
    amounts = {}
    for name, side in (("positive", pl.col("is_positive")), ("negative", ~pl.col("is_positive"))):
        amounts[f"{name}s"] = log.weighed(side)
        if log.has("importance"):
            amounts[f"{name}_squares"] = log.weighed(side * pl.col("importance").cast(pl.Float64))
    build = partial(_at_edges, edges, level)
    return in_buckets(frame, log, edges, amounts, build, DECISION_CURVE.schema())


def _at_edges(
    at: Sequence[float], level: float, buckets: pl.DataFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    if "positive_squares" not in buckets:
        buckets = buckets.with_columns(positive_squares="positives", negative_squares="negatives")
    buckets, is_clustered = buckets.filter(pl.col("weight") > 0), "cluster" in buckets
    amounts = pl.col("positives", "negatives", "positive_squares", "negative_squares")
    sums = buckets.lazy().group_by(*keys, "bucket").agg(amounts.sum())
    if is_clustered:
        sums = join(sums, cluster_sums(buckets, keys), [*keys, "bucket"])
    table = join(every_bucket(buckets, keys, at), sums, [*keys, "bucket"])
    table = table.with_columns(pl.exclude(*keys, "bucket", "threshold").fill_null(0))
    table = table.with_columns(total=over((pl.col("positives") + pl.col("negatives")).sum(), keys))
    treated, spared = (Side(is_treated, keys, is_clustered) for is_treated in (True, False))
    table = spared.add_benefit(treated.add_benefit(table, level), level)
    # Treating all is the benefit of both sides, so the model's lead is what it forgoes.
    return table.filter(pl.col("bucket") > 0, pl.col("total") > 0).select(
        *keys,
        "threshold",
        net_benefit="treated",
        lower="treated_lower",
        upper="treated_upper",
        treat_all=pl.col("treated") + pl.col("spared"),
        diff=_negated("spared"),
        diff_lower=_negated("spared_upper"),
        diff_upper=_negated("spared_lower"),
    )


def _negated(name: str) -> pl.Expr:
    return pl.when(pl.col(name) == 0).then(0.0).otherwise(-pl.col(name))  # never -0.0
