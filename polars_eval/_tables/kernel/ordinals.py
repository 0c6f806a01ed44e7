"""Scores as Int64 in the same order, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SIGN = np.iinfo(np.int64).min


def to_ordinals(scores: NDArray[Any]) -> NDArray[np.int64]:
    """The two zeros of a float get the same ordinal."""
    if scores.dtype == np.uint64:
        return scores.view(np.int64) ^ _SIGN
    if scores.dtype.kind != "f":
        return scores.astype(np.int64, copy=False)
    bits = scores.view(f"i{scores.itemsize}")
    if bits.min(initial=0) < 0:
        bits = np.abs(scores).view(bits.dtype) * np.sign(bits)
    return bits.astype(np.int64, copy=False)


def to_scores(ordinals: NDArray[np.int64], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype == np.uint64:
        return (ordinals ^ _SIGN).view(dtype)
    if dtype.kind != "f":
        return ordinals.astype(dtype, copy=False)
    bits = ordinals.astype(f"i{dtype.itemsize}", copy=False)
    if bits.min(initial=0) < 0:
        bits = np.where(bits < 0, np.iinfo(bits.dtype).min - bits, bits)
    return bits.view(dtype)
