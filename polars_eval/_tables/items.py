"""Whether items repeat within a group, told without holding the ids of a log that streams."""

from functools import partial

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.log import Log
from polars_eval._plans import deferred, row_hash, run
from polars_eval._tables.reductions import Reduction

# Of each batch. A repeat goes unseen only where under 1 row in this many has one, and none of
# them in its own batch. So few cannot move an interval.
_SAMPLED = 1024


def item_sample(log: Log) -> Reduction:
    """The lowest hashes of each batch's items, and one that the batch has twice."""
    return Reduction(partial(_sample, log), {"n": "sum"})


def items_repeat(sample: pl.DataFrame) -> bool:
    return bool((sample["n"] > 1).any())


def _sample(log: Log, rows: pl.LazyFrame) -> pl.LazyFrame:
    keys = log.row_keys[: len(log.row_keys) - len(log.within)]
    items = rows.drop_nulls("item").select(*keys, *["model"] * log.has("model"), "item")
    return deferred(_lowest, items, schema={"item": pl.UInt64(), "n": pl.Int64()})


def _lowest(items: pl.DataFrame) -> pl.DataFrame:
    import numpy as np

    from polars_eval._tables.kernel.sorting import sort_words

    item, size = items["item"], len(items)
    hashes = items.lazy().select(item=row_hash(items.columns))
    # Rising ids cannot repeat, so only about twice the hashes to be kept need sorting.
    if size > 2 * _SAMPLED and item.dtype.is_integer() and (item[1:] > item[:-1]).all():
        hashes = hashes.filter(pl.col("item") < 2**64 * 2 * _SAMPLED // size)
    words = run(hashes, size)["item"].to_numpy(writable=True)
    sort_words(words)
    twice = words[1:][words[1:] == words[:-1]][:1]
    kept, counts = np.unique(np.r_[words[:_SAMPLED], twice, twice], return_counts=True)
    return pl.DataFrame({"item": kept, "n": counts})


def clusters_of_items(log: Log) -> Reduction:
    """The clusters of the items with each batch's lowest hashes."""
    return Reduction(partial(_clusters, log), {"n": "sum"}, by_batch=True)


def require_whole_items(sample: pl.DataFrame) -> None:
    if sample["item"].is_duplicated().any():
        raise EvalError(
            "The rows of one item, as `row` or id= names it, lie in several clusters, so they "
            "would count as independent. Pass a cluster= that holds whole items, or leave it out. "
            "If `row` names no item, drop it."
        )


def _clusters(log: Log, rows: pl.LazyFrame) -> pl.LazyFrame:
    item = row_hash([*log.row_keys, "item"]).alias("item")
    pairs = rows.drop_nulls(["item", "cluster"]).select(item, pl.col("cluster").hash())
    return pairs.bottom_k(_SAMPLED, by="item").unique().with_columns(n=pl.lit(1, pl.Int64))
