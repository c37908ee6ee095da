"""What one call of `parse` has learned so far, and how much more work it may do."""

import time
from typing import Literal

from paw.governance.shell.model import MAY_FAIL, MUST_WORK, Simple, Word

LONGEST = 128_000
DEEPEST = 48
MOST_COMMANDS = 5_000
MOST_FEEDERS = 32
MOST_MOVES = 64
SECONDS = 1.0

UNREADABLE = "its syntax is wrong, or too unusual to be read with certainty"
TOO_DEEP = "it is nested too deeply"
TOO_INVOLVED = "it is too involved to be read in full"

# Each is harmless alone, but bash runs a quoted `a[$(...)]` that reaches arithmetic, and splits
# an unquoted `$HOME` that was given spaces.
Sign = Literal["evaluates", "sets home", "trusts home"]


class GaveUp(Exception):
    """Reading stops here. The argument is the reason."""


class Notes:
    def __init__(self) -> None:
        self.commands: list[Simple] = []
        self.doubts: dict[str, None] = {}
        self.signs: set[Sign] = set()
        self.quoted_code: set[str] = set()  # words like 'a[$(...)]' not read as scripts
        self.forked: set[int] = set()  # places in `commands` that are piped or in the background
        self.moves: tuple[Word, ...] = ()
        self._depth = 0
        self._allowance = 8 * LONGEST
        self._deadline = time.thread_time() + SECONDS

    def add(self, command: Simple) -> None:
        if len(self.commands) >= MOST_COMMANDS:
            raise GaveUp(TOO_INVOLVED)
        self.commands.append(command)

    def doubt(self, reason: str = UNREADABLE) -> None:
        self.doubts[reason] = None

    def reasons(self) -> tuple[str, ...]:
        if self.quoted_code and "evaluates" in self.signs:
            self.doubt("quoted text may be run as part of an array index")
        if {"sets home", "trusts home"} <= self.signs:
            self.doubt("it changes HOME or PWD and uses one of them unquoted")
        return tuple(self.doubts)

    def move(self, folder: Word) -> None:
        self.moves = (*self.moves, folder) if len(self.moves) < MOST_MOVES else (Word("$_", False),)

    def go_on_regardless(self) -> None:
        if self.moves and self.moves[-1] not in (MAY_FAIL, MUST_WORK):
            self.moves += (MAY_FAIL,)

    def end_on_failure(self) -> None:
        if self.moves[-1:] == (MAY_FAIL,):
            self.moves = (*self.moves[:-1], MUST_WORK)

    def may_have_skipped(self, before: tuple[Word, ...]) -> None:
        """For a branch or a loop that began at those moves: no `cd` in it is sure to have run."""
        if new := [move for move in self.moves[len(before) :] if move != MUST_WORK]:
            self.moves = (*before, *new)
            self.go_on_regardless()

    def since(self, place: int) -> tuple[tuple[Word, ...], ...]:
        """The words of the latest commands listed from `place` on."""
        first = max(place, len(self.commands) - MOST_FEEDERS)
        return tuple([each.words for each in self.commands[first:]])

    def late(self) -> bool:
        return time.thread_time() > self._deadline

    def spend(self, characters: int) -> None:
        """Counts text that is read again, which keeps the total work linear."""
        self._allowance -= characters
        if self._allowance < 0 or self.late():
            raise GaveUp(TOO_INVOLVED)

    def __enter__(self) -> None:
        """Goes one level deeper."""
        self._depth += 1
        if self._depth > DEEPEST:
            raise GaveUp(TOO_DEEP)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1


def shown(text: str) -> str:
    """A piece of the command, made short and safe for a reason."""
    safe = "".join(each if each.isprintable() else "?" for each in text[:40])
    return f"`{safe}…`" if len(text) > 40 else f"`{safe}`"
