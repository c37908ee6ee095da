"""Cutting notes into the passages that are indexed, and a passage into terms."""

import calendar
import re
import textwrap
from collections.abc import Iterator

from paw.home.masking import Mask
from paw.memory.notes import lines_of

CHARS_MAX = 600
_DAY = re.compile(r"(\d{4})-(0[1-9]|1[0-2])-(\d\d)")
_SENTENCE = re.compile(r".+?(?:[.!?]\s+|[。！？]|$)")


def of_note(data: bytes) -> list[tuple[int, str]]:
    """Each line that says something, with its number. A long one is cut between sentences."""
    lines = ((number, line.strip()) for number, line in enumerate(lines_of(data), 1))
    return [
        (number, piece)
        for number, line in lines
        if re.search(r"\w", line)
        for piece in pieces(line)
    ]


def words_of_day(path: str) -> str:
    """So that a note is also found by its date."""
    if not (found := _DAY.search(path)):
        return ""
    return f"{found[1]} {calendar.month_name[int(found[2])]} {int(found[3])}"


def masked(mask: Mask, before: str, piece: str, after: str) -> str:
    """A piece of a line. A secret that a cut runs through is masked in the piece where it ends."""
    for joint in ("", " ") if before or after else ():  # a cut may have taken a space
        start, end = before and before + joint, after and joint + after
        if mask(start + piece + end) != mask(start) + mask(piece) + mask(end):
            whole = mask.split(start)[1] + piece
            return mask.split(whole)[0] if after else mask(whole)
    return mask(piece)


def pieces(line: str) -> Iterator[str]:
    if len(line) <= CHARS_MAX:
        yield line
        return
    piece = ""
    for start in range(0, len(line), 50 * CHARS_MAX):  # wrapping is quadratic in a long word
        for sentence in _SENTENCE.findall(line[start : start + 50 * CHARS_MAX]):
            for part in (
                [sentence]
                if len(sentence) <= CHARS_MAX
                else textwrap.wrap(sentence, CHARS_MAX, drop_whitespace=False)
            ):
                if len(piece) + len(part) > CHARS_MAX:
                    yield piece.strip()
                    piece = ""
                piece += part
    yield piece.strip()
