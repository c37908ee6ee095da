"""What a session can be asked, from outside and by its own turn."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from actors import Ended, Feed, MailboxFull, NotDelivered, Ref, Reply
from paw.context.transcript import View, Window
from paw.journal import audit
from paw.journal.records import (
    OWNER,
    USUAL_TERMS,
    Asked,
    Call,
    Chat,
    Closed,
    Decided,
    Earlier,
    Event,
    Part,
    Piece,
    Terms,
)
from paw.journal.usage import Spent
from paw.registry.turn import Decision
from paw.sessions.frames import Approval, Framed
from paw.tools.tool import Output

WRITE_S = 180  # longer than the journal's own deadline, for a session that has a queue


class Submission(Struct, frozen=True, kw_only=True):
    parts: tuple[Part, ...]
    sender: str
    audience: str = OWNER
    key: str | None = None  # sending the same key again adds nothing
    model: str | None = None
    before: tuple[Earlier, ...] = ()
    terms: Terms = USUAL_TERMS
    archived: bool = False  # if this message creates the chat
    notice: bool = False  # paw's own
    only_at: int | None = None  # the chat's newest record. Its turn then also yields to any person
    from_app: bool = False  # it may give no command, and is refused rather than made to wait
    posted: str = ""  # what the agent has sent unasked, which `parts` introduce. No model runs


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


class Abort(Struct, frozen=True):
    """Ends the open turn, if this message has opened it. Background commands go on."""

    reply: Reply[bool]
    message: str
    outcome: Closed


class Edit(Struct, frozen=True):
    reply: Reply[Chat]
    chat_id: str | None  # None to create the chat
    fields: Mapping[str, Any]


class Delete(Struct, frozen=True):
    reply: Reply[None]
    chat_id: str


class Decide(Struct, frozen=True):
    reply: Reply[Asked]
    decision: Decision
    sender: str


class GetPending(Struct, frozen=True):
    reply: Reply[list[Approval]]


class Wake(Struct, frozen=True):
    """Go on with whatever is unfinished."""


class Write(Struct, frozen=True):
    reply: Reply[None]
    link: "Link"
    events: tuple[Event, ...]


class GetWindow(Struct, frozen=True):
    reply: Reply[Window]
    link: "Link"
    view: View


class Streamed(Struct, frozen=True):
    link: "Link"
    piece: Piece


class Shown(Struct, frozen=True):
    link: "Link"
    call: str
    text: str


class Noted(Struct, frozen=True):
    link: "Link"
    entry: audit.Entry | Spent


class Approve(Struct, frozen=True):
    reply: Reply[Decided]
    link: "Link"
    question: Asked


class Knows(Struct, frozen=True):
    reply: Reply[bool]
    link: "Link"
    url: str


class Detach(Struct, frozen=True):
    reply: Reply[None]
    link: "Link"
    call: Call
    command: str
    work: Callable[[], Awaitable[Output]]


Request = Say | Watch | Stop | Abort | Edit | Delete | Decide | GetPending
FromTurn = Write | GetWindow | Streamed | Shown | Noted | Approve | Knows | Detach
SessionMail = Request | FromTurn | Wake | Ended


class Link:
    """One run of a turn's way back to its session, which ignores those of earlier runs."""

    def __init__(self, session: Ref[SessionMail]) -> None:
        self._session = session
        self._deferred: list[Event] = []

    def defer(self, events: Iterable[Event]) -> None:
        self._deferred += events

    async def write(self, events: Sequence[Event] = ()) -> None:
        every, self._deferred = (*self._deferred, *events), []
        if every:
            await self._session.ask(Write, self, every, within=WRITE_S)

    async def window(self, view: View) -> Window:
        await self.write()
        return await self._session.ask(GetWindow, self, view, within=WRITE_S)

    async def stream(self, piece: Piece) -> None:
        try:
            await self._session.send(Streamed(self, piece), within=WRITE_S)
        except MailboxFull:
            raise
        except NotDelivered:
            pass  # the session is ending, and takes the turn with it

    async def show(self, call: str, text: str) -> None:
        await self._session.send(Shown(self, call, text), within=WRITE_S)

    async def note(self, entry: audit.Entry | Spent) -> None:
        await self._session.send(Noted(self, entry), within=WRITE_S)

    async def approval(self, question: Asked) -> Decided:
        await self.write()
        return await self._session.ask(Approve, self, question, within=math.inf)  # it expires

    async def knows(self, url: str) -> bool:
        return await self._session.ask(Knows, self, url, within=WRITE_S)

    async def detach(self, call: Call, command: str, work: Callable[[], Awaitable[Output]]) -> None:
        await self._session.ask(Detach, self, call, command, work, within=WRITE_S)
