import os

import pytest

from tests.support.outside import need


@pytest.fixture(autouse=True, scope="session")
def only_loopback():
    need("A loopback-only namespace (python -m tests.isolated)", os.environ.get("PAW_ISOLATED"))
