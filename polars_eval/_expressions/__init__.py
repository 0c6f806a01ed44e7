"""A called metric: the verbs' resolver, checks and formulas as one Polars expression."""
