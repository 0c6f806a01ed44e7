"""A release gate: whether the evidence shows that a model meets each rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from polars_eval._errors import EvalError, check_option, check_share
from polars_eval._inference.differences import Differences
from polars_eval._inference.intervals import Intervals
from polars_eval._inference.methods import Settings
from polars_eval._inference.models import Models, require_id, require_models
from polars_eval._inputs.arguments import (
    TRUTH,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import resolve_measures
from polars_eval._metrics.metric import Metric
from polars_eval._plans import over, run
from polars_eval._results import CHECK
from polars_eval._tables.counts import COUNT_COLUMNS, group_table
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.compare.compare import OneAverage
from polars_eval._verbs.compare.rules import GateRule, IntoRules, resolve_rules

_EVIDENCE = ("estimate", "lower", "upper", "n", "n_missing", "is_whole")


@verb
def check(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    at_least: IntoRules = None,
    at_most: IntoRules = None,
    baseline: str | None = None,
    no_worse_than: IntoRules = None,
    paired: bool = True,
    id: IntoKeys = None,
    min_answered: float = 0.99,
    min_labelled: float = 0.9,
    average: OneAverage = "auto",
    labels: IntoClasses = None,
    level: float = 0.95,
    cluster: IntoKeys = None,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    progress: bool = True,
) -> pl.LazyFrame:
    """Judge models against rules, as a gate before a release: `assert result["passed"].all()`.

    A rule passes only if its whole confidence interval meets it. Too little evidence, or none,
    leaves it undecided, which does not pass. The intervals are those of `intervals` and `compare`.

    Args:
        at_least: Metrics mapped to the least value that each model must have: `{"recall": 0.8}`.
        at_most: Likewise, to the most.
        baseline: The model that `no_worse_than` judges the others against.
        no_worse_than: Metrics mapped to how much worse than the baseline a model may be, in the
            metric's own direction: `{"roc_auc": 0.005, "log_loss": 0.01}`.
        paired: False if each model was scored on rows of its own.
        id: What names an item, by which models in rows are paired. Default: `row`.
        min_answered: A rule is undecided where a smaller share of the group's rows, of their
            weight or of either of two classes has the model's answer. A model that skips the hard
            rows looks good on the others.
        min_labelled: Likewise, where a smaller share has a truth.
        average: "auto", "binary", "micro", "macro", "weighted" or "samples".
        level: The confidence level of the two-sided interval.
        n_resamples: How many resamples a bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per group and rule: the keys, `average`, `metric`, `rule`, `limit`, `estimate`,
        `lower`, `upper`, `n`, `n_missing`, `status` ("pass", "fail" or "undecided") and `passed`,
        which is never null. Under
        `no_worse_than`, `estimate` is the model's metric less the baseline's, and `limit` is the
        margin with its sign. A rule that no group has rows for gets one row with null keys.
    """
    check_option("average", average, get_args(OneAverage))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    rules = resolve_rules(at_least=at_least, at_most=at_most, no_worse_than=no_worse_than)
    relative = list(dict.fromkeys(rule.metric for rule in rules if rule.is_relative))
    _require_both_or_neither(baseline, relative)
    metrics = [rule.metric for rule in rules]
    check_share("min_answered", min_answered, example=0.99)
    check_share("min_labelled", min_labelled, example=0.9)
    measures = resolve_measures(schema, inputs, metrics, average, skip_undefined, decides=True)
    counted = Needs(
        parts=frozenset(own for m in metrics for own in (m.reads - TRUTH, m.reads & TRUTH))
    )
    log = resolve_units(schema, inputs, measures.needs(inputs) | counted)
    if baseline is not None:
        require_models(log, baseline)
        if paired:
            require_id(log)
    gate = _Gate(
        rules,
        baseline,
        Intervals(measures, settings),
        Differences(replace(measures, metrics=relative), settings, paired=paired),
        min_answered,
        min_labelled,
    )
    columns = log.keys.schema | {"average": pl.String()} | CHECK.schema()
    return log.keys.restore(read(frame, log, gate.table, gate.wanted, schema=columns))


def _require_both_or_neither(baseline: str | None, relative: Sequence[Metric]) -> None:
    if relative and baseline is None:
        raise EvalError("no_worse_than= needs the model to be no worse than. Name it in baseline=.")
    if baseline is not None and not relative:
        raise EvalError(
            f"No rule uses baseline={baseline!r}. Say how much worse the other models may be, as "
            'in no_worse_than={"roc_auc": 0.005}, or leave it out.'
        )


@dataclass(frozen=True, eq=False)
class _Gate:
    rules: Sequence[GateRule]
    baseline: str | None
    intervals: Intervals
    differences: Differences
    min_answered: float
    min_labelled: float

    def wanted(self, log: Log) -> Wanted:
        wanted = self.intervals.wanted(log)
        if log.has_truth and not log.multilabel:  # for the classes of the unanswered rows
            wanted |= Wanted().of(log, log.part(TRUTH))
        return wanted if self.baseline is None else self.differences.wanted(log) | wanted

    def table(self, reading: Reading) -> pl.DataFrame:
        keys, own = reading.keys, self.intervals.table(reading)
        relative = None if self.baseline is None else self._against(reading, self.baseline)
        parts = []
        for rule in self.rules:
            shares = self._shares(reading, rule.metric)
            if relative is not None and rule.is_relative:
                rows = self._of_both(relative.filter(metric=rule.metric.name), shares)
            else:
                rows = own.filter(metric=rule.metric.name).hstack(shares)
            rows = rows.select(*keys, *_EVIDENCE)
            parts.append(
                (rows if len(rows) else rows.clear(1)).with_columns(
                    pl.col("n", "n_missing").fill_null(0),
                    self.intervals.measures.average(reading),
                    metric=pl.lit(rule.metric.name),
                    rule=pl.lit(rule.kind),
                    limit=rule.limit,
                    status=rule.status(),
                )
            )
        result = pl.concat(parts).with_columns(passed=pl.col("status") == "pass")
        result = result.sort(keys, nulls_last=True, maintain_order=True) if keys else result
        return result.select(*keys, "average", *CHECK.columns)

    def _shares(self, reading: Reading, metric: Metric) -> pl.DataFrame:
        """For each group, its labelled rows' `weight`, and whether its evidence `is_whole`."""
        answered, labelled = (reading.part(r) for r in (metric.reads - TRUTH, metric.reads & TRUTH))
        size = reading.groups["n"] + reading.groups["n_missing"]
        # Few rows may be most of a class, or of the weight.
        parts = [answered.groups["n"], *_weights(reading.part(metric.reads), metric)]
        enough = [labelled.groups["n"] / size >= self.min_labelled]
        for part, whole in zip(parts, [size, *_weights(labelled, metric)], strict=True):
            share = pl.lit((part / whole).fill_nan(1))
            if reading.log.side_by_side and not reading.log.source.is_shared:
                of_all = over(share.sum(), reading.keys[1:])  # at most 1 if they share no row
                share = pl.when(of_all <= 1 + 1e-9).then(of_all).otherwise(share)
            enough.append(
                reading.groups.with_columns(share=share)["share"] >= self.min_answered - 1e-9
            )
        return pl.select(labelled.groups["weight"], is_whole=pl.all_horizontal(enough))

    def _against(self, reading: Reading, baseline: str) -> pl.DataFrame | None:
        """Where the model or the baseline has no rows, the evidence is null."""
        models = Models(reading)
        pairs = models.pairs(baseline, len(self.differences.measures.metrics))
        return self.differences.table(models, pairs).rename({"diff": "estimate"}) if pairs else None

    def _of_both(self, rows: pl.DataFrame, shares: pl.DataFrame) -> pl.DataFrame:
        """A row that only the baseline has is one that a paired model did not answer."""
        shares = pl.concat([shares, shares.clear(1)])  # the last is for no rows
        a, b = shares[rows["a"]], shares[rows["b"]]
        is_whole = a["is_whole"] & b["is_whole"]
        if self.differences.paired:
            is_whole &= rows["weight_b"] / b["weight"] >= self.min_answered - 1e-9
        return rows.with_columns(is_whole=is_whole)


def _weights(reading: Reading, metric: Metric) -> list[pl.Series]:
    """Each group's weight, or in a binary question that of either class."""
    if reading.positive is None or reading.log.multilabel or not metric.needs_truth:
        return [reading.groups["weight"]]
    c = COUNT_COLUMNS
    return run(
        group_table(reading, "binary").select(c.tp + c.fn, c.fp + c.tn).fill_null(0)
    ).get_columns()
