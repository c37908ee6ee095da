"""The actor of one channel. Its connection comes and goes, and its outbox is sent regardless."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random
from typing import Any, Literal

import trio
from msgspec import Struct

from actors import Actor, AskError, Ended, Reply
from paw.channels import setup, store
from paw.channels.errands import Errands
from paw.channels.intake import Intake
from paw.channels.office import Office, Premises
from paw.channels.outbox import Outbox
from paw.channels.port import Adapter, Wait
from paw.errors import Invalid, PawError
from supervisors import Backoff

log = logging.getLogger(__name__)

BACKOFF = Backoff(first_s=1, cap_s=60, give_up_after=None)
FINISH_S = 3  # for the chunks that are being sent when it stops
PRUNE_S = 86_400


class Health(Struct, frozen=True):
    state: Literal["connecting", "connected", "failed", "disabled"]
    error: str = ""
    account: str = ""
    last_message_at: float | None = None
    unanswered: int = 0
    unsent: int = 0


class GetHealth(Struct, frozen=True):
    reply: Reply[Health]


class Use(Struct, frozen=True):
    """For what reaches a platform's adapter by paw's own HTTP server."""

    reply: Reply[Any]  # the result, or the `PawError` that was raised
    work: Callable[[Adapter[Any]], Awaitable[object]]


class Look(Struct, frozen=True):
    """Something has been added to this lane's errands or letters."""

    lane: str


ChannelMail = GetHealth | Use | Look | Ended


async def channel(me: Actor[ChannelMail], name: str, premises: Premises) -> None:
    settings = await premises.parts.current()
    try:
        if (config := settings.agent.channels.get(name)) is None:
            raise Invalid("It has been removed.")
        made = await trio.to_thread.run_sync(
            setup.make, premises.parts.extensions(setup.KIND), name, config, settings
        )
    except Invalid as error:  # it is started anew once its keys have changed
        log.error("The channel %s cannot start: %s", name, error)
        await _refuse(me, error)
        return
    try:
        await premises.parts.journal.run(store.dedicate, name, config.type or name)
        async with trio.open_nursery() as nursery:
            await Channel(Office(name, made, premises, nursery)).serve(me)
            nursery.cancel_scope.cancel()
    finally:
        with me.cleanup():
            await made.adapter.aclose()


async def _refuse(me: Actor[ChannelMail], error: PawError) -> None:
    async for message in me:
        if isinstance(message, GetHealth):
            message.reply.send(Health("failed", str(error)))
        elif isinstance(message, Use):
            message.reply.send(error)


class Channel:
    def __init__(self, office: Office) -> None:
        self._office, self._outbox = office, Outbox(office)
        self._errands = Errands(office, self._outbox)
        self._intake = Intake(office, self._errands)
        self._error = ""

    async def serve(self, me: Actor[ChannelMail]) -> None:
        office = self._office
        parts = {
            "arrival": self._intake.lanes,
            "errand": self._errands.lanes,
            "letter": self._outbox.lanes,
        }
        for kind, lane, _ in await office.journal.run(store.lanes, office.name):
            parts[kind].wake(lane)
        office.nursery.start_soon(self._stay_connected)
        office.nursery.start_soon(self._prune)
        async for message in me:
            if isinstance(message, GetHealth):
                me.delegate(message.reply, self._health)
            elif isinstance(message, Use):
                me.delegate(message.reply, self._use, message.work)
            elif isinstance(message, Look):
                self._errands.lanes.wake(message.lane)
                self._outbox.lanes.wake(message.lane)
        self._outbox.is_closing = True
        with trio.move_on_after(FINISH_S):
            while self._outbox.places.borrowed_tokens:  # noqa: ASYNC110
                await trio.sleep(0.02)

    async def _stay_connected(self) -> None:
        office, failures, random = self._office, 0, Random()
        while True:
            began, least_s = trio.current_time(), 0.0
            try:
                await office.adapter.run(self._intake)
                why = "The platform has closed the connection."
            except Exception as error:
                why, least_s = (
                    office.explain(error),
                    error.seconds if isinstance(error, Wait) else 0,
                )
            was_up, self._intake.is_up = self._intake.is_up, False
            failures = (
                1 if was_up and trio.current_time() - began > BACKOFF.healthy_s else failures + 1
            )
            if why != self._error or was_up:
                log.warning("The channel %s is down: %s", office.name, why)
            self._error = why
            await trio.sleep(max(least_s, BACKOFF.delay(failures, random)))

    async def _prune(self) -> None:
        while True:
            with suppress(PawError, AskError):
                await self._office.journal.run(store.prune)
            await trio.sleep(PRUNE_S)

    async def _health(self) -> Health:
        intake, lanes = self._intake, await self._office.journal.run(store.lanes, self._office.name)
        unsent = sum(count for kind, _, count in lanes if kind == "letter")
        return Health(
            "connected" if intake.is_up else "failed" if self._error else "connecting",
            self._outbox.error * bool(unsent) if intake.is_up else self._error,
            intake.account,
            intake.heard_at or None,
            sum(count for _, _, count in lanes) - unsent,
            unsent,
        )

    async def _use(self, work: Callable[[Adapter[Any]], Awaitable[object]]) -> object:
        try:
            return await work(self._office.adapter)
        except PawError as error:
            return error
