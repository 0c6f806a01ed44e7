"""The fits and the intervals behind the calibration metrics."""
