"""The table of metrics per group and average, which several verbs present in their own way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Any, TypeVar

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._expressions.direct import Direct
from polars_eval._inputs.arguments import (
    ONE_CLASS,
    Average,
    Averaging,
    Inputs,
    Needs,
    lists_models,
    resolve_averages,
)
from polars_eval._inputs.checks import MANY_ROWS
from polars_eval._inputs.columns import Column, named
from polars_eval._inputs.labels import Label, kind_of
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Metric, needs_of
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._plans import join, nan_to_null, run
from polars_eval._results import GROUP_METRICS
from polars_eval._tables.counts import group_table
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading

_MANY_CLASSES = 30
Part = TypeVar("Part", Log, Reading)


@dataclass(frozen=True, eq=False)
class Measures:
    """What a verb is to measure.

    Attributes:
        are_defaults: Whether the user named no metric, and so has not said that it classifies.
        decides: Whether a verdict rests on them.
    """

    metrics: Sequence[Metric]
    averages: Sequence[Average]
    skip_undefined: bool = False
    are_defaults: bool = False
    decides: bool = False

    def needs(self, inputs: Inputs) -> Needs:
        return needs_of(self.metrics, self.averages, inputs.labels)

    def wanted(self, log: Log) -> Wanted:
        wanted = Wanted()
        for measures, part in self.parts(log):
            wanted |= Wanted(checks=(measures._require_meant,)).of(log, part)
            for kind, metrics in measures._by_kind():
                for metric in metrics.values():
                    metric.require_fit(part)
                wanted |= kind.wanted(part, metrics, self.averages).of(log, part)
        return wanted

    def checks(self, log: Log) -> Wanted:
        """What is `wanted` by a verb that computes the values from the rows itself."""
        self.wanted(log)  # for what the schema shows
        each = (Wanted(checks=(m._require_meant,)).of(log, part) for m, part in self.parts(log))
        return reduce(or_, each)

    def average(self, reading: Reading) -> pl.Expr:
        """The result's column, for a verb that takes only one."""
        [how] = self.settled(reading)
        return pl.lit(None if reading.log.classes is None else how.average, pl.String).alias(
            "average"
        )

    def parts(self, whole: Part) -> list[tuple["Measures", Part]]:
        """The metrics that count the same rows, each set with the log or reading of those rows."""
        shares: dict[Part, list[Metric]] = {}
        for metric in self.metrics:
            shares.setdefault(whole.part(metric.reads), []).append(metric)
        return [(replace(self, metrics=metrics), part) for part, metrics in shares.items()]

    def leading(self, log: Log) -> dict[str, pl.DataType]:
        """The columns that tell a group's rows apart."""
        if "none" in self.averages and log.classes is not None:
            return {"average": pl.String(), "label": log.classes.truth.dtype}
        return {"average": pl.String()}

    def columns(self, log: Log, also_taken: Sequence[str] = ()) -> dict[str, pl.DataType]:
        """The schema of `table` after the keys."""
        schema = self.leading(log) | GROUP_METRICS.schema()
        if taken := [m.name for m in self.metrics if m.name in (*schema, *also_taken)]:
            raise EvalError(
                f"The metric {listing(taken)} has the name of a result column. Rename it."
            )
        return schema | {metric.name: pl.Float64() for metric in self.metrics}

    def settled(self, reading: Reading) -> list[Averaging]:
        """Each average once, now that the labels say what "auto" is."""
        auto: Average = "macro" if reading.positive is None else "binary"
        averages = dict.fromkeys(
            auto if average == "auto" else average for average in self.averages
        )
        return [Averaging(average, self.skip_undefined) for average in averages]

    def table(self, reading: Reading) -> pl.DataFrame:
        """The result of `group_metrics`, with the keys still under their working names."""
        self.warn_of_averaged(reading)
        parts = [self._labelled(reading, how) for how in self.settled(reading)]
        result = parts[0] if len(parts) == 1 else pl.concat(parts)
        if len(parts) > 1 and reading.keys:
            result = result.sort(reading.keys, nulls_last=True, maintain_order=True)
        return run(result)

    def direct(self, log: Log) -> Direct:
        """What may give the row of `table` sooner, where the rows are few and in memory."""
        for metric in self.metrics:
            metric.require_fit(log.part(metric.reads))
        is_one = list(self.averages) in (["auto"], ["binary"])
        return Direct(log, {metric.name: metric.expression for metric in self.metrics if is_one})

    def values(self, reading: Reading, how: Averaging) -> tuple[pl.LazyFrame, list[pl.Expr]]:
        """A row per group, or per group and class, and each metric as an expression over it."""
        table = group_table(reading, how.average)
        values: dict[Metric, pl.Expr] = {}
        if not reading.log.has_truth and reading.log.classes is not None:
            table = table.with_columns(support=pl.lit(None, pl.Float64))
        for measures, part in self.parts(reading):
            if part is not reading:
                own, found = measures.values(part, how)
                keys = [*reading.keys, *["class"] * (how.average == "none")]
                slots = (v.alias(m.slot) for m, v in zip(measures.metrics, found, strict=True))
                table = join(table, own.select(*keys, *slots), keys)
                values |= {metric: pl.col(metric.slot) for metric in measures.metrics}
                continue
            for kind, metrics in measures._by_kind():
                table = kind.add_values(table, reading, metrics, how)
                for name, metric in metrics.items():
                    values[metric] = pl.when(pl.col("weight") > 0).then(nan_to_null(pl.col(name)))
        return table, [values[metric].alias(metric.name) for metric in self.metrics]

    def warn_of_averaged(self, reading: Reading) -> None:
        log, settled = reading.log, self.settled(reading)
        of_one_class = [m.name for m in self.metrics if m.per_class and not m.needs_truth]
        if of_one_class and not any(how.average in ONE_CLASS for how in settled):
            log.warn(
                f"{of_one_class[0]} is null under the {settled[0].average} average, since it is "
                "of one class",
                'Pass average="none" for a row per class. In a verb without that, such as monitor '
                "or compare, give the truth and the prediction as Booleans of one class.",
            )

    def _require_meant(self, reading: Reading) -> None:
        classes = reading.log.classes
        if classes is None or classes.multilabel or not reading.log.has_truth:
            return
        if self.are_defaults:
            require_no_regression(reading)
        if self.decides and "auto" in self.averages:
            require_positive(self.metrics, classes.truth, reading.classes, reading.positive)
        if any(how.average == "macro" for how in self.settled(reading)):
            require_few_invented(self.metrics, reading)

    def _by_kind(self) -> Iterator[tuple[type[Metric], Mapping[str, Metric]]]:
        kinds: dict[type[Metric], dict[str, Metric]] = {}
        for metric in self.metrics:
            kinds.setdefault(metric.kind, {})[f"value_{metric.slot}"] = metric
        return iter(kinds.items())

    def _labelled(self, reading: Reading, how: Averaging) -> pl.LazyFrame:
        table, values = self.values(reading, how)
        classes = reading.log.classes
        leading = [pl.lit(None if classes is None else how.average, pl.String).alias("average")]
        if classes is not None and "none" in self.averages:
            each = pl.lit(classes.series(reading.classes)).gather(pl.col("class"))
            label = each if how.average == "none" else pl.lit(None, classes.truth.dtype)
            leading.append(label.alias("label"))
        return table.select(*reading.keys, *leading, *map(named, GROUP_METRICS.columns), *values)


