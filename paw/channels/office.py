"""What the parts of one running channel share."""

import logging
from collections.abc import Awaitable, Callable

import trio
from msgspec import Struct

from actors import AskError, Ref
from paw.channels.access import Door
from paw.channels.setup import Made
from paw.errors import PawError, Unavailable
from paw.home.channels import ChannelConfig
from paw.home.settings import Settings
from paw.journal.records import ChatKey
from paw.registry import Command
from paw.registry.services import Parts
from paw.sessions.messages import SessionMail

log = logging.getLogger(__name__)

RETRY_S = 5


class Premises(Struct, frozen=True):
    """What channels can use of their agent."""

    parts: Parts
    session: Callable[[ChatKey], Ref[SessionMail]]
    command: Callable[[str, Settings], Command | None]  # that a text calls


class Office:
    def __init__(self, name: str, made: Made, premises: Premises, nursery: trio.Nursery) -> None:
        self.name, self.adapter, self.explain = name, made.adapter, made.explain
        self.premises, self.journal, self.nursery = premises, premises.parts.journal, nursery
        self._door: Door | None = None

    async def current(self) -> tuple[Settings, ChannelConfig]:
        settings = await self.premises.parts.current()
        if self.name not in settings.agent.channels:
            raise Unavailable(f"The channel {self.name} has been removed.")
        return settings, settings.agent.channels[self.name]

    async def door(self) -> Door:
        config = (await self.current())[1]
        if self._door is None or self._door.config is not config:
            self._door = Door(self.name, config, self.adapter.same_person, pairs=self.adapter.pairs)
        return self._door

    async def is_withheld(self, owner: str) -> bool:
        """Whether what was written for this owner, if for any, is no longer theirs to read."""
        return bool(owner) and await self.journal.run((await self.door()).role_of, owner) != "owner"


class Lanes:
    """A task for each lane that has work, so that a slow conversation holds up no other."""

    def __init__(self, office: Office, work: Callable[[str], Awaitable[float | None]]) -> None:
        """`work` gives how long to wait for more before it is called again, or None when done."""
        self._office, self._work = office, work
        self._woken: dict[str, trio.Event] = {}

    def __contains__(self, lane: str) -> bool:
        return lane in self._woken

    def wake(self, lane: str) -> None:
        if lane not in self._woken:
            self._woken[lane] = trio.Event()
            self._office.nursery.start_soon(self._run, lane)
        self._woken[lane].set()

    async def _run(self, lane: str) -> None:
        while self._woken[lane].is_set():
            woken = self._woken[lane] = trio.Event()
            try:
                pause = await self._work(lane)
            except (PawError, AskError) as error:
                log.warning("The channel %s is held up: %s", self._office.name, error)
                pause = RETRY_S
            if pause is not None:
                with trio.move_on_after(pause):
                    await woken.wait()
                woken.set()
        del self._woken[lane]
