"""Jobs, the heartbeat's settings, and sending a message to a chat."""

import uuid
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from paw.api.call import Call, Routes
from paw.api.console import idempotency_key
from paw.errors import Forbidden, Invalid
from paw.journal import inbox
from paw.journal.records import ChatKey
from paw.schedule import ledger, reach, times
from paw.schedule.jobs import HEARTBEAT, TEXT_CHARS_MAX, Job, Name, Spec
from paw.schedule.scheduler import SERVICE, change
from paw.schedule.times import Short

routes = Routes(per_agent=True)


class State(Struct):
    next_run_at: datetime | None
    last_run_at: datetime | None
    last_status: str | None
    last_error: str | None
    upcoming: list[str]


class View(Struct):
    spec: Spec
    state: State


class Past(Struct):
    run_at: datetime
    status: str
    error: str | None
    trigger: str
    run_id: str


class Words(Struct, kw_only=True):
    cron: Short | None = None
    every: Short | None = None
    at: Short | None = None
    delay: Short | None = None
    zone: Short | None = None
    until: Short | None = None
    count: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None


class Hours(Struct):
    start: Short = "08:00"
    end: Short = "22:00"


class Heartbeat(Struct, rename="camel"):
    enabled: bool = False
    every: Short = "6h"
    target: Short = "inbox"
    timeout_seconds: int = 300
    active_hours: Hours | None = None


class Outgoing(Struct, kw_only=True):
    channel: Name
    target_user: Name = "default"
    target_session: Name
    text: Annotated[str, Meta(max_length=TEXT_CHARS_MAX)]


@routes.add("GET", "/api/cron/jobs")
async def list_jobs(call: Call) -> list[Spec]:
    """The jobs, without the built-in ones."""
    found = await (await call.chats()).journal.run(ledger.every)
    return [each.job.spec for each in found if not each.job.id.startswith("_")]


@routes.add("GET", "/api/cron/overview")
async def list_states(call: Call) -> list[View]:
    """Each job with its state, the heartbeat and Dream among them."""
    found = await change((await call.chats()).service(SERVICE), ledger.every)
    return [View(each.job.spec, _state(each)) for each in found]


@routes.add("POST", "/api/cron/schedule")
async def read_schedule(call: Call, body: Words) -> times.Schedule:
    """Make a job's `schedule` of words such as `every: 2h`. Nothing is saved."""
    zone = (await call.paw.settings(call.agent)).zone
    return times.from_words(**structs.asdict(body)).checked(zone)


@routes.add("POST", "/api/cron/jobs")
async def create_job(call: Call, body: Spec) -> Spec:
    """Add a job. paw gives it its id."""
    chats, name, now = await call.chats(), str(uuid.uuid4()), times.now()
    job = Job(name, structs.replace(body.checked(chats.settings), id=name), now)
    return (await change(chats.service(SERVICE), lambda db: ledger.add(db, job, now))).job.spec


@routes.add("GET", "/api/cron/jobs/<job_id>")
async def get_job(call: Call, job_id: str) -> View:
    """One job and its state."""
    found = await (await call.chats()).journal.run(ledger.get, job_id)
    return View(found.job.spec, _state(found))


@routes.add("PUT", "/api/cron/jobs/<job_id>")
async def replace_job(call: Call, job_id: str, body: Spec) -> Spec:
    """Replace a job. A run that has begun goes on as it was."""
    chats = await call.chats()
    spec, now = body.checked(chats.settings), times.now()
    edited = await change(chats.service(SERVICE), lambda db: ledger.edit(db, job_id, spec, now))
    return edited.job.spec


@routes.add("DELETE", "/api/cron/jobs/<job_id>")
async def delete_job(call: Call, job_id: str) -> dict[str, bool]:
    """Delete a job and its history, and stop its runs."""
    await change(
        (await call.chats()).service(SERVICE), lambda db: ledger.delete(db, job_id), job_id
    )
    return {"deleted": True}


@routes.add("POST", "/api/cron/jobs/<job_id>/run")
async def run_job(call: Call, job_id: str) -> dict[str, Any]:
    """Start a run now, even of a paused job. When this returns, the run is on disk."""
    scheduler, run, now = (await call.chats()).service(SERVICE), uuid.uuid4().hex, times.now()
    await change(scheduler, lambda db: ledger.start_by_hand(db, job_id, run, now), job_id)
    return {"started": True, "run_id": run}


