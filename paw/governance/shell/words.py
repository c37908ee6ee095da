"""Reading one word as bash does: its quotes, its escapes and the code inside it."""

import re
from typing import Protocol

from paw.governance.shell import escapes
from paw.governance.shell.model import Word
from paw.governance.shell.notes import Notes
from paw.governance.shell.pieces import Pieces

BARE = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
INERT = re.compile(r"""[^ \t\n;&|<>()'"\\$`*?\[{~]++(?=[ \t\n;&|)]|\Z)""")
IN_QUOTES = re.compile(r'[^"\\$`]+')
IN_HEREDOC = re.compile(r"[^\\$`]+")
IN_EXPANSION = re.compile(r"""[^'"\\$`()\[\]}]+""")
ANSI = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
SINGLE = re.compile(r"'([^']*+)'")
BACKTICKS = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
VARIABLE = re.compile(r"\$(?:[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-])")
PARAMETER = re.compile(r"\$\{[#!]?(?:[A-Za-z0-9_]+|[@*#?$!-])")
EVALUATING = re.compile(r"\[(?![@*]\]\})|:[^-=?+]|\\")
ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+(?:\[[^\]]*+\])?\+?=")
BETWEEN_ELEMENTS = re.compile(r"(?:[ \t\n]|\\\n|#[^\n]*+)*+")
HOME = re.compile(r"\$(?:HOME|PWD|\{HOME\}|\{PWD\})")
ACTIVE = re.compile(r"""[$`"}\\]""")


class Host(Protocol):
    """Whoever reads the commands that are found inside words."""

    def substitution(self, text: str, at: int) -> int:
        """Reads the `$(...)` or `<(...)` at this place, and says where it ends."""

    def script(self, text: str) -> None: ...

    def bashism(self) -> None: ...


