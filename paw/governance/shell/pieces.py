"""Putting a word together, and telling whether bash would expand it."""

import re

from paw.governance.shell.model import Spread, Word
from paw.governance.shell.notes import Notes

PATTERN = re.compile(r"[*?]|\A[^\[]*+\[.*\]|\A[^{]*+\{(?>.*?(?:,|\.\.)).*\}", re.DOTALL)
TILDE = re.compile(r"\A~|\A\w++\+?=(?:.*:)?~", re.DOTALL)
QUOTED_CODE = re.compile(r"\A(?>.*?(?:\[|(?:\A|=)\()).*(?:[$<>]\(|`)", re.DOTALL)


class Pieces:
    """A word under construction."""

    def __init__(self) -> None:
        self.text: list[str] = []
        self.literals: list[str] = []  # the text without its expansions
        self.shape: list[str] = []  # the unquoted text, with a quote for each other piece
        self.expands = self.splits = False

    def bare(self, text: str) -> None:
        self.text.append(text)
        self.literals.append(text)
        self.shape.append(text)

    def literal(self, text: str) -> None:
        self.text.append(text)
        self.literals.append(text)
        self.shape.append("'")

    def expansion(self, text: str, splits: bool) -> None:
        self.text.append(text)
        self.shape.append("'")
        self.expands = True
        self.splits = self.splits or splits

    def finish(self, notes: Notes) -> Word:
        text, shape = "".join(self.text), "".join(self.shape)
        if QUOTED_CODE.match("".join(self.literals).replace("\\\n", "")):
            notes.quoted_code.add(text)
        if self.splits or PATTERN.search(shape):
            return Spread(text, False)
        return Word(text, not self.expands and not ("~" in shape and TILDE.match(shape)))
