"""Logs beyond memory."""

from polars_eval._scale.compact import compact

__all__ = ["compact"]
