"""Comparing models from tables of their results."""
