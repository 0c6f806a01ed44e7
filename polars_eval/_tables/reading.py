"""What one read of a log has found, once its checks have passed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from polars_eval._inputs.arguments import Reads
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._plans import aggregate, in_order, look_up, run

_MANY_CLASSES = 10_000  # to look up one by one in Python


@dataclass(frozen=True, eq=False)
class Reading:
    """The small tables of a log, and its rows if a verb asked for them.

    Attributes:
        groups: The keys, `n`, `n_missing` and `weight` of every group, in order.
        cells: The keys, `truth`, `pred`, `n` and `weight` of the complete rows. Classes are
            positions in `classes`; where no prediction is used, `pred` repeats `truth`. A pair may
            have several rows or none. A miss without a class is predicted one past the last. Empty
            for regression and for a multilabel log, which has the sums "labels" instead.
        classes: All classes in order. None stands for every class but the positive one.
        positive: The position of the positive class, if there is one.
        sums: The tables of `Wanted.sums`, with the keys.
        joint: The tables of `Wanted.joint`.
        rows: Each model's complete rows, after the key that tells it from the others, if any.
        source: All rows, with every model's columns.
        parts: The readings of `Log.parts`, by their flag. They have the same groups and classes.
        n_untested: How many of a multilabel log's `classes` only its unlabelled rows have.
    """

    log: Log
    keys: Sequence[str]
    groups: pl.DataFrame
    cells: pl.DataFrame
    classes: Sequence[Label | None]
    positive: int | None
    sums: Mapping[str, pl.LazyFrame] = field(default_factory=dict)
    joint: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    rows: Sequence[tuple[Sequence[pl.Expr], pl.LazyFrame]] = ()
    source: pl.LazyFrame | None = None
    parts: Mapping[str, "Reading"] = field(default_factory=dict)
    n_untested: int = 0
    _kept: dict[Hashable, pl.LazyFrame] = field(default_factory=dict, init=False)

    @property
    def row_keys(self) -> Sequence[str]:
        return self.keys[len(self.rows[0][0]) :]

    @property
    def chosen(self) -> Sequence[int]:
        """The positions of the classes to average and to list."""
        labels = None if self.log.classes is None else self.log.classes.chosen
        if labels is None:
            return range(len(self.classes))
        position = {label: index for index, label in enumerate(self.classes)}
        return [position[label] for label in labels]

    @property
    def n_questions(self) -> int:
        """How many labels each row of a multilabel log is right or wrong about."""
        is_listed = self.log.classes is not None and self.log.classes.chosen is not None
        return len(self.chosen) - (0 if is_listed else self.n_untested)

    def among_chosen(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """The rows of a table by `class` that `labels=` keeps."""
        is_all = len(self.chosen) == len(self.classes)
        return table if is_all else table.filter(pl.col("class").is_in(self.chosen))

    def once(self, key: Hashable, compute: Callable[[], pl.LazyFrame]) -> pl.LazyFrame:
        """A table that is costly to compute, and may be asked for again."""
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    def with_source(self, source: pl.LazyFrame) -> "Reading":
        log, is_complete = self.log, ~pl.col("missing")
        rows = [(log.model_key(m), m.rows(source).filter(is_complete)) for m in log.models]
        parts = {flag: part.with_source(source) for flag, part in self.parts.items()}
        return replace(self, rows=rows, source=source, parts=parts)

    def part(self, reads: Reads) -> "Reading":
        return self.parts.get(self.log.part(reads).flag, self)

    def per_model(self, reduce: Callable[[pl.LazyFrame], pl.DataFrame]) -> pl.DataFrame:
        """Reduce each model's complete rows, and stack the tables in the order of the models."""
        tables = ((key, reduce(rows)) for key, rows in self.rows)
        keyed = (table.select(*key, pl.all()) if key else table for key, table in tables)
        return pl.concat(keyed, how="vertical_relaxed")

    def with_sizes(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add to each row its group's `n_missing`, and `n` unless it has one of its own."""
        keys = [key for key in self.keys if key in table]
        totals = [pl.sum(name) for name in ("n", "n_missing") if name not in table]
        sizes = run(aggregate(self.groups.lazy(), keys, totals))
        if len(sizes) == 1:  # a constant column takes no memory
            return table.with_columns(
                pl.lit(size.item(), pl.Int64).alias(size.name) for size in sizes.drop(keys)
            )
        found = run(look_up(table.lazy().select(keys), sizes.lazy(), keys, "left"), len(table))
        return table.hstack(found.drop(keys))

    def regrouped(
        self, keys: Sequence[str], move: Callable[[pl.LazyFrame], pl.LazyFrame] | None = None
    ) -> "Reading":
        """The same rows under other keys, which `move` adds to a table that has the old ones."""
        move = move or pl.LazyFrame.lazy

        def merged(table: pl.DataFrame, by: Sequence[str], *sums: str) -> pl.DataFrame:
            plan = in_order(aggregate(move(table.lazy()), by, [pl.col(sums).sum()]), keys)
            return plan.collect(engine="streaming")  # `move` may repeat each row many times

        cells = self.cells
        return replace(
            self,
            keys=keys,
            groups=merged(self.groups, keys, "n", "n_missing", "weight"),
            cells=merged(cells, [*keys, "truth", "pred"], "n", "weight") if cells.width else cells,
            sums={name: move(table) for name, table in self.sums.items()},
            rows=[(key, move(rows)) for key, rows in self.rows],
            parts={flag: part.regrouped(keys, move) for flag, part in self.parts.items()},
        )

    def with_positions(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add `actual` and `predicted`, the positions of `truth` and, if it is there, `pred`."""
        if self.log.classes is None:
            return table
        return table.drop("actual", strict=False).hstack(self.positions(table))

    def positions(self, table: pl.DataFrame) -> list[pl.Series]:
        """Those two columns alone."""
        if self.log.multilabel:
            pred = table.get_column("pred", default=table["truth"])
            sides = {"actual": table["truth"] if self.log.has_truth else pred, "predicted": pred}
            return [self._position_lists(lists).alias(name) for name, lists in sides.items()]
        truth = table["truth"] if self.log.has_truth else pl.repeat(None, len(table), eager=True)
        actual = positions_of(truth, self.classes)
        if self.log.decision is None or "pred" not in table:
            predicted = actual
        elif self.log.decision == "given":
            predicted = positions_of(table["pred"], self.classes)
            if table["pred"].has_nulls():
                predicted = predicted.zip_with(table["pred"].is_not_null(), self._misses(actual))
        elif self.log.decision == "threshold":
            predicted = (table["pred"] == (self.positive == 1)).cast(pl.UInt32)
        else:
            predicted = table["pred"]
        actual = actual if self.log.has_truth else predicted
        return [actual.alias("actual"), predicted.alias("predicted")]

    def _misses(self, actual: pl.Series) -> pl.Series:
        """What a row without an answer counts as: the other class, or else none."""
        nowhere = pl.repeat(len(self.classes), len(actual), dtype=pl.UInt32, eager=True)
        assert self.log.classes is not None
        if self.positive is None or not (len(self.classes) == 2 or self.log.classes.binary):
            return nowhere
        other = (
            pl.when(actual == self.positive).then(int(not self.positive)).otherwise(self.positive)
        )
        return pl.select(other.cast(pl.UInt32)).to_series() if self.log.has_truth else nowhere

    def _position_lists(self, lists: pl.Series) -> pl.Series:
        """Distinct, and in one order, so that equal sets are equal Lists. Null becomes empty."""
        from polars_eval._inputs.matrices import lists_of
        from polars_eval._tables.label_pairs import Pairs

        pairs = Pairs.of(lists.fill_null([]), None)
        positions = positions_of(pairs.labels, self.classes).gather(pairs.code)
        return lists_of(positions, pairs.row, len(lists))


def positions_of(labels: pl.Series, classes: Sequence[Label | None]) -> pl.Series:
    if len(classes) > _MANY_CLASSES and labels.dtype.is_integer():
        wide, places = pl.Series(classes, dtype=pl.Int128), pl.int_range(len(classes), eager=True)
        return labels.cast(pl.Int128).replace_strict(wide, places, default=0).cast(pl.UInt32)
    position = {label: index for index, label in enumerate(classes)}
    distinct = labels if len(labels) < 100 else labels.unique()
    # A label without a position is one of the rest, which comes first.
    found = pl.Series([position.get(label, 0) for label in distinct.to_list()], dtype=pl.UInt32)
    if distinct is labels:
        return found
    if len(distinct) == 2 and not labels.has_nulls() and found.sum() == found.max() == 1:
        return (labels == distinct.filter(found == 1)).cast(pl.UInt32)  # ten times as fast
    return labels.replace_strict(distinct, found, return_dtype=pl.UInt32)
