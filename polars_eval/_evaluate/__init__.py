"""The core verbs: matrices, metric tables and curves."""
