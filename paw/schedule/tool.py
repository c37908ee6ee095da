"""The agent's own way to its jobs. It can change none, so an approval holds for good."""

import uuid
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from paw.errors import Invalid
from paw.governance.effects import Effect, Recalls, Schedules
from paw.journal import chats
from paw.journal.records import OWNER, Lesson, Record, Said
from paw.registry.turn import asker_of
from paw.schedule import ledger, times
from paw.schedule.jobs import TEXT_CHARS_MAX, Job, Level, Spec, check_grants
from paw.schedule.scheduler import SERVICE, change
from paw.schedule.times import Short
from paw.text import brief
from paw.tools.tool import Arguments, Scope, ToolError, tool

LISTED_MAX = 100
INTERVAL_S_MIN = 60
Text = Annotated[str, Meta(max_length=TEXT_CHARS_MAX)]
Grant = Annotated[str, Meta(max_length=4096)]


class Order(Arguments, frozen=True):
    """Remind the user later, or do a task later or regularly; the result comes to this chat.

    To create, give `reminder` (sent word for word) or `task` (instructions to yourself, complete
    without this chat), and when: `delay` (10m), `at` (2030-01-31 18:30), `every` (2h, 1d; from
    `at` if given) or `cron` (0 13 * * mon-fri). Write times as the user says them, and never
    convert them; name a `timezone` only if the user does. A task cannot ask for approval, so list
    in `grants` what it needs beyond the work folder (write:~/backup, connect:example.org,
    run:git push *). The other actions take an `id`.
    """

    action: Literal["create", "list", "pause", "resume", "delete"] = "create"
    reminder: Text = ""
    task: Text = ""
    delay: Short = ""
    at: Short = ""
    every: Short = ""
    cron: Short = ""
    until: Short = ""
    timezone: Short = ""
    name: Short = ""
    grants: Annotated[tuple[Grant, ...], Meta(max_length=20)] = ()
    id: Short = ""

    @property
    def granted(self) -> list[Lesson]:
        pairs = (grant.partition(":") for grant in self.grants)
        return [Lesson(subject.strip().lower(), pattern.strip()) for subject, _, pattern in pairs]


def _effects(call: Order) -> list[Effect]:
    if call.action == "list":
        return [Recalls("the scheduled jobs")]
    if call.action != "create":
        return [Schedules(f"{call.action} the job {call.id}")]
    if bool(call.reminder.strip()) == bool(call.task.strip()):
        raise ToolError("Give either reminder or task.")
    if call.grants and not call.task:
        raise ToolError("A reminder needs no grants.")
    try:
        check_grants(call.granted)
    except Invalid as error:
        raise ToolError(str(error)) from None
    keys = ("name", "delay", "at", "every", "cron", "until", "timezone")
    when = ", ".join(f"{key} {getattr(call, key)!r}" for key in keys if getattr(call, key))
    grants = (f"allow {grant.subject} {grant.pattern!r}" for grant in call.granted)
    lines = [f"schedule a job: {when}", *grants, f"to do: {call.task or call.reminder}"]
    return [Schedules("\n".join(lines), grants=bool(call.grants))]


@tool(Order, effects=_effects, owner_only=True, rank="on_demand")
async def schedule(call: Order, scope: Scope) -> str:
    if call.action == "list":
        found = sorted(await _visible(scope), key=lambda each: (each.due is None, each.due or 0))
        more = [f"And {len(found) - LISTED_MAX} more."] * (len(found) > LISTED_MAX)
        return "\n".join([*map(_shown, found[:LISTED_MAX]), *more]) or "There is no job."
    opening = (await scope.journal.run(chats.turn, scope.chat.id, scope.turn))[0]
    assert isinstance(opening.event, Said)
    if opening.event.terms.unattended:
        raise ToolError("Scheduled and unattended work cannot change jobs. Do the task itself now.")
    scheduler, now = scope.services[SERVICE], times.now()
    if call.action == "create":
        job = _job(call, scope, opening, now)
        made = await change(scheduler, lambda db: ledger.add(db, job, now))
        return f"Scheduled. Tell the user the next times.\n{_shown(made)}"
    wanted = call.id.strip()
    found = [each for each in await _visible(scope) if wanted and each.job.id.startswith(wanted)]
    if len(found) != 1:
        raise ToolError("Give the id of one job. The action list shows them.")
    job = found[0].job
    if call.action == "delete":
        await change(scheduler, lambda db: ledger.delete(db, job.id), job.id)
        return f"Deleted {job.spec.name!r}."
    runtime, resume = job.spec.runtime, call.action == "resume"
    if resume and (runtime.grants or runtime.approval_level not in (None, "strict")):
        how = f"`paw cron resume {job.id[:8]}`"
        raise ToolError(f"This job has leave of its own, so only the user can resume it: {how}.")
    return _shown(await change(scheduler, lambda db: ledger.switch(db, job.id, resume, now)))


def _job(call: Order, scope: Scope, opening: Record, now: float) -> Job:
    when = times.from_words(
        cron=call.cron or None,
        every=call.every or None,
        at=call.at or None,
        delay=call.delay or None,
        zone=call.timezone or None,
        until=call.until or None,
    )
    if (when.every_seconds or INTERVAL_S_MIN) < INTERVAL_S_MIN:
        raise ToolError("Runs are at least a minute apart.")
    assert isinstance(opening.event, Said)
    chat, name, level = scope.chat, str(uuid.uuid4()), opening.event.terms.level
    levels = get_args(Level)  # the strictest first
    stricter = level and levels.index(level) < levels.index(scope.settings.agent.approval_level)
    given = {
        "id": name,
        "name": call.name,
        "schedule": msgspec.to_builtins(when),
        "task_type": "agent" if call.task.strip() else "text",
        "text": call.reminder.strip() or None,
        "request": {"input": call.task} if call.task.strip() else None,
        "dispatch": {
            "channel": chat.channel,
            "target": {"user_id": chat.user_id, "session_id": chat.session_id},
        },
        "runtime": {
            "approval_level": level if stricter else None,
            "grants": [{grant.subject: grant.pattern} for grant in call.granted],
        },
        "save_result_to_inbox": False,
    }
    try:
        spec = msgspec.convert(given, Spec).checked(scope.settings)
    except msgspec.ValidationError as error:
        raise ToolError(f"This cannot be scheduled: {error}") from None
    return Job(name, spec, now, scope.audience, asker_of(chat, opening.sender).user)


async def _visible(scope: Scope) -> list[ledger.Standing]:
    every = await scope.journal.run(ledger.every)
    own = (each for each in every if not each.job.id.startswith("_"))
    return [each for each in own if scope.audience in (OWNER, each.job.audience)]


def _shown(standing: ledger.Standing) -> str:
    job, spec = standing.job, standing.job.spec
    upcoming = f"next: {'; '.join(job.upcoming(standing.due))} ({spec.schedule.timezone})"
    state = upcoming if standing.due else "over" if spec.enabled else "paused"
    last = f", last run: {standing.last.status}" if standing.last else ""
    return f"{job.id[:8]} {spec.name!r}, {state}{last}: {brief(spec.task, 200)}"
