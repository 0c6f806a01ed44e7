"""Replicates of any statistic. Its modules that import NumPy are imported on first use."""
