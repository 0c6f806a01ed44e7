"""Rows as one class against the rest: the *scored rows* that a sweep or a sum reads.

They have `is_positive` and `score`. Several classes at once have the key `class` too, a position
in the matrix of scores. For a single score, 1 is the positive class and 0 the negative.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from polars_eval._inputs.columns import instance
from polars_eval._inputs.log import Log
from polars_eval._plans import deferred, run
from polars_eval._tables.reading import Reading

_ROWS_AT_ONCE = 2**21
_CLASSES_PER_PASS = 16


def positive_against_rest(log: Log, rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.with_columns(is_positive=log.is_positive, score=log.positive_score)


def each_against_rest(
    log: Log,
    rows: pl.LazyFrame,
    classes: Sequence[int],
    keep: Sequence[str],
    *,
    on_scale: bool = True,
) -> pl.LazyFrame:
    """The rows once for each of these classes, with the columns to `keep`.

    Unless `on_scale`, the negative class of a single score may get any score in the reverse order.
    That is exact, where 1 - score would merge scores near 0.
    """
    if log.scoring == "single":
        score = pl.col("score")
        if on_scale:
            score = score.cast(pl.Float64)
            reverse = 1 - score
        else:
            reverse = ~score if rows.collect_schema()["score"].is_integer() else -score
        both = pl.concat_arr(reverse, score)
        rows = rows.with_columns(scores=both, actual=log.is_positive.cast(pl.UInt32))
    rows = rows.select(*keep, "actual", "scores")
    *kept, _, (_, matrix) = rows.collect_schema().items()
    assert isinstance(matrix, pl.Array)
    added = {"class": pl.UInt32(), "is_positive": pl.Boolean(), "score": instance(matrix.inner)}
    return deferred(partial(_unpivot, classes), rows, schema=dict(kept) | added, in_batches=True)


def every_class_against_rest(log: Log, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """To `prepare` sums by class: the rows keep their keys and weights."""
    return each_against_rest(log, rows, range(log.n_scored), [*keys, *log.weight_columns])


def blocks_of_classes(reading: Reading) -> Iterator[Sequence[int]]:
    """The chosen classes, so few at a time that their scored rows take little memory."""
    size = _CLASSES_PER_PASS
    if not reading.log.low_memory:
        size = max(1, _ROWS_AT_ONCE // max(run(reading.rows[0][1].select(pl.len())).item(), 1))
    chosen = [position ^ _is_reversed(reading) for position in reading.chosen]
    return (chosen[start : start + size] for start in range(0, len(chosen), size))


def in_class_order(reading: Reading, table: pl.LazyFrame) -> pl.LazyFrame:
    """Turn `class` into a position in `reading.classes`."""
    return table.with_columns(pl.col("class") ^ 1) if _is_reversed(reading) else table


def _is_reversed(reading: Reading) -> bool:
    return reading.log.scoring == "single" and reading.positive == 0


def _unpivot(classes: Sequence[int], rows: pl.DataFrame) -> pl.DataFrame:
    import numpy as np

    from polars_eval._tables.kernel.threads import WORTH_A_THREAD, in_threads

    positions = np.array(classes, np.uint32)
    step = max(1, WORTH_A_THREAD // len(classes))
    chunks = rows["scores"].get_chunks()  # as one array, the whole matrix would be copied
    parts = (p for c in chunks for p in np.split(c.to_numpy(), range(step, len(c), step)))
    scores = in_threads(
        partial(np.take, indices=positions, axis=1), parts, len(rows) * len(classes)
    )
    actual = rows["actual"]
    if actual.dtype == pl.List:
        from polars_eval._tables.label_pairs import marks_of

        is_positive = marks_of(actual, positions)
    else:
        is_positive = actual.fill_null(0).to_numpy()[:, None] == positions
    scored = pl.DataFrame(
        {
            "class": np.tile(positions, len(rows)),
            "is_positive": is_positive.ravel(),
            "score": np.concatenate(scores).ravel(),
        }
    )
    if rows.width == 2:
        return scored
    kept = rows.drop("actual", "scores")[
        np.arange(len(rows), dtype=np.uint32).repeat(len(positions))
    ]
    return kept.hstack(scored)
