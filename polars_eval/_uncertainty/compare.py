"""Significance tests between models, on the rows of a prediction log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._engine.measures import Measures, resolve_measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._errors import EvalError, check_option, check_size
from polars_eval._inputs.arguments import (
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
    lists_models,
)
from polars_eval._inputs.columns import IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys, Keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import run
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import resolve_with, with_group
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.differences import Differences
from polars_eval._uncertainty.matching import (
    IntoIds,
    Stacked,
    from_columns,
    id_inputs,
    id_or_row,
    merged,
    outcome_columns,
)
from polars_eval._uncertainty.methods import no_clusters, require_closed_test
from polars_eval._uncertainty.pairings import COMPARISON, holm, model_names, pair_up
from polars_eval._verb import verb

RowTest: TypeAlias = Literal["auto", "mcnemar", "delong", "z", "bootstrap"]
OneAverage: TypeAlias = Literal["auto", "binary", "micro", "macro", "weighted", "samples"]

_TESTS = ("mcnemar", "delong", "z")


@verb
def compare(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metric: IntoMetrics = None,
    average: OneAverage = "auto",
    labels: IntoClasses = None,
    method: RowTest = "auto",
    baseline: str | None = None,
    model: IntoColumn | None = None,
    id: IntoIds | None = None,
    paired: bool = True,
    cluster: IntoKeys = None,
    level: float = 0.95,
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
    """Test whether fitted models differ in a metric, on the rows that both were scored on.

    Models are columns, as in `pred=["a", "b"]`, or rows told apart by `model`. Their rows are held
    in memory, except for a label metric of models in columns.

    Args:
        metric: One metric, or a list. Default: accuracy where there is a predicted class or a
            threshold (f1 with `labels`), else roc_auc.
        average: "auto", "binary", "micro", "macro", "weighted" or "samples".
        method: "mcnemar" (exact; paired) and "z" (unpaired) are for accuracy and error_rate,
            "delong" for the AUC of one class, and "bootstrap" for any metric. Paired, "auto" is
            "mcnemar" or "delong" where they fit, else a t test of each row's influence on the
            difference, and "bootstrap" for a metric that has none; it widens the interval where
            errors are few. Unpaired, it joins the two models' default intervals.
        baseline: Compare each model with this one, instead of every pair.
        model: The column that names each row's model. Default: `model`.
        id: What names the same row for every model: a column, or a list. Default: `row`.
        paired: False if each model was scored on rows of its own.
        n_resamples: How many resamples the bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per metric and pair: the keys, `metric`, `model_a`, `model_b`, `diff` (a - b),
        `lower`, `upper`, `statistic`, the two-sided `p_value`, `p_adjusted` (Holm's, over the pairs
        of one group and metric), `method`, and the rows that both have in full (`n`) or not
        (`n_missing`). Unpaired, those count both models' rows.
    """
    check_option("method", method, get_args(RowTest))
    check_option("average", average, get_args(OneAverage))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    if cluster is not None and method in _TESTS:
        raise no_clusters(method)
    inputs = Inputs.among(locals())
    schema = frame.collect_schema()
    metric = _default_metric(schema, inputs, method) if metric is None else metric
    measures = resolve_measures(schema, inputs, metric, average, skip_undefined)
    for chosen in measures.metrics if method in _TESTS else []:
        [asked] = measures.averages
        require_closed_test(method, chosen, "binary" if asked == "auto" else asked, paired=paired)
    model, ids = _model_and_id(schema, inputs, model, id, paired=paired)
    resolve = partial(
        resolve_with,
        schema,
        needs=measures.needs(inputs),
        extra={"model": model, **ids, "cluster": cluster},
        single_rows="A paired test" if paired else None if cluster is None else "cluster=",
    )
    log = resolve(inputs)
    measures.wanted(log)  # for its checks
    keys, stacked = Keys(log.keys.columns[log.side_by_side :]), None
    if model is None:
        pair_up(_names(log), baseline)  # likewise
    else:
        names = [resolve_column(schema, "id", column).name for column in ids.values()]
        stacked = Stacked(keys, resolve_column(schema, "model", model), names)
    request = _Request(keys, stacked, measures, baseline, settings)
    step: Callable[[Reading], pl.DataFrame]
    if paired or method != "auto":
        are_labels = log.classes is not None and outcome_columns(log) == ["pred"]
        are_few = are_labels and not (log.parts or ids)
        rows = merged(partial(request.rows, log))
        wanted = Wanted(joint={"rows": rows}) if are_few else Wanted(rows=True)
        step = partial(request.on_rows, method, paired)
    else:
        if stacked is not None:  # each model is a group with an interval of its own
            outer = [by] if isinstance(by, str | pl.Expr) else by or []
            log = resolve(replace(inputs, by=[*outer, stacked.model.expr.alias(" model")]))
        wanted, step = request.differences.wanted(log), request.on_groups
    return keys.restore(read(frame, log, step, wanted, schema=keys.schema | COMPARISON))


def _default_metric(schema: pl.Schema, inputs: Inputs, method: RowTest) -> str:
    if method in _TESTS:
        return "roc_auc" if method == "delong" else "accuracy"
    has_labels = inputs.pred is not None or inputs.threshold is not None
    if has_labels or (inputs.score is None and "y_pred" in schema):
        return "accuracy" if inputs.labels is None else "f1"
    return "roc_auc"


def _model_and_id(
    schema: pl.Schema,
    inputs: Inputs,
    model: IntoColumn | None,
    id: IntoIds | None,
    *,
    paired: bool,
) -> tuple[IntoColumn | None, dict[str, IntoColumn]]:
    """With the defaults filled in. Neither is used for models in columns, nor `id` unpaired."""
    if lists_models(inputs.pred, inputs.score):
        if model is not None or id is not None:
            raise EvalError(
                "model= and id= are for models in rows, but pred= or score= lists models in "
                "columns. Leave out the one or the other."
            )
        return None, {}
    if model is None and "model" not in schema:
        raise EvalError(
            'A comparison needs two or more models. List their columns, as in pred=["a", "b"] or '
            'score=["a", "b"], or name the column that tells their rows apart in model=.'
        )
    if not paired and id is not None:
        for column in id_inputs(id).values():
            resolve_column(schema, "id", column)  # unused, but a wrong name is still a mistake
    ids = id_inputs(id_or_row(schema, id, may_be_unpaired=True)) if paired else {}
    return "model" if model is None else model, ids


def _names(log: Log) -> list[str]:
    return [str(model.name) for model in log.models]


@dataclass(frozen=True, eq=False)
class _Request:
    keys: Keys
    stacked: Stacked | None
    measures: Measures
    baseline: str | None
    settings: Settings

    @property
    def differences(self) -> Differences:
        return Differences(self.measures, self.settings, paired=False)

    def rows(self, log: Log, source: pl.LazyFrame) -> pl.LazyFrame:
        return from_columns(log, source) if self.stacked is None else self.stacked.rows(log, source)

    def on_rows(self, method: RowTest, paired: bool, whole: Reading) -> pl.DataFrame:
        from polars_eval._uncertainty.row_tests import judge_pairs

        self.measures.warn_of_averaged(whole)
        groups, parts = self._groups(whole, whole.log.row_keys), []
        for measures, reading in self.measures.parts(whole):
            log, source = reading.log, reading.source
            rows = reading.joint["rows"] if source is None else run(self.rows(log, source))
            matched, models = with_group(rows, groups), self._models(log, rows, "model")
            if not (pairs := self._pairs(models, groups)):
                return pl.DataFrame(schema=self.keys.schema | COMPARISON)
            matched = matched if self.stacked is None else self.stacked.match(log, matched)
            evaluator = Evaluator(reading, *measures.settled(reading))
            found = judge_pairs(
                evaluator,
                measures.metrics,
                matched,
                max(len(groups), 1),
                pairs,
                paired=paired,
                method=method,
                settings=self.settings,
            )
            parts.append(found)
        return self._result(pl.concat(parts), groups, models, pairs)

    def on_groups(self, reading: Reading) -> pl.DataFrame:
        *keys, model = reading.keys if self.stacked else (*reading.keys[1:], reading.keys[0])
        groups, names = self._groups(reading, keys), reading.groups[model]
        models = self._models(reading.log, reading.groups, model)
        if not (pairs := self._pairs(models, groups)):
            return pl.DataFrame(schema=self.keys.schema | COMPARISON)
        places = with_group(reading.groups, groups).select("group", model=names.rank("dense") - 1)
        cases = pl.DataFrame(pairs, dict.fromkeys("ij", pl.UInt32), orient="row")
        cases = places.select("group").unique().join(cases.with_row_index("pair"), how="cross")
        for side, number in ("ai", "bj"):
            own = places.rename({"model": number}).with_row_index(side)
            cases = cases.join(own, on=["group", number], how="left")
        found = self.differences.table(reading, cases)
        each = cases.select(
            pl.col("group", "pair")
            .repeat_by(len(self.measures.metrics))
            .explode(empty_as_null=False)
        )
        return self._result(found.hstack(each), groups, models, pairs)

    def _models(self, log: Log, table: pl.DataFrame, column: str) -> list[str]:
        if self.stacked is None:
            return _names(log)
        return model_names(self.stacked.model, table[column]).cast(pl.String).to_list()

    def _groups(self, reading: Reading, keys: Sequence[str]) -> pl.DataFrame:
        """Whatever the model. Without keys, the frame has no columns."""
        groups = reading.groups.select(keys)
        return groups.unique(maintain_order=True) if keys else groups

    def _pairs(self, models: Sequence[str], groups: pl.DataFrame) -> list[tuple[int, int]]:
        count = len(models) * (len(models) - 1) // 2 if self.baseline is None else len(models)
        check_size(
            count * max(len(groups), 1) * len(self.measures.metrics),
            f"{count:,} pairs of models for each group and metric",
            "Pass baseline= to compare each model with one, or use fewer keys or models.",
        )
        number = {name: index for index, name in enumerate(models)}
        pairs = [(number[a], number[b]) for a, b in pair_up(models, self.baseline)]
        return [] if groups.width and groups.is_empty() else pairs

    def _result(
        self,
        found: pl.DataFrame,
        groups: pl.DataFrame,
        models: Sequence[str],
        pairs: Sequence[tuple[int, int]],
    ) -> pl.DataFrame:
        metrics = pl.Enum([metric.name for metric in self.measures.metrics])
        found = found.sort("group", pl.col("metric").cast(metrics), "pair")
        names = [(models[a], models[b]) for a, b in pairs]
        named = pl.DataFrame(names, ["model_a", "model_b"], orient="row")[found["pair"]]
        keys = (
            key[found["group"]].alias(id_) for key, id_ in zip(groups, self.keys.ids, strict=True)
        )
        adjusted = holm(pl.col("p_value"), ["group", "metric"])
        return found.with_columns(*keys, *named, p_adjusted=adjusted).select(
            *self.keys.ids, *COMPARISON
        )
