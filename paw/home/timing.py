"""Cron expressions and lengths of time as people write them, and the heartbeat's settings."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from paw.home.fields import Count, Lower, Section
from paw.home.windows import Hours

OFF = "off"
TIMEOUT_S_MAX = 86_400
INTERVAL_S_MAX = 3660 * 86_400
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = (
    r"(\d{1,9})\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"
)
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * sun",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def cron_of(text: str) -> str:
    from cronsim import CronSim, CronSimError

    fields = _NAMED.get(text.strip().lower(), text).lower().split()
    if len(fields) != 5 or len(text) > 200:
        raise ValueError(
            "write five fields (minute hour day month weekday), as in 30 7 * * mon-fri"
        )
    fields[4] = re.sub(r"(?<!sun)(?<!0)-sun\b", "-7", fields[4])  # as in sat-sun
    try:
        CronSim(" ".join(fields), datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"that cron expression has a {str(error).lower()}") from None
    return " ".join(fields)


def seconds_of(text: str) -> int:
    text = text.strip().lower()
    if len(text) > 60 or not re.fullmatch(rf"(?:{_AMOUNT}\s*)+", text):
        raise ValueError("write a length of time with its unit, such as 90s, 30m, 2h30m or 1d")
    seconds = sum(int(count) * _UNITS[unit[0]] for count, unit in re.findall(_AMOUNT, text))
    if not 1 <= seconds <= INTERVAL_S_MAX:
        raise ValueError("a length of time is between a second and ten years")
    return seconds


def is_cron(text: str) -> bool:
    return text.startswith("@") or "*" in text or len(text.split()) == 5


def _every(text: str) -> str:
    if is_cron(text):
        return cron_of(text)
    if seconds_of(text) < 60:
        raise ValueError("heartbeats are at least a minute apart")
    return text


def _cron_or_off(text: str) -> str:
    return OFF if text.lower() in (OFF, "false", "no", "never") else cron_of(text)


CronOrOff = Annotated[str, AfterValidator(_cron_or_off)]


class HeartbeatConfig(Section):
    enabled: bool = Field(False, description="Whether the agent works through HEARTBEAT.md.")
    every: Annotated[str, AfterValidator(_every)] = Field(
        "6h", description="How often: a length of time such as 30m, or a cron expression."
    )
    target: Annotated[Literal["inbox", "last", "main"], Lower] = Field(
        "inbox", description="Who hears of it: inbox, the last chat, or main for nobody."
    )
    timeout_s: Count = Field(300, ge=1, le=TIMEOUT_S_MAX, description="The longest that one takes.")
    active_hours: Hours | None = Field(
        None, description="Only at these hours, such as 08:00-22:00."
    )
