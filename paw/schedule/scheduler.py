"""One timer for all of an agent's jobs, and an actor for each job, asleep between its runs."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from sqlite3 import Connection
from typing import Any, TypeVar, cast

import trio
from msgspec import Struct

from actors import Actor, AskError, Ended, NotDelivered, Ref, Reply, Task
from paw.errors import PawError
from paw.home.settings import Settings
from paw.journal.schema import finds
from paw.schedule import built_in, ledger, times
from paw.schedule.jobs import Spec
from paw.schedule.reach import DEADLINE_S, Reach
from paw.schedule.run import RETRY_S, Runner
from paw.sessions.messages import Wake
from supervisors import Backoff, Child, Keyed

log = logging.getLogger(__name__)
T = TypeVar("T")

SERVICE = "scheduler"
RUNNING_MAX = 256
# trio's clock misses a suspend and a jump of the wall clock, so no sleep is longer than these.
GLANCE_S = 30
IDLE_GLANCE_S = 3600  # with no job but Dream


class Change(Struct, frozen=True):
    """Goes through the scheduler, so that its timer never lags behind the journal."""

    reply: Reply[Any]
    work: Callable[[Connection], object]
    wake: str | None  # the job whose runs it touches


Jobs = Keyed[str, Child[Wake | Ended]]


async def change(
    address: Ref[Change | Wake], work: Callable[[Connection], T], wake: str | None = None
) -> T:
    return cast(T, await address.ask(Change, work, wake, within=DEADLINE_S))


def has_jobs(settings: Settings) -> bool:
    """Whether an agent starts with the daemon."""
    return settings.agent.heartbeat.enabled or finds(settings.folder.database, ledger.ANY_WORK)


class Branch:
    """The two children that a workspace gets."""

    def __init__(self, agent: Reach) -> None:
        patiently = Backoff(first_s=0.2, cap_s=30, give_up_after=None)
        self.jobs: Jobs = Keyed(
            lambda name: Child(job, name, agent, mailbox=2, grace_s=0, backoff=patiently),
            name="jobs",
            idle_s=1,
            live_max=RUNNING_MAX,
        )
        self.scheduler = Child(scheduler, agent, self.jobs, mailbox=1024, backoff=patiently)
        self._noticed: Settings | None = None

    def notice(self, settings: Settings) -> None:
        """Nothing tells of an edit to a file, so whoever has fresh settings passes them on."""
        old, self._noticed = self._noticed, settings
        if old and (old.agent is not settings.agent or old.config is not settings.config):
            with suppress(NotDelivered):
                self.scheduler.ref.send_nowait(Wake())


async def scheduler(me: Actor[Change | Wake], agent: Reach, jobs: Jobs) -> None:
    timer, message, wait_s = Timer(agent, jobs), None, 0.0
    while True:
        with trio.move_on_after(wait_s):
            message = await me.receive()
        if isinstance(message, Change):
            await timer.change(message)
        try:
            wait_s = await timer.look()
        except (PawError, AskError) as error:
            timer.doubt(me.path, error)
            wait_s = RETRY_S
        message = None


class Timer:
    def __init__(self, agent: Reach, jobs: Jobs) -> None:
        self._parts, self._journal, self._jobs = agent.parts, agent.parts.journal, jobs
        self._built_in: dict[str, Spec | None] | None = None  # None: trust only the journal
        self._soonest, self._glance_s, self._seen = -math.inf, GLANCE_S, math.inf
        self._to_wake: list[str] = []
        self._complaint = ""

    async def change(self, order: Change) -> None:
        self._soonest = -math.inf
        self._to_wake += [order.wake] if order.wake else []
        try:
            order.reply.send(await self._journal.run(order.work))
        except (PawError, AskError) as error:
            order.reply.fail(error)

    def doubt(self, path: str, error: Exception) -> None:
        """A claim may have been committed without an answer."""
        self._built_in = None
        if isinstance(error, PawError) and str(error) != self._complaint:
            self._complaint = str(error)
            log.error("%s: no job can start: %s", path, error)

    async def look(self) -> float:
        """Starts what is due, and gives how long to sleep."""
        journal, wanted = self._journal, built_in.specs(await self._parts.current())
        if self._built_in is None:
            self._to_wake = await journal.run(ledger.unfinished)
        if wanted != self._built_in:
            await journal.run(ledger.keep_built_in, wanted, times.now())
            self._built_in, self._soonest = wanted, -math.inf
        if (now := times.now()) < self._seen:
            await journal.run(ledger.rewind, now)
            self._soonest = -math.inf
        self._seen = now
        if self._soonest <= now:
            claimed, soonest, has_work = await journal.run(ledger.claim, now)
            self._to_wake += claimed
            self._soonest = math.inf if soonest is None else soonest
            self._glance_s = GLANCE_S if has_work else IDLE_GLANCE_S
        self._to_wake = [name for name in dict.fromkeys(self._to_wake) if not self._woke(name)]
        left = max(0.001, self._soonest - times.now())
        return min(left, 1 if self._to_wake else self._glance_s)

    def _woke(self, name: str) -> bool:
        try:
            self._jobs[name].ref.send_nowait(Wake())
        except NotDelivered:  # too many are running
            return False
        return True


async def job(me: Actor[Wake | Ended], name: str, agent: Reach) -> None:
    """Sees each open run of one job to its end, also those of an earlier incarnation."""
    running: dict[str, tuple[Runner, Task[None]]] = {}
    with suppress(NotDelivered):
        me.ref.send_nowait(Wake())
    async for message in me:
        if isinstance(message, Ended):
            running = {key: pair for key, pair in running.items() if pair[1] is not message.task}
            continue
        try:
            runs, exists = await agent.parts.journal.run(ledger.open_runs, name)
        except (PawError, AskError):
            await trio.sleep(RETRY_S)
            with suppress(NotDelivered):
                me.ref.send_nowait(Wake())
            continue
        for run, orders in runs:
            if run.id not in running:
                runner = Runner(agent, orders, run)
                running[run.id] = runner, me.spawn(runner.run, name="run")
            if not exists:
                running[run.id][0].drop()
