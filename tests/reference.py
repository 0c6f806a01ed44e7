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
_ABSENT = "no reference data: set POLARS_EVAL_REFERENCE to its folder"


def _require_folder():
    if not FOLDER.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(_ABSENT)


def dataset(name):
    _require_folder()
    return pl.read_csv(FOLDER / f"{name}.csv", infer_schema_length=None)


def dataset_in_more(name):
    """One of the larger data sets, in Parquet or CSV."""
    _require_folder()
    [path] = (FOLDER / "more").glob(f"{name}.*")
    return pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)


def expected_in_more(name, where=lambda entry: True):
    """The entries of one of those, as for `expected`."""
    return _entries(FOLDER / "more", lambda entry: entry["dataset"] == name and where(entry))


def expected(*quantities, where=lambda entry: True):
    """The entries for these quantities, for `parametrize`."""
    return _entries(FOLDER, lambda entry: entry["quantity"] in quantities and where(entry))


def _entries(folder, where):
    if not FOLDER.is_dir():
        skip = pytest.mark.skipif(not os.environ.get("CI"), reason=_ABSENT)
        return [pytest.param({"dataset": None}, id="absent", marks=skip)]
    entries = json.loads((folder / "expected.json").read_text())
    chosen = [e for e in entries if where(e)]
    assert chosen, "no such reference value"
    return [pytest.param(e, id=f"{e['dataset']}-{e['quantity']}-{i}") for i, e in enumerate(chosen)]
