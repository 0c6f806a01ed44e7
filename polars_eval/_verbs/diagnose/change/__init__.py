"""The steps of `explain_change`: the two periods as means, and what sets those apart."""
