"""The core verbs: matrices, metric tables and curves."""

__all__: list[str] = []
