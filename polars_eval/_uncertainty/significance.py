"""The tests of a difference that need no resampling. Each gives the columns of `VERDICT`."""

import numpy as np
import polars as pl
from scipy.special import betainc, stdtr, stdtrit

from polars_eval._arrays import Array
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.confusion import error_rate
from polars_eval._plans import ratio
from polars_eval._resampling.design import Design
from polars_eval._resampling.influence import Influences
from polars_eval._resampling.units import fewest_units
from polars_eval._statistics import normal_quantile
from polars_eval._uncertainty.closed_forms import (
    PLACEMENT_SPREADS,
    binomial_variance,
    delong_variance,
)
from polars_eval._uncertainty.folds import t_quantile
from polars_eval._uncertainty.panel import Panel

VERDICT = ("lower", "upper", "statistic", "p_value")

# The textbook condition of the z test: so many rows, right and wrong, if the models are equal.
_FEWEST_EXPECTED = 5
_ROUNDING = 1e-12

_N, _DIFF, _VARIANCE = pl.col("n").cast(pl.Float64), pl.col("diff"), pl.col("variance")
_POSITIVES, _NEGATIVES = pl.col("positives"), pl.col("negatives")


def mcnemar(panel: Panel, metric: Metric, level: float) -> pl.DataFrame:
    """The exact p-value, the uncorrected chi-square, and Bonett and Price's interval."""
    hits = {model: _counts_for(metric, panel, side) for model, side in panel.sides.items()}
    rows, only_a, only_b = _unweighted(panel), pl.col("only_a"), pl.col("only_b")
    sums = [
        (rows.total, rows.sum(hits[a] & ~hits[b]), rows.sum(hits[b] & ~hits[a]))
        for a, b in panel.pairs
    ]
    table = pl.DataFrame(np.hstack(sums), ["n", "only_a", "only_b"], orient="col")
    table = table.select(pl.when(_N > 0).then(pl.all()))
    fewer, more = table.select(
        fewer=pl.min_horizontal(only_a, only_b), more=pl.max_horizontal(only_a, only_b)
    )
    as_few = pl.Series(betainc(more.to_numpy(), fewer.to_numpy() + 1, 0.5), nan_to_null=True)
    centre = (only_a - only_b) / (_N + 2)
    variance = ((only_a + only_b + 2) / (_N + 2) - centre**2) / (_N + 2)
    even = only_a == only_b
    return table.select(
        *_ends(centre, normal_quantile(level) * variance.sqrt()),
        statistic=pl.when(even).then(0.0).otherwise((only_a - only_b) ** 2 / (only_a + only_b)),
        p_value=pl.when(even).then(1.0).otherwise((2 * pl.lit(as_few)).clip(upper_bound=1)),
    )


def _counts_for(metric: Metric, panel: Panel, side: pl.DataFrame) -> Array:
    actual, predicted = side["actual"], side["predicted"]
    if panel.evaluator.how.average == "binary":
        positive = panel.evaluator.reading.positive
        actual, predicted = actual == positive, predicted == positive
    return (actual != predicted if metric is error_rate else actual == predicted).to_numpy()


def _unweighted(panel: Panel) -> Design:
    return Design(panel.sides[panel.models[0]].select("group", "n"), panel.n_groups)


@np.errstate(all="ignore")
def influence_test(panel: Panel, metric: Metric, level: float) -> pl.DataFrame:
    """The paired t test of what each row or cluster adds to either model's estimate."""
    design = Design(panel.sides[panel.models[0]], panel.n_groups)
    rows = {model: Influences(panel.evaluator, design, side) for model, side in panel.sides.items()}
    pulls = {model: design.influence(own.of(metric)) for model, own in rows.items()}
    unseen = {model: own.unseen(metric) for model, own in rows.items()}
    spreads = [design.spread(pulls[a] - pulls[b]) for a, b in panel.pairs]
    variance, degrees = np.hstack([(spread.variance, spread.degrees) for spread in spreads])
    a, b, diff = panel.estimates(metric).to_numpy().T
    # A lead that is the same on every row says nothing about how far it could be off.
    is_flat = np.sqrt(variance) <= _ROUNDING * np.maximum(np.abs(a), np.abs(b))
    variance += np.hstack([unseen[a] + unseen[b] for a, b in panel.pairs])
    error = np.where(is_flat, np.nan, np.sqrt(variance))
    margin, width = stdtrit(degrees, (1 + level) / 2) * error, np.ptp(metric.range or (0, np.inf))
    p_value = np.where(diff == 0, 1, 2 * stdtr(degrees, -np.abs(diff / error)))
    ends = np.array([diff - margin, diff + margin]).clip(-width, width)
    return pl.DataFrame(dict(zip(VERDICT, [*ends, diff / error, p_value], strict=True))).fill_nan(
        None
    )


