import pytest

from tests.schedule.helpers import Jobs, Wall, switchboard


@pytest.fixture
def jobs(inside, monkeypatch):
    """It is noon on a Monday, in UTC."""
    made = Jobs(inside)
    made.wall, made.sent = Wall(), {}
    monkeypatch.setattr("paw.schedule.times.now", made.wall)
    inside.features.append(switchboard(made.sent))
    inside.configure("timezone: UTC", None)
    return made
