"""Verbs that assign rows to parts."""
