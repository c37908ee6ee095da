"""The tables of `state.db`, and the steps that bring an older file up to date."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from paw.errors import Unavailable

# Step N takes a file from version N - 1 to N. Released steps are never edited.
MIGRATIONS = (
    """
    CREATE TABLE chats (
        id TEXT PRIMARY KEY,
        channel TEXT NOT NULL, user_id TEXT NOT NULL, session_id TEXT NOT NULL,
        created_at REAL NOT NULL, updated_at REAL NOT NULL,
        name TEXT NOT NULL, last_finished_at REAL, archived_at REAL,
        pinned INTEGER NOT NULL, group_id TEXT NOT NULL, model TEXT,
        head INTEGER NOT NULL, since INTEGER NOT NULL, busy INTEGER NOT NULL,
        UNIQUE (session_id, user_id, channel)
    );
    CREATE TABLE records (
        chat TEXT NOT NULL, seq INTEGER NOT NULL, parent INTEGER NOT NULL, turn INTEGER NOT NULL,
        sender TEXT NOT NULL, audience TEXT NOT NULL, at REAL NOT NULL,
        event TEXT NOT NULL,
        message TEXT,
        PRIMARY KEY (chat, turn, seq)
    );
    CREATE UNIQUE INDEX records_by_message ON records (chat, message) WHERE message IS NOT NULL;
    CREATE TABLE inbox (
        id INTEGER PRIMARY KEY, chat TEXT NOT NULL, message TEXT NOT NULL, waiting TEXT NOT NULL
    );
    CREATE INDEX inbox_by_chat ON inbox (chat, message);
    CREATE TABLE drafts (id INTEGER PRIMARY KEY, chat TEXT NOT NULL, pieces TEXT NOT NULL);
    CREATE INDEX drafts_by_chat ON drafts (chat);
    """,
    """
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, chat TEXT NOT NULL, sender TEXT NOT NULL,
        tool TEXT NOT NULL, call TEXT NOT NULL, kind TEXT NOT NULL, decision TEXT NOT NULL,
        target TEXT NOT NULL, rule TEXT NOT NULL, reason TEXT NOT NULL
    );
    CREATE INDEX audit_by_chat ON audit (chat);
    """,
    """
    ALTER TABLE chats ADD COLUMN modes TEXT NOT NULL DEFAULT '{}';
    CREATE TABLE marks (
        chat TEXT NOT NULL, name TEXT NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (chat, name)
    );
    INSERT INTO marks SELECT id, 'extracted', head FROM chats;
    CREATE TABLE usage (
        at REAL NOT NULL, chat TEXT NOT NULL, turn INTEGER NOT NULL, source TEXT NOT NULL,
        unattended INTEGER NOT NULL, model TEXT NOT NULL, input INTEGER NOT NULL,
        output INTEGER NOT NULL, cached INTEGER NOT NULL, written INTEGER NOT NULL, cost REAL,
        guessed INTEGER NOT NULL
    );
    CREATE TABLE catalogs (driver TEXT PRIMARY KEY, endpoint TEXT NOT NULL, listed TEXT NOT NULL);
    CREATE TABLE definitions (
        driver TEXT NOT NULL, tool TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (driver, tool)
    );
    CREATE TABLE post (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL, kind TEXT NOT NULL,
        lane TEXT NOT NULL, item TEXT NOT NULL
    );
    CREATE INDEX post_by_lane ON post (channel, kind, lane);
    CREATE TABLE channel_marks (
        channel TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, until REAL,
        PRIMARY KEY (channel, key)
    ) WITHOUT ROWID;
    CREATE TABLE people (
        channel TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL,
        code TEXT NOT NULL, at REAL NOT NULL, PRIMARY KEY (channel, id)
    );
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, source_type TEXT NOT NULL,
        source_id TEXT NOT NULL, event_type TEXT NOT NULL, status TEXT NOT NULL,
        severity TEXT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL, payload TEXT NOT NULL,
        read INTEGER NOT NULL, created_at REAL NOT NULL
    );
    CREATE INDEX usage_by_time ON usage (at);
    INSERT INTO usage
        SELECT at, chat, turn, channel, 0, json_extract(event, '$.model'),
            coalesce(json_extract(event, '$.usage.input'), 0),
            coalesce(json_extract(event, '$.usage.output'), 0),
            coalesce(json_extract(event, '$.usage.cached'), 0), 0, NULL, 0
        FROM records JOIN chats ON chats.id = chat
        WHERE json_extract(event, '$.kind') = 'replied' AND json_extract(event, '$.model') > '';
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY, job TEXT NOT NULL, due REAL, reckoned REAL NOT NULL,
        failures INTEGER NOT NULL
    );
    CREATE INDEX jobs_by_due ON jobs (due);
    CREATE TABLE runs (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, job TEXT NOT NULL, due REAL NOT NULL,
        trigger TEXT NOT NULL, status TEXT NOT NULL, error TEXT, chat TEXT,
        slot INTEGER NOT NULL, orders TEXT
    );
    CREATE INDEX runs_by_job ON runs (job, seq);
    CREATE INDEX open_runs ON runs (job) WHERE status = 'running';
    """,
)


def connect(path: Path, migrations: Sequence[str] = MIGRATIONS) -> sqlite3.Connection:
    """Open the database for writing, creating or upgrading it as needed."""
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise Unavailable(f"{path} was written by a newer paw, and is left as it is.")
        database.executescript(
            """
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = ON;
            PRAGMA journal_size_limit = 8388608;
            """
        )
        if version < len(migrations):
            steps = "".join(migrations[version:])
            database.executescript(
                f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {len(migrations)}; COMMIT;"
            )
    except BaseException:
        database.close()
        raise
    return database


def has_unfinished_work(path: Path) -> bool:
    return finds(path, "SELECT 1 FROM chats WHERE busy")


def finds(path: Path, query: str) -> bool:
    """A look that needs no workspace. In doubt, the answer is yes."""
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
            return database.execute(query).fetchone() is not None
    except sqlite3.Error:
        return True
