"""The queries on chats. Each runs inside the journal, through `Journal.run`."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any

import msgspec
from msgspec import Struct

from paw.errors import NotFound
from paw.journal import audit, usage
from paw.journal.records import Chat, ChatKey, Event, Piece, Record, Replied, Said, Waiting

_COLUMNS = ", ".join(Chat.__struct_fields__)
_FIXED = ("id", "channel", "user_id", "session_id")
_SAVE_CHAT = (
    f"INSERT INTO chats ({_COLUMNS}) VALUES ({', '.join('?' * len(Chat.__struct_fields__))}) "
    "ON CONFLICT (id) DO UPDATE SET "
    + ", ".join(
        f"{name} = excluded.{name}" for name in Chat.__struct_fields__ if name not in _FIXED
    )
)
RECORD_COLUMNS = "seq, parent, turn, sender, audience, at, event"
_RECORDS = f"SELECT {RECORD_COLUMNS} FROM records WHERE chat = ?"
_decode_event = msgspec.json.Decoder(Event).decode


class Loaded(Struct, frozen=True):
    """All that a session needs in order to wake."""

    chat: Chat | None
    records: Sequence[Record] = ()
    waiting: Sequence[Waiting] = ()
    draft: Sequence[Piece] = ()
    first_run: bool = False  # no chat of this agent has finished a turn
    counted: Replied | None = None  # the model's last answer before `records`
    revision: int = 0


class Change(Struct, frozen=True):
    """One commit to a chat."""

    chat: Chat
    records: Sequence[Record] = ()
    accepted: Waiting | None = None
    taken: Sequence[str] = ()  # ids of waiting messages that are now records
    draft_done: bool = False
    audited: Sequence[audit.Entry] = ()
    spent: Sequence[usage.Spent] = ()


def load(db: Connection, key: ChatKey) -> Loaded:
    first_run = not db.execute("SELECT 1 FROM chats WHERE last_finished_at LIMIT 1").fetchone()
    clause = "session_id = ? AND user_id = ? AND channel = ?"
    if not (found := where(db, clause, key.session_id, key.user_id, key.channel)):
        return Loaded(None, first_run=first_run)
    chat = found[0]
    records = _records(db.execute(f"{_RECORDS} AND turn >= ?", (chat.id, chat.since)))
    drafts = db.execute("SELECT pieces FROM drafts WHERE chat = ? ORDER BY id", (chat.id,))
    draft = [piece for (row,) in drafts for piece in msgspec.json.decode(row, type=list[Piece])]
    counted = _counted(db, chat)
    return Loaded(
        chat, records, waiting(db, chat.id), draft, first_run, counted, _revision(db, chat.id)
    )


def _counted(db: Connection, chat: Chat) -> Replied | None:
    query = """SELECT event FROM records WHERE chat = ? AND turn < ?
        AND json_extract(event, '$.kind') = 'replied' AND json_extract(event, '$.model') > ''
        ORDER BY turn DESC, seq DESC LIMIT 1"""
    row = db.execute(query, (chat.id, chat.since)).fetchone()
    return msgspec.json.decode(row[0], type=Replied) if row else None


def revise(db: Connection, chat: str, record: Record, event: Event) -> None:
    """Changes what a record says. A session that is awake learns of it with its next commit."""
    query = "UPDATE records SET event = ? WHERE chat = ? AND turn = ? AND seq = ?"
    db.execute(query, (_json(event), chat, record.turn, record.seq))
    db.execute("REPLACE INTO marks VALUES (?, 'revision', ?)", (chat, _revision(db, chat) + 1))


def _revision(db: Connection, chat: str) -> int:
    query = "SELECT seq FROM marks WHERE chat = ? AND name = 'revision'"
    return int(row[0]) if (row := db.execute(query, (chat,)).fetchone()) else 0


def commit(db: Connection, change: Change) -> int:
    """Gives the chat's revision."""
    chat = change.chat.id
    db.execute(_SAVE_CHAT, msgspec.structs.astuple(change.chat))
    for r in change.records:
        message = r.event.id if isinstance(r.event, Said) else None
        row = (chat, r.seq, r.parent, r.turn, r.sender, r.audience, r.at, _json(r.event), message)
        db.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    for message in change.taken:
        db.execute("DELETE FROM inbox WHERE chat = ? AND message = ?", (chat, message))
    if change.accepted is not None:
        values = (chat, change.accepted.said.id, _json(change.accepted))
        db.execute("INSERT INTO inbox (chat, message, waiting) VALUES (?, ?, ?)", values)
    if change.draft_done:
        db.execute("DELETE FROM drafts WHERE chat = ?", (chat,))
    audit.add(db, change.audited)
    usage.add(db, change.spent)
    return _revision(db, chat)


