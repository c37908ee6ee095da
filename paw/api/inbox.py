"""The owner's inbox, which spans all agents unless the request names one."""

from contextlib import suppress
from typing import Annotated, Any

import trio
from msgspec import Meta, Struct

from paw.api.call import Call, Routes
from paw.errors import NotFound, PawError
from paw.journal import chats as queries
from paw.journal import inbox
from paw.journal.schema import finds
from paw.schedule import ledger
from paw.schedule.run import turn_of
from paw.sessions import history
from paw.workspaces.chats import Chats

routes = Routes(per_agent=True)


class InboxFilters(Struct):
    limit: Annotated[int, Meta(ge=1, le=500)] = 50
    offset: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    unread_only: bool = False
    source_type: str | None = None
    status: str | None = None
    agent_id: str | None = None


class MarkRead(Struct):
    event_ids: Annotated[list[str], Meta(max_length=inbox.EVENTS_MAX)] = []
    all: bool = False


@routes.add("GET", "/api/console/inbox/events")
async def list_events(call: Call, query: InboxFilters) -> dict[str, Any]:
    """Results, failures and undeliverable messages, the newest first."""
    events: list[dict[str, Any]] = []
    total, unread, end = 0, 0, query.offset + query.limit
    for chats in await _agents(call, query.agent_id):
        found, fitting, new = await chats.journal.run(
            inbox.search, query.unread_only, query.source_type or None, query.status or None, end
        )
        events += [event | {"agent_id": chats.settings.folder.id} for event in found]
        total, unread = total + fitting, unread + new
    events.sort(key=lambda event: -event["created_at"])
    return {"events": events[query.offset : end], "total": total, "unread_count": unread}


@routes.add("POST", "/api/console/inbox/read")
async def mark_read(call: Call, body: MarkRead) -> dict[str, int]:
    """Mark some events as read, or all."""
    ids = None if body.all else body.event_ids
    counts = [await chats.journal.run(inbox.mark_read, ids) for chats in await _agents(call)]
    return {"updated": sum(counts)}


@routes.add("DELETE", "/api/console/inbox/events/<path:event_id>")
async def delete_event(call: Call, event_id: str) -> dict[str, bool]:
    """Delete one event."""
    found = [await chats.journal.run(inbox.delete, event_id) for chats in await _agents(call)]
    if not any(found):
        raise NotFound("There is no such event.")
    return {"deleted": True}


@routes.add("GET", "/api/console/inbox/traces/<run_id>")
async def get_trace(call: Call, run_id: str) -> dict[str, Any]:
    """The messages of a run that is still in its job's history."""
    for chats in await _agents(call):
        if (run := await chats.journal.run(ledger.run, run_id)) is None:
            continue
        messages = []
        if run.chat is not None:
            records = await chats.journal.run(turn_of, run)
            chat = await chats.journal.run(queries.get, run.chat)
            messages = await trio.to_thread.run_sync(history.messages, chat, records, ())
        events = [{"event": message} for message in messages]
        about = {"run_id": run.id, "created_at": run.due, "status": run.status, "error": run.error}
        return {**about, "events": events}
    raise NotFound("There is no such run.")


async def _agents(call: Call, named: str | None = None) -> list[Chats]:
    """An agent that is asleep is started only if it has events."""
    if named or call.agent:
        return [await call.chats(named)]
    home, running, found = call.paw.home, call.paw.running_agents(), []
    for agent in home.agent_ids():
        with suppress(PawError):  # one broken agent must not hide the others' events
            database = home.agent(agent).database
            if agent in running or await trio.to_thread.run_sync(
                finds, database, "SELECT 1 FROM events"
            ):
                chats = await call.chats(agent)
                await chats.journal.run(queries.ping)
                found.append(chats)
    return found
