"""Signs that a valid log is not what was meant. Each gives a warning, and changes no result."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from unicodedata import normalize

import polars as pl

from polars_eval._errors import Warn, listing
from polars_eval._inputs.checks import Aggregate, Doubt
from polars_eval._inputs.columns import Column, is_text
from polars_eval._inputs.labels import Label, as_seen

# Unlike "NA", each of these is a real class in some log, such as one of characters.
_MAY_MARK_MISSING = {"?", "-", "--", ".", "\\N", "n/a", "NaT", "(null)", "<null>", "#DIV/0!"}
_SENTINELS = {-99, -100, -999, -9999}
_DECORATION = ".*`'\""
_LISTED_ITEM = r"""[^\[\]{}'",\s](?:[^\[\]{}'",]*[^\[\]{}'",\s])?"""
# With fewer rows, a pattern that sound logs can show too may well be chance.
_MANY_ROWS = 30
_WIDE_RANGE = 0.25
_LEAST_SHARE = 1e-13  # of a Float64 sum, which leaves three digits

_SCORE = pl.col("score")
_OF_PREDICTED_CLASS = (
    "It looks like the confidence in the predicted class, as PyCaret writes it, but is read as the "
    "score of the positive class. Where the prediction is negative, pass 1 - {score.code}."
)


def doubt_markers(seen: Mapping[Column, Collection[Label]], warn: Warn) -> None:
    """A label that is the only one of its sort, and that other tools write for "missing"."""
    labels = set().union(*seen.values())
    markers = labels & (_MAY_MARK_MISSING | _SENTINELS)
    if not markers or any(map(_is_odd, labels - markers)):
        return
    for column, own in seen.items():
        if found := sorted(markers.intersection(own)):
            warn(
                f"{listing(found)} in the {column} counts as a class, but may mark a missing value",
                f"Make it null with {column.code}.replace({found!r}, None). If it is a real "
                "class, list it in classes=.",
            )


def _is_odd(label: Label) -> bool:
    return not any(map(str.isalnum, label)) if isinstance(label, str) else label < 0


def doubt_look_alikes(columns: Sequence[Column], values: Collection[str], warn: Warn) -> None:
    """Values of a key or classes that print alike, as with a no-break space or a trailing one."""
    first_seen: dict[str, str] = {}
    for value in sorted(values):
        other = first_seen.setdefault(" ".join(as_seen(normalize("NFKC", value)).split()), value)
        if other != value:
            where = " or ".join(f"the {column}" for column in columns)
            warn(
                f"{other!a} and {value!a} in {where} look alike, but count apart",
                f'To join them, pass {columns[0].code}.str.normalize("NFKC").str.replace_all('
                'r"[\\p{Cc}\\p{Cf}]", "").str.replace_all(r"\\s+", " ").str.strip_chars().',
            )
            break


def doubt_printed_lists(truth: Column, labels: Collection[Label], warn: Warn) -> None:
    """A CSV file holds a List as text. Bins such as "[0, 10]" differ in that each has one comma."""
    texts = [x for x in labels if isinstance(x, str) and x[:1] + x[-1:] in ("[]", "{}")]
    if len(texts) == len(labels) and len({text.count(",") for text in texts}) > 1:
        parsed = f"{truth.code}.str.extract_all({_LISTED_ITEM!r})"
        warn(
            f"The {truth} holds lists as text, such as {min(texts)!r}, and each counts as a class",
            f"For a multilabel log, pass truth={parsed}, and the same for pred=. If they are real "
            "classes, list them in classes=.",
        )


def doubt_decorated(pred: Column, actual: set[Label], predicted: set[Label], warn: Warn) -> None:
    """A class with a full stop, quotes or stars, as a language model may write it."""
    texts = (label for label in predicted - actual if isinstance(label, str))
    if found := sorted(text for text in texts if text.strip(_DECORATION) in actual):
        warn(
            f"{listing(found)} in the {pred} is a class but for its punctuation",
            f"So it counts as wrong. Pass pred={pred.code}.str.strip_chars({_DECORATION!r}), or "
            "list it in classes=.",
        )


def doubt_coding(
    truth: Column, pred: Column, actual: set[Label], predicted: set[Label], rows: int, warn: Warn
) -> None:
    """Truth and prediction that name the same classes in different ways."""
    if len(actual) < 2 or not predicted or actual == predicted:
        return
    # One number alone may be a constant guess, but text says what it is.
    if actual.isdisjoint(predicted) and (len(predicted) > 1 or is_text(pred.dtype)):
        verdict = "share no label, so every row counts as wrong"
    elif rows >= _MANY_ROWS and _are_two_numberings(actual, predicted):
        verdict = "seem to number the classes differently"
    else:
        return
    warn(
        f"The {truth} and the {pred} {verdict}",
        f"One holds {listing(sorted(actual))} and the other {listing(sorted(predicted))}. Rename "
        f"the predictions with pred={pred.code}.replace_strict(...). If these are all different "
        "classes, list them in classes=.",
    )


def _are_two_numberings(*sides: set[Label]) -> bool:
    """From 0 against from 1, or -1/1 against 0/1."""
    size = len(sides[0])
    pairs = (set(range(size)), set(range(1, size + 1))), ({-1, 1}, {0, 1})
    return any(pair in (sides, sides[::-1]) for pair in pairs)


def score_against_pred(score: Column, pred: Column, flagged: pl.Expr) -> Doubt:
    """A single score should be higher where the prediction is positive."""
    sides = (pl.when(side).then(_SCORE) for side in (flagged, ~flagged))
    ends = [Aggregate(side, end) for side in sides for end in ("min", "max")]
    return Doubt(ends, partial(_judge_order, score, pred))


def _judge_order(score: Column, pred: Column, rows: int, ends: list[float], warn: Warn) -> None:
    lowest_flagged, highest_flagged, lowest_cleared, highest_cleared = ends
    problem = f"The {score} does not rise with the {pred}"
    if highest_cleared > lowest_flagged and 0.5 <= min(ends) <= max(ends) <= 1:
        warn(f"{problem}, and is never below 0.5", _OF_PREDICTED_CLASS.format(score=score))
    elif lowest_cleared > highest_flagged and rows >= _MANY_ROWS:
        warn(
            f"{problem}: every row predicted negative outscores those predicted positive",
            f"A single score is the positive class's. Pass score=1 - {score.code}, or positive=.",
        )


def all_flagged(score: Column) -> Doubt:
    """For the default threshold, where there is no prediction to hold the score against."""
    return Doubt([Aggregate(_SCORE, "min"), Aggregate(_SCORE, "max")], partial(_judge_range, score))


def _judge_range(score: Column, rows: int, ends: list[float], warn: Warn) -> None:
    lowest, highest = ends
    if rows >= _MANY_ROWS and 0.5 <= lowest <= highest - _WIDE_RANGE:
        warn(
            f"The {score} is never below 0.5, so every row is predicted positive",
            f"{_OF_PREDICTED_CLASS.format(score=score)} If it is not that, pass threshold=.",
        )


def lost_beside_heavy_rows() -> Doubt:
    """For a sweep that streams, and so has FN and TN only as the total less a running sum."""
    weight = pl.when(pl.col("weight") > 0).then("weight")
    return Doubt([Aggregate(weight, "min"), Aggregate(weight, "sum")], _judge_weights)


def _judge_weights(rows: int, found: list[float], warn: Warn) -> None:
    lightest, total = found
    if lightest < total * _LEAST_SHARE:
        warn(
            "Some weights are so much lighter than their total that low_memory=True may round "
            "them out of fn and tn",
            "Leave out low_memory, and name the thresholds in at= if memory is short.",
        )
