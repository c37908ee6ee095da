"""What happened while the owner was away, and could not be told in a chat."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, json, structs

EVENTS_MAX = 5000


class Event(Struct, frozen=True, kw_only=True):
    id: str  # a second event with the same id is dropped
    source_type: str  # cron, heartbeat, channel and so on
    source_id: str
    event_type: str
    status: str
    severity: Literal["info", "warning", "error"]
    title: str
    body: str = ""
    payload: str = "{}"  # JSON


def add(db: sqlite3.Connection, event: Event) -> None:
    db.execute(
        "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)",
        (*structs.astuple(event), time.time()),
    )
    db.execute("DELETE FROM events WHERE seq <= (SELECT max(seq) FROM events) - ?", (EVENTS_MAX,))


def search(
    db: sqlite3.Connection, unread_only: bool, source_type: str | None, status: str | None, n: int
) -> tuple[list[dict[str, Any]], int, int]:
    """The newest `n` events that fit, how many fit, and how many of those are unread."""
    names = (*Event.__struct_fields__, "read", "created_at")
    fitting = """FROM events WHERE NOT (? AND read) AND source_type = coalesce(?, source_type)
        AND status = coalesce(?, status)"""
    given = unread_only, source_type, status
    rows = db.execute(f"SELECT {', '.join(names)} {fitting} ORDER BY seq DESC LIMIT ?", (*given, n))
    events = [dict(zip(names, row, strict=True)) for row in rows]
    for event in events:
        event.update(read=bool(event["read"]), payload=json.decode(event["payload"]))
    total, unread = db.execute(f"SELECT count(*), total(NOT read) {fitting}", given).fetchone()
    return events, total, int(unread)


def mark_read(db: sqlite3.Connection, ids: Sequence[str] | None) -> int:
    """Without `ids`, all. Gives how many were unread."""
    update = "UPDATE events SET read = 1 WHERE NOT read"
    if ids is None:
        return db.execute(update).rowcount
    return db.executemany(f"{update} AND id = ?", [(each,) for each in ids]).rowcount


def delete(db: sqlite3.Connection, event: str) -> bool:
    return db.execute("DELETE FROM events WHERE id = ?", (event,)).rowcount > 0
