"""What a turn works with: its workspace's actors, and the session that keeps its records."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from actors import Ref
from paw.context.transcript import Window
from paw.governance.governor import Judge
from paw.home.settings import SettingsMail
from paw.journal.actor import Journal
from paw.journal.records import Event, Piece
from paw.models.choice import Model, Provider
from paw.models.gateway import GatewayMail
from paw.registry import Registry
from paw.tools.scribe import Rewrite


class Services(Struct, frozen=True, kw_only=True):
    agent: str
    registry: Registry
    settings: Ref[SettingsMail]
    gateway: Callable[[Provider], Ref[GatewayMail]]
    journal: Journal
    governor: Ref[Judge]
    scribe: Ref[Rewrite]
    restart: Callable[[], None]


class Session(Protocol):
    async def write(self, events: Sequence[Event]) -> None:
        """Returns once the events are on disk."""

    async def window(self, model: Model) -> Window:
        """The messages for the next request, with any that arrived since the last."""

    async def stream(self, piece: Piece) -> None: ...
