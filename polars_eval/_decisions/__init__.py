"""Verbs that turn scores into decisions."""
