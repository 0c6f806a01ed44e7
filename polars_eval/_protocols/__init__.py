"""Splitting data, fitting models on the splits, and choosing one."""

__all__: list[str] = []
