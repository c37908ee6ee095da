"""What a session can be asked, from outside and by its own turn."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from actors import Ended, Feed, Ref, Reply
from paw.context.transcript import Window
from paw.journal.records import OWNER, Chat, Earlier, Event, Part, Piece
from paw.models.choice import Model
from paw.sessions.frames import Framed

WRITE_S = 180  # longer than the journal's own deadline, for a session that has a queue


class Submission(Struct, frozen=True, kw_only=True):
    parts: tuple[Part, ...]
    sender: str
    audience: str = OWNER
    key: str | None = None  # sending the same key again adds nothing
    model: str | None = None
    before: tuple[Earlier, ...] = ()
    archived: bool = False  # if this message creates the chat


class Accepted(Struct, frozen=True):
    """The message is on disk."""

    chat_id: str
    message_id: str
    feed: Feed[Framed] | None  # None while it waits for a turn


class Say(Struct, frozen=True):
    reply: Reply[Accepted]
    submission: Submission


class Watch(Struct, frozen=True):
    """Asks for a turn's frames: by its number, by a message that it answers, or the open one's."""

    reply: Reply[Feed[Framed] | None]
    what: int | str | None


class Stop(Struct, frozen=True):
    reply: Reply[bool]


class Edit(Struct, frozen=True):
    reply: Reply[Chat]
    chat_id: str | None  # None to create the chat
    fields: Mapping[str, Any]


class Delete(Struct, frozen=True):
    reply: Reply[None]


class Wake(Struct, frozen=True):
    """Go on with whatever is unfinished."""


class Write(Struct, frozen=True):
    reply: Reply[None]
    link: "Link"
    events: tuple[Event, ...]


class GetWindow(Struct, frozen=True):
    reply: Reply[Window]
    link: "Link"
    model: Model


class Streamed(Struct, frozen=True):
    link: "Link"
    piece: Piece


SessionMail = Say | Watch | Stop | Edit | Delete | Wake | Write | GetWindow | Streamed | Ended


class Link:
    """One run of a turn's way back to its session, which ignores those of earlier runs."""

    def __init__(self, session: Ref[SessionMail]) -> None:
        self._session = session

    async def write(self, events: Sequence[Event]) -> None:
        await self._session.ask(Write, self, tuple(events), within=WRITE_S)

    async def window(self, model: Model) -> Window:
        return await self._session.ask(GetWindow, self, model, within=WRITE_S)

    async def stream(self, piece: Piece) -> None:
        await self._session.send(Streamed(self, piece), within=WRITE_S)
