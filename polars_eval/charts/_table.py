"""A result read for drawing: its keys told from its values, under names that Vega can read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from math import inf

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._metrics.metric import BUILT_IN, Metric
from polars_eval._metrics.registry import IntoMetrics, metric_named
from polars_eval._plans import join
from polars_eval._results import COUNTS, RESULTS, Result
from polars_eval._verb import Frame, to_lazy
from polars_eval._verbs.curves.costs import COST_COLUMNS
from polars_eval.charts._text import distinct, readable

NULL = "(null)"
MOST_ROWS = 5_000  # Altair's default limit

_ALIASES = {alias: metric.name for metric in BUILT_IN.values() for alias in metric.aliases}
_NOT_NUMBERS = {"truth", "pred", "metric", "method", "model", "model_a", "model_b", "start", "end"}
_NOT_NUMBERS |= {"segment", "filter", "rule", "status", "baseline", "reason", "part", "feature"}


class CrowdedError(EvalError):
    """More than a chart can show legibly."""


def check_room(count: int, most: int, what: str, advice: str = "Filter the result first") -> None:
    if count > most:
        raise CrowdedError(f"The chart would have {count:,} {what}, and {most:,} fit. {advice}.")


@dataclass(frozen=True)
class Key:
    """A key: the user's name for it, and the Enum column that holds its values as text."""

    name: str
    field: str
    values: tuple[str, ...]

    @property
    def title(self) -> str:
        return readable(self.name)


@dataclass(frozen=True, eq=False)
class Table:
    """A result's rows.

    Attributes:
        rows: The verb's own columns, each key's field, and `group`, which numbers the groups.
        keys: The keys that have several values.
        fixed: The keys that have one.
        metrics: The column of `rows` that holds each metric, where there is a column per metric.
    """

    rows: pl.DataFrame
    keys: tuple[Key, ...]
    fixed: tuple[Key, ...]
    metrics: dict[str, str]

    def with_rows(self, rows: pl.DataFrame) -> "Table":
        return replace(self, rows=rows)

    def renamed(self, **names: str) -> "Table":
        return self.with_rows(self.rows.rename(names))

    def showing(self, keys: Sequence[Key]) -> "Table":
        """With these keys among the marks and not in the subtitle, though they have one value."""
        fixed = tuple(key for key in self.fixed if key not in keys)
        return replace(self, keys=(*self.keys, *(k for k in self.fixed if k in keys)), fixed=fixed)

    def keys_named(self, *names: str) -> list[Key]:
        return [key for key in (*self.keys, *self.fixed) if key.name in names]

    def with_key(self, name: str, values: Sequence[str], texts: Sequence[str]) -> "Table":
        """Make a key of the verb's own text column `name`, showing `values` as `texts`."""
        key = Key(name, name, tuple(distinct(texts)))
        shown = pl.col(name).replace_strict(values, key.values, return_dtype=pl.Enum(key.values))
        table = replace(self, rows=self.rows.with_columns(shown), fixed=(*self.fixed, key))
        return table.showing([key] if len(values) > 1 else [])

    def with_metric_key(self) -> "Table":
        names = self.rows["metric"].unique(maintain_order=True).to_list()
        table = self.with_key("metric", names, [readable(str(name)) for name in names])
        if all(map(is_overall, names)):
            # "Macro average" over accuracy alone would read as balanced accuracy.
            return replace(table, fixed=tuple(k for k in table.fixed if k.name != "average"))
        return table

    def choose(self, metrics: IntoMetrics, default: Sequence[str] = ()) -> list[str]:
        """The names of the metrics asked for, which the result must have."""
        known = list(self.metrics or self.rows["metric"].unique(maintain_order=True))
        if metrics is None:
            return list(default or known)
        items = [metrics] if isinstance(metrics, str | Metric) else list(metrics)
        if not items:
            raise EvalError("metrics= is empty. Name at least one, or leave it out for all.")
        names = [str(getattr(item, "name", item)) for item in items]
        names = [name if name in known else _ALIASES.get(name, name) for name in names]
        for name in names:
            if name not in known:
                raise EvalError(f"The result has no metric {name!r}. {suggestion(name, known)}")
        return list(dict.fromkeys(names))

    def only(self, metrics: IntoMetrics) -> "Table":
        """Where the metrics are rows: those asked for, in that order."""
        parts = (self.rows.filter(metric=name) for name in self.choose(metrics))
        return self.with_rows(pl.concat(parts))

    def long(self, metrics: Sequence[str]) -> "Table":
        """A row per metric, with its name in `metric` and its number in `value`."""
        rest = self.rows.drop(self.metrics.values())
        parts = (
            rest.with_columns(metric=pl.lit(name), value=self.rows[self.metrics[name]])
            for name in metrics
        )
        return self.with_rows(pl.concat(parts))

    def check_one_row_per(self, *columns: str) -> None:
        if self.rows.select("group", *columns).is_duplicated().any():
            raise mixed_up()


def mixed_up() -> EvalError:
    return EvalError(
        "The result has rows of several groups and no key that tells them apart. Keep the keys; "
        "name each result before stacking them, as in with_columns(model=pl.lit('a')); or name "
        "the column that differs in color= or facet=."
    )


def is_metric(name: str) -> bool:
    return metric_named(name) is not None or name in COST_COLUMNS


def is_overall(name: str) -> bool:
    """Whether a metric comes from all classes at once, whatever the average."""
    metric = metric_named(name)
    return metric is not None and metric.overall


def direction(name: str) -> bool | None:
    """Whether higher is better. None where neither is, or the metric is not known."""
    metric = metric_named(name)
    return False if name in COST_COLUMNS else metric.higher_is_better if metric else None