def z_test(panel: Panel, metric: Metric, level: float) -> pl.DataFrame:
    """Two independent proportions, each with its own variance."""
    sizes = [panel.per_group(side, n=_N.sum()).to_series() for side in panel.sides.values()]
    n_a, n_b, smaller = pl.col("n_a"), pl.col("n_b"), pl.min_horizontal("n_a", "n_b")
    pooled = (pl.col("a") * n_a + pl.col("b") * n_b) / (n_a + n_b)
    expected = smaller * pl.min_horizontal(pooled, 1 - pooled)
    table = (
        panel.estimates(metric)
        .with_columns(n_a=sizes[0], n_b=sizes[1])
        .with_columns(
            variance=binomial_variance(pl.col("a"), n_a) + binomial_variance(pl.col("b"), n_b),
            fewest=pl.when(expected.round(6) >= _FEWEST_EXPECTED).then(smaller),
        )
    )
    return _wald_test(table, level)


def delong(panel: Panel, metric: Metric, level: float) -> pl.DataFrame:
    table = _paired_variance(panel) if panel.paired else _unpaired_variance(panel)
    return _wald_test(table.with_columns(diff=panel.estimates(metric)["diff"]), level)


def _class_sizes(panel: Panel) -> dict[str, pl.Expr]:
    is_positive = pl.col("actual") == panel.evaluator.reading.positive
    return {"positives": (_N * is_positive).sum(), "negatives": (_N * ~is_positive).sum()}


@np.errstate(all="ignore")
def _paired_variance(panel: Panel) -> pl.DataFrame:
    log, is_positive = panel.evaluator.log, pl.col("actual") == panel.evaluator.reading.positive
    rank = log.positive_score.rank("average")
    # A row's rank among all, less that in its own class, is how many of the others it outscores.
    count = rank.over("group") - rank.over("group", is_positive)
    outscored = {m: side.select(count).to_series().to_numpy() for m, side in panel.sides.items()}
    rows = _unweighted(panel)
    side = panel.sides[panel.models[0]].select(is_positive).to_series().to_numpy()
    sizes, place = rows.sums_by(side, 2), 2 * rows.group + side

    def variance(gap: Array) -> Array:
        centred = gap - (rows.sums_by(side, 2, gap) / sizes).ravel().take(place)
        within = rows.sums_by(side, 2, centred**2) / (sizes - 1)
        return np.asarray((within / sizes / sizes[:, ::-1] ** 2).sum(axis=1))

    found = [(variance(outscored[a] - outscored[b]), sizes.min(axis=1)) for a, b in panel.pairs]
    return pl.DataFrame(np.hstack(found), ["variance", "fewest"], orient="col").fill_nan(None)


def _unpaired_variance(panel: Panel) -> pl.DataFrame:
    """With Welch's degrees of freedom, as in pROC."""
    a, b = (
        panel.measure(side, PLACEMENT_SPREADS)
        .hstack(panel.per_group(side, **_class_sizes(panel)))
        .select(
            variance=delong_variance(),
            share=delong_variance() ** 2 / (_POSITIVES + _NEGATIVES - 1),
            fewest=pl.min_horizontal(_POSITIVES, _NEGATIVES),
        )
        for side in panel.sides.values()
    )
    is_blind = panel.smaller_is_flat(a["variance"] == 0, b["variance"] == 0)
    return (a + b).select(
        _VARIANCE,
        degrees=ratio(_VARIANCE**2, pl.col("share")),
        fewest=pl.when(~is_blind).then(pl.min_horizontal(a["fewest"], b["fewest"])),
    )


def _wald_test(table: pl.DataFrame, level: float) -> pl.DataFrame:
    """From `diff`, `variance`, the `fewest` units behind it and, for a t test, `degrees`."""
    degrees = table.get_column("degrees", default=pl.repeat(float("inf"), len(table), eager=True))
    error = pl.when(_VARIANCE > 0, pl.col("fewest") >= fewest_units(level)).then(_VARIANCE.sqrt())
    table = table.with_columns(
        *_ends(_DIFF, error * t_quantile(level, degrees)), statistic=_DIFF / error
    )
    p_value = 2 * stdtr(degrees.to_numpy(), -table["statistic"].abs().to_numpy())
    # Models that are equal on every row are no evidence of a difference, though the test is 0/0.
    never_differ = (_DIFF == 0) & (_VARIANCE == 0)
    return table.with_columns(
        p_value=pl.when(never_differ).then(1.0).otherwise(pl.Series(p_value, nan_to_null=True))
    ).select(VERDICT)


def _ends(centre: pl.Expr, margin: pl.Expr) -> list[pl.Expr]:
    return [
        (centre - margin).clip(-1, 1).alias("lower"),
        (centre + margin).clip(-1, 1).alias("upper"),
    ]
