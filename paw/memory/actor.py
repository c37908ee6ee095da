"""The actor that holds an agent's memory backend, and starts the work that waits for quiet."""

import json
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, assert_never, cast

import trio
from msgspec import Struct

from actors import Actor, AskError, Ended, Ref, Reply, Task
from paw.errors import Conflict, NotFound, PawError, Unavailable
from paw.home.settings import Settings
from paw.memory import forgetting, reading
from paw.memory.backend import NONE, Backend, By, Removed, factory_of
from paw.models.exchange import ModelFailure
from paw.registry.services import Parts, Service
from supervisors import Backoff, Child

log = logging.getLogger(__name__)
T = TypeVar("T")

EXTRACT = "extract"
EXTRACT_NOW = "extract-now"  # apart, so that the wait for quiet does not put it off
DEADLINE_S = 3 * 86_400  # what is asked for keeps its own time
RETRY_S = 60


class Use(Struct, frozen=True):
    reply: Reply[Any]
    settings: Settings
    work: Callable[[Backend], Awaitable[object]]


class Forget(Struct, frozen=True):
    reply: Reply[Any]
    settings: Settings
    text: str
    by: By
    asking: forgetting.Asking


class Due(Struct, frozen=True):
    """Some work on a chat is to start after a while, unless this is said again first."""

    chat: str
    what: str
    after_s: float


MemoryMail = Use | Forget | Due | Ended


async def use(
    memory: Ref[MemoryMail], settings: Settings, work: Callable[[Backend], Awaitable[T]]
) -> T:
    result = await memory.ask(Use, settings, work, within=DEADLINE_S)
    if isinstance(result, PawError):
        raise result
    return cast(T, result)


async def forget(
    memory: Ref[MemoryMail],
    settings: Settings,
    text: str,
    by: By,
    asking: forgetting.Asking = ("", 0),
) -> list[Removed]:
    """From the backend, and from whatever could bring it back."""
    result = await memory.ask(Forget, settings, text, by, asking, within=DEADLINE_S)
    if isinstance(result, PawError):
        raise result
    return cast(list[Removed], result)


async def memory(me: Actor[MemoryMail], parts: Parts) -> None:
    keeper = Keeper(me, parts)
    try:
        await keeper.recover()
        while True:
            with trio.move_on_at(keeper.start_what_is_due()):
                keeper.handle(await me.receive())
    finally:
        with me.cleanup(5):
            await keeper.close()


class Keeper:
    def __init__(self, me: Actor[MemoryMail], parts: Parts) -> None:
        self._me, self._parts = me, parts
        self._backends: dict[str, Backend] = {}
        self._due: dict[tuple[str, str], float] = {}
        self._next = math.inf  # no work is due before
        self._reading: Task[None] | None = None
        self._indexing: Task[None] | None = None
        self._writing = trio.CapacityLimiter(1)  # forgetting, or keeping what was extracted
        self._last: tuple[Backend, Settings] | None = None

    async def recover(self) -> None:
        """What was waiting for quiet when the last incarnation ended."""
        with suppress(PawError, AskError):
            quiet_s = (await self._parts.current()).agent.memory.quiet_s
            for chat in await self._parts.journal.run(reading.unread):
                passed = time.time() - chat.updated_at
                self.handle(Due(chat.id, EXTRACT, max(RETRY_S, quiet_s - passed)))
                if wait := json.loads(chat.modes).get(reading.PROACTIVE):
                    self.handle(Due(chat.id, reading.PROACTIVE, max(RETRY_S, float(wait) - passed)))

    def handle(self, message: MemoryMail) -> None:
        match message:
            case Use(reply, settings, work):
                self._me.delegate(reply, self._attempt, settings, work)
            case Forget(reply, settings):
                self._me.delegate(reply, self._attempt, settings, partial(self._forget, message))
            case Due(chat, what, after_s):
                self._due[chat, what] = at = trio.current_time() + after_s
                self._next = min(self._next, at)
            case Ended(task):
                self._reading = None if task is self._reading else self._reading
                if task is self._indexing:
                    self._indexing = None
                elif self._indexing is None and self._last and self._last[0].is_behind:
                    self._indexing = self._me.spawn(self._catch_up, *self._last, name="indexing")
            case _:
                assert_never(message)

    def start_what_is_due(self) -> float:
        """One at a time. Gives when to look again."""
        if self._reading is None and self._next <= trio.current_time():
            key = min(self._due, key=self._due.__getitem__, default=None)
            self._next = math.inf if key is None else self._due[key]
            if key is not None and self._next <= trio.current_time():
                del self._due[key]
                self._reading = self._me.spawn(self._read, *key, name=key[1])
        return self._next if self._reading is None else math.inf

    async def close(self) -> None:
        for backend in self._backends.values():
            await backend.aclose()

    async def _attempt(
        self, settings: Settings, work: Callable[[Backend], Awaitable[object]]
    ) -> object:
        try:
            return await work(self._backend(settings))
        except PawError as error:
            return error
        except (ModelFailure, AskError) as failure:
            return Unavailable(settings.mask(str(failure)))

    async def _forget(self, asked: Forget, backend: Backend) -> list[Removed]:
        async with self._writing:
            gone = await backend.forget(asked.settings, asked.text, by=asked.by)
            await forgetting.spread(self._parts.journal, asked.text, gone, asked.asking)
        return gone

    def _backend(self, settings: Settings) -> Backend:
        if (name := settings.agent.memory.backend) not in self._backends:
            self._backends[name] = factory_of(self._parts, settings)(self._parts)
        self._last = self._backends[name], settings
        return self._backends[name]

    async def _read(self, chat: str, what: str) -> None:
        try:
            settings = await self._parts.current()
            config = settings.agent.memory
            if not settings.agent.enabled:
                return
            if what == reading.PROACTIVE:
                await reading.follow_up(self._parts, settings, chat)
            elif config.extract and config.backend != NONE:
                backend = self._backend(settings)
                await reading.extract(self._parts, settings, backend, chat, self._writing)
            else:
                await self._parts.journal.run(reading.pass_over, chat)
        except (NotFound, Conflict):
            pass  # the chat has gone, or its user has spoken
        except (PawError, ModelFailure, AskError) as error:
            log.warning(
                "%s: %s failed, and is tried again after the chat's next turn: %s",
                self._me.path,
                what,
                error,
            )

    async def _catch_up(self, backend: Backend, settings: Settings) -> None:
        try:
            await backend.catch_up(settings, self._parts.desk(settings, "memory"))
        except (PawError, ModelFailure, AskError) as error:
            log.warning("%s: indexing failed: %s", self._me.path, error)
            await trio.sleep(RETRY_S)


SERVICE = Service(
    "memory",
    lambda parts: Child(
        memory,
        parts,
        mailbox=4096,
        tasks_max=4096,
        start_s=120,
        grace_s=0,
        backoff=Backoff(first_s=0.2, cap_s=30, give_up_after=None),
    ),
)
