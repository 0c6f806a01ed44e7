"""Where along a sweep a limit on a proportion holds on new rows too (Angelopoulos et al.)."""

from itertools import pairwise

import numpy as np
from scipy.special import betainc

from polars_eval._arrays import Array
from polars_eval._statistics.families import ROUNDING

_STARTS = 4  # one walk from the top would end at the first stray error


def holds(share: Array, trials: Array, flagged: Array, bound: float, alpha: float) -> Array:
    """For one sweep, whether the true share is at least `bound`.

    With a chance of 1 − `alpha`, it is at all the thresholds where this says so.
    """
    hits = share * trials
    p_value = np.where(hits > 0, betainc(hits, trials - hits + 1, bound), float(bound > 0))
    is_fixed = np.ptp(trials) <= ROUNDING * trials.max()
    if is_fixed and not (np.diff(share).min(initial=0) < 0 < np.diff(share).max(initial=0)):
        return np.asarray(p_value <= alpha)  # a rate that only rises or falls needs one test
    # Tests in a fixed order may each spend all that is at hand, until one fails.
    place = flagged if is_fixed else trials
    order = np.argsort(place, kind="stable")
    fewest = np.log(alpha / _STARTS) / np.log(bound) if 0 < bound < 1 else 1
    marks = np.geomspace(fewest, max(fewest, np.nanmax(np.nan_to_num(hits))), _STARTS)
    starts = [*place[order].searchsorted(marks), len(order)]
    found, at_hand = np.zeros(len(order), bool), 0.0
    for start, end in pairwise(starts):
        at_hand += alpha / _STARTS
        passed = np.logical_and.accumulate(p_value[order[start:end]] <= at_hand)
        found[order[start:end]] = passed
        at_hand *= passed.all()
    return found
