"""Public data sets, and the values that R and other tools compute on them.

They are not part of the repository. Tests that need them skip where they are absent, and fail
under CI.
"""

import json
import os
from pathlib import Path

import polars as pl
import pytest

_BESIDE_THE_CHECKOUT = Path(__file__).absolute().parents[2] / "shared" / "reference"
FOLDER = Path(os.environ.get("POLARS_EVAL_REFERENCE", _BESIDE_THE_CHECKOUT))


def dataset(name):
    if not FOLDER.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("no reference data: set POLARS_EVAL_REFERENCE to its folder")
    return pl.read_csv(FOLDER / f"{name}.csv", infer_schema_length=None)


def expected(*quantities, where=lambda entry: True):
    """The entries for these quantities, for `parametrize`. Load each one's `dataset` first."""
    if not FOLDER.is_dir():
        return [pytest.param({"dataset": None}, id="absent")]
    entries = json.loads((FOLDER / "expected.json").read_text())
    chosen = [e for e in entries if e["quantity"] in quantities and where(e)]
    assert chosen, f"no reference value for {quantities}"
    return [pytest.param(e, id=f"{e['dataset']}-{e['quantity']}-{i}") for i, e in enumerate(chosen)]
