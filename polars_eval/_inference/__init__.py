"""How sure a number is, and which model is better."""

__all__: list[str] = []
