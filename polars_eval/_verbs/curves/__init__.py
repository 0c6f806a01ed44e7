"""Verbs that follow the score: curves, calibration and thresholds."""
