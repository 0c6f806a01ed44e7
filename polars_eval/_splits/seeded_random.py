"""Seeded random numbers that depend on nothing but their arguments.

Everything here is a stored format, described in docs/reference/assignments.md: changing a line
moves users' test rows into their training sets. Polars' hashes and NumPy's generators make no such
promise.
"""

from hashlib import sha256
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._inputs.columns import is_text

Words: TypeAlias = NDArray[np.uint64]
Indices: TypeAlias = NDArray[np.int64]

_STEP = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))
_NULL_CODE = np.uint64(2**63)
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}
_BLOCK = 2**15  # rows at a time, so that the temporaries stay in the CPU's cache


def key_of(*parts: str | int) -> np.uint64:
    """The key of one stream of draws, such as `key_of("folds", seed, repeat)`."""
    digest = sha256("/".join(map(str, parts)).encode()).digest()
    return np.uint64(int.from_bytes(digest[:8], "little"))


def draw(key: np.uint64 | Words, codes: Words) -> Words:
    """Output number `code` of SplitMix64, started at `key`. Distinct codes never tie."""
    drawn = codes * _STEP
    drawn += key
    for start in range(0, len(drawn), _BLOCK):
        block = drawn[start : start + _BLOCK]
        for shift, factor in _ROUNDS:
            block ^= block >> shift
            block *= factor
        block ^= block >> 31
    return drawn


def codes_of(table: pl.DataFrame) -> Words:
    """A 64-bit code for each row's values, whichever dtypes hold them."""
    first, *others = map(_column_codes, table)
    for other in others:
        first = draw(first, other)
    return first


def _column_codes(values: pl.Series) -> Words:
    dtype = values.dtype
    if values.has_nulls():
        codes, present = np.full(len(values), _NULL_CODE), values.is_not_null()
        if present.any():
            codes[present.to_numpy()] = _column_codes(values.drop_nulls())
        return codes
    if dtype == pl.Binary:
        return _text_codes(values.bin.encode("hex"))
    if is_text(dtype):
        return _text_codes(values.cast(pl.String))
    if dtype.is_float() or dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
        return _wide_codes(values if dtype.is_integer() else values.cast(pl.Int128))
    unit = _NANOSECONDS[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
    return values.to_physical().to_numpy().astype(np.uint64) * np.uint64(unit)


def _wide_codes(integers: pl.Series) -> Words:
    """As in 64 bits where the integer fits them, and else as its decimal digits."""
    signed, unsigned = (integers.cast(dtype, strict=False) for dtype in (pl.Int64, pl.UInt64))
    codes: Words = _column_codes(signed.fill_null(0)) | unsigned.fill_null(0).to_numpy()
    beyond = signed.is_null() & unsigned.is_null()
    codes[beyond.to_numpy()] = _text_codes(integers.filter(beyond).cast(pl.String))
    return codes


def _text_codes(texts: pl.Series) -> Words:
    codes = np.empty(len(texts), np.uint64)
    for start in range(0, len(texts), _BLOCK):
        codes[start : start + _BLOCK] = _hash_texts(texts.slice(start, _BLOCK))
    return codes


def _hash_texts(texts: pl.Series) -> Words:
    """The length in bytes, plus a draw for each 8 bytes that also depends on their place."""
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    data = texts.str.join("").cast(pl.Binary).item() + bytes(8)
    word_at_byte = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))

    n_words = (lengths + 7) // 8
    ends, text_ends = n_words.cumsum(), lengths.cumsum()
    place = np.arange(ends[-1]) - (ends - n_words).repeat(n_words)
    left = lengths.repeat(n_words) - 8 * place
    foreign_bits = (8 * np.maximum(8 - left, 0)).astype(np.uint64)
    words = word_at_byte[text_ends.repeat(n_words) - left] << foreign_bits >> foreign_bits

    place_keys = draw(np.uint64(0), np.arange(1, n_words.max() + 1, dtype=np.uint64))
    totals = np.cumulative_sum(draw(place_keys[place], words), include_initial=True)
    codes: Words = totals[ends] - totals[ends - n_words] + lengths.astype(np.uint64)
    return codes


def places(order: Indices) -> Indices:
    """Where each row comes in `order`."""
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place


def order_by(draws: Words, strata: Indices | None = None) -> Indices:
    """The rows by stratum and then by draw: `np.lexsort((draws, strata))`, many times faster.

    Sorting values is much quicker than sorting rows. So the stratum, the draw's leading bits and
    the row number share one word, and only rows that tie on those leading bits are sorted again.
    """
    row_bits = len(draws).bit_length()
    stratum_bits = 0 if strata is None else int(strata.max(initial=0)).bit_length()
    packed = draws >> (stratum_bits + row_bits)
    if strata is not None:
        packed |= strata.view(np.uint64) << (64 - stratum_bits - row_bits)
    packed <<= row_bits
    packed |= np.arange(len(draws), dtype=np.uint64)
    packed.sort()

    order = (packed & np.uint64(2**row_bits - 1)).view(np.int64)
    packed >>= row_bits
    ties = np.flatnonzero(packed[1:] == packed[:-1])
    tied = np.union1d(ties, ties + 1)
    order[tied] = order[tied][np.lexsort((draws[order[tied]], packed[tied]))]
    return order
