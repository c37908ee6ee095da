"""The one owner of an agent's `state.db`. What arrives together is committed together."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple, cast

import trio
from msgspec import Struct

from actors import Actor, Ref, Reply
from paw.errors import PawError, StorageError, Unavailable
from paw.journal.schema import connect

T = TypeVar("T")
Args = TypeVarTuple("Args")

GROUP_MAX = 256
DEADLINE_S = 60


class Job(Struct, frozen=True):
    reply: Reply[Any]
    work: Callable[[sqlite3.Connection], object]
    erases: bool


class Journal(Struct, frozen=True):
    """How others use the journal: by handing it functions of a connection."""

    ref: Ref[Job]

    async def run(self, work: Callable[[sqlite3.Connection, *Args], T], *args: *Args) -> T:
        """Run `work` as a transaction. When this returns, its changes are on disk."""
        result = await self.ref.ask(Job, lambda db: work(db, *args), False, within=DEADLINE_S)
        return cast(T, result)

    async def erase(self, work: Callable[[sqlite3.Connection, *Args], None], *args: *Args) -> None:
        """The same, and what `work` deleted is then in no file."""
        await self.ref.ask(Job, lambda db: work(db, *args), True, within=DEADLINE_S)


class Database:
    """Opens on first use, so that a bad file or a full disk fails requests and not the actor."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def run(self, jobs: list[Job]) -> list[object]:
        """A result or an exception for each job."""
        try:
            self._connection = self._connection or connect(self._path)
            results = _transaction(self._connection, jobs)
        except Exception as error:
            if len(jobs) > 1:  # apart, so that one bad job fails alone
                return [self.run([job])[0] for job in jobs]
            return [self._explain(error)]
        if any(job.erases for job in jobs) and (problem := self._empty_log(self._connection)):
            return [problem if job.erases else r for job, r in zip(jobs, results, strict=True)]
        return results

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _empty_log(self, connection: sqlite3.Connection) -> PawError | None:
        """The write-ahead log keeps old pages until it is emptied."""
        try:
            busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            cause = "another program is reading it" if busy else None
        except sqlite3.Error as error:
            cause = str(error)
        if cause is None:
            return None
        return Unavailable(f"Deleted, but {self._path}-wal holds a copy for now: {cause}.")

    def _explain(self, error: Exception) -> Exception:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith("SQLITE_FULL"):
            return StorageError(f"The disk that holds {self._path} is full. Free some space.")
        if name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_BUSY")):
            return StorageError(f"Cannot write {self._path} ({error}). Is the disk full?")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return StorageError(f"{self._path} is damaged ({error}), and is left as it is.")
        return error


def _transaction(connection: sqlite3.Connection, jobs: list[Job]) -> list[object]:
    connection.execute("BEGIN")
    with connection:
        return [job.work(connection) for job in jobs]


async def journal(me: Actor[Job], path: Path) -> None:
    database = Database(path)
    thread = trio.CapacityLimiter(1)  # its own, so that slow tools never hold up a commit
    try:
        async for first in me:
            jobs = [first]
            while len(jobs) < GROUP_MAX and (job := me.receive_nowait()) is not None:
                jobs.append(job)
            results = await trio.to_thread.run_sync(database.run, jobs, limiter=thread)
            for job, result in zip(jobs, results, strict=True):
                if isinstance(result, Exception):
                    job.reply.fail(result)
                else:
                    job.reply.send(result)
    finally:
        database.close()