def is_rate(name: str, values: pl.Series) -> bool:
    """Whether a metric can share an axis with accuracy and its like."""
    metric = metric_named(name)
    has_unit = metric is not None and metric.range is not None and inf in map(abs, metric.range)
    return not (has_unit or name in ("threshold", *COST_COLUMNS) or (values.abs() > 1).any())


def read(result: Frame, verb: str, *, also_keys: Sequence[str] = ()) -> Table:
    """Collect a result of `verb`. `also_keys` are columns that the user has named as keys."""
    kind, lazy = RESULTS[verb], to_lazy(result)
    schema = lazy.collect_schema()
    if missing := kind.lacks(schema):
        raise EvalError(
            f"The chart of {verb} needs the columns {listing(kind.needs)}, and the frame lacks "
            f"{listing(missing)}. Pass it the result of pe.{verb}(...), with those columns kept."
        )
    metrics = [name for name in metric_columns(schema, kind) if name not in also_keys]
    if kind.has_metrics and not metrics:
        raise EvalError(
            f"The chart of {verb} needs a column per metric, such as 'f1', and the frame has only "
            f"{listing(schema)}. Pass it the result of pe.{verb}(...)."
        )
    frame = lazy.collect()
    if frame.is_empty():
        raise EvalError("The result has no rows to draw. Check the filters, and the log's nulls.")
    own = [name for name in schema if name in kind.names]
    fields = {name: f"metric_{index}" for index, name in enumerate(metrics)}
    rows = pl.DataFrame(
        [
            *(frame[name] if name in _NOT_NUMBERS else _numeric(frame[name]) for name in own),
            *(_numeric(frame[name]).alias(field) for name, field in fields.items()),
        ]
    )
    names = _key_columns(schema, {*own, *metrics}, also_keys)
    columns, keys = _as_text([frame[name] for name in names], len(frame))
    varying = tuple(key for key in keys if len(key.values) > 1)
    fixed = tuple(key for key in keys if len(key.values) == 1)
    rows = rows.hstack(columns)
    if kind.has_sizes and "n" in kind.columns and "n" in rows:  # that of a cell or a bin
        rows = rows.with_columns(n_group=pl.sum("n").over("group"))
    if "lower" in rows and "upper" in rows:  # an interval with one end is open at the other
        low, high = pl.col("lower"), pl.col("upper")
        has_end = pl.when(low.is_not_null() | high.is_not_null())
        rows = rows.with_columns(
            has_end.then(low.fill_null(-inf)), has_end.then(high.fill_null(inf))
        )
    return Table(rows, varying, fixed, fields)


def metric_columns(schema: pl.Schema, kind: Result) -> list[str]:
    """The floats from the first column that is the verb's own or is named like a metric."""
    if not kind.has_metrics:
        return []
    names = schema.names()
    names = names[names.index("average") :] if "average" in names else names  # keys come first
    values = dropwhile(lambda name: name not in kind.names and not is_metric(name), names)
    own = set(kind.names).difference(COUNTS)
    return [name for name in values if name not in own and schema[name].is_float()]


def _key_columns(schema: pl.Schema, values: set[str], also_keys: Sequence[str]) -> list[str]:
    """What comes before the values, and names added after them, as when results are stacked."""
    names = schema.names()
    first = min(names.index(name) for name in values)
    return [
        name
        for index, name in enumerate(names)
        if name not in values
        and (index < first or name in also_keys or not schema[name].is_float())
    ]


def _numeric(column: pl.Series) -> pl.Series:
    try:
        # A Series' methods would read a name like ^a.*$ as a pattern.
        return column.alias("").cast(pl.Float64).fill_nan(None).alias(column.name)
    except pl.exceptions.PolarsError as error:
        raise EvalError(
            f"The column {column.name!r} must hold numbers to be drawn, but is {column.dtype}."
        ) from error


def _as_text(columns: Sequence[pl.Series], height: int) -> tuple[pl.DataFrame, list[Key]]:
    if not columns:
        return pl.select(group=pl.zeros(height, pl.UInt32)), []
    raw = pl.DataFrame([column.alias(f"raw_{index}") for index, column in enumerate(columns)])
    groups = raw.unique(maintain_order=True)
    check_room(len(groups), MOST_ROWS, f"groups of {listing(column.name for column in columns)}")
    keys, named = [], groups.lazy().with_row_index("group")
    for index, (column, name) in enumerate(zip(columns, raw.columns, strict=True)):
        values = _values_in_order(groups, name, raw.columns[:index])
        key = Key(column.name, f"key_{index}", tuple(distinct(map(key_text, values))))
        texts = pl.DataFrame([values, pl.Series(key.field, key.values, pl.Enum(key.values))])
        named = join(named, texts.lazy(), [name])
        keys.append(key)
    return join(raw.lazy(), named, raw.columns).drop(raw.columns).collect(), keys


def _values_in_order(groups: pl.DataFrame, name: str, earlier: Sequence[str]) -> pl.Series:
    """As they appear; but sorted if each outer group has them so, as the first may lack some."""
    values = groups[name].unique(maintain_order=True)
    if earlier and not values.dtype.is_nested():
        inner = pl.col(name).unique(maintain_order=True)
        runs = groups.group_by(earlier).agg(
            rising=inner.eq_missing(inner.sort(nulls_last=True)).all(), size=inner.len()
        )
        if runs["rising"].all() and (runs["size"] > 1).any():
            return values.sort(nulls_last=True)
    return values


def key_text(value: object) -> str:
    return NULL if value is None else str(value) or "(empty)"


def class_text(label: object) -> str:
    """In a confusion matrix, null stands for every class but the positive one."""
    return "(other)" if label is None else key_text(label)
