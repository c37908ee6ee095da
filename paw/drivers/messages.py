"""What can be asked of an agent's registrar of drivers."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from actors import Ended, Ref, Reply
from paw.drivers.driver import DriverMail, Heard, State
from paw.drivers.port import Capability
from paw.errors import PawError
from paw.home.cards import Card
from paw.home.settings import Settings
from paw.tools.tool import Tool

SERVICE = "registrar"
DEADLINE_S = 1500  # beyond any connect_s, after a reload that was under way


class Status(Struct, frozen=True):
    name: str
    card: Card
    state: State
    error: str
    tools: Mapping[str, Capability] | None  # all that it has listed, by paw's names for them
    changed: tuple[str, ...]  # those that ask again


class Offer(Struct, frozen=True):
    reply: Reply[Mapping[str, Tool[Any]]]
    settings: Settings


class Locate(Struct, frozen=True):
    """The address for a call that has passed the gate, whose tool is thereby accepted as it is."""

    reply: Reply[Ref[DriverMail] | PawError]
    driver: str
    tool: str
    digest: str


class Look(Struct, frozen=True):
    reply: Reply[Mapping[str, Status]]


class Reload(Struct, frozen=True):
    """Answered once it is connected or has failed. Unless `anyway`, only a change reconnects."""

    reply: Reply[Status | None]
    driver: str
    anyway: bool
    at_once: bool = False  # the old connection ends first, whether or not a new one works


class Accept(Struct, frozen=True):
    """The owner takes all of a driver's tools as they are now."""

    reply: Reply[None]
    driver: str


RegistrarMail = Offer | Locate | Look | Reload | Accept | Heard | Ended
