"""Packages that only the dev extra installs."""

import os
from importlib import import_module

import pytest


def from_dev_extra(name):
    """Import a module. Without it the test skips, or fails under CI."""
    if os.environ.get("CI"):
        return import_module(name)
    return pytest.importorskip(name, reason="needs the dev extra")
