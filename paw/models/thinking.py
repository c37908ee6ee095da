"""Separating the reasoning that a model writes into its text, between tags such as <think>."""

import re
from collections.abc import Callable

NAMES = ("think", "thinking", "thought", "reasoning")
FINAL, FINAL_END = "<final>", "</final>"
OPENERS = (*(f"<{name}>" for name in NAMES), FINAL)
# Where the chat template has opened the tag, the model writes only its end.
_UNOPENED = re.compile(r"(?<![ `'\"(])</think>")


class Splitter:
    """Only a tag that opens the answer counts, so that an answer can speak of such tags."""

    def __init__(self, emit: Callable[[str, bool], None], *, inside: bool = False) -> None:
        self._emit, self._held = emit, ""
        self._ends: tuple[str, ...] = ()  # of the tag that is open
        self._tagged = self._inside = False
        self._fresh = True  # nothing but space since the start, or since a tag
        self.plain = False  # from here on, all is text
        self._assumed: list[str] | None = None  # taken for reasoning, before any tag was seen
        if inside:
            self._open("<think>")
            self._assumed = []

    @property
    def unclosed(self) -> str:
        return "".join(self._assumed or ()).lstrip()

    def feed(self, text: str) -> None:
        if self._assumed is not None:
            self._assumed.append(text)
        text, self._held = self._held + text, ""
        while text:
            if self.plain:
                self._emit(text, False)
                return
            text = self._within(text) if self._ends else self._opening(text)

    def close(self) -> None:
        if self._held:
            self._emit(self._held, self._inside)
        self._held = ""

    def _opening(self, text: str) -> str:
        start = text.lstrip()
        if tag := next((tag for tag in OPENERS if start.startswith(tag)), None):
            self._open(tag)
            return start[len(tag) :]
        if any(tag.startswith(start) for tag in OPENERS):
            self._held = start if self._tagged else text[-1000:]
            return ""
        self.plain = True
        return start if self._tagged else text

    def _open(self, tag: str) -> None:
        self._tagged, self._fresh, self._inside = True, True, tag != FINAL
        self._ends = (f"</{tag[1:]}", FINAL) if self._inside else (FINAL_END,)

    def _within(self, text: str) -> str:
        text = text.lstrip() if self._fresh else text
        at, tag = min(
            ((text.find(end), end) for end in self._ends if end in text), default=(-1, "")
        )
        if not tag:
            last = text.rfind("<")
            begun = last >= 0 and any(end.startswith(text[last:]) for end in self._ends)
            at = last if begun else len(text)
            self._held = text[at:]
        if at:
            self._emit(text[:at], self._inside)
            self._fresh = False
        self._assumed = None if tag else self._assumed
        if tag == FINAL:
            self._open(FINAL)
        elif tag:
            self._ends, self._inside = (), False
        return text[at + len(tag) :] if tag else ""


def unopened(text: str) -> tuple[str, str] | None:
    """The reasoning and the answer, if the text has the end of a tag that it never opened."""
    found = _UNOPENED.search(text) if "</think>" in text else None
    if (
        found is None
        or "<think>" in text[: found.start()]
        or text.count("```", 0, found.start()) % 2
    ):
        return None
    return text[: found.start()].strip(), text[found.end() :].lstrip()
