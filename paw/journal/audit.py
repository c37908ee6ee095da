"""The audit log: every verdict, approval and outcome of an agent's calls."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

ROWS_MAX = 100_000
TEXT_CHARS_MAX = 2000

Kind = Literal["verdict", "approval", "outcome"]


class Entry(Struct, frozen=True, kw_only=True):
    id: int | None = None
    at: float
    chat: str
    sender: str
    tool: str  # if it is left empty, that of the verdict on the same call
    call: str
    kind: Kind
    decision: str
    target: str = ""
    rule: str = ""  # for an approval, its id
    reason: str = ""


class Filters(Struct, frozen=True):
    tool: str | None = None
    kind: Kind | None = None
    decision: str | None = None
    chat: str | None = None
    since: Annotated[float, Meta(description="Seconds since 1970.")] | None = None
    before: Annotated[int, Meta(ge=1, le=2**53, description="An id, for paging.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


_COLUMNS = ", ".join(Entry.__struct_fields__)
_ADD = f"INSERT INTO audit ({_COLUMNS}) VALUES ({', '.join('?' * len(Entry.__struct_fields__))})"


def add(db: Connection, entries: Sequence[Entry]) -> None:
    for given in entries:
        entry = given if given.tool else msgspec.structs.replace(given, tool=_tool_of(db, given))
        values = [
            v[:TEXT_CHARS_MAX] if isinstance(v, str) else v for v in msgspec.structs.astuple(entry)
        ]
        if (newest := db.execute(_ADD, values).lastrowid or 0) > ROWS_MAX:
            db.execute("DELETE FROM audit WHERE id <= ?", (newest - ROWS_MAX,))


def search(db: Connection, filters: Filters) -> list[Entry]:
    """The newest first."""
    tests = {"since": "at >= ?", "before": "id < ?"}
    given = {k: v for k, v in msgspec.structs.asdict(filters).items() if v is not None}
    limit = given.pop("limit")
    where = " AND ".join(["1", *(tests.get(name, f"{name} = ?") for name in given)])
    query = f"SELECT {_COLUMNS} FROM audit WHERE {where} ORDER BY id DESC LIMIT ?"
    rows = db.execute(query, (*given.values(), limit))
    return [Entry(**dict(zip(Entry.__struct_fields__, row, strict=True))) for row in rows]


def has_approval(db: Connection, approval: str) -> bool:
    """By its id, or the start of that."""
    query = "SELECT 1 FROM audit WHERE kind = 'approval' AND rule >= ?1 AND rule < ?1 || '~'"
    return db.execute(query, (approval,)).fetchone() is not None


def redact(db: Connection, chat: str) -> None:
    """That something was done stays on record when its chat is deleted. What it was does not."""
    db.execute("UPDATE audit SET target = '', reason = '' WHERE chat = ?", (chat,))


def _tool_of(db: Connection, entry: Entry) -> str:
    query = (
        "SELECT tool FROM audit NOT INDEXED WHERE chat = ? AND call = ? ORDER BY id DESC LIMIT 1"
    )
    found = db.execute(query, (entry.chat, entry.call[:TEXT_CHARS_MAX])).fetchone()
    return str(found[0]) if found else ""
