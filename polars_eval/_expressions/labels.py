"""The checks on labels. They read a group's few distinct labels, not its rows."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_eval._errors import listing
from polars_eval._expressions.call import Call
from polars_eval._expressions.guards import (
    NUMBER,
    as_float,
    has_dtype,
    label_text,
    refuse,
    refuse_other_kind,
)
from polars_eval._inputs.classes import EVERY_CLASS, Classes
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import MISSING_MARKERS, Label, text_of

_OR_LIST = "If they are real classes, list them in classes=."


def refuse_fractions(labels: pl.Expr, where: str) -> pl.Expr:
    text = label_text(labels)
    return _refuse_any(
        text,
        has_dtype(labels, NUMBER) & (as_float(text) % 1 != 0),
        f" in {where} is no whole number, so no class. Pass probabilities as score=, use a "
        "regression metric for fractions, and leave out NaN with fill_nan(None).",
    )


def refuse_slips(text: pl.Expr, where: str, classes: Classes, named: Iterable[Label]) -> pl.Expr:
    """`named` are labels in the arguments, which the data's must not just resemble."""
    if classes.declared is None:
        return _refuse_unclean(text, where, named)
    outside = _refuse_any(
        text,
        ~text.is_in([text_of(label) for label in classes.declared]),
        f" in {where} is outside the classes {listing(classes.declared)}. Correct or filter "
        "those rows, or add the class.",
    )
    is_trusted = classes.listed or classes.truth.dtype != pl.String
    return outside if is_trusted else pl.coalesce(_refuse_unclean(text, where, named), outside)


def refuse_header(text: pl.Expr, where: str, columns: Sequence[Column]) -> pl.Expr:
    return refuse(
        pl.all_horizontal(text.len() > 2, *((text == column.name).any() for column in columns)),
        f"The name {columns[0].name!r} is also a label in {where}, as when a header row is "
        f"repeated. Filter those rows out. {_OR_LIST}",
    )


def _refuse_unclean(text: pl.Expr, where: str, named: Iterable[Label]) -> pl.Expr:
    spelt = text.append(pl.lit(pl.Series(map(text_of, named), dtype=pl.String))).unique()
    as_seen = spelt.str.normalize().str.replace_all(r"[\p{Cc}\p{Cf}]", "")
    return pl.coalesce(
        _refuse_any(
            text,
            text.str.strip_chars().is_in(["", *MISSING_MARKERS]),
            f" in {where} is empty or marks a missing value. Make it null, with "
            f"read_csv(null_values=...) or replace(..., None). {_OR_LIST}",
        ),
        _refuse_any(
            spelt,
            _case_folded(as_seen.str.strip_chars()).is_duplicated(),
            f" in {where} or in the arguments differ only in case or spaces, or invisibly. Clean "
            f"each column with str.normalize().str.strip_chars().str.to_uppercase(). {_OR_LIST}",
        ),
    )


def refuse_unnamed(call: Call, columns: Sequence[Column]) -> list[pl.Expr]:
    """The checks for a question whose arguments name every class, or all but one.

    Of the other labels they need only the least and the greatest, so they stream.
    """
    classes = call.classes
    is_text = classes.truth.dtype == pl.String
    known = [x for x in classes.declared or [classes.positive] if x is not None]
    ends = []
    for column in columns:
        is_known = call.is_among(column, known)
        others = pl.when(call.complete & ~is_known).then(call.labels(column))
        ends += [others.min(), others.max() if is_text else others.nan_max()]
    if classes.declared is None:
        # A cost that names a third class would otherwise be charged for the second.
        dtype = pl.String if is_text else pl.Float64
        ends += [pl.lit(label, dtype) for label in call.named if label not in known]

    where = " or ".join(f"the {column}" for column in columns)
    other = pl.concat_list(ends).list.eval(pl.element().drop_nulls().unique())
    text = label_text(pl.element())
    if is_text or classes.declared:
        slips = [refuse_slips(text, where, classes, known)]
    else:
        slips = [refuse_fractions(pl.element(), where)]
    if classes.assumed:
        slips.append(
            _refuse_any(
                text,
                ~pl.element().is_in([0.0, -1.0]),
                f" is in {where}, so the positive class is not known: only Boolean, 0/1 and -1/1 "
                f"labels imply it. Name it with positive=, or {EVERY_CLASS}.",
            )
        )
    too_many = refuse(
        pl.element().len() > 1,
        f"This is a binary question, but beside positive={classes.positive!r} there are ",
        _quoted(text),
        f" in {where}. Correct positive=, ask one against the rest with truth={columns[0].code} "
        f"== {classes.positive!r}, or {EVERY_CLASS}.",
    )
    refusals = [refuse_other_kind(column, classes) for column in columns]
    if isinstance(call.one_of_many, pl.Expr):  # which cannot be read inside the list
        unless_many = pl.when(~call.one_of_many).then(other.list.agg(too_many))
        return [*refusals, other.list.agg(pl.coalesce(slips)), unless_many]
    slips += [] if call.one_of_many else [too_many]
    return [*refusals, other.list.agg(pl.coalesce(slips))]


def _case_folded(text: pl.Expr) -> pl.Expr:
    """Equal where `str.casefold` is, which joins ß with ss but keeps the dotless ı from i."""
    return text.str.to_lowercase().str.replace_all("ı", "\0", literal=True).str.to_uppercase()


def _quoted(text: pl.Expr) -> pl.Expr:
    return pl.format("'{}'", text.unique().sort().head(8).str.join("', '"))


def _refuse_any(text: pl.Expr, bad: pl.Expr, rest: str) -> pl.Expr:
    return refuse(bad.any(), _quoted(text.filter(bad)), rest)
