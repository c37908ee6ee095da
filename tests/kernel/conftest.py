import pytest

from tests.kernel.helpers import Log


@pytest.fixture
def log():
    return Log()
