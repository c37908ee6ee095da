"""What an adapter gives the channel core, and what it gets."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct
from pydantic import Field

from paw import __version__
from paw.errors import PawError, TooLarge
from paw.home.fields import Section
from paw.models.connection import proxy_exemption

FILE_BYTES_MAX = 50 * 2**20

Secret = Annotated[str, Field(max_length=8192, json_schema_extra={"secret": True})]
"""An option that is kept in the store and masked. An adapter gets its value."""

Options = TypeVar("Options", bound=Section)


class Failure(PawError):
    """It may work later, and is tried again. So is any error that is not one of these."""

    status = 502


class Wait(Failure):
    def __init__(self, seconds: float, why: str = "The platform asks to slow down.") -> None:
        super().__init__(why)
        self.seconds = seconds


class Rejected(Failure):
    """This will never work, as when the user has blocked the bot."""


class BadFormat(Rejected):
    """Plain text may work."""


class Address(Struct, frozen=True, omit_defaults=True):
    """Where an answer goes. It is stored, so it must still work after days."""

    conversation: str  # its full id. With the thread, it names the chat
    thread: str = ""
    reply_to: str = ""  # a message; left out for what answers none
    extra: str = ""  # the adapter's own


class Attachment(Struct, frozen=True, omit_defaults=True):
    name: str
    media_type: str
    ref: str = ""  # for `download`
    data: bytes = b""  # if it came with the message
    size: int = 0  # if it is known
    is_voice: bool = False


class Incoming(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A message, or the press of a button, whose text is then that button's command."""

    id: str  # the same each time that the platform delivers it, and unique to the account
    address: Address
    sender: str  # as the platform vouches for it
    name: str = ""
    text: str = ""  # without a leading mention of the bot
    quoted: str = ""  # what it replies to
    attachments: tuple[Attachment, ...] = ()
    in_group: bool = False  # others can read along
    mentioned: bool = False  # also by a reply to the bot, or a button


class Button(Struct, frozen=True):
    label: str
    command: str  # at most 40 bytes


class Chunk(Struct, frozen=True):
    """One message, which fits the platform's limit both rendered and as it is."""

    key: str  # the same if it is sent again, for platforms that can tell
    text: str  # Markdown, which is also its plain form
    rich: str | None  # what `render` made of it; None to send `text` without formatting
    buttons: tuple[Button, ...] = ()


class Intake(Protocol):
    async def ready(self, account: str) -> str | None:
        """Say who the bot is. Gives the cursor that was saved for it, or None the first time."""

    async def take(self, messages: Sequence[Incoming], cursor: str | None = None) -> None:
        """Returns once both are on disk; only then acknowledge. It also marks the channel as up."""

    async def refuse(self, claimed: str, why: str) -> None:
        """Log why a message is not taken. If it claims to be an owner's, the inbox says so too."""


class Adapter(Generic[Options]):
    """One platform's protocol. Each module in `adapters` has a subclass under the name ADAPTER."""

    schema: ClassVar[type[Section]]  # of its options
    guide: ClassVar[str]  # how to get them
    limit: ClassVar[int]  # of a message, by `size`
    pace_s: ClassVar[float] = 0  # between messages to one conversation
    edit_s: ClassVar[float | None] = None  # between edits of a preview; None if it has no edits
    typing_s: ClassVar[float | None] = None  # how long a typing indicator lasts
    file_bytes: ClassVar[int] = 0  # the most that it can send
    has_buttons: ClassVar[bool] = False
    pairs: ClassVar[bool] = True  # whether a stranger may be sent a pairing code

    def __init__(self, options: Options) -> None:
        self.options = options

    async def check(self) -> str:
        """Try the credentials, and disturb no running connection. Gives the bot's name."""
        raise NotImplementedError

    async def run(self, intake: Intake) -> None:
        """Connect and receive until that fails. It is then called again, after a backoff."""
        raise NotImplementedError

    async def send(self, address: Address, chunk: Chunk) -> str:
        """Gives the message's id. No text may ping anyone, or make the platform fetch a link."""
        raise NotImplementedError

    async def edit(self, address: Address, message: str, chunk: Chunk) -> None:
        raise NotImplementedError

    async def typing(self, address: Address) -> None:
        raise NotImplementedError

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        raise NotImplementedError

    async def download(self, attachment: Attachment) -> bytes:
        raise NotImplementedError

    def render(self, markdown: str) -> str:
        return markdown

    def size(self, text: str) -> int:
        """In UTF-16 units, which no platform that counts characters exceeds."""
        return len(text.encode("utf-16-le", "replace")) // 2

    def same_person(self, given: str) -> str:
        """An id as the owner has typed it, in the form that `Incoming.sender` has."""
        return given

    async def aclose(self) -> None:
        if "http" in self.__dict__:
            await self.http.aclose()

    @functools.cached_property
    def http(self) -> httpx2.AsyncClient:
        return self.new_client()

    def new_client(self, **more: Any) -> httpx2.AsyncClient:
        """It honours the proxy variables, except for this machine."""
        local = proxy_exemption("localhost") | proxy_exemption("127.0.0.1") | proxy_exemption("::1")
        usual: dict[str, Any] = {
            "headers": {"User-Agent": f"paw/{__version__}"},
            "timeout": httpx2.Timeout(60, connect=20),
        }
        return httpx2.AsyncClient(mounts=local, **usual | more)

    async def fetch(self, url: str, headers: dict[str, str] | None = None) -> bytes:
        """A file, up to the limit."""
        data = bytearray()
        async with self.http.stream("GET", url, headers=headers) as response:
            if not response.is_success:
                kind = (
                    Rejected
                    if response.is_client_error and response.status_code != 429
                    else Failure
                )
                raise kind(f"{urlsplit(url).hostname} answered HTTP {response.status_code}.")
            async for block in response.aiter_bytes():
                data += block
                if len(data) > FILE_BYTES_MAX:
                    raise TooLarge(f"A file has at most {FILE_BYTES_MAX >> 20} MiB.")
        return bytes(data)
