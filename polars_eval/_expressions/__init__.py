"""A called metric: the same tables and formulas as in the verbs, as one pure expression."""