@routes.add("POST", "/api/cron/jobs/<job_id>/pause")
async def pause_job(call: Call, job_id: str) -> dict[str, bool]:
    """Start no further run."""
    await _switch(call, job_id, False)
    return {"paused": True}


@routes.add("POST", "/api/cron/jobs/<job_id>/resume")
async def resume_job(call: Call, job_id: str) -> dict[str, bool]:
    """Go on with the next occurrence."""
    await _switch(call, job_id, True)
    return {"resumed": True}


@routes.add("GET", "/api/cron/jobs/<job_id>/state")
async def job_state(call: Call, job_id: str) -> State:
    """When it runs next, and how its last run went."""
    return (await get_job(call, job_id)).state


@routes.add("GET", "/api/cron/jobs/<job_id>/history")
async def job_history(call: Call, job_id: str) -> list[Past]:
    """Its last 50 runs, the newest first."""
    journal = (await call.chats()).journal
    zone = (await journal.run(ledger.get, job_id)).job.spec.schedule.zone
    return [
        Past(datetime.fromtimestamp(int(run.due), zone), run.status, run.error, run.trigger, run.id)
        for run in await journal.run(ledger.history, job_id)
    ]


@routes.add("GET", "/api/config/heartbeat")
async def get_heartbeat(call: Call) -> Heartbeat:
    """The heartbeat's settings."""
    config = (await call.paw.settings(call.agent)).agent.heartbeat
    hours = Hours(*config.active_hours.split("-")) if config.active_hours else None
    return Heartbeat(config.enabled, config.every, config.target, config.timeout_s, hours)


@routes.add("PUT", "/api/config/heartbeat")
async def set_heartbeat(call: Call, body: Heartbeat) -> Heartbeat:
    """Replace them. This also ends a pause."""
    hours, agent = body.active_hours, (await call.chats()).settings.folder.id
    keys = {
        "enabled": body.enabled,
        "every": body.every,
        "target": body.target,
        "timeout_s": body.timeout_seconds,
        "active_hours": hours and f"{hours.start}-{hours.end}",
    }
    await call.paw.edit_agent(agent, {f"heartbeat.{key}": value for key, value in keys.items()})
    if body.enabled:
        await _switch(call, HEARTBEAT, True)
    return await get_heartbeat(call)


@routes.add("POST", "/api/messages/send")
async def send_message(call: Call, body: Outgoing) -> dict[str, Any]:
    """Send a text as the agent, and add it to that chat's history. Takes `Idempotency-Key`."""
    chats, key = await call.chats(), f"send-{idempotency_key(call) or uuid.uuid4().hex}"
    if not body.text.strip():
        raise Invalid("The text is blank.")
    if not chats.settings.agent.enabled:
        raise Forbidden(f"The agent {chats.settings.folder.id!r} is disabled.")
    named = ChatKey(body.channel, body.target_user, body.target_session)
    to = await chats.journal.run(reach.find, named)
    key = uuid.uuid5(uuid.NAMESPACE_URL, f"{to.key} {key}").hex
    await chats.reach.deliver(to, key, body.text)
    await chats.reach.record(to, key, "On the owner's behalf, you sent this.", body.text)
    if not to.is_app:
        event = inbox.Event(
            id=key,
            source_type="message",
            source_id=to.key.session_id,
            event_type="message_sent",
            status="success",
            severity="info",
            title=f"Message in {to.key.session_id}",
            body=body.text,
        )
        await chats.journal.run(inbox.add, event)
    return {"success": True, "message": f"Sent to {to.key.channel}."}


async def _switch(call: Call, job: str, enabled: bool) -> None:
    scheduler, now = (await call.chats()).service(SERVICE), times.now()
    await change(scheduler, lambda db: ledger.switch(db, job, enabled, now))


def _state(found: ledger.Standing) -> State:
    zone, last = found.job.spec.schedule.zone, found.last
    return State(
        datetime.fromtimestamp(found.due, zone) if found.due else None,
        datetime.fromtimestamp(int(last.due), zone) if last else None,
        last.status if last else None,
        last.error if last else None,
        found.job.upcoming(found.due),
    )
