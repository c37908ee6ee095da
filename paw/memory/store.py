"""`memory.db`: the notes as they were last seen, their earlier versions, and their index."""

import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from paw.errors import NotFound, PawError
from paw.journal.schema import connect
from paw.memory import notes
from paw.memory.backlog import Backlog
from paw.memory.changes import Changes
from paw.memory.index import Index
from paw.memory.notes import Stamp

VERSIONS_MAX = 100  # of one file
SLICE_S = 0.2

MIGRATIONS = (
    """
    CREATE TABLE files (
        id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, stamp TEXT NOT NULL,
        dreamed INTEGER NOT NULL DEFAULT 0, content BLOB NOT NULL
    );
    CREATE TABLE dreamed (
        note TEXT NOT NULL, line BLOB NOT NULL, part TEXT NOT NULL, PRIMARY KEY (note, line, part)
    ) WITHOUT ROWID;
    CREATE TABLE versions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL, at REAL NOT NULL,
        size INTEGER NOT NULL, content BLOB NOT NULL
    );
    CREATE INDEX versions_by_path ON versions (path);
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY, file INTEGER NOT NULL, line INTEGER NOT NULL,
        length INTEGER NOT NULL, text TEXT NOT NULL
    );
    CREATE INDEX passages_by_file ON passages (file);
    CREATE TABLE postings (
        block INTEGER NOT NULL, term TEXT NOT NULL, entries BLOB NOT NULL, PRIMARY KEY (block, term)
    ) WITHOUT ROWID;
    CREATE TABLE vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL);
    """,
)


class Version(Struct, frozen=True):
    id: int
    path: str
    at: float  # when it was found to have been replaced
    size: int


class Store:
    """All of it blocks, and one thread at a time may use it."""

    def __init__(self, path: Path, root: str) -> None:
        self.root, self._db = root, connect(path, MIGRATIONS)
        self.index, self._changes = Index(self._db), Changes(root)
        self.backlog = Backlog(self._db)
        self._due: dict[str, Stamp | None] = {}
        self._working: Iterator[None] | None = None
        self.problems: dict[str, str] = {}  # why a note cannot be read

    @property
    def is_behind(self) -> bool:
        return bool(self._due) or self._working is not None

    def close(self) -> None:
        self._changes.close()
        self._db.close()

    def sync(self) -> bool:
        """Takes in what has changed, for a fraction of a second. Says whether that was all."""
        if self._working is None:
            self._look()
            if not self._due:
                return True
            self._working = self._take_in()
        until = time.monotonic() + SLICE_S
        try:
            for _ in self._working:
                if time.monotonic() > until:
                    return False
        except BaseException:
            self._working = None
            self._db.rollback()
            self.index = Index(self._db)
            self._changes.close()  # so that all is looked at again
            raise
        self._working = None
        return not self._due

    def versions(self, path: str | None) -> list[Version]:
        query = (
            "SELECT id, path, at, size FROM versions WHERE ?1 IS NULL OR path = ?1 ORDER BY id "
            "DESC LIMIT 1000"
        )
        return [Version(*row) for row in self._db.execute(query, (path,))]

    def version(self, number: int) -> tuple[str, bytes]:
        if (
            row := self._db.execute(
                "SELECT path, content FROM versions WHERE id = ?", (number,)
            ).fetchone()
        ) is None:
            raise NotFound(f"There is no version {number}.")
        return row[0], zlib.decompress(row[1])

    def holding(self, has: Callable[[str], bool]) -> dict[str, list[str]]:
        """The lines of each note that have something."""
        rows = self._db.execute("SELECT path, content FROM files ORDER BY path")
        return {path: lines for path, content in rows if (lines := notes.without(content, has)[1])}

    def once_holding(self, has: Callable[[str], bool]) -> list[tuple[str, str]]:
        """Those of earlier versions, each with its note's path, and once."""
        rows = self._db.execute("SELECT path, content FROM versions ORDER BY path, id")
        each = ((path, notes.without(zlib.decompress(content), has)[1]) for path, content in rows)
        return list(dict.fromkeys((path, line) for path, lines in each for line in lines))

    def scrub(self, has: Callable[[str], bool]) -> None:
        """Takes lines out of every version, and leaves no trace of them in the files."""
        with self._db:
            self._db.execute("BEGIN")
            for (number,) in self._db.execute("SELECT id FROM versions").fetchall():
                path, content = self.version(number)
                kept, lines = notes.without(content, has)
                if lines:
                    self.backlog.drop(path, lines)
                    values = len(kept), zlib.compress(kept), number
                    self._db.execute(
                        "UPDATE versions SET size = ?, content = ? WHERE id = ?", values
                    )
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _look(self) -> None:
        found, whole = self._changes.since_last()
        if whole:
            known = dict(self._db.execute("SELECT path, stamp FROM files").fetchall())
            found = dict.fromkeys(known.keys() - found.keys()) | {
                p: s for p, s in found.items() if known.get(p) != s
            }
            self.problems.clear()
        self._due |= found

    def _take_in(self) -> Iterator[None]:
        """A transaction holds whole notes only, so a crash leaves none half indexed."""
        self._db.execute("BEGIN")
        until = time.monotonic() + SLICE_S
        while self._due and time.monotonic() < until:
            path, stamp = self._due.popitem()
            self.problems.pop(path, None)
            try:
                content = notes.read(self.root, path) if stamp else b""
            except (OSError, PawError) as error:
                self.problems[path] = f"{path}: {getattr(error, 'strerror', None) or error}"
                continue
            if b"\0" in content[:8192]:
                self.problems[path] = f"{path} is not UTF-8 text. Save it as UTF-8."
            yield from self._replace(path, stamp, content)
        yield from self.index.flush()
        self._db.execute("COMMIT")

    def _replace(self, path: str, stamp: Stamp | None, content: bytes) -> Iterator[None]:
        db = self._db
        number, dreamed, old = db.execute(
            "SELECT id, dreamed, content FROM files WHERE path = ?", (path,)
        ).fetchone() or (None, 0, b"")
        if not content.startswith(old):
            values = path, time.time(), len(old), zlib.compress(old)
            db.execute("INSERT INTO versions (path, at, size, content) VALUES (?, ?, ?, ?)", values)
            newest = "SELECT id FROM versions WHERE path = ?1 ORDER BY id DESC LIMIT ?2"
            db.execute(
                f"DELETE FROM versions WHERE path = ?1 AND id NOT IN ({newest})",
                (path, VERSIONS_MAX),
            )
        row = number, path, stamp or "", dreamed and content == old, content
        number = db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row).lastrowid or 0
        if content != old:
            yield from self.index.replace(number, path, content)
        if stamp is None:
            db.execute("DELETE FROM files WHERE id = ?", (number,))
