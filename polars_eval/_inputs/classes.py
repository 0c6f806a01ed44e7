"""The classes of a log and its positive class: what the arguments say, then what the data adds."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._errors import EvalError, bounded_list, listing
from polars_eval._inputs.columns import GIVE_NULL_VALUES, Column
from polars_eval._inputs.labels import (
    Label,
    Seen,
    as_label,
    as_labels,
    fits,
    kind_of,
    require_clean,
    require_no_markers,
    require_no_printed_lists,
)

EVERY_CLASS = 'evaluate every class with average="macro" and pred= or a score per class'


@dataclass(frozen=True, eq=False)
class Classes:
    """What is known about the classes before any row is read."""

    truth: Column
    declared: tuple[Label, ...] | None  # all classes in order, from `classes=` or a score per class
    listed: bool  # whether `classes=` vouches for odd spellings
    chosen: tuple[Label, ...] | None  # the classes in `labels=`
    positive: Label | None = None  # where the arguments or the dtype give one
    assumed: bool = False  # whether that is 1 on condition that the labels are 0/1 or -1/1
    two_only: bool = False  # whether a third class is an error
    binary: bool = False  # whether the question is about the positive class against the rest
    multilabel: bool = False  # whether a row has a List of them, of which `truth` has one's dtype

    @property
    def order(self) -> tuple[Label, ...] | None:
        if self.declared is None and isinstance(self.truth.dtype, pl.Enum):
            return tuple(self.truth.dtype.categories)
        return self.declared

    def series(self, labels: Iterable[Label | None]) -> pl.Series:
        """Labels in the truth's dtype."""
        return pl.Series(list(labels), strict=False).cast(self.truth.dtype)

    def literal(self, label: Label) -> pl.Expr:
        return pl.lit(label, dtype=self.truth.dtype)

    def is_positive(self, labels: Column) -> pl.Expr:
        """For a column of the truth's kind, whatever its dtype."""
        if isinstance(self.positive, str):
            return labels.expr.cast(pl.String) == self.positive
        if labels.dtype == pl.Boolean and self.positive in (0, 1):
            return labels.expr if self.positive else ~labels.expr
        return labels.expr == int(self.positive or 0)

    def position(self, labels: pl.Expr) -> pl.Expr:
        """Each label's position among the declared classes, as UInt32. Null for any other."""
        assert self.declared is not None
        count = len(self.declared)
        if self.truth.dtype.is_integer() and self.declared == tuple(range(count)):
            unsigned = labels.cast(pl.UInt32, strict=False)
            return pl.when(unsigned < count).then(unsigned)
        positions = pl.int_range(count, dtype=pl.UInt32, eager=True)
        return labels.replace_strict(self.series(self.declared), positions, default=None)

    def settle(self, seen: Seen, rows: int = 0) -> tuple[list[Label | None], Label | None]:
        """All classes in order and the positive one, given the labels in so many rows.

        A binary question always has two classes. If no row names the negative one, it is None.
        """
        labels = set().union(*seen.values())
        if kind_of(self.truth) == "text" and not self.listed:
            also = None if self.positive is None else str(self.positive)
            require_clean({str(label) for label in labels}, list(seen), also=also)
        self._require_known(seen)
        if self.declared is None:
            require_no_markers(seen, rows)
            require_no_printed_lists(self.truth, seen.get(self.truth, ()))
        if self.multilabel:
            return list(sorted(labels) if self.order is None else self.order), None
        if self.declared is not None and len(self.declared) > 1:
            return list(self.declared), self.positive
        positive = self.positive
        if positive is None and kind_of(self.truth) == "number" and _imply_one(labels):
            positive = 1
        if self.two_only:
            self._require_two(labels, list(seen))
        if self.order is None and len(labels) > 1 and positive not in (None, *labels):
            raise _not_a_class(positive, list(seen), labels)
        if positive is not None:
            labels.add(positive)
        ordered = sorted(labels) if self.order is None else list(self.order)
        if self.two_only and len(ordered) > 2:  # an Enum with categories to spare
            ordered = [label for label in ordered if label in labels]
        if positive is None or len(ordered) > 1:
            return list(ordered), positive
        if positive in (-1, 0, 1):
            return [-1 if positive == -1 else 0, 1], positive
        return [None, positive], positive

    def _require_known(self, seen: Seen) -> None:
        for column, labels in seen.items():
            if self.order is not None:
                if unknown := sorted(set(labels) - set(self.order)):
                    raise EvalError(
                        f"The {column} holds {listing(unknown)}, outside the classes "
                        f"{listing(self.order)}. Correct or filter those rows, or add them to "
                        f"{'classes=' if self.listed else 'the score or the Enum'}."
                    )
            elif labels and kind_of(column) == "number" and column.dtype != self.truth.dtype:
                for label in (min(labels), max(labels)):
                    if not fits(self.truth.dtype, label):
                        raise EvalError(
                            f"The {column} holds {label!r}, which the {self.truth} cannot hold as "
                            f"{self.truth.dtype}. Correct those rows, or cast both to pl.Int64."
                        )

    def _require_two(self, labels: set[Label], columns: Sequence[Column]) -> None:
        if len(labels) > 2:
            raise _too_many(self.truth, _where(columns), sorted(labels), self.positive)
        if self.assumed and not _imply_one(labels):
            raise _no_positive(self.truth, sorted(labels))
        if len(labels) == 2 and self.positive not in labels:
            raise _not_a_class(self.positive, columns, labels)


