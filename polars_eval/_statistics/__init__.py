"""One variance, an estimate with limits at any level, and the difference of two. No metrics."""
