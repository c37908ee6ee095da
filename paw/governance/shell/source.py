"""A script and its syntax tree.

tree-sitter misreads heredocs, long pipelines, lines of assignments and some characters, so it is
given an outline: text of the same length with those replaced. The tree says only how statements
nest. Words and operators are read from the real text.
"""

import bisect
import re

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from paw.governance.shell import heredocs
from paw.governance.shell.notes import Notes

BASH = Language(tree_sitter_bash.language())
CHUNK = 256

CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")
# Not the bar of a `case` pattern or of a regular expression in `[[ ]]`.
PIPE = re.compile(rb"(?<![|>])\|(?![|&>]|[^\n(]{0,400}?(?:\)|\]\]))")
BEFORE_BLOCK = re.compile(
    rb"(?<![^\s;&(])(?:time(?: -p)?|!)(?= ++(?:\(|(?:[{!]|\[\[|for|while|until|if|case|time)\s))"
)
# The first `=` of a line, and the brackets of `[ ... ]`: without them these are ordinary commands.
ASSIGNING = re.compile(rb"(?m)^([ \t]*+[A-Za-z_]\w*+)=(?!\(|[^\n]*=\()")
BRACKET = re.compile(rb"(?<![^\s;&|(])\[(?= )|(?<= )\](?![^\s;&|)])")
LEADING_ESCAPE = re.compile(rb"\n\\(?=\w)")
SUBSTITUTIONS = frozenset({"command_substitution", "process_substitution"})


class Source:
    def __init__(self, text: str, notes: Notes) -> None:
        self.text = text
        ignored: set[int] = set()
        while True:
            notes.spend(len(text) + 50)
            self.heredocs = heredocs.find(text, ignored, notes) if "<<" in text else {}
            self.outline = self._outline()
            self.root = _tree(self.outline, notes)
            false = next((at for at in self.heredocs if self._kind(at) != "<"), None)
            if false is None:
                break
            ignored.add(false)
        self._openings = list(self.heredocs)

    def substitution(self, at: int) -> Node | None:
        """The complete `$(...)`, `<(...)` or `>(...)` that starts at this place."""
        opening = self.root.descendant_for_byte_range(at, at + 2)
        node = opening.parent if opening else None
        if node is None or node.type not in SUBSTITUTIONS or node.start_byte != at:
            return None
        last = node.children[-1]
        return node if last.type == ")" and not last.is_missing else None

    def cuts_heredoc(self, start: int, end: int) -> bool:
        """Whether this stretch holds a part of a heredoc without the rest."""
        first, last = (bisect.bisect_left(self._openings, at) for at in (start, end))
        if first and start <= self.heredocs[self._openings[first - 1]].newline < end:
            return True
        return first < last and self.heredocs[self._openings[last - 1]].end >= end

    def _kind(self, at: int) -> str | None:
        node = self.root.descendant_for_byte_range(at, at + 1)
        return node.type if node else None

    def _outline(self) -> bytes:
        outline = CONTROL.sub(b"?", self.text.encode("ascii", "replace"))
        if self.heredocs:
            blanked = bytearray(outline)
            for each in self.heredocs.values():
                blanked[each.opening : each.opened] = b"<_".ljust(each.opened - each.opening)
                blanked[each.newline + 1 : each.end] = b" " * (each.end - each.newline - 1)
            outline = bytes(blanked)
        if b"\n\\" in outline:
            outline = LEADING_ESCAPE.sub(b"\n_", outline)
        if b"=" in outline:
            outline = ASSIGNING.sub(rb"\1_", outline)
        if b"[ " in outline:
            outline = BRACKET.sub(b"_", outline)
        if b"time " in outline or b"! " in outline:
            outline = BEFORE_BLOCK.sub(lambda match: b" " * len(match[0]), outline)
        return PIPE.sub(b"&", outline) if b"|" in outline else outline


def _tree(outline: bytes, notes: Notes) -> Node:
    if len(outline) <= CHUNK:
        return Parser(BASH).parse(outline).root_node
    # Recovery from errors can take quadratic time, so the input ends when time is up.
    tree = Parser(BASH).parse(lambda at, _: b"" if notes.late() else outline[at : at + CHUNK])
    notes.spend(0)
    return tree.root_node