def resolve_classes(
    truth: Column,
    *,
    listed: tuple[Label, ...] | None,
    scored: Sequence[Label] | None,
    positive: Label | None,
    binary: bool,
    chosen: Iterable[Label] | None = None,
) -> Classes:
    """`scored` are the classes with a score of their own. `binary` demands a positive class."""
    declared = listed if listed is not None or scored is None else tuple(scored)
    assumed = False
    if positive is not None:
        positive = as_label(truth, positive, "positive=")
        if declared is not None and positive not in declared:
            raise EvalError(
                f"positive={positive!r} is not among the classes {listing(declared)} of the "
                f"{truth}. Pass one of those."
            )
    elif kind_of(truth) == "number":
        if truth.dtype == pl.Boolean or (declared is not None and _imply_one(declared)):
            positive = as_label(truth, 1, "positive=")
        elif binary and declared is None:
            positive, assumed = 1, True
    two_only = binary and scored is None
    if two_only and declared is not None and len(declared) > 2:
        raise _too_many(truth, "classes=", declared, positive)
    if binary and positive is None:
        raise _no_positive(truth, declared)
    labels = choose(truth, chosen, declared)
    return Classes(truth, declared, listed is not None, labels, positive, assumed, two_only, binary)


def choose(
    truth: Column, values: Iterable[Label] | None, declared: Sequence[Label] | None
) -> tuple[Label, ...] | None:
    labels = _list_of(truth, "labels", values, at_least=1)
    if declared is not None:
        require_chosen(labels, declared)
    return labels


def declare(truth: Column, classes: Iterable[Label] | None) -> tuple[Label, ...] | None:
    return _list_of(truth, "classes", classes, at_least=2)


def require_chosen(chosen: Sequence[Label] | None, classes: Sequence[Label | None]) -> None:
    known = set(classes)
    if unknown := [label for label in chosen or () if label not in known]:
        raise EvalError(
            f"labels= names {listing(unknown)}, but the classes are {listing(classes)}. "
            "Correct it, or list a class that has no rows in classes=."
        )


def class_list(argument: str, values: Iterable[Label]) -> list[Label]:
    """`classes=` or `labels=` as a list, since an iterator can be read only once."""
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise EvalError(f"{argument}= takes a list of the classes in order, not {values!r}.")
    return bounded_list(argument, values)


def _list_of(
    truth: Column, argument: str, values: Iterable[Label] | None, *, at_least: int
) -> tuple[Label, ...] | None:
    if values is None:
        return None
    labels = as_labels(truth, class_list(argument, values), f"{argument}=")
    if len(labels) < at_least or len(set(labels)) < len(labels):
        raise EvalError(
            f"{argument}= must name {'two' if at_least > 1 else 'one'} or more classes once each, "
            f"not [{listing(labels)}]."
        )
    return labels


def _imply_one(labels: Collection[Label]) -> bool:
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def _where(columns: Sequence[Column]) -> str:
    return " and ".join(dict.fromkeys(f"the {column}" for column in columns))


def _not_a_class(
    positive: Label | None, columns: Sequence[Column], labels: Collection[Label]
) -> EvalError:
    return EvalError(
        f"positive={positive!r} is {'neither' if len(labels) == 2 else 'none'} of the classes in "
        f"{_where(columns)}: {listing(sorted(labels))}. Pass one of those."
    )


def _too_many(
    truth: Column, where: str, labels: Sequence[Label], positive: Label | None
) -> EvalError:
    example = positive if positive in labels else labels[0]
    return EvalError(
        f"This is a binary question, but there are at least {len(labels):,} classes in {where}: "
        f"{listing(labels)}. Ask one against the rest with truth={truth.code} == {example!r} (and "
        f"the same for pred=), or {EVERY_CLASS}. If the score is the confidence in the predicted "
        f"class, judge it with truth={truth.code} == pl.col(<pred>) and score= alone."
    )


def _no_positive(truth: Column, labels: Sequence[Label] | None) -> EvalError:
    found = f"has the classes {listing(labels)}" if labels else f"is {truth.dtype}"
    example = f", such as positive={labels[-1]!r}" if labels else ""
    csv = f" {GIVE_NULL_VALUES}." if kind_of(truth) == "text" else ""
    return EvalError(
        f"The {truth} {found}, so the positive class is not known: only Boolean, 0/1 and -1/1 "
        f"labels imply it. Name it in positive={example}, or {EVERY_CLASS}.{csv}"
    )
