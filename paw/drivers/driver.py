"""The actor of one server. It opens, uses and closes its connection, each within a deadline."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import trio
from msgspec import Struct, structs

from actors import Actor, AskError, Ended, Ref, Reply, Stopped, Task, unwrap
from paw.drivers.line import Connect, Line, Site
from paw.drivers.port import (
    Attendant,
    Capability,
    Connection,
    Down,
    Dropped,
    NeedsLogin,
    Result,
    Stale,
)
from paw.errors import Conflict, Invalid, PawError, cause_of
from paw.registry.services import Parts

CLOSE_S = 5
CALLS_MAX = 256
PATIENCE = 30  # progress puts a call's deadline off, up to this many times its timeout
PROGRESS_BURST, PROGRESS_PER_S = 100, 10  # what is shown of a flood
RELIST_S = 1  # a server that keeps announcing changes is listed no more often

State = Literal["starting", "connected", "asleep", "failed", "needs_login", "disabled"]


class Heard(Struct, frozen=True):
    """What a driver tells its registrar."""

    reply: Reply[None]
    site: Site
    state: State
    error: str
    catalog: Sequence[Capability] | None  # None if it did not get as far as listing


class Invoke(Struct, frozen=True):
    reply: Reply[Result | PawError]
    capability: Capability
    arguments: Mapping[str, Any]
    attendant: Attendant


DriverMail = Invoke | Ended


async def driver(me: Actor[DriverMail], site: Site, parts: Parts, registrar: Ref[Any]) -> None:
    await Driver(me, site, parts, registrar).run()


class Driver:
    def __init__(
        self, me: Actor[DriverMail], site: Site, parts: Parts, registrar: Ref[Any]
    ) -> None:
        self._me, self._site, self._parts, self._registrar = me, site, parts, registrar
        self._catalog: dict[tuple[str, str], Capability] | None = None
        self._calls: set[Task[Any]] = set()
        self._spent = False  # the connection takes no more calls
        self._closing = False
        self._line: Line

    async def run(self) -> None:
        try:
            await self._connect()
        except Exception as raised:
            error = unwrap(raised) if isinstance(raised, ExceptionGroup) else raised
            failure = error if isinstance(error, PawError) else self._line.failure(cause_of(error))
            if not self._closing:
                await self._fail(failure)
                return
        await self._tell("asleep")

    async def _connect(self) -> None:
        card = self._site.card
        self._line = Line(self._site, self._parts)
        connect: Connect | None = self._parts.extensions("driver").get(card.preset or card.protocol)
        if connect is None:
            raise Invalid(f"There is no protocol {card.protocol}.")
        with trio.move_on_after(card.connect_s) as limit:
            async with await connect(self._line) as connection, trio.open_nursery() as nursery:
                await self._list(connection)
                limit.deadline = math.inf
                nursery.start_soon(self._watch, connection)
                try:
                    await self._serve(connection)
                    self._closing = True
                finally:
                    limit.deadline = trio.current_time() + CLOSE_S
                    nursery.cancel_scope.cancel()
        if not self._closing:
            raise self._line.failure(f"It did not start within {card.connect_s} s (connect_s).")

    async def _fail(self, failure: PawError) -> None:
        """Calls that wait are told why, unless the connection was up and a new one may well be."""
        hopeless = isinstance(failure, NeedsLogin)
        was_up = None if self._catalog is None else tuple(self._catalog.values())
        await self._tell("needs_login" if hopeless else "failed", str(failure), was_up)
        if hopeless:  # ending before it is ready would count as a crash, and be tried again
            async for mail in self._me:
                if isinstance(mail, Invoke):
                    mail.reply.send(Down(str(failure)))
            return
        if self._catalog is None:
            with suppress(Stopped):
                while (message := self._me.receive_nowait()) is not None:
                    if isinstance(message, Invoke):
                        message.reply.send(Down(str(failure)))
        raise Down(str(failure)) from None

    async def _serve(self, connection: Connection) -> None:
        with suppress(Stopped):
            while self._calls or not self._spent:
                idle_s = math.inf if self._calls else self._site.card.idle_s or math.inf
                message = None
                with trio.move_on_after(idle_s):
                    message = await self._me.receive()
                if message is None:
                    break
                if isinstance(message, Ended):
                    self._calls.discard(message.task)
                elif self._spent:
                    self._me.postpone()
                elif task := self._me.delegate(message.reply, self._call, connection, message):
                    self._calls.add(task)
            self._me.resume()

    async def _call(self, connection: Connection, call: Invoke) -> Result | PawError:
        wanted = call.capability
        if (self._catalog or {}).get((wanted.kind, wanted.name)) != wanted:
            return Conflict("Not run: its server has changed or withdrawn it. Look it up again.")
        clock = Clock(call.attendant, self._site.card.timeout_s)
        try:
            with clock.scope:
                result = await connection.call(wanted, call.arguments, clock)
                return structs.replace(result, text=self._line.mask(result.text))
        except PawError as error:
            self._spent |= isinstance(error, Down | Dropped)
            # A new connection finds out whether all of it needs a login, or only this call.
            return Stale(str(error)) if isinstance(error, NeedsLogin) else error
        return Dropped(f"It gave no result in time (timeout_s is {self._site.card.timeout_s}).")

    async def _watch(self, connection: Connection) -> None:
        while True:
            await connection.changed()
            with trio.move_on_after(self._site.card.connect_s), suppress(Stale):
                await self._list(connection)
            await trio.sleep(RELIST_S)

    async def _list(self, connection: Connection) -> None:
        catalog = {(each.kind, each.name): each for each in await connection.capabilities()}
        self._catalog = catalog
        await self._tell("connected", catalog=tuple(catalog.values()))

    async def _tell(
        self, state: State, error: str = "", catalog: Sequence[Capability] | None = None
    ) -> None:
        with suppress(AskError):  # it is stopping too
            await self._registrar.ask(Heard, self._site, state, error, catalog, within=60)


class Clock:
    """An attendant that keeps a call's deadline, which stands still while the user is asked."""

    def __init__(self, attendant: Attendant, timeout_s: float) -> None:
        self._attendant, self._timeout_s, self._questions = attendant, timeout_s, 0
        self.chat, self._last = attendant.chat, trio.current_time() + PATIENCE * timeout_s
        self.channel, self._began, self._shown = attendant.channel, trio.current_time(), 0
        self.scope = trio.move_on_at(trio.current_time() + timeout_s)

    async def progress(self, text: str) -> None:
        self._wind()
        if self._shown < PROGRESS_BURST + PROGRESS_PER_S * (trio.current_time() - self._began):
            self._shown += 1
            await self._attendant.progress(text)

    async def inquire(self, message: str, form: Mapping[str, Any]) -> Mapping[str, Any] | None:
        self._questions += 1
        self._wind()
        began = trio.current_time()
        try:
            return await self._attendant.inquire(message, form)
        finally:
            self._questions -= 1
            self._last += trio.current_time() - began
            self._wind()

    def _wind(self) -> None:
        due = min(self._last, trio.current_time() + self._timeout_s)
        self.scope.deadline = math.inf if self._questions else due
