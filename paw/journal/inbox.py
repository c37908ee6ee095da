"""What happened while the owner was away, and could not be told in a chat."""

import sqlite3
import time
from typing import Literal

from msgspec import Struct, structs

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
