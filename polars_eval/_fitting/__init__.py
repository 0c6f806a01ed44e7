"""Verbs that fit models on those parts, and choose one."""
