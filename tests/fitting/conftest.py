import pytest

from tests.fitting.models import recorded


@pytest.fixture(autouse=True)
def _forget_earlier_fits():
    recorded()
