"""A release gate: whether the evidence shows that a model meets each rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from polars_eval._engine.measures import resolve_measures
from polars_eval._errors import EvalError, check_option
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Unanswered
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._kinds.metric import Metric
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import resolve_with
from polars_eval._results import CHECK
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.baselines import against_baseline, pairing_id, require_baseline
from polars_eval._uncertainty.bounds import Intervals
from polars_eval._uncertainty.compare import OneAverage
from polars_eval._uncertainty.differences import Differences
from polars_eval._uncertainty.matching import IntoIds
from polars_eval._uncertainty.rules import IntoRules, Rule, resolve_rules
from polars_eval._verb import verb

_EVIDENCE = ("metric", "estimate", "lower", "upper", "n", "n_missing")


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
    id: IntoIds | None = None,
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
        id: With paired models in rows, what names the same row for each. Default: `row`.
        average: "auto", "binary", "micro", "macro", "weighted" or "samples".
        level: The confidence level of the two-sided interval.
        n_resamples: How many resamples a bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per group and rule: the keys, `metric`, `rule`, `limit`, `estimate`, `lower`, `upper`,
        `n`, `status` ("pass", "fail" or "undecided") and `passed`, which is never null. Under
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
    measures = resolve_measures(schema, inputs, metrics, average, skip_undefined)
    pairs_rows = paired and baseline is not None
    row = pairing_id(schema, inputs, id, may_be_unpaired=True) if pairs_rows else None
    extra = {"cluster": cluster, "id": row}
    single_rows = "A paired test" if pairs_rows else None if cluster is None else "cluster="
    log = resolve_with(schema, inputs, measures.needs(inputs), extra, single_rows=single_rows)
    if baseline is not None:
        require_baseline(log, baseline)
    gate = _Gate(
        rules,
        baseline,
        Intervals(measures, settings),
        Differences(replace(measures, metrics=relative), settings, paired=paired),
    )
    result_schema = log.keys.schema | CHECK.schema()
    return log.keys.restore(read(frame, log, gate.table, gate.wanted(log), schema=result_schema))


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
    rules: Sequence[Rule]
    baseline: str | None
    intervals: Intervals
    differences: Differences

    def wanted(self, log: Log) -> Wanted:
        wanted = self.intervals.wanted(log)
        return wanted if self.baseline is None else self.differences.wanted(log) | wanted

    def table(self, reading: Reading) -> pl.DataFrame:
        keys, own = reading.keys, self.intervals.table(reading)
        relative = own if self.baseline is None else self._against(reading, self.baseline)
        parts = []
        for rule in self.rules:
            rows = (relative if rule.is_relative else own).select(*keys, *_EVIDENCE)
            rows = rows.filter(metric=rule.metric.name)
            parts.append(
                (rows if len(rows) else rows.clear(1)).with_columns(
                    pl.col("n", "n_missing").fill_null(0),
                    metric=pl.lit(rule.metric.name),
                    rule=pl.lit(rule.kind),
                    limit=rule.limit,
                    status=rule.status(),
                )
            )
        result = pl.concat(parts).with_columns(passed=pl.col("status") == "pass")
        _warn_of_missing(reading.log, result)
        result = result.sort(keys, nulls_last=True, maintain_order=True) if keys else result
        return result.select(*keys, *CHECK.columns)

    def _against(self, reading: Reading, baseline: str) -> pl.DataFrame:
        """Where the model or the baseline has no rows, the evidence is null."""
        pairs = against_baseline(reading, baseline)
        found = self.differences.table(reading, pairs.select("a", "b").drop_nulls())
        names = pl.DataFrame({"metric": [m.name for m in self.differences.measures.metrics]})
        return (
            pairs.join(names, how="cross")
            .join(found, on=["a", "b", "metric"], how="left")
            .rename({"diff": "estimate"})
        )


def _warn_of_missing(log: Log, result: pl.DataFrame) -> None:
    """A model that gives no answer on the hard rows looks good on the others."""
    if len(doubtful := result.filter("passed", pl.col("n_missing") > pl.col("n"))):
        metric, n, n_missing = doubtful.select("metric", "n", "n_missing").row(0)
        log.warn(
            f"The rule on {metric} passed on {n:,} rows, while {n_missing:,} were left out for a "
            "null or for lack of a partner",
            "If those are rightly missing, filter them out first.",
        )