def resolve_measures(
    schema: pl.Schema,
    inputs: Inputs,
    metrics: IntoMetrics,
    average: Average | Sequence[Average],
    skip_undefined: bool,
    *,
    decides: bool = False,
) -> Measures:
    has_score, by_class = inputs.has_score(schema), inputs.labels is not None
    chosen = resolve_metrics(metrics, has_score=has_score, by_class=by_class)
    averages = resolve_averages(average, inputs.labels)
    return Measures(chosen, averages, skip_undefined, metrics is None, decides)


def resolve_call(metric: Metric, arguments: Mapping[str, Any]) -> tuple[Measures, Inputs, Needs]:
    """A metric that is called has one value, and is binary unless an average is given."""
    inputs = Inputs.among(arguments)
    given = arguments.get("average")
    averages = resolve_averages("auto" if given is None else given, inputs.labels)
    if len(averages) > 1 or averages[0] == "none":
        raise EvalError(
            f"A called metric gives one value, and average={given!r} asks for several. "
            "Use group_metrics, which gives a row for each."
        )
    if lists_models(inputs.pred, inputs.score):
        raise EvalError(
            "In an expression, pred= and score= take one column each. For several models use "
            "group_metrics, or call the metric once for each."
        )
    measures = Measures([metric], averages, arguments.get("skip_undefined", False))
    is_binary = averages == ["auto"] and not metric.overall
    return measures, inputs, measures.needs(inputs) | Needs(binary=is_binary)


def require_positive(
    metrics: Iterable[Metric], truth: Column, classes: Sequence[Label | None], positive: object
) -> None:
    """Averaged over two classes, the common one would hide how the rare one fares."""
    sided = [m.name for m in metrics if not (m.overall or m.is_symmetric)]
    if sided and positive is None and len(classes) == 2:
        raise EvalError(
            f"{sided[0]} depends on which class is positive, and the {truth} has "
            f"{listing(classes)}. Name it, as in positive={classes[0]!r}, or pass "
            'average="macro" for the mean of both.'
        )


def require_no_regression(reading: Reading) -> None:
    """Whole numbers that are mostly missed, but narrowly, are amounts. Bad classes miss widely."""
    log, classes = reading.log, reading.log.classes
    assert classes is not None
    is_open = (
        classes.order is None and log.decision == "given" and kind_of(classes.truth) == "number"
    )
    if not is_open or len(reading.classes) < _MANY_CLASSES:
        return
    numbers = pl.lit(pl.Series([*map(float, reading.classes), None]))  # type: ignore[arg-type]
    truth, pred, n = numbers.gather("truth"), numbers.gather("pred"), pl.col("n")
    wrong, mean = n * (truth != pred), (n * truth).sum() / n.sum()
    is_near = (n * (pred - truth) ** 2).sum() / wrong.sum() < (
        n * (truth - mean) ** 2
    ).sum() / n.sum() / 2
    if reading.cells.select(is_near & (2 * wrong.sum() > n.sum())).item():
        raise EvalError(
            f"The {classes.truth} and its prediction have {len(reading.classes):,} whole values, "
            'which lie near each other as amounts do. Pass metrics="regression" or a metric such '
            'as "mae". If they are classes, name the metrics that you want.'
        )


def require_few_invented(metrics: Iterable[Metric], reading: Reading) -> None:
    """Each label that is only ever predicted adds a class of no recall to a macro average."""
    classes, cells = reading.log.classes, reading.cells
    averaged = [m.name for m in metrics if "pred" in m.reads and not m.overall]
    assert classes is not None
    if not averaged or classes.order or classes.chosen or cells["n"].sum() < MANY_ROWS:
        return
    actual = [reading.classes[position] for position in cells["truth"].unique().sort()]
    if len(reading.classes) > 2 * len(actual):
        raise EvalError(
            f"The predictions have {len(reading.classes) - len(actual):,} labels that are never "
            f"true, against {len(actual):,} that are, and the macro average of {averaged[0]} would "
            f"count each as a class. Name the real ones, as in labels=[{listing(actual)}], or "
            "list them all in classes=."
        )
