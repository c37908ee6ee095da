"""Finding where heredocs begin and end, by bash's rules."""

import re

from msgspec import Struct

from paw.governance.shell.notes import Notes

OPENING = re.compile(
    r"""(?<!<)<<(-?+)[ \t]*+(?!\#)
    ((?:[^\s;&|<>()'"\\$`] | \\[^\n] | '[^'\n]*+' | "[^"\\$`\n]*+"){1,200}+)
    (?=[ \t\n;&|)]|[<>](?!\())""",
    re.VERBOSE,
)
QUOTING = re.compile(r"""\\(.)|'([^']*)'|"([^"]*)\"""")
LINE = re.compile(r"[^\n]*+")
CONTINUED_LINE = re.compile(r"(?:[^\n\\]++|\\.?)*+", re.DOTALL)


class Heredoc(Struct, frozen=True):
    opening: int  # where `<<` is
    opened: int  # just after the delimiter that follows it
    newline: int  # the end of that line
    end: int  # the end of the closing line
    body: str
    quoted: bool
    may_end_early: bool  # inside a substitution, bash also stops at a line such as `EOF)`


def find(text: str, ignored: set[int], notes: Notes) -> dict[int, Heredoc]:
    """Whatever looks like a whole heredoc, by its opening, even inside quotes or a comment."""
    found: dict[int, Heredoc] = {}
    at, newline, end = 0, -1, -1
    while match := OPENING.search(text, at):
        if newline < match.start() < end:
            at = end
            continue
        at = match.end()
        if match.start() in ignored:
            continue
        line = CONTINUED_LINE.match(text, at)
        assert line
        notes.spend(len(line[0]))
        if "#" in line[0] and "\n" in line[0]:  # a backslash does not continue a comment
            continue
        if heredoc := _read(match, line.end(), max(line.end(), end) + 1, notes):
            found[heredoc.opening] = heredoc
            newline, end = heredoc.newline, heredoc.end
    return found


def _read(opening: re.Match[str], newline: int, at: int, notes: Notes) -> Heredoc | None:
    text = opening.string
    delimiter = QUOTING.sub(r"\1\2\3", opening[2])
    quoted = delimiter != opening[2]
    notes.spend(0)
    if not delimiter or delimiter[0] == "\t" or text.find(delimiter, at) < 0:
        return None
    lines: list[str] = []
    early = False
    while at <= len(text) and (match := (LINE if quoted else CONTINUED_LINE).match(text, at)):
        line = match[0] if quoted else match[0].replace("\\\n", "")
        if opening[1]:
            line = line.lstrip("\t")
        if line == delimiter:
            body = "".join(lines)
            return Heredoc(*opening.span(), newline, match.end(), body, quoted, early)
        early = early or (line.startswith(delimiter) and ")" in line)
        lines.append(line + "\n")
        at = match.end() + 1
    notes.spend(len(text) - newline)
    return None
