"""A year of 1,000 jobs on a mock clock, against a calendar that shares no code with paw's."""

import os
import random
from collections import Counter
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import trio
import trio.testing

from tests.schedule.helpers import DAY, START

ZONES = ["Europe/Berlin", "America/New_York", "Pacific/Auckland", "Asia/Kolkata", "UTC"]
DAYS = [date(2030, 1, 6) + timedelta(n) for n in range(368)]
END = START + 365 * DAY
BUSY = int(4 * float(os.environ.get("PAW_TEST_EXAMPLES", "1")))  # so many are daily, and weekly


def plan(number, seeded):
    """A schedule, and when it is due."""
    zone, hour, day = seeded.choice(ZONES), seeded.choice([2, 2, 9, 23]), seeded.randint(1, 28)
    if number < BUSY:
        when, days = {"cron": f"0 {hour} * * *"}, DAYS
    elif number < 2 * BUSY:
        when, days = {"cron": f"0 {hour} * * sun"}, [d for d in DAYS if d.weekday() == 6]
    elif number % 4 == 0:
        step = seeded.randint(40 * DAY, 200 * DAY)
        first = datetime.fromtimestamp(START + step, ZoneInfo("UTC")).isoformat()
        when = {"type": "interval", "every_seconds": step, "run_at": first}
        return when, range(int(START) + step, int(END), step)
    elif number % 4 == 1:
        when = {"type": "once", "run_at": f"{DAYS[day + 3]} {hour:02}:00", "repeat_every_days": 91}
        days = DAYS[day + 3 :: 91]
    else:
        when = {"cron": f"0 {hour} {day} */3 *"}
        days = [d for d in DAYS if d.day == day and d.month % 3 == 1]
    due = (datetime.combine(d, time(hour), ZoneInfo(zone)).timestamp() for d in days)
    return when | {"timezone": zone}, [moment for moment in due if START < moment < END]


def test_a_year_of_1000_jobs_with_restarts_fires_each_occurrence_once(inside, jobs, monkeypatch):
    monkeypatch.setattr("paw.schedule.scheduler.GLANCE_S", DAY)  # no suspend here
    seeded, expected = random.Random(2030), {}

    async def year():
        async with inside.running():
            for number in range(1000):
                when, expected[str(number)] = plan(number, seeded)
                to = {"channel": "app", "target": {"session_id": f"app:{number % 50}"}}
                await jobs.add(str(number), when, "text", to)
        every = sorted({moment for due in expected.values() for moment in due})
        for moment in sorted(seeded.sample(every, 60)):
            async with inside.running():  # stopped just before a run, or somewhere inside it
                await trio.sleep(max(0, moment - jobs.wall() - seeded.choice([0, 0, 0, 1])))
                for _ in range(seeded.randrange(80)):
                    await trio.lowlevel.checkpoint()
            await trio.sleep(seeded.randrange(120))
        async with inside.running():
            await trio.sleep(END - 1 - jobs.wall())
            assert [e for e in await jobs.events() if e["status"] != "success"] == []
            return Counter([text for n in range(50) for text in await jobs.posted(f"app:{n}")])

    posted = trio.run(year, clock=trio.testing.MockClock(autojump_threshold=0))
    counts = {name: len(due) for name, due in expected.items()}
    assert Counter(order.text for order in jobs.sent.values()) == counts
    assert posted == counts
    print(sum(counts.values()), "occurrences")
