"""A chat's state in memory. It changes only after the journal has taken the change."""

import json
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from actors import Feed
from paw.context.transcript import Transcript
from paw.errors import PawError, StorageError
from paw.journal import audit, chats
from paw.journal.actor import Journal
from paw.journal.records import (
    Call,
    Chat,
    ChatKey,
    Closed,
    Compacted,
    Epoch,
    Event,
    ModelChosen,
    ModeSet,
    Record,
    Replied,
    Said,
    Waiting,
)
from paw.journal.usage import Spent
from paw.sessions import auditing
from paw.sessions.frames import Framed
from paw.sessions.narrator import Narrator
from paw.sessions.open_turn import OpenTurn

NAME_CHARS = 60


def states_of(chat: Chat) -> dict[str, str]:
    return msgspec.json.decode(chat.modes, type=dict[str, str])


class ChatLog:
    def __init__(self, journal: Journal, key: ChatKey, loaded: chats.Loaded) -> None:
        self._journal, now = journal, time.time()
        self.stored = loaded.chat is not None
        self.chat = loaded.chat or Chat(
            str(uuid.uuid4()), key.channel, key.user_id, key.session_id, now, now
        )
        self.first_run = loaded.first_run
        self.mask: Callable[[str], str] = str  # the newest that the session has seen
        self.waiting = list(loaded.waiting)  # those that were held too: their commands are gone
        self._held: list[str] = []
        self.unaudited: list[audit.Entry] = []  # these go with the next commit
        self.unbilled: list[Spent] = []
        self.transcript = Transcript(loaded.counted)
        self._revision = self._stored_revision = loaded.revision
        self.turn: OpenTurn | None = None
        closed = {record.turn for record in loaded.records if isinstance(record.event, Closed)}
        for record in loaded.records:
            if record.turn in closed:
                self.transcript.apply(record)
            else:
                self._apply(record)
        if self.turn is not None:
            for piece in loaded.draft:
                self.turn.stream(piece)
            self.turn.draft_saved = len(loaded.draft)

    async def edit(self, fields: Mapping[str, Any]) -> None:
        await self._commit(replace(self.chat, **fields))

    async def queue(self, message: Waiting) -> None:
        """A message with the id of a held one takes its place."""
        key = message.said.id
        taken = [key] if key in self._held else []
        await self._commit(replace(self.chat, busy=True), accepted=message, taken=taken)
        self._held = [other for other in self._held if other != key] + [key] * message.held
        self.waiting += [] if message.held else [message]

    async def drop_held(self) -> None:
        await self._commit(
            replace(self.chat, busy=bool(self.turn or self.waiting)), taken=self._held
        )
        self._held = []

    def note(self, entry: audit.Entry | Spent) -> None:
        if isinstance(entry, Spent):
            self.unbilled.append(entry)
        elif entry.chat == self.chat.id:
            self.unaudited.append(entry)

    def note_outcome(self, call: Call, sender: str, decision: str) -> None:
        self.unaudited.append(auditing.outcome(self.chat, sender, call.name, call.id, decision))

    async def erase(self, ending: Sequence[Event]) -> None:
        """Delete the chat. How its open turn's calls end is still audited, if there is room."""
        turn = self.turn
        records = self._records(0, turn.opening, list(turn.completed(ending))) if turn else []
        if audited := [*self.unaudited, *auditing.entries(self.chat, turn, records, self.mask)]:
            with suppress(StorageError):
                await self._journal.run(audit.add, audited)
        await self._journal.erase(chats.delete, self.chat.id)

    async def open(self, message: Waiting) -> OpenTurn:
        """Begin a turn with a message that is new, or was waiting."""
        said, chat = message.said, replace(self.chat, busy=True)
        if not (chat.name or said.command):
            chat = replace(chat, name=" ".join(said.text[:400].split())[:NAME_CHARS])
        await self._append(chat, chat.head + 1, message, [said], [message])
        assert self.turn is not None
        return self.turn

    async def post(self, message: Waiting) -> None:
        """Between turns, add what was sent unasked as the agent's own words."""
        busy = bool(self._held) or any(other is not message for other in self.waiting)
        events: list[Event] = [message.said, Replied(message.said.posted), Closed()]
        chat = replace(self.chat, busy=busy)
        await self._append(chat, chat.head + 1, message, events, [message])

    async def write(self, events: Sequence[Event], joining: Sequence[Waiting] = ()) -> None:
        """Add to the open turn. Waiting messages that are `joining` it go ahead of its outcome."""
        turn, chat = self.turn, self.chat
        assert turn is not None
        added = list(turn.completed(events))
        if added and isinstance(added[-1], Closed):
            added[-1:-1] = [message.said for message in joining]
            chat = replace(chat, busy=len(self.waiting) > len(joining) or bool(self._held))
            if not turn.said.command and added[-1] == Closed():
                chat = replace(chat, last_finished_at=time.time())
        else:
            added += [message.said for message in joining]
        await self._append(chat, turn.opening.turn, turn.opening, added, joining)

    async def aside(self, message: Waiting, events: Sequence[Event]) -> Feed[Framed]:
        """A whole turn in one commit, beside any that is open."""
        records = self._records(self.chat.head + 1, message, [message.said, *events])
        await self._commit(self.chat, records)
        return Narrator.replaying(self.chat, records).feed

    async def save_draft(self) -> None:
        turn = self.turn
        assert turn is not None
        await self._journal.run(chats.save_draft, self.chat.id, turn.draft[turn.draft_saved :])
        turn.draft_saved = len(turn.draft)

    def drop_watchers(self) -> None:
        """End the open turn's streams. Whoever follows it again gets it from the start."""
        if (turn := self.turn) is not None:
            turn.narrator.feed.close()
            turn.narrator = Narrator.replaying(self.chat, turn.records, turn.draft)

    async def _append(
        self,
        chat: Chat,
        turn: int,
        origin: Waiting | Record,
        events: Sequence[Event],
        taken: Sequence[Waiting],
    ) -> None:
        records = self._records(turn, origin, events, {m.said.id: m.at for m in taken})
        ids = [message.said.id for message in taken if message in self.waiting]
        await self._commit(chat, records, taken=ids)
        self.waiting = [message for message in self.waiting if message.said.id not in ids]
        for record in records:
            self._apply(record)
        if self._revision != self._stored_revision:
            with suppress(PawError):  # the next commit tries again
                await self._reread()

    async def _reread(self) -> None:
        loaded = await self._journal.run(chats.load, self.chat.key)
        self.transcript, self._revision = Transcript(loaded.counted), loaded.revision
        for record in loaded.records:
            self.transcript.apply(record)

    def _records(
        self,
        turn: int,
        origin: Waiting | Record,
        events: Sequence[Event],
        sent_at: Mapping[str, float] | None = None,
    ) -> list[Record]:
        now, records = time.time(), []
        for seq, event in enumerate(events, self.chat.head + 1):
            at = sent_at[event.id] if sent_at and isinstance(event, Said) else now
            records.append(Record(seq, seq - 1, turn, origin.sender, origin.audience, at, event))
        return records

    async def _commit(
        self,
        chat: Chat,
        records: Sequence[Record] = (),
        *,
        accepted: Waiting | None = None,
        taken: Sequence[str] = (),
    ) -> None:
        chat = replace(chat, updated_at=time.time(), head=chat.head + len(records))
        draft_done = False
        for record in records:
            match record.event:
                case Epoch(since) | Compacted(since):
                    chat = replace(chat, since=since)
                case ModelChosen(model):
                    chat = replace(chat, model=model)
                case ModeSet(name, state):
                    states = (states_of(chat) | {name: state}).items()
                    chat = replace(
                        chat, modes=json.dumps({n: s for n, s in states if s is not None})
                    )
                case Replied():
                    draft_done = bool(self.turn and self.turn.draft_saved)
        audited = [*self.unaudited, *auditing.entries(chat, self.turn, records, self.mask)]
        change = chats.Change(chat, records, accepted, taken, draft_done, audited, self.unbilled)
        if self.first_run and chat.busy and not self.chat.busy:
            self.first_run = await self._journal.run(chats.commit_and_claim, change)
        else:
            self._stored_revision = await self._journal.run(chats.commit, change)
        self.unaudited, self.unbilled = [], []
        self.chat, self.stored = chat, True
        self.first_run &= chat.last_finished_at is None

    def _apply(self, record: Record) -> None:
        self.transcript.apply(record)
        if self.turn is None:
            self.turn = OpenTurn(self.chat, record)
            return
        self.turn.apply(record)
        if isinstance(record.event, Closed):
            self.turn = None
