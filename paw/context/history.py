"""Reading all that a chat's audience has said and been told, also long after it left the window."""

from collections.abc import AsyncGenerator, Iterator
from sqlite3 import Connection

from msgspec import Struct

from paw.journal import chats
from paw.journal.actor import Journal
from paw.journal.records import OWNER, Answered, Chat, Heard, Record, Replied, Returned, Said

RECALLED = "[History"  # how the results of the recall tools start, which are not found again
SLICE_ROWS, SLICE_BYTES = 2000, 4_000_000  # of one job, so that commits get their turn between
_NAME = """CASE WHEN (SELECT count(*) FROM chats AS other WHERE other.session_id = chats.session_id)
    > 1 THEN chats.id ELSE chats.session_id END"""
_NOT_ASCII = "length(event) != length(CAST(event AS BLOB))"


class Row(Struct, frozen=True):
    chat: str
    session_id: str  # or the chat's own id, if several chats have that one
    seq: int
    at: float
    role: str
    content: str
    tool_call_id: str = ""


class Reach(Struct, frozen=True, kw_only=True):
    """Which records are meant. An audience other than the owner sees only its own."""

    audience: str
    chat: str | None = None
    session_id: str | None = None
    lo: int | None = None
    hi: int | None = None
    since: float | None = None
    until: float | None = None
    any_of: tuple[str, ...] = ()  # texts, in any case of ASCII letters
    or_not_ascii: bool = False  # also what may have one of those in another spelling
    not_turn: tuple[str, int] = ("", 0)


async def rows(journal: Journal, reach: Reach) -> AsyncGenerator[list[Row]]:
    """The oldest first, a slice at a time."""
    after, last = await journal.run(_bounds, reach)
    while after < last:
        found, after = await journal.run(_slice, reach, after, min(last, after + SLICE_ROWS))
        yield found


def name_of(db: Connection, chat: str) -> str:
    """What its rows have as their `session_id`."""
    return str(db.execute(f"SELECT {_NAME} FROM chats WHERE id = ?", (chat,)).fetchone()[0])


def named(db: Connection, name: str, audience: str) -> list[Chat]:
    """The chats that a session id may mean, of those in which an audience has something to see."""
    seen = "SELECT 1 FROM records WHERE chat = chats.id AND ?2 IN (audience, ?3)"
    clause = f"(id = ?1 OR session_id = ?1) AND EXISTS ({seen})"
    return chats.where(db, clause, name, audience, OWNER)


def _bounds(db: Connection, reach: Reach) -> tuple[int, int]:
    if reach.chat is None:
        return 0, db.execute("SELECT max(rowid) FROM records").fetchone()[0] or 0
    query = (
        "SELECT min(rowid), max(rowid) FROM records WHERE chat = ?1 AND turn <= ?3 AND seq BETWEEN "
        "?2 AND ?3"
    )
    first, last = db.execute(query, (reach.chat, reach.lo or 0, reach.hi or 2**53)).fetchone()
    return (first - 1, last) if first else (0, 0)


def _slice(db: Connection, reach: Reach, after: int, end: int) -> tuple[list[Row], int]:
    tests = {
        "audience = ?": None if reach.audience == OWNER else reach.audience,
        "chat = ?": reach.chat,
        "? IN (session_id, chat)": reach.session_id,
        "seq >= ?": reach.lo,
        "seq <= ?": reach.hi,
        "at >= ?": reach.since,
        "at < ?": reach.until,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    likes = ["event LIKE ?"] * len(reach.any_of) + [_NOT_ASCII] * reach.or_not_ascii
    liked = " OR ".join(likes) or "1"
    query = f"""SELECT records.rowid, chat, {_NAME}, {chats.RECORD_COLUMNS}
        FROM records NOT INDEXED CROSS JOIN chats ON chats.id = chat
        WHERE records.rowid > ? AND records.rowid <= ? AND NOT (chat = ? AND turn = ?)
        AND {" AND ".join([*given, f"({liked})"])} ORDER BY 1"""
    values = (after, end, *reach.not_turn, *given.values(), *(f"%{text}%" for text in reach.any_of))
    found, size = list[Row](), 0
    for rowid, chat, session_id, *fields in db.execute(query, values):
        found += _rows(chat, session_id, chats.record_of(fields))
        if (size := size + len(fields[-1])) > SLICE_BYTES:
            return found, rowid
    return found, end


def _rows(chat: str, session_id: str, record: Record) -> Iterator[Row]:
    def row(role: str, content: str, call: str = "") -> Row:
        return Row(chat, session_id, record.seq, record.at, role, content, call)

    match event := record.event:
        case Said():
            yield row("system" if event.notice else "user", event.text)
        case Heard(_, text):
            yield row("user", text)
        case Answered(text):
            yield row("system", text)
        case Replied(status="whole" | "cut"):
            yield from [row("assistant", event.text)] if event.text.strip() else []
            for call in (call.unwrapped() for call in event.calls):
                if not call.name.startswith("recall_history"):
                    yield row("call", f"{call.name}({call.arguments})", call.id)
        case Returned() if not event.output.startswith(RECALLED):
            yield row("result", event.output, event.call)
