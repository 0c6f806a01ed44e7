"""Splitting data, fitting models on the splits, and choosing one."""
