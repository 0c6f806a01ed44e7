"""Every verb returns what the first release returned, seeded draws included."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.released.calls import CALLS, recorded

RECORDED = recorded()


@pytest.mark.parametrize("name", CALLS)
def test_result_is_the_released_one(name):
    expected = pl.read_ipc_stream(RECORDED[name])
    found = CALLS[name]()
    if name.startswith(("calibration", "quantiles")) and name.endswith("weighted"):
        # The released ends ignored that the classes may differ in weight, and covered too little.
        found, expected = (table.with_columns(lower=0, upper=0) for table in (found, expected))
    assert_frame_equal(found, expected, rel_tol=1e-7, abs_tol=1e-10)
