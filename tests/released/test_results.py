"""Every verb returns what the first release returned, seeded draws included."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.released.calls import CALLS, recorded

RECORDED = recorded()


@pytest.mark.parametrize("name", CALLS)
def test_result_is_the_released_one(name):
    expected = pl.read_ipc_stream(RECORDED[name])
    assert_frame_equal(CALLS[name](), expected, rel_tol=1e-7, abs_tol=1e-10)