class Scanner:
    """A cursor in a text. Each method reads one construct and leaves the cursor after it."""

    def __init__(self, text: str, notes: Notes, host: Host) -> None:
        self.text, self.notes, self.host = text, notes, host
        self.at = 0

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at)

    def word(self) -> Word | None:
        if match := self.take(INERT):
            return Word(match[0], True)
        start, word = self.at, Pieces()
        while self.at < len(self.text):
            if match := self.take(BARE):
                word.bare(match[0])
            elif not self._special(word, start):
                break
        return word.finish(self.notes) if self.at > start else None

    def heredoc(self) -> Word:
        """The whole text, as the body of a heredoc whose delimiter is not quoted."""
        word = Pieces()
        self._quoted(word, IN_HEREDOC, "$`\\")
        return word.finish(self.notes)

    def arithmetic(self) -> None:
        self.at += 2
        self.notes.signs.add("evaluates")
        self._until(")", "(")
        if self.sees(")"):
            self.at += 1
        else:
            self.notes.doubt()

    def _special(self, word: Pieces, start: int) -> bool:
        here = self.at
        if self.sees("\\"):
            escaped = self.text[here + 1 : here + 2]
            self.at += 1 + len(escaped)
            if escaped != "\n":
                word.literal(escaped or "\\")
        elif self.sees("'", "$'"):
            word.literal(self._single())
        elif self.sees('"', '$"'):
            if self.sees("$"):
                self.host.bashism()
            self._double(word)
        elif self.sees("$", "`"):
            self._expansion(word, quoted=False)
        elif self.sees("<(", ">("):
            self.at = self.host.substitution(self.text, here)
            word.expansion(self.text[here : self.at], splits=False)
        elif self.sees("(") and ASSIGNMENT.fullmatch(self.text, start, here):
            self._array()
            word.expansion(self.text[here : self.at], splits=False)
        else:
            return False
        return True

    def _unclosed(self) -> None:
        self.notes.doubt()
        self.at = len(self.text)

    def _single(self) -> str:
        if match := self.take(SINGLE):
            return match[1]
        if match := self.take(ANSI):
            self.host.bashism()
            if escapes.UNCERTAIN.search(match[1]):
                self.notes.doubt()
            return escapes.decode(match[1])
        self._unclosed()
        return ""

    def _double(self, word: Pieces) -> None:
        self.at = self.text.index('"', self.at) + 1
        word.literal("")
        self._quoted(word, IN_QUOTES, '$`\\"')
        if self.sees('"'):
            self.at += 1
        else:
            self._unclosed()

    def _quoted(self, word: Pieces, ordinary: re.Pattern[str], escapable: str) -> None:
        while True:
            if match := self.take(ordinary):
                word.literal(match[0])
            if self.sees("\\"):
                pair = self.text[self.at : self.at + 2]
                self.at += len(pair)
                if pair != "\\\n":
                    word.literal(pair[-1] if pair[-1] in escapable else pair)
            elif self.sees("$", "`"):
                self._expansion(word, quoted=True)
            else:
                return

    def _expansion(self, word: Pieces, quoted: bool) -> None:
        start = self.at
        if self.sees("`"):
            self._backticks(quoted)
        elif self.sees("$(("):
            self.at += 1
            self.arithmetic()
        elif self.sees("$("):
            self.at = self.host.substitution(self.text, start)
        elif self.sees("${"):
            self._parameter()
        elif self.sees("$["):
            self.host.bashism()
            self.notes.signs.add("evaluates")
            self.at += 2
            self._until("]", "[")
        elif not self.take(VARIABLE):
            self.at += 1
            if self.sees("\\\n"):
                self.notes.doubt()
            word.literal("$")
            return
        text = self.text[start : self.at]
        if not quoted and HOME.fullmatch(text):
            self.notes.signs.add("trusts home")
            quoted = True
        word.expansion(text, splits=not quoted or (text[1:2] in "{@" and "@" in text))

    def _backticks(self, quoted: bool) -> None:
        if not (match := self.take(BACKTICKS)):
            self._unclosed()
            return
        if quoted and '\\"' in match[1]:  # its meaning depends on the kind of quoting around it
            self.notes.doubt()
        self.host.script(re.sub(r"\\([$`\\])|\\\n", r"\1", match[1]))

    def _parameter(self) -> None:
        start = self.at
        if not self.take(PARAMETER):
            self.notes.doubt()
            self.at += 2
        if self.text.startswith("${!", start) or EVALUATING.match(self.text, self.at):
            self.notes.signs.add("evaluates")
        self._until("}", None)
        if self.text[start : self.at].replace("\\\n", "").endswith("@P}"):
            self.notes.doubt("a variable is expanded as a prompt, which can run commands")

    def _until(self, closing: str, opening: str | None) -> None:
        """Passes the inside of `${...}` or of arithmetic, and the closing bracket."""
        level, word = 0, Pieces()
        with self.notes:
            while self.at < len(self.text):
                if match := self.take(IN_EXPANSION):
                    word.literal(match[0])
                elif self.sees("'", "$'"):  # these quote, or do not, by what is around them
                    if ACTIVE.search(self._single()) or opening:
                        self.notes.doubt()
                elif self.sees('"'):
                    self._double(word)
                elif self.sees("$", "`"):
                    self._expansion(word, quoted=True)
                elif self.sees("\\"):
                    if self.sees("\\\n") and self.text[self.at - 1] in "<>":
                        self.notes.doubt()
                    word.literal(self.text[self.at + 1 : self.at + 2].strip("\n"))
                    self.at += 2
                else:
                    bracket = self.text[self.at]
                    if bracket == "(" and not opening and self.text[self.at - 1] in "<>":
                        self.notes.doubt()
                    self.at += 1
                    level += (bracket == opening) - (bracket == closing)
                    if level < 0:
                        word.finish(self.notes)
                        return
                    word.literal(bracket)
        self._unclosed()

    def _array(self) -> None:
        self.at += 1
        with self.notes:
            while self.take(BETWEEN_ELEMENTS) and (word := self.word()):
                if word.text.startswith("["):
                    self.notes.signs.add("evaluates")
                    if "]" not in word.text:
                        self.notes.doubt()
        if self.sees(")"):
            self.at += 1
        else:
            self.notes.doubt()
