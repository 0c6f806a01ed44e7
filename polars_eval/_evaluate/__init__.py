"""The core verbs: matrices, metric tables and curves."""

from polars_eval._evaluate.confusion import confusion
from polars_eval._evaluate.curves import pr, roc
from polars_eval._evaluate.cv_metrics import cv_metrics
from polars_eval._evaluate.group_metrics import group_metrics

__all__ = ["confusion", "cv_metrics", "group_metrics", "pr", "roc"]