def commit_and_claim(db: Connection, change: Change) -> bool:
    """Whether this is the agent's first turn. In one transaction, so that only one chat's is."""
    others = db.execute("SELECT 1 FROM chats WHERE busy OR last_finished_at LIMIT 1").fetchone()
    commit(db, change)
    return others is None


def save_draft(db: Connection, chat: str, pieces: Sequence[Piece]) -> None:
    db.execute("INSERT INTO drafts (chat, pieces) VALUES (?, ?)", (chat, _json(pieces)))


def delete(db: Connection, chat: str) -> None:
    for table in ("records", "inbox", "drafts", "marks"):
        db.execute(f"DELETE FROM {table} WHERE chat = ?", (chat,))
    db.execute("DELETE FROM chats WHERE id = ?", (chat,))
    audit.redact(db, chat)


def get(db: Connection, chat: str) -> Chat:
    if not (found := where(db, "id = ?", chat)):
        raise NotFound(f"There is no chat {chat[:64]!r}.")
    return found[0]


def search(
    db: Connection, user_id: str | None, channel: str | None, archived: bool | None
) -> list[Chat]:
    clause = """(?1 IS NULL OR user_id = ?1) AND (?2 IS NULL OR channel = ?2)
        AND (?3 IS NULL OR (archived_at IS NOT NULL) = ?3) ORDER BY updated_at DESC"""
    return where(db, clause, user_id, channel, archived)


def busy(db: Connection, id_or_session: str | None = None) -> list[Chat]:
    if id_or_session is None:
        return where(db, "busy")
    return where(db, "busy AND (id = ?1 OR session_id = ?1)", id_or_session)


def waiting(db: Connection, chat: str) -> list[Waiting]:
    rows = db.execute("SELECT waiting FROM inbox WHERE chat = ? ORDER BY id", (chat,))
    return [msgspec.json.decode(row, type=Waiting) for (row,) in rows]


def message(db: Connection, chat: str, message_id: str) -> Record | None:
    found = _records(db.execute(f"{_RECORDS} AND message = ?", (chat, message_id)))
    return found[0] if found else None


def turn(db: Connection, chat: str, number: int) -> list[Record]:
    return _records(db.execute(f"{_RECORDS} AND turn = ?", (chat, number)))


def page(db: Connection, chat: str, before: int, limit: int) -> tuple[list[Record], bool]:
    """The records of the newest `limit` turns before a turn, and whether there are older ones."""
    query = "SELECT DISTINCT turn FROM records WHERE chat = ? AND turn < ? ORDER BY 1 DESC LIMIT ?"
    turns = [number for (number,) in db.execute(query, (chat, before, limit + 1))]
    more = len(turns) > limit
    after = turns[-1] if more else 0
    rows = db.execute(f"{_RECORDS} AND turn > ? AND turn < ?", (chat, after, before))
    return _records(rows), more


def after(db: Connection, chat: str, turn: int, limit: int) -> list[Record]:
    """The records of the first `limit` turns after a turn."""
    turns = "SELECT DISTINCT turn FROM records WHERE chat = ?1 AND turn > ?2 ORDER BY 1 LIMIT ?3"
    return _records(db.execute(f"{_RECORDS}1 AND turn IN ({turns})", (chat, turn, limit)))


def ping(db: Connection) -> None:
    db.execute("SELECT 1 FROM chats LIMIT 1").fetchone()


def where(db: Connection, clause: str, *values: object) -> list[Chat]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM chats WHERE {clause}", values)
    named = [dict(zip(Chat.__struct_fields__, row, strict=True)) for row in rows]
    return msgspec.convert(named, list[Chat], strict=False)


def _records(rows: Iterable[Any]) -> list[Record]:
    return list(map(record_of, sorted(rows)))


def record_of(row: Sequence[Any]) -> Record:
    seq, parent, number, sender, audience, at, event = row
    return Record(seq, parent, number, sender, audience, at, _decode_event(event))


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
