"""From the tallies to a `Reading`, by way of every check on what they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.classes import require_chosen
from polars_eval._inputs.columns import is_text
from polars_eval._inputs.labels import (
    CLEANING,
    Label,
    distinct_labels,
    look_alikes,
    require_distinct_folds,
    require_one_coding,
)
from polars_eval._inputs.log import Log, Model
from polars_eval._plans import aggregate, in_order, run
from polars_eval._tables.reading import Reading

_CELL = ("truth", "pred", "n", "weight")
_MOST_WEIGHT = 1e70  # an interval needs powers of the weights up to the fourth
_MOST_READ = 1000  # groups. More are ids or free text, in which look-alikes are to be expected


def judge_tallies(
    log: Log, tallies: Sequence[pl.DataFrame], measured: Sequence[Log]
) -> dict[str, Reading]:
    """The reading of the log and of each part, by flag. The `measured` ones settle the classes."""
    for model, table in zip(log.models, tallies, strict=True):
        judge_checks(log, model, table)
    keys, logs = log.keys.ids, {log.flag: log, **log.distinct_parts}
    groups = {flag: _groups(tallies, keys, flag) for flag in logs}
    _judge_groups(log, groups[log.flag])
    readings = {
        f: Reading(own, keys, groups[f], pl.DataFrame(), [], None) for f, own in logs.items()
    }
    if log.classes is None or log.multilabel:
        return readings
    complete = {part.flag: [_complete(t, part.flag) for t in tallies] for part in measured}
    classes, positive = _settled(log, measured, complete)
    at = None if positive is None else classes.index(positive)
    for flag, tables in complete.items():
        reading = replace(readings[flag], classes=classes, positive=at)
        cells = pl.concat(
            pl.DataFrame([*(t[key] for key in keys), *reading.positions(t), t["n"], t["weight"]])
            for t in tables
        )
        cells.columns = [*keys, *_CELL]
        readings[flag] = replace(reading, cells=cells)
    return readings


def judge_checks(log: Log, model: Model, table: pl.DataFrame) -> None:
    """`table` has `n` and the model's `aggregates`."""
    for own in each_model(log, table) if model.patterns or log.value_columns else [table]:
        found = (getattr(own[name], one.reduce)() for name, one in model.aggregates.items())
        model.judge(int(own["n"].sum()), found)


def judge_coding(log: Log, model: Model, cells: pl.DataFrame) -> None:
    """`cells` are the model's complete ones."""
    classes, pred = log.classes, model.pred
    if classes is None or classes.listed or pred is None or not log.has_truth:
        return
    for own in each_model(log, cells):
        sides = {classes.truth: own["truth"], pred: own["pred"]}
        seen = {column: distinct_labels(column, values) for column, values in sides.items()}
        require_one_coding(classes.truth, pred, seen, int(own["n"].sum()))


def each_model(log: Log, table: pl.DataFrame) -> list[pl.DataFrame]:
    """Among models in rows, the others' values would hide those of the odd one."""
    key = None if log.side_by_side else log.keys.id_of("model")
    return table.partition_by(key) if key else [table]


def _settled(
    log: Log, measured: Sequence[Log], complete: Mapping[str, Sequence[pl.DataFrame]]
) -> tuple[list[Label | None], Label | None]:
    assert log.classes is not None
    truth = log.classes.truth
    truths = [t["truth"] for part in measured if part.has_truth for t in complete[part.flag]]
    seen = {truth: distinct_labels(truth, pl.concat(truths or [log.classes.series([])]))}
    answered = [part for part in measured if part.decision == "given"]
    for index, model in enumerate(log.models):
        if model.pred is not None:
            preds = pl.concat(complete[part.flag][index]["pred"] for part in answered)
            seen[model.pred] = distinct_labels(model.pred, preds)
        for part in answered if not log.classes.two_only else ():
            judge_coding(part, model, complete[part.flag][index])
    rows = max(int(tables[0]["n"].sum()) for tables in complete.values())
    classes, positive = log.classes.settle(seen, rows)
    if seen[truth]:
        require_chosen(log.classes.chosen, classes)
    elif absent := [label for label in log.classes.chosen or () if label not in classes]:
        classes += absent
    is_against_rest = log.decision == "threshold" and len(classes) > 2
    return [None, positive] if is_against_rest else classes, positive


def _judge_groups(log: Log, groups: pl.DataFrame) -> None:
    for key, id_ in zip(log.keys.columns, log.keys.ids, strict=True):
        if key in log.within:  # these do not show in the result, so a slip in one would go unseen
            require_distinct_folds(key, groups[id_])
        elif (
            is_text(key.dtype) and len(groups) <= _MOST_READ and (alike := look_alikes(groups[id_]))
        ):
            log.warn(
                f"{alike[0]!a} and {alike[1]!a} in the {key} look alike, but count apart",
                f"To join them, pass {key.code}{CLEANING}.",
            )
    if log.has_intervals and log.has("importance"):
        totals = groups["weight"].filter(groups["weight"] > 0)
        if len(extreme := totals.filter(~totals.is_between(1 / _MOST_WEIGHT, _MOST_WEIGHT))):
            raise EvalError(
                f"The weights of a group add up to {extreme[0]:.3g}, too far from 1 for an "
                "interval. Only their ratios matter to it, so divide them by their largest in each "
                "group."
            )


def _complete(tally: pl.DataFrame, flag: str) -> pl.DataFrame:
    return tally.filter(~tally[flag]) if tally[flag].any() else tally


def _groups(tallies: Sequence[pl.DataFrame], keys: Sequence[str], flag: str) -> pl.DataFrame:
    if not keys:  # then there is one model, and a query would take longer to plan than to run
        [tally], complete = tallies, _complete(tallies[0], flag)
        n, weight = int(complete["n"].sum()), float(complete["weight"].sum())
        return pl.DataFrame({"n": [n], "n_missing": [tally["n"].sum() - n], "weight": [weight]})
    table = pl.concat([t.lazy().select(*keys, flag, "n", "weight") for t in tallies])
    missing = pl.col(flag)
    totals = [
        (pl.col("n") * ~missing).sum(),
        (pl.col("n") * missing).sum().alias("n_missing"),
        (pl.col("weight") * ~missing).sum(),
    ]
    return run(in_order(aggregate(table, keys, totals), keys))
