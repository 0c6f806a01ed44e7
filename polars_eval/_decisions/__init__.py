"""Verbs that turn scores into decisions."""

from polars_eval._decisions.best_threshold import best_threshold
from polars_eval._decisions.calibration import calibration
from polars_eval._decisions.det import det
from polars_eval._decisions.lift import lift
from polars_eval._decisions.over_time import over_time
from polars_eval._decisions.thresholds import thresholds

__all__ = ["best_threshold", "calibration", "det", "lift", "over_time", "thresholds"]
