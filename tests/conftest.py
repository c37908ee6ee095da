import inspect
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.driven import Driven
from tests.support.inside import Inside, on_mock_clock
from tests.support.outside import outside

settings.register_profile(
    "paw",
    deadline=None,
    derandomize=bool(os.environ.get("CI")),
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("paw")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """pytest-trio would use a mock clock only if each such test named it too."""
    for item in items:
        if "inside" in item.fixturenames and inspect.iscoroutinefunction(item.obj):
            item.add_marker(pytest.mark.trio(run=on_mock_clock))


@pytest.fixture
def inside(tmp_path):
    """A daemon for `async with inside.running()`. Any crash that a test leaves there fails it."""
    daemon = Inside(tmp_path / "home")
    yield daemon
    assert daemon.crashes == []


@pytest.fixture
def driven(tmp_path):
    """The same on the real clock, for tests that run MCP servers."""
    daemon = Driven(tmp_path)
    yield daemon
    assert daemon.bugs == []


@pytest.fixture
def stopped(tmp_path):
    """A home of its own for the real command, with no daemon yet."""
    with outside(tmp_path) as paw:
        yield paw


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A real daemon that the tests of a module share."""
    with outside(tmp_path_factory.mktemp("served")) as paw:
        yield paw.start()
