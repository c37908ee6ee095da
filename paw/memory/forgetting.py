"""Forgetting, as far as the journal goes. It keeps no copy of what is forgotten.

A chat that was only shown a note loses it, and a turn that told of it is not read for facts.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from sqlite3 import Connection

from msgspec.structs import replace

from paw import words
from paw.journal import chats
from paw.journal.actor import Journal
from paw.journal.records import (
    Compacted,
    Event,
    Notice,
    Record,
    Replied,
    Returned,
    Stepped,
    outer_call,
)
from paw.memory import reading
from paw.memory.backend import Removed

SEARCH = "memory_search"
FORGOTTEN = "[forgotten]"
SLICE_ROWS = 5000  # of one job, so that commits get their turn between
ALIKE = 2 / 3  # of a line's words, with which a message counts as telling of it
PIECE_CHARS_MIN = 20
_PLACE = re.compile(r"^.*?:\d+: ")

Test = Callable[[str], bool]
Asking = tuple[str, int]  # the chat and the turn in which it is asked for


async def spread(journal: Journal, text: str, gone: Sequence[Removed], asking: Asking) -> None:
    has, lines = words.phrase(text), [removed.line for removed in gone]
    tells = _telling(has, lines)
    for chat in await journal.run(reading.unread):
        await reading.leave_out(journal, chat.id, tells, asking[1] * (chat.id == asking[0]))

    def quotes(line: str) -> bool:
        piece = _PLACE.sub("", line)
        return has(piece) or (len(piece) > PIECE_CHARS_MIN and any(piece in x for x in lines))

    changed = set[str]()
    for start in range(0, await journal.run(_last_row), SLICE_ROWS):
        changed |= await journal.run(_retract, start, quotes, frozenset(changed))
    if changed:
        await journal.erase(chats.ping)


def _telling(has: Test, lines: Sequence[str]) -> Test:
    """People say a thing in other words than its note has."""
    stem = words.stemmer().stemWords
    each = [terms for line in lines if (terms := set(stem(words.keywords(line))))]

    def tells(message: str) -> bool:
        own = set(stem(words.words(message)))
        return has(message) or any(len(own & terms) >= ALIKE * len(terms) for terms in each)

    return tells


def _last_row(db: Connection) -> int:
    return db.execute("SELECT max(rowid) FROM records").fetchone()[0] or 0


def _retract(db: Connection, start: int, quotes: Test, earlier: frozenset[str]) -> set[str]:
    """Gives the chats that it has changed."""
    query = f"""SELECT chat, turn FROM records WHERE rowid > ? AND rowid <= ? AND (
        instr(event, '"recalled":true') OR instr(event, '{SEARCH}')
        OR instr(event, '"kind":"compacted"')) GROUP BY chat, turn ORDER BY min(rowid)"""
    changed = set[str]()
    for chat, number in db.execute(query, (start, start + SLICE_ROWS)).fetchall():
        for record, event in _revised(chats.turn(db, chat, number), quotes):
            is_due = chat in earlier or chat in changed or not isinstance(event, Compacted)
            if is_due and event != record.event:
                chats.revise(db, chat, record, event)
                changed.add(chat)
    return changed


def _revised(turn: Sequence[Record], quotes: Test) -> Iterator[tuple[Record, Event]]:
    def less(text: str) -> str:
        return "\n".join(FORGOTTEN if quotes(line) else line for line in text.split("\n"))

    searches = set[str]()
    for record in turn:
        match event := record.event:
            case Notice(text, recalled=True):
                yield record, replace(event, text=less(text))
            case Replied(status="whole"):  # a batch names its tools in its arguments
                searches = {c.id for c in event.calls if SEARCH in c.name + c.arguments}
            case Returned(call, output) if call in searches:
                yield record, replace(event, output=less(output))
            case Stepped(result) if outer_call(result.call) in searches:
                yield record, Stepped(replace(result, output=less(result.output)))
            case Compacted():
                index = tuple(replace(line, text=less(line.text)) for line in event.index)
                yield record, replace(event, summary=less(event.summary), index=index)
