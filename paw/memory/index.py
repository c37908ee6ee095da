"""An inverted index and the vectors of passages, in SQLite.

FTS5 ranks one row at a time, which takes tens of milliseconds for a question over 100,000
passages, and it keeps deleted words on disk. Here a term's entries are an array, ranked at once.
A note's passages have consecutive ids, so that a passage's neighbours are its neighbours here too.
Scores are arrays by id, so ids that edits have freed are used again.
"""

import math
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Connection

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from paw import words
from paw.home.masking import Mask
from paw.memory import passages

BLOCK = 2**13  # ids in a row of postings
GAP = 3  # unused ids between notes
SPARSE = 1.25  # ids for each that is needed, beyond which free ones are looked for
PIECES = 8  # of a long line, over which a secret may stretch
K1, B = 1.2, 0.75  # BM25's usual constants
ENTRY = np.dtype([("at", "<u2"), ("count", "u1"), ("length", "u1")])

Scores = NDArray[np.float32]  # by id


class Passage(Struct, frozen=True):
    id: int
    path: str
    text: str


class Index:
    def __init__(self, db: Connection) -> None:
        self._db, self._stem = db, words.stemmer().stemWords
        self._added: defaultdict[tuple[int, str], bytearray] = defaultdict(bytearray)
        self._removed: defaultdict[tuple[int, str], set[int]] = defaultdict(set)
        count, length, last = db.execute(
            "SELECT count(*), total(length), max(id) FROM passages"
        ).fetchone()
        self.count, self._length, self.end = int(count), float(length), (last or 0) + 1
        spans = db.execute("SELECT file, min(id), max(id) + 1 FROM passages GROUP BY file")
        self._spans: dict[int, tuple[int, int]] = {file: (lo, hi) for file, lo, hi in spans}

    def replace(self, file: int, path: str, content: bytes) -> Iterator[None]:
        """Yields often, so that the caller can pause. `flush` completes it."""
        db, day = self._db, passages.words_of_day(path)
        old = db.execute(
            "SELECT id, line, length, text FROM passages WHERE file = ? ORDER BY id", (file,)
        ).fetchall()
        new = passages.of_note(content)
        span = self._spans.pop(file, None)
        has_grown = [(r[1], r[3]) for r in old] == new[: len(old)]
        if span and has_grown and self._is_free(span[1], len(new) - len(old)):
            first, start, old, new = *span, [], new[len(old) :]
        else:
            if span and span[1] == self.end:
                self.end = max((hi for _, hi in self._spans.values()), default=1)
            first = start = self._place(len(new), self.count - len(old))
        if start + len(new) > first:
            self._spans[file] = first, start + len(new)
            self.end = max(self.end, start + len(new))
        vectors: dict[str, bytes] = {}
        for number, _, length, text in old:
            for term in self._terms(text, day):
                self._removed[number // BLOCK, term].add(number % BLOCK)
            for (vector,) in db.execute(
                "DELETE FROM vectors WHERE id = ? RETURNING vector", (number,)
            ).fetchall():
                vectors[text] = vector
            db.execute("DELETE FROM passages WHERE id = ?", (number,))
            self.count, self._length = self.count - 1, self._length - length
            yield from _breathe(number)
        for number, (line, text) in enumerate(new, start):
            terms = self._terms(text, day)
            length = min(255, terms.total())
            for term, count in terms.items():
                self._added[number // BLOCK, term] += struct.pack(
                    "<HBB", number % BLOCK, min(255, count), length
                )
            db.execute(
                "INSERT INTO passages VALUES (?, ?, ?, ?, ?)", (number, file, line, length, text)
            )
            if text in vectors:
                db.execute("INSERT INTO vectors VALUES (?, ?)", (number, vectors[text]))
            self.count, self._length = self.count + 1, self._length + length
            yield from _breathe(number)

    def flush(self) -> Iterator[None]:
        for at, key in enumerate(sorted(self._added.keys() | self._removed.keys())):
            row = self._db.execute(
                "SELECT entries FROM postings WHERE block = ? AND term = ?", key
            ).fetchone()
            data = row[0] if row else b""
            if gone := self._removed.pop(key, None):
                entries = np.frombuffer(data, ENTRY)
                data = entries[~np.isin(entries["at"], list(gone))].tobytes()
            if data := data + self._added.pop(key, b""):
                self._db.execute("REPLACE INTO postings VALUES (?, ?, ?)", (*key, data))
            else:
                self._db.execute("DELETE FROM postings WHERE block = ? AND term = ?", key)
            yield from _breathe(at)

    def by_words(self, query: str) -> tuple[Scores, float]:
        """Each passage's BM25, and what one of usual length would get for having every word."""
        scores, whole = np.zeros(self.end + GAP, np.float32), 0.0
        blocks = ",".join(map(str, range(self.end // BLOCK + 1)))
        for term in dict.fromkeys(self._stem(words.keywords(query))):
            rows = self._db.execute(
                f"SELECT block, entries FROM postings WHERE block IN ({blocks}) AND term = ?",
                (term,),
            ).fetchall()
            entries = np.frombuffer(b"".join(data for _, data in rows), ENTRY)
            rarity = math.log(
                1 + (self.count - max(1, len(entries)) + 0.5) / (max(1, len(entries)) + 0.5)
            )
            whole += rarity
            if rows:
                starts = np.repeat(
                    [block * BLOCK for block, _ in rows],
                    [len(data) // ENTRY.itemsize for _, data in rows],
                )
                count = entries["count"].astype(np.float32)
                norm = np.float32(K1 * (1 - B)) + entries["length"] * np.float32(
                    K1 * B * self.count / self._length
                )
                scores[starts + entries["at"]] += rarity * (K1 + 1) * count / (count + norm)
        return scores, whole

    def by_meaning(self, query: NDArray[np.float32]) -> Scores:
        """Cosines. NaN where there is no vector."""
        scores = np.full(self.end + GAP, np.nan, np.float32)
        cursor = self._db.execute(
            "SELECT id, vector FROM vectors WHERE length(vector) = ?", (len(query),)
        )
        while rows := cursor.fetchmany(1024):
            vectors = (
                np.frombuffer(b"".join(v for _, v in rows), np.int8)
                .reshape(len(rows), -1)
                .astype(np.float32)
            )
            scores[[number for number, _ in rows]] = (
                vectors @ query / (np.linalg.norm(vectors, axis=1) + 1e-9)
            )
        return scores

    def around(self, number: int, reach: int) -> dict[int, tuple[str, int, str]]:
        """A passage and its neighbours, by id: each one's path, line and text."""
        query = (
            "SELECT passages.id, path, line, text FROM passages JOIN files ON files.id = file "
            "WHERE passages.id BETWEEN ? AND ?"
        )
        return {
            n: (p, line, text)
            for n, p, line, text in self._db.execute(query, (number - reach, number + reach))
        }

    def masked(self, number: int, mask: Mask) -> str:
        """A passage's text as it may leave this machine."""
        query = """SELECT other.id, other.text FROM passages AS own CROSS JOIN passages AS other
            WHERE own.id = ?1 AND other.id BETWEEN ?1 - ?2 AND ?1 + ?2
            AND +other.file = own.file AND other.line = own.line ORDER BY 1"""
        line = dict(self._db.execute(query, (number, PIECES)).fetchall())
        before = "".join(text for n, text in line.items() if n < number)
        after = "".join(text for n, text in line.items() if n > number)
        return passages.masked(mask, before, line[number], after)

    def use_model(self, name: str) -> int:
        """Drops the vectors of any other. Gives how many passages have none."""
        if self._db.execute("SELECT value FROM facts WHERE name = 'model'").fetchone() != (name,):
            self._db.execute("DELETE FROM vectors")
            self._db.execute("REPLACE INTO facts VALUES ('model', ?)", (name,))
        return self.count - int(self._db.execute("SELECT count(*) FROM vectors").fetchone()[0])

    def lacking_vectors(self, before: int, most: int) -> list[Passage]:
        """From the highest id down, which is mostly the newest first."""
        query = """SELECT passages.id, path, text FROM passages CROSS JOIN files ON files.id = file
            WHERE passages.id < ? AND passages.id NOT IN (SELECT id FROM vectors)
            ORDER BY passages.id DESC LIMIT ?"""
        return [Passage(*row) for row in self._db.execute(query, (before, most))]

    def add_vectors(
        self, of: Sequence[Passage], vectors: Mapping[int, NDArray[np.float32]]
    ) -> None:
        """A passage that is not among them is passed over from now on."""
        small = {
            number: np.round(127 * v / (np.abs(v).max() + 1e-9)).astype(np.int8).tobytes()
            for number, v in vectors.items()
        }
        query = "REPLACE INTO vectors SELECT id, ? FROM passages WHERE id = ? AND text = ?"
        with self._db:
            self._db.execute("BEGIN")
            self._db.executemany(query, [(small.get(p.id, b""), p.id, p.text) for p in of])

    def passed_over(self) -> list[tuple[str, int]]:
        """The path and line of each."""
        query = """SELECT path, line FROM vectors CROSS JOIN passages USING (id)
            CROSS JOIN files ON files.id = file WHERE length(vector) = 0"""
        return self._db.execute(query).fetchall()

    def retry_vectors(self) -> None:
        self._db.execute("DELETE FROM vectors WHERE length(vector) = 0")

    def _is_free(self, start: int, size: int) -> bool:
        query = "SELECT 1 FROM passages WHERE id >= ? AND id < ? LIMIT 1"
        return not size or not self._db.execute(query, (start, start + size + GAP)).fetchone()

    def _place(self, size: int, others: int) -> int:
        """The first id for a note's passages."""
        if self.end > SPARSE * (others + GAP * len(self._spans)):
            start = 1 + GAP
            for lo, hi in sorted(self._spans.values()):
                if start + size + GAP <= lo:
                    return start
                start = hi + GAP
        return self.end + GAP

    def _terms(self, text: str, day: str) -> Counter[str]:
        return Counter(self._stem(words.words(f"{text} {day}")))


def _breathe(count: int) -> Iterator[None]:
    """A thread that only computes lets the event loop run once in 5 ms."""
    if count % 16 == 0:
        time.sleep(0.00005)
        yield
