"""The metrics, each declared once."""

__all__: list[str] = []
