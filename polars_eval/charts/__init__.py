"""Altair charts of result frames."""

__all__: list[str] = []
