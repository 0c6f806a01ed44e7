"""How sure a number is, and which model is better."""
