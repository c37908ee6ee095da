"""Hours of the day and days of the week, as people write them."""

import re
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator

from paw.home.fields import Many

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
_TO = re.compile(r"\s*(?:[-\u2013\u2014]|\bto\b)\s*")


def _minutes(text: str) -> int:
    found = re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d))?\s*([ap]m)?", text)
    if not found or int(found[1]) > (12 if found[3] else 24):
        raise ValueError("write hours as 09:00-17:30, or 22:00-06:00 across midnight")
    hour = int(found[1]) % 12 + 12 * (found[3] == "pm") if found[3] else int(found[1])
    return min(1440, 60 * hour + int(found[2] or 0))


def _hours(text: str) -> str:
    first, last = (*_TO.split(text.lower(), maxsplit=1), "")[:2]
    start, end = _minutes(first) % 1440, _minutes(last)
    if start == end or (last.endswith("m") and not first.endswith("m")):
        raise ValueError("write hours as 09:00-17:30, or 22:00-06:00 across midnight")
    if end < start < 13 * 60 and not (last.startswith("0") or last.endswith("m")):
        raise ValueError("write hours as 09:00-17:00 or 9am-5pm, or as 09:00-05:00 across midnight")
    return "{:02}:{:02}-{:02}:{:02}".format(*divmod(start, 60), *divmod(end, 60))


def _days(given: tuple[str, ...]) -> tuple[str, ...]:
    def number(text: str) -> int:
        found = [n for n, day in enumerate(DAYS) if len(text) > 1 and day.startswith(text)]
        if not found:
            raise ValueError("write days by name, such as mon-fri or sat, sun")
        return found[0]

    days: set[int] = set()
    for span in given:
        ends = [
            number(end) for end in _TO.split(_GROUPS.get(span.lower(), span.lower()), maxsplit=1)
        ]
        days |= {(ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1)}
    return tuple(DAYS[n][:3] for n in sorted(days))


Hours = Annotated[str, AfterValidator(_hours)]
Days = Annotated[tuple[str, ...], Many, AfterValidator(_days)]


def is_within(now: datetime, hours: str | None, days: tuple[str, ...]) -> bool:
    """Hours that cross midnight belong to the day on which they begin."""
    start, end = (hours or "00:00-24:00").split("-")
    time = f"{now:%H:%M}"
    if not (start <= time < end if start < end else time >= start or time < end):
        return False
    began = now - timedelta(days=time < start)
    return not days or DAYS[began.weekday()][:3] in days
