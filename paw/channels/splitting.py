"""Cutting Markdown into pieces that each fit a message and are well formed by themselves."""

import re
from collections.abc import Callable, Iterator

FENCE = re.compile(r"( {0,12})(`{3,40}(?!.*`)|~{3,40})\s*(\S{0,30})")
BREAKS = ("\n\n", "\n", ". ", "\u3002", " ")


def split(text: str, limit: int, size: Callable[[str], int]) -> list[str]:
    """`size` measures a piece as it will be sent. A block of code is closed, and opened again."""
    return [piece for piece in _pieces(text.strip("\n").rstrip(), limit, size) if piece.strip()]


def _pieces(text: str, limit: int, size: Callable[[str], int]) -> Iterator[str]:
    at, opening = 0, ""
    while at < len(text):
        room = limit
        while True:
            end = _end(text, at, room)
            piece = opening + text[at:end].rstrip("\n")
            fence = _open_fence(piece)
            piece += f"\n{fence[1]}{fence[2]}" if fence else ""
            if (taken := size(piece)) <= limit or end - at == 1:
                break
            room = max(1, min(end - at - 1, (end - at) * limit // taken - 8))
        yield piece
        at, opening = end, f"{fence[1]}{fence[2]}{fence[3]}\n" if fence else ""
        if fence and (closing := re.compile(rf" *{fence[2]}+ *(\n|$)").match(text, at)):
            at, opening = closing.end(), ""


def _end(text: str, at: int, room: int) -> int:
    if at + room >= len(text):
        return len(text)
    found = (text.rfind(mark, at + room // 2, at + room) + len(mark) for mark in BREAKS)
    return next((end for end in found if end > at + max(2, room // 2)), at + room)


def _open_fence(piece: str) -> re.Match[str] | None:
    fence = None
    for line in piece.split("\n"):
        if (found := FENCE.match(line)) is None:
            continue
        if fence is None:
            fence = found
        elif found[2].startswith(fence[2]) and not found[3]:
            fence = None
    return fence


def fenced(text: str) -> str:
    """As a block of code that nothing in it can close."""
    marks = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{marks}\n{text}\n{marks}" if len(marks) <= 40 else fenced(text.replace("`", r"\x60"))
