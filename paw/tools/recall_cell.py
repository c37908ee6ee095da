"""What runs in the sandbox of recall_history_python. Its input is rows, and then the program."""

import json
import re
import sqlite3
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

Rows = list[dict[str, Any]]


def fold(text: str) -> str:
    """As `paw.words.fold`, which cannot be imported here."""
    bare = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


class MemorySpace:
    def __init__(self, database: sqlite3.Connection, session_id: str) -> None:
        self._database, self.session_id = database, session_id

    def sql_query(self, sql: str, params: Sequence[object] = ()) -> Rows:
        return [dict(row) for row in self._database.execute(sql, params)]

    def expand(self, lo: int, hi: int, session_id: str | None = None) -> Rows:
        return self._where(
            "session_id = ? AND seq BETWEEN ? AND ?", session_id or self.session_id, lo, hi
        )

    def recall_tool(self, tool_call_id: str) -> Rows:
        return self._where("tool_call_id = ?", tool_call_id)

    def search(self, query: str, k: int = 10) -> Rows:
        """Those that have most of the words, and of those the newest."""
        words = fold(query).split()[:32] or [""]
        score = " + ".join(f"(instr(fold(content), ?{n}) > 0)" for n in range(2, len(words) + 2))
        return self._where(f"{score} ORDER BY {score} DESC, rowid DESC LIMIT ?1", k, *words)

    def _where(self, clause: str, *values: object) -> Rows:
        return self.sql_query(f"SELECT * FROM conversation_history WHERE {clause}", values)


def main() -> None:
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    database.create_function(
        "lower", 1, lambda text: text and str(text).lower(), deterministic=True
    )
    database.create_function("fold", 1, fold, deterministic=True)
    database.execute(
        "CREATE TABLE conversation_history (session_id, seq, created_at, role, content, "
        "tool_call_id)"
    )
    while isinstance(given := json.loads(sys.stdin.buffer.readline()), list):
        database.executemany("INSERT INTO conversation_history VALUES (?, ?, ?, ?, ?, ?)", given)
    exec(
        compile(given["source"], "<source>", "exec"),
        {"ms": MemorySpace(database, given["session_id"])},
    )


if __name__ == "__main__":
    main()
