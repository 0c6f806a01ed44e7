"""Where a range may begin and end: at round values near the quantiles."""

from math import floor, inf, log10

import numpy as np
import polars as pl

_QUANTILES = 128
# With no more distinct values than the days of a year, each gets a bin.
_FEW_VALUES = 400
_SECONDS = (86_400, 3_600, 900, 60, 1)
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def edges_of(values: pl.Series, counts: np.ndarray) -> pl.Series:
    """In order, and physical. A row stands for `counts` rows."""
    physical = values.to_physical()
    usable = physical.is_finite() if values.dtype.is_float() else physical.is_not_null()
    table = pl.DataFrame({"value": physical, "count": counts}).filter(usable)
    if counts.max() > 1:
        table = table.sort("value")
    else:  # sorting values alone is quicker
        table = pl.DataFrame([table["value"].sort(), table["count"]])
    is_last = (table["value"] != table["value"].shift(-1)).fill_null(True)
    distinct = table["value"].filter(is_last)
    reached = table["count"].cum_sum().filter(is_last).to_numpy()
    if len(distinct) <= _FEW_VALUES:
        lows, highs = distinct[:-1], distinct[1:]
    else:
        # Each edge may move within its own share of the rows. A frequent value gets both its own.
        marks = (np.arange(_QUANTILES) + 0.5) / _QUANTILES * reached[-1]
        places, repeats = np.unique(np.searchsorted(reached, marks), return_counts=True)
        frequent = places[repeats > 1]
        places = np.unique(np.r_[places, frequent - 1, frequent + 1].clip(0, len(distinct) - 1))
        lows, highs = distinct.gather(places[:-1]), distinct.gather(places[1:])
    if values.dtype in (pl.Datetime, pl.Duration, pl.Time):
        return _on_the_clock(lows, highs, values.dtype)
    if values.dtype == pl.Date:
        return highs
    if not values.dtype.is_float():
        return pl.Series(map(_roundest, lows, highs), dtype=physical.dtype)
    # As they are written, since Float32's 0.7 lies below 0.7.
    lows, highs, ends = (
        own.cast(pl.String).cast(pl.Float64)
        for own in (lows, highs, pl.concat([distinct.head(1), distinct.tail(1)]))
    )
    edges = list(map(_roundest, lows, highs))
    if -inf in physical:
        edges[:0] = ends[:1]
    if inf in physical:
        edges += (end + abs(end) + 1 for end in ends[1:])
    return pl.Series(edges, dtype=physical.dtype)


def _roundest(low: float, high: float) -> float:
    """The number above `low`, and at most `high`, that takes the fewest digits."""
    if low < 0 <= high:
        return type(high)(0)
    is_whole = isinstance(high, int)
    middle = (low + high) // 2 if is_whole else low / 2 + high / 2
    coarsest = -floor(log10(high - low)) - 1
    for digits in range(coarsest, coarsest + 3 if abs(high) < 1e300 else coarsest):
        doubled = round(2 * high, digits), round(2 * middle, digits)
        halves = (value // 2 if is_whole else value / 2 for value in doubled)
        for value in (round(high, digits), round(middle, digits), *halves):
            if low < value <= high:
                return value
    return high


def _on_the_clock(lows: pl.Series, highs: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Midnight, or else a whole hour, quarter, minute or second, in local time."""

    def offset(times: pl.Series) -> pl.Series:
        if not getattr(dtype, "time_zone", None):
            return times * 0
        return times.cast(dtype).dt.replace_time_zone(None).to_physical() - times

    second, edges = _PER_SECOND[getattr(dtype, "time_unit", "ns")], highs
    for step in reversed(_SECONDS):
        whole = highs - (highs + offset(highs)) % (step * second)
        whole += offset(highs) - offset(whole)  # the clocks may have changed since midnight
        edges = whole.zip_with((whole > lows) & (whole <= highs), edges)
    return edges
