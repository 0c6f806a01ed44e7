"""Raises or warns, from what a reduction has gathered for a model's checks and doubts."""

from collections.abc import Collection, Mapping
from itertools import islice

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column, is_text
from polars_eval._inputs.doubts import (
    doubt_coding,
    doubt_decorated,
    doubt_look_alikes,
    doubt_markers,
    doubt_printed_lists,
)
from polars_eval._inputs.labels import Label, distinct_labels
from polars_eval._inputs.log import Log, Model

_MOST_WEIGHT = 1e70
_MOST_READ = 1000  # groups. More are ids or free text, in which look-alikes are to be expected


def judge_checks(log: Log, model: Model, table: pl.DataFrame) -> None:
    """`table` has `n` and the model's `aggregates`."""
    found = (getattr(table[name], one.reduce)() for name, one in model.aggregates.items())
    for check in model.checks:
        check.judge(next(found), log.warn)
    for doubt in model.doubts:
        values = list(islice(found, len(doubt.aggregates)))
        if None not in values:
            doubt.judge(int(table["n"].sum()), values, log.warn)


def judge_weights(log: Log, groups: pl.DataFrame) -> None:
    """An interval needs powers of the weights up to the fourth, which must stay in range."""
    if not (log.has_intervals and log.has("importance")):
        return
    totals = groups["weight"].filter(groups["weight"] > 0)
    if len(extreme := totals.filter(~totals.is_between(1 / _MOST_WEIGHT, _MOST_WEIGHT))):
        raise EvalError(
            f"The weights of a group add up to {extreme[0]:.3g}, too far from 1 for an interval. "
            "Only their ratios matter to it, so divide them by their largest in each group."
        )


def doubt_keys(log: Log, groups: pl.DataFrame) -> None:
    if len(groups) > _MOST_READ:
        return
    for key, id_ in zip(log.keys.columns, log.keys.ids, strict=True):
        if is_text(key.dtype):
            doubt_look_alikes([key], set(groups[id_].to_list()) - {None}, log.warn)


def doubt_labels(
    log: Log, model: Model, cells: pl.DataFrame, seen: Mapping[Column, Collection[Label]]
) -> None:
    """`cells` are the model's complete ones, and `seen` has the labels of each column."""
    if log.classes is None or log.classes.listed:
        return
    if log.classes.declared is None:
        doubt_markers(seen, log.warn)
        doubt_printed_lists(log.classes.truth, seen[log.classes.truth], log.warn)
        texts = {label for own in seen.values() for label in own if isinstance(label, str)}
        doubt_look_alikes(list(seen), texts, log.warn)
    truth, pred = log.classes.truth, model.pred
    if pred is None or not log.has_truth or len({*seen[truth], *seen[pred]}) < 3:
        return
    doubt_decorated(pred, set(seen[truth]), set(seen[pred]), log.warn)
    # Among models in rows, the others' labels would hide those of the odd one.
    names = zip(log.keys.names, log.keys.ids, strict=True)
    stacked = [id_ for name, id_ in names if name == "model" and not log.side_by_side]
    for own in cells.partition_by(stacked) if stacked else [cells]:
        actual = set(distinct_labels(truth, own["truth"]) if stacked else seen[truth])
        predicted = set(distinct_labels(pred, own["pred"]) if stacked else seen[pred])
        doubt_coding(truth, pred, actual, predicted, int(own["n"].sum()), log.warn)
