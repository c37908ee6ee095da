"""When a job is due. All conversion between zones happens here."""

import math
import time
from datetime import datetime, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct
from msgspec.structs import replace

from paw.errors import Invalid
from paw.home.fields import zone_name
from paw.home.timing import INTERVAL_S_MAX, cron_of, seconds_of

DAY_S = 86_400
YEARS = range(2000, 2200)
Short = Annotated[str, Meta(max_length=200)]


class Schedule(Struct, frozen=True, kw_only=True):
    type: Literal["cron", "once", "interval"] = "cron"
    cron: Short | None = None
    timezone: Short | None = None  # the owner's, if none is given
    run_at: Short | None = None  # ISO 8601, in `timezone` unless it has an offset
    every_seconds: Annotated[int, Meta(ge=1, le=INTERVAL_S_MAX)] | None = None
    repeat_every_days: Annotated[int, Meta(ge=1, le=3660)] | None = None
    repeat_end_type: Literal["never", "until", "count"] | None = None
    repeat_until: Short | None = None
    repeat_count: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone or "UTC")

    def after(self, moment: float, created: float) -> float | None:
        """The first occurrence that is later than `moment`, in whole seconds."""
        due = self._cron(moment) if self.type == "cron" else self._counted(moment, created)
        if due is not None and self.repeat_until and self.repeat_end_type in (None, "until"):
            until = self._parsed(self.repeat_until)
            is_a_day = len(self.repeat_until) <= len("2030-01-31")
            if due > (until + timedelta(seconds=(DAY_S - 1) * is_a_day)).timestamp():
                return None
        return due

    def shown(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self.zone):%a %Y-%m-%d %H:%M:%S}".removesuffix(
            ":00"
        )

    def _cron(self, moment: float) -> float | None:
        from cronsim import CronSim

        # In an hour that is repeated, it begins with the first round, which is over.
        found = CronSim(self.cron or "", datetime.fromtimestamp(int(moment), self.zone))
        return next((due for each in found if (due := each.timestamp()) > moment), None)

    def _counted(self, moment: float, created: float) -> float | None:
        step = self.every_seconds or DAY_S * (self.repeat_every_days or 0)
        start = self._parsed(self.run_at) if self.run_at else None
        first = math.floor(start.timestamp() if start else created + step)
        if first > moment or not step:
            return first if first > moment else None

        def numbered(n: int) -> float:
            if self.type == "interval" or start is None:
                return first + n * step
            return math.floor((start + timedelta(seconds=n * step)).timestamp())  # by the wall

        n = max(1, int((moment - first) // step))
        while numbered(n) <= moment:
            n += 1
        count = self.repeat_count if self.repeat_end_type in (None, "count") else None
        return None if count and n >= count else numbered(n)

    def _parsed(self, text: str) -> datetime:
        try:
            given = datetime.fromisoformat(text.strip().upper())
        except ValueError:
            raise ValueError("write a time as 2030-01-31 18:30") from None
        if given.year not in YEARS:
            raise ValueError(f"the year is between {YEARS[0]} and {YEARS[-1]}")
        return given.astimezone(self.zone) if given.tzinfo else given.replace(tzinfo=self.zone)

    def checked(self, owners: ZoneInfo) -> "Schedule":
        """With its zone named."""
        try:
            return self._checked(owners)
        except ValueError as error:
            raise Invalid(f"The schedule is not valid: {error}.") from None

    def _checked(self, owners: ZoneInfo) -> "Schedule":
        needed = {"cron": "cron", "once": "run_at", "interval": "every_seconds"}[self.type]
        ending = {"until": "repeat_until", "count": "repeat_count"}.get(self.repeat_end_type or "")
        for name in filter(None, (needed, ending)):
            if not getattr(self, name):
                raise ValueError(f"it needs {name}")
        unfit = {
            "cron": ("run_at", "every_seconds", "repeat_every_days", "repeat_count"),
            "once": ("cron", "every_seconds"),
            "interval": ("cron", "repeat_every_days"),
        }
        for name in unfit[self.type]:
            if getattr(self, name):
                raise ValueError(f"the type {self.type} takes no {name}")
        if self.repeat_count and not (self.every_seconds or self.repeat_every_days):
            raise ValueError("a count needs an interval")
        zone = zone_name(self.timezone) if self.timezone else owners.key
        result = replace(self, timezone=zone, cron=self.cron and cron_of(self.cron))
        for text in filter(None, (self.run_at, self.repeat_until)):
            result._parsed(text)
        return result


def now() -> float:
    """The wall clock, which goes on during a suspend and can be set. trio's does neither."""
    return time.time()


def from_words(
    *,
    cron: str | None,
    every: str | None,
    at: str | None,
    delay: str | None,
    zone: str | None,
    until: str | None = None,
    count: int | None = None,
) -> Schedule:
    """Whole days from a given time keep their hour across a change of daylight saving."""
    if not (cron or every or at or delay) or (cron and (every or at or delay)) or (at and delay):
        raise Invalid("Say when: by cron, or by a time or a delay, an interval, or both.")
    try:
        step = seconds_of(every) if every else None
        if delay:
            start = math.ceil(now()) + seconds_of(delay)
            at = datetime.fromtimestamp(start, ZoneInfo("UTC")).isoformat()
    except ValueError as error:
        raise Invalid(f"The schedule is not valid: {error}.") from None
    base = Schedule(cron=cron, timezone=zone, run_at=at, repeat_until=until, repeat_count=count)
    if step is None:
        return base if cron else replace(base, type="once")
    if at and step % DAY_S == 0:
        return replace(base, type="once", repeat_every_days=step // DAY_S)
    return replace(base, type="interval", every_seconds=step)
