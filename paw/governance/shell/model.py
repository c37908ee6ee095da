"""What is known of a shell command once it has been read."""

from typing import Literal

from msgspec import Struct

Severity = Literal["low", "medium", "high", "critical"]


class Word(Struct, frozen=True):
    text: str  # quotes and escapes resolved; expansions and globs left as written
    fixed: bool  # False if bash would expand any of it


class Spread(Word, frozen=True):
    """An unfixed word that may turn into any number of words, with any text."""


# Among a command's moves: the one before may have failed, or its failure ends the script.
MAY_FAIL, MUST_WORK = Word("\0may fail", True), Word("\0must work", True)


class Redirect(Struct, frozen=True):
    operator: str  # without the descriptor: ">", ">>", "<", "<<", ...
    target: Word  # for a heredoc, its body
    stdin: bool


class Simple(Struct, frozen=True):
    words: tuple[Word, ...]  # program first; empty for a bare redirection or assignment
    redirects: tuple[Redirect, ...] = ()
    assignments: tuple[Word, ...] = ()
    source: str = ""  # as typed; empty for a command that a wrapper runs
    feeders: tuple[tuple[Word, ...], ...] = ()  # commands piped or substituted into it
    moves: tuple[Word, ...] = ()  # where each `cd` before it went
    multiplies: bool = False  # a call by which a function forks copies of itself

    @property
    def program(self) -> str:
        """The name without its folder, in lower case since macOS ignores case."""
        return self.words[0].text.rpartition("/")[2].lower() if self.words else ""

    @property
    def stdin(self) -> Redirect | None:
        return next((each for each in reversed(self.redirects) if each.stdin), None)


class Parsed(Struct, frozen=True):
    commands: tuple[Simple, ...]  # every simple command that could run
    unclear: tuple[str, ...]  # why something else may run too; any reason means "ask"
    plain: bool  # one command of fixed words: no wrapper, redirection, assignment or operator


class Finding(Struct, frozen=True):
    rule: str
    reason: str
    severity: Severity
    always: Literal["deny", "ask"] | None  # holds at every level, and no user rule lifts it
