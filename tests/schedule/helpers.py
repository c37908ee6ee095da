"""A wall clock that follows trio's, a stand-in for the channels, and short ways to the routes."""

from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import trio

from actors import Actor
from paw.api import cron, inbox
from paw.api.call import Call
from paw.channels import orders
from paw.errors import NotFound
from paw.registry import Feature
from paw.registry.services import Service
from paw.schedule.jobs import Spec
from supervisors import Child

START = datetime(2030, 1, 7, 12, tzinfo=UTC).timestamp()  # a Monday
HOUR, DAY = 3600, 86_400
APP = {"channel": "app", "target": {"user_id": "7", "session_id": "app:7"}}


class Wall:
    """Add to `offset` for a suspend, or for someone who sets the clock."""

    def __init__(self):
        self.offset = START

    def __call__(self):
        return self.offset + trio.current_time()


def switchboard(sent):
    """Takes each order once, by its key, as the real outbox does. It knows only `app`."""

    async def fake(me: Actor[orders.Deliver | orders.Relay]):
        async for order in me:
            if order.to.channel != "app":
                order.reply.fail(NotFound("There is no such conversation."))
                continue
            sent.setdefault(getattr(order, "key", None) or order.message, order)
            order.reply.send(None)

    return Feature(services=(Service(orders.SERVICE, lambda _: Child(fake, mailbox=1024)),))


class Jobs:
    def __init__(self, inside):
        self.inside = inside

    def api(self, handler, *arguments):
        return handler(Call(self.inside.paw, SimpleNamespace(headers={}), None), *arguments)

    async def add(self, text, schedule, kind="agent", dispatch=None, **runtime):
        if isinstance(schedule, str):
            schedule = {"cron": schedule, "timezone": "UTC"}
        elif isinstance(schedule, int):
            schedule = {"type": "interval", "every_seconds": schedule}
        given = {"name": "J", "schedule": schedule, "task_type": kind, "text": text}
        given |= {"dispatch": dispatch or {"target": {"session_id": "s"}}, "runtime": runtime}
        return (await self.api(cron.create_job, msgspec.convert(given, Spec))).id

    async def runs(self, job):
        return (await self.api(cron.job_history, job))[::-1]

    async def statuses(self, job):
        return [run.status for run in await self.runs(job)]

    async def events(self):
        return (await self.api(inbox.list_events, inbox.InboxFilters()))["events"][::-1]

    async def posted(self, session="s"):
        if await self.inside.chat(session) is None:
            return []
        return [text for role, _, text in await self.inside.history(session) if role == "assistant"]
