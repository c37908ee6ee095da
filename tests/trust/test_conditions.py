"""Rules that hold only for some people, or at some times."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from paw.home.policy import Asker, Rule
from tests.support.model import script

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)


def rule(**conditions):
    return Rule.model_validate({"action": "allow", "tool": "x"} | conditions)


@pytest.mark.parametrize(
    ("conditions", "inside_", "outside"),
    [
        ({"hours": "9:00 - 17:30"}, [9, 17.4], [8.9, 17.5]),
        ({"hours": "10pm to 6 AM"}, [22, 0, 5.9], [6, 21.9]),
        ({"hours": "18-24"}, [18, 23.99], [0]),
        ({"days": "Weekends"}, [-1, 5 * 24], [0, 5 * 24 - 1]),
        ({"days": "fri\u2013Monday, wed"}, [0, 48, 96, -24], [24, 72]),
        ({"days": "sunday", "hours": "22:00-06:00"}, [-1, 5], [23, -23]),
    ],
)
def test_a_window_holds_at_these_hours_from_monday_midnight(conditions, inside_, outside):
    holds = [
        rule(**conditions).holds_for(Asker(), MONDAY + timedelta(hours=h))
        for h in inside_ + outside
    ]
    assert holds == [True] * len(inside_) + [False] * len(outside)


@pytest.mark.parametrize(
    "conditions",
    [
        {"hours": "9"},
        {"hours": "9-9"},
        {"hours": "9-5"},
        {"hours": "9:30am-5:30"},
        {"hours": "9-25"},
        {"hours": "1-5pm"},
        {"days": "1-5"},
        {"days": "t"},
    ],
)
def test_an_unclear_window_is_refused(conditions):
    with pytest.raises(ValidationError, match="write"):
        rule(**conditions)


def test_all_selectors_must_match_and_any_value_of_each():
    narrow = rule(channel="Telegram, matrix", user="@*:home.org", session="[a]")
    askers = [
        ("matrix", "@a:home.org", "[a]"),
        ("slack", "@a:home.org", "[a]"),
        ("telegram", "@a:b.org", "[a]"),
        ("matrix", "@a:home.org", "a"),
    ]
    assert [narrow.holds_for(Asker(*each), MONDAY) for each in askers] == [
        True,
        False,
        False,
        False,
    ]


async def test_the_gate_goes_by_the_sender_and_the_owners_clock(inside):
    (inside.files / "a").write_text("text")
    inside.configure("timezone: Etc/GMT-9", agent=None)
    hour = (datetime.now(UTC) + timedelta(hours=9)).hour
    now, later = (f"{(hour + a) % 24}-{(hour + a + 2) % 24}" for a in (0, 6))
    rules = {
        "all": {"action": "deny", "read": "a"},
        "ann": {"action": "allow", "read": "a", "user": "ann"},
        "bob": {"action": "allow", "read": "a", "user": "bob", "hours": now},
        "cy": {"action": "allow", "read": "a", "user": "cy", "hours": later},
    }
    inside.home.agent("default").policy.write_text(json.dumps({"rules": rules}))
    reading = script({"calls": [("read_file", {"file_path": "a"})]}, "done")
    async with inside.running():
        users = ("ann", "bob", "cy", "default")
        told = [await inside.ask(reading, sender=f"console:{user}") for user in users]
    assert ["Denied" in each.results[0]["output"] for each in told] == [False, False, True, True]
