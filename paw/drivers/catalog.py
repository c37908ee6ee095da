"""What each server has listed and what the owner has seen of that, so that both outlast it."""

import hashlib
import re
import sqlite3
from collections.abc import Mapping, Sequence

import msgspec

from paw.drivers.port import Capability

NAME_CHARS_MAX = 64

Listed = tuple[Capability, ...]


def named(driver: str, listed: Sequence[Capability]) -> dict[str, Capability]:
    """Under names that every provider takes, and that differ in more than letter case."""

    def plain(each: Capability) -> str:
        return re.sub(r"[^A-Za-z0-9_-]+", "_", each.name).strip("_") or "tool"

    found: dict[str, Capability] = {}
    taken: set[str] = set()
    for each in sorted(listed, key=lambda c: (c.kind != "tool", plain(c) != c.name, c.name)):
        name = f"{driver}__{plain(each)}"
        if len(name) > NAME_CHARS_MAX or name.lower() in taken:
            mark = hashlib.sha256(f"{each.kind}:{each.name}".encode(errors="replace")).hexdigest()[
                :8
            ]
            name = f"{name[: NAME_CHARS_MAX - 9]}_{mark}"
        if name.lower() not in taken:
            taken.add(name.lower())
            found[name] = each
    return found


def load(
    db: sqlite3.Connection, driver: str, endpoint: str
) -> tuple[Listed | None, dict[str, str]]:
    """Its list, unless that was another card's, and the digest of each tool as it was accepted."""
    query = "SELECT listed FROM catalogs WHERE driver = ? AND endpoint = ?"
    row = db.execute(query, (driver, endpoint)).fetchone()
    accepted = db.execute("SELECT tool, digest FROM definitions WHERE driver = ?", (driver,))
    return row and msgspec.json.decode(row[0], type=Listed), dict(accepted)


def save(db: sqlite3.Connection, driver: str, endpoint: str, listed: Sequence[Capability]) -> None:
    row = driver, endpoint, msgspec.json.encode(listed).decode()
    db.execute("INSERT OR REPLACE INTO catalogs VALUES (?, ?, ?)", row)


def accept(db: sqlite3.Connection, driver: str, digests: Mapping[str, str]) -> None:
    rows = [(driver, tool, digest) for tool, digest in digests.items()]
    db.executemany("INSERT OR REPLACE INTO definitions VALUES (?, ?, ?)", rows)


def forget(db: sqlite3.Connection, driver: str) -> None:
    db.execute("DELETE FROM catalogs WHERE driver = ?", (driver,))
    db.execute("DELETE FROM definitions WHERE driver = ?", (driver,))
