"""Logs beyond memory."""
