"""Which lines of the notes Dream has read. They go by their words, so that an edit of one line
makes no other new, and by their note's name, so that moving a note makes none new.
"""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from sqlite3 import Connection

from msgspec import Struct

from paw import words
from paw.home.masking import Mask
from paw.memory import notes, passages

CHARS_MAX = 40_000  # more than one request takes


class Unread(Struct, frozen=True):
    """A line, or a piece of a long one."""

    path: str
    key: tuple[str, bytes, str]
    text: str  # masked


class Backlog:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def next(self, may_read: Callable[[str], bool], mask: Mask) -> tuple[list[Unread], list[str]]:
        """From the oldest note on; and the notes on the way that are not UTF-8."""
        query = (
            "SELECT id, path FROM files WHERE path GLOB 'memory/*' AND NOT dreamed ORDER BY path"
        )
        found, unfit, room = list[Unread](), list[str](), CHARS_MAX
        with self._db:
            self._db.execute("BEGIN")
            for number, path in self._db.execute(query).fetchall():
                if not may_read(path):
                    continue
                row = self._db.execute("SELECT content FROM files WHERE id = ?", (number,))
                if not notes.is_utf8(content := row.fetchone()[0]):
                    unfit.append(path)
                    continue
                before = len(found)
                for unread in self._unread(path, content, mask):
                    found.append(unread)
                    if (room := room - len(unread.text)) < 0:
                        return found, unfit
                if len(found) == before:
                    self._db.execute("UPDATE files SET dreamed = 1 WHERE id = ?", (number,))
        return found, unfit

    def mark(self, read: Iterable[Unread]) -> None:
        with self._db:
            self._db.execute("BEGIN")
            self._db.executemany("REPLACE INTO dreamed VALUES (?, ?, ?)", (u.key for u in read))

    def drop(self, path: str, lines: Iterable[str]) -> None:
        """Of lines that are forgotten: should they be noted again, they are new."""
        keys = [(os.path.basename(path), _digest(line)) for line in lines]
        self._db.executemany("DELETE FROM dreamed WHERE note = ? AND line = ?", keys)

    def _unread(self, path: str, content: bytes, mask: Mask) -> Iterator[Unread]:
        name, seen = os.path.basename(path), Counter[bytes]()
        read = set(self._db.execute("SELECT * FROM dreamed WHERE note = ?", (name,)))
        for line in filter(None, map(str.strip, notes.lines_of(content))):
            seen[digest := _digest(line)] += 1
            for at, piece in enumerate(passages.pieces(mask(line))):
                if (key := (name, digest, f"{seen[digest]}.{at}")) not in read:
                    yield Unread(path, key, piece)


def _digest(line: str) -> bytes:
    return hashlib.blake2b(words.plain(line).lstrip("-+ ").encode(), digest_size=8).digest()
