"""The actor that keeps an agent's channels in step with its config, and takes orders for them."""

import math
from collections.abc import Mapping
from contextlib import suppress
from sqlite3 import Connection
from typing import assert_never

import trio
from msgspec import Struct

from actors import Actor, AskError, NotDelivered, Ref, Reply
from paw.channels import letters, setup, store
from paw.channels.channel import BACKOFF, ChannelMail, Look, channel
from paw.channels.office import Premises
from paw.channels.orders import SERVICE, Deliver, Relay
from paw.channels.store import Errand
from paw.errors import NotFound, PawError
from paw.home.settings import Settings
from supervisors import Child, Keyed

REVIEW_S = 2  # while it has channels, since no request may come to show that the file has changed

Channels = Keyed[str, Child[ChannelMail]]


class Review(Struct, frozen=True):
    """Look at the config."""


class Running(Struct, frozen=True):
    """The channels that are on, by the config as it is now."""

    reply: Reply[Mapping[str, Ref[ChannelMail]]]


SwitchboardMail = Review | Running | Deliver | Relay


def make(premises: Premises) -> tuple[Channels, Child[SwitchboardMail]]:
    channels: Channels = Keyed(
        lambda name: Child(
            channel, name, premises, mailbox=4096, tasks_max=1024, start_s=120, backoff=BACKOFF
        ),
        name="channels",
    )
    return channels, Child(switchboard, premises, channels, name=SERVICE, mailbox=4096, start_s=120)


async def switchboard(me: Actor[SwitchboardMail], premises: Premises, channels: Channels) -> None:
    board = Switchboard(premises, channels)
    message: SwitchboardMail = Review()
    while True:
        try:
            await board.handle(message)
        except (PawError, AskError) as error:
            if not isinstance(message, Review):
                message.reply.fail(error)
        message = Review()
        with trio.move_on_after(REVIEW_S if board.has_any else math.inf):
            message = await me.receive()


class Switchboard:
    def __init__(self, premises: Premises, channels: Channels) -> None:
        self._premises, self._channels = premises, channels
        self._keys: dict[str, object] = {child.name: None for child in channels.children()}
        self._settings: Settings | None = None

    @property
    def has_any(self) -> bool:
        return self._settings is None or bool(self._settings.agent.channels)

    async def handle(self, message: SwitchboardMail) -> None:
        settings = await self._review()
        match message:
            case Review():
                pass
            case Running(reply):
                reply.send({name: self._channels[name].ref for name in self._keys})
            case Deliver() | Relay():
                if message.to.channel not in settings.agent.channels:
                    raise NotFound(f"There is no channel {message.to.channel[:100]}.")
                await self._premises.parts.journal.run(_take, message, settings)
                if message.to.channel in self._keys:
                    with suppress(NotDelivered):  # it looks at all lanes when it starts
                        await self._channels[message.to.channel].ref.send(
                            Look(message.to.session_id)
                        )
                message.reply.send(None)
            case _:
                assert_never(message)

    async def _review(self) -> Settings:
        """A platform takes one connection for a token, so the old one ends first."""
        known, settings = self._settings, await self._premises.parts.current()
        if known is not None and known.agent is settings.agent and known.mask is settings.mask:
            return settings
        wanted = {
            name: (config.type, setup.filled(config, settings, required=False))
            for name, config in settings.agent.channels.items()
            if config.enabled and settings.agent.enabled
        }
        for name in [name for name, key in self._keys.items() if key != wanted.get(name, ())]:
            await self._channels.remove(name)
            del self._keys[name]
        for name in wanted.keys() - self._keys.keys():
            self._channels.wake(name)
        self._keys, self._settings = dict(wanted), settings
        return settings


def _take(db: Connection, order: Deliver | Relay, settings: Settings) -> None:
    name, lane = order.to.channel, order.to.session_id
    if (known := store.known(db, order.to)) is None:
        raise NotFound(f"Nobody has been heard in {lane[:300]}, so nothing is sent there.")
    if order.for_owner and not known.is_private:
        raise NotFound(f"It is for an owner, and someone else reads {lane[:300]}.")
    owner = known.sender if order.for_owner else ""
    if isinstance(order, Deliver):
        store.post(
            db,
            name,
            letters.of(
                known.address,
                f"{order.key}:{lane}",
                settings.mask(order.text),
                order.files,
                owner=owner,
            ),
        )
    elif store.is_new(db, name, f"relay:{order.source.session_id}:{order.message}:{lane}"):
        store.put(
            db,
            name,
            lane,
            Errand(order.source, order.message, known.address, known.is_private, owner=owner),
        )
