"""Actors that a feature adds to every agent's tree."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

from actors import Ref
from paw.governance.governor import GovernorMail
from paw.home.layout import AgentFolder
from paw.home.settings import GetSettings, Settings, SettingsMail
from paw.journal.actor import Journal
from paw.journal.records import Chat
from paw.journal.usage import Account
from paw.models.desk import Desk, Gateways
from paw.sandbox.invocation import Sandboxes
from paw.scribe import Rewrite
from supervisors import Child

M = TypeVar("M")


class Parts(Struct, frozen=True, kw_only=True):
    """What such an actor can use of its agent."""

    folder: AgentFolder
    settings: Ref[SettingsMail]
    gateways: Gateways
    journal: Journal
    governor: Ref[GovernorMail]
    scribe: Ref[Rewrite]
    sandboxes: Sandboxes
    extensions: Callable[[str], dict[str, Any]]  # what features have added of some kind, by name
    service: Callable[[str], Ref[Any]]  # the address of another, once all have been made
    prompt: Callable[
        [Chat, str], Awaitable[None]
    ]  # starts an unattended turn that yields to people

    async def current(self) -> Settings:
        return await self.settings.ask(GetSettings, self.folder.id, within=30)

    def desk(
        self, settings: Settings, source: str, chat: str = "", *, unattended: bool = True
    ) -> Desk:
        return Desk(
            settings, self.gateways, self.journal, Account(chat, 0, source, unattended), time.time()
        )


class Service(Struct, Generic[M], frozen=True):
    """It starts before the agent's chats. `turn.services[name]` is its address."""

    name: str
    make: Callable[[Parts], Child[M] | tuple[Child[M], Child[Any]]]  # alone, or with its workers
