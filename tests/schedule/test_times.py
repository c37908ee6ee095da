from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from paw.errors import Invalid
from paw.schedule.times import from_words

BERLIN = ZoneInfo("Europe/Berlin")


def schedule(**words):
    blank = dict.fromkeys(("cron", "every", "at", "delay", "zone"))
    return from_words(**blank | words).checked(BERLIN)


@pytest.mark.parametrize(
    ("words", "start", "expected"),
    [
        ({"cron": "30 2 * * *"}, "03-30T12:00+01", "03-31T03:00+02 04-01T02:30+02"),
        ({"cron": "30 2 * * *"}, "10-26T12:00+02", "10-27T02:30+02 10-28T02:30+01"),
        ({"cron": "30 2 * * *"}, "10-27T02:10+01", "10-28T02:30+01"),
        ({"cron": "@hourly"}, "10-27T01:30+02", "10-27T02:00+02 10-27T02:00+01 10-27T03:00+01"),
        ({"cron": "0 9 * * Sat-Sun"}, "01-07T00:00+01", "01-12T09:00+01 01-13T09:00+01"),
        ({"every": "1 day", "at": "2030-03-30 08:00"}, "03-30T08:00+01", "03-31T08:00+02"),
        ({"every": "1d", "at": "2030-01-01 08:00"}, "07-01T07:30+02", "07-01T08:00+02"),
        ({"every": "1d", "at": "2029-07-01 08:00"}, "01-01T07:30+01", "01-01T08:00+01"),
        ({"every": "12h", "at": "2030-03-30 20:00"}, "03-30T20:00+01", "03-31T09:00+02"),
        ({"every": "2h30m"}, "01-01T00:00+01", "01-01T02:30+01 01-01T05:00+01"),
        ({"every": "1h", "count": 2}, "01-01T00:00+01", "01-01T01:00+01 01-01T02:00+01 end"),
        ({"cron": "0 9 * * *", "until": "2030-01-02"}, "01-02T00:00+01", "01-02T09:00+01 end"),
        ({"at": "2030-06-01t10:00z"}, "01-01T00:00+01", "06-01T12:00+02 end"),
    ],
)
def test_occurrences(words, start, expected):
    when, found = schedule(**words), []
    moment = created = datetime.fromisoformat(f"2030-{start}").timestamp()
    for _ in expected.split():
        moment = when.after(moment, created)
        local = moment and f"{datetime.fromtimestamp(moment, BERLIN):%m-%dT%H:%M%z}"[:-2]
        found.append(local or "end")
    assert found == expected.split()


@pytest.mark.parametrize(
    "words",
    [
        {},
        {"cron": "* * * * * *"},
        {"cron": "61 * * * *"},
        {"cron": "0 0 31 2 *"},
        {"cron": "* * * * *", "every": "1h"},
        {"every": "10"},
        {"every": "0s"},
        {"every": "1 month"},
        {"at": "tomorrow"},
        {"at": "2030-01-01", "count": 3},
        {"at": "0001-01-01T00:00+05:00"},
        {"at": "2030-01-01", "zone": "Mars"},
    ],
)
def test_what_is_no_schedule_is_refused(words):
    with pytest.raises(Invalid):
        schedule(**words)
