"""What a protocol gives the driver core, and what it can ask of the turn that calls."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from paw.errors import PawError

CAPABILITIES_MAX = 2000
MESSAGE_BYTES_MAX = 32 * 2**20
CHANNEL_KEY = "paw/channel"  # tells another paw, or this one, where the calling turn came from


class Down(PawError):
    """There is no connection, so nothing was run."""

    status = 502


class NeedsLogin(Down):
    """Trying again cannot help until the owner has signed in."""


class Stale(Down):
    """The call is known not to have run, and a new connection may take it."""


class Dropped(PawError):
    """The call may have run, and no result came."""


class Capability(Struct, frozen=True):
    name: str  # the server's own
    description: str
    parameters: Mapping[str, Any]
    kind: str = "tool"  # or one that the protocol makes up, such as a reader of resources
    owner_only: bool = False  # it acts with the owner's rights, whoever calls it

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self, order="sorted")).hexdigest()[:16]


class Blob(Struct, frozen=True):
    media_type: str
    data: bytes
    name: str = ""


class Result(Struct, frozen=True):
    text: str
    blobs: tuple[Blob, ...] = ()
    failed: bool = False


class Attendant(Protocol):
    """Who waits for a call."""

    @property
    def channel(self) -> str: ...

    @property
    def chat(self) -> str: ...

    async def progress(self, text: str) -> None: ...

    async def inquire(self, message: str, form: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """The user's answer, unless they decline."""


class Connection(Protocol):
    async def capabilities(self) -> Sequence[Capability]: ...

    async def call(
        self, capability: Capability, arguments: Mapping[str, Any], attendant: Attendant
    ) -> Result:
        """Raises `Down` or `Dropped`. Cancelling it tells the server."""

    async def changed(self) -> None:
        """Returns when the capabilities may be others. Raises `Down` when the connection ends."""
