"""The two jobs that follow from an agent's settings: its heartbeat, and Dream."""

import re
from datetime import datetime

from paw.errors import Invalid
from paw.governance import paths
from paw.home.settings import Settings
from paw.home.timing import OFF, is_cron, seconds_of
from paw.home.windows import is_within
from paw.memory import notes
from paw.memory.backend import MARKDOWN, NONE
from paw.schedule.jobs import DREAM, HEARTBEAT, TEXT_CHARS_MAX, Dispatch, Runtime, Spec, Target
from paw.schedule.times import DAY_S, Schedule

CHECKLIST = "HEARTBEAT.md"
ALL_WELL = "HEARTBEAT_OK"
JITTER_S = 60
DREAM_S = 3600


def specs(settings: Settings) -> dict[str, Spec | None]:
    return {HEARTBEAT: _heartbeat(settings), DREAM: _dream(settings)}


def _heartbeat(settings: Settings) -> Spec | None:
    config, zone = settings.agent.heartbeat, settings.zone.key
    if not config.enabled:
        return None
    return Spec(
        id=HEARTBEAT,
        name="Heartbeat",
        schedule=Schedule(cron=config.every, timezone=zone)
        if is_cron(config.every)
        else Schedule(type="interval", every_seconds=seconds_of(config.every), timezone=zone),
        dispatch=Dispatch(target=Target(session_id="main"), silent=config.target != "last"),
        runtime=Runtime(timeout_seconds=config.timeout_s),
        save_result_to_inbox=config.target == "inbox",
    )


def _dream(settings: Settings) -> Spec | None:
    """An agent is not started for it, so it may be a day late."""
    config = settings.agent.memory
    if config.dream_cron == OFF or config.backend == NONE:
        return None
    if config.backend == MARKDOWN and not notes.any_in(str(settings.folder.files)):
        return None
    return Spec(
        id=DREAM,
        name="Dream",
        schedule=Schedule(cron=config.dream_cron, timezone=settings.zone.key),
        dispatch=Dispatch(silent=True),
        runtime=Runtime(timeout_seconds=DREAM_S, misfire_grace_seconds=DAY_S),
        save_result_to_inbox=True,
    )


def is_active(settings: Settings, moment: float) -> bool:
    local = datetime.fromtimestamp(moment, settings.zone)
    return is_within(local, settings.agent.heartbeat.active_hours, ())


def checklist(settings: Settings) -> str:
    """Empty if the file has only headings, comments and bare bullets. It blocks."""
    try:
        with paths.file_at(paths.locate(paths.work_folder(settings), CHECKLIST)) as file:
            data = file.read(4 * TEXT_CHARS_MAX + 1)
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Invalid(f"{CHECKLIST} cannot be read: {error.strerror}.") from None
    text = "\n".join(notes.lines_of(data))
    if len(text) > TEXT_CHARS_MAX:
        raise Invalid(f"{CHECKLIST} has more than {TEXT_CHARS_MAX:,} characters.")
    text = re.sub(r"(?s)<!--.*?(-->|\Z)", "", text).strip()
    lines = (line for line in text.splitlines() if not re.match(r"\s*#+(\s|$)", line))
    return settings.mask(text) if any(re.search(r"\w", line) for line in lines) else ""
