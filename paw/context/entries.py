"""One message of a chat as the model sees it: its size, its lighter forms and its encoding."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from paw.journal.records import (
    OWNER,
    Clip,
    Compacted,
    Image,
    Media,
    Part,
    Replied,
    Returned,
    Text,
    Withheld,
    kind_of,
    text_of,
)
from paw.models.choice import Model
from paw.models.exchange import Content, Step, Wire
from paw.models.protocols import protocol
from paw.text import TRUNCATED, tokens_in

IMAGE_TOKENS = 1500  # for one of unknown size
FOLDED_CHARS_MIN = 300  # a shorter result is hardly longer than the pointer to it
CUT_CHARS = 1000


class Stamp(Text, frozen=True):
    """When a message was sent. Models too small to call tools only parrot it, and go without."""


class Recalled(Text, frozen=True):
    """Passages of the notes, which came with a message and are no part of it."""


class Entry(Struct, frozen=True):
    turn: int
    seq: int  # of its first record
    end: int  # and of its last
    at: float
    content: Content
    tokens: int
    kind: Literal["said", "order", ""] = ""  # a person's message, or a gate's order to go on
    withheld: tuple[Withheld, ...] = ()
    audience: str = OWNER

    def with_content(self, content: Content) -> "Entry":
        return (
            self
            if content is self.content
            else replace(self, content=content, tokens=estimate(content))
        )

    @property
    def media(self) -> list[Media]:
        return (
            []
            if isinstance(self.content, Step)
            else [p for p in self.content if isinstance(p, Media)]
        )


def text_in(content: Content) -> str:
    if isinstance(content, tuple):
        return text_of(content)
    calls = zip(content.replied.calls, content.results, strict=True)
    return content.replied.text + "".join(
        f" {c.name}({c.arguments}) → {r.output}" for c, r in calls
    )


def note(text: str) -> tuple[Part, ...]:
    """In the user's role, since many chat templates take a system message only as the first."""
    return (Text(f"[paw] {text}"),)


def unrecalled(content: Content) -> Content:
    if isinstance(content, Step):
        return content
    return tuple(part for part in content if not isinstance(part, Recalled))


def seen_by(entry: Entry, audience: str) -> Entry | None:
    """Of another's turn a guest gets what was said aloud, and nothing that was looked up for it."""
    if audience in (OWNER, entry.audience):
        return entry
    if not isinstance(content := entry.content, Step):
        is_spoken = any(isinstance(part, Stamp) for part in content)
        return entry.with_content(unrecalled(content)) if is_spoken else None
    answer = Step(Replied(content.replied.text), (), content.seq)
    return None if content.results else entry.with_content(answer)


def estimate(content: Content) -> int:
    tokens = 4 + tokens_in(text_in(content))
    if isinstance(content, Step):
        return tokens + 30 * len(content.results) + tokens_in(content.replied.reasoning or "")
    return tokens + sum(map(media_tokens, content))


def media_tokens(part: Part) -> int:
    if isinstance(part, Clip):
        return max(500, len(part.url) // 1000)
    return part.tokens or IMAGE_TOKENS if isinstance(part, Image) else 0


def folded(content: Content) -> Content:
    """With each long result replaced by the way back to it."""

    def pointer(result: Returned, seq: int) -> Returned:
        if len(result.output) < FOLDED_CHARS_MIN:
            return result
        how = f"recall_history: op recall_tool, tool_call_id {result.call[:64]}, lo {seq}"
        return replace(result, output=f"[Folded, {len(result.output):,} characters. {how}]")

    if isinstance(content, tuple) or all(len(r.output) < FOLDED_CHARS_MIN for r in content.results):
        return content
    return replace(content, results=tuple(pointer(r, content.seq) for r in content.results))


def aged(content: Content) -> Content:
    if isinstance(content, Step) or not any(isinstance(part, Media) for part in content):
        return content
    return tuple(
        Text(f"[An earlier {kind_of(p)}, no longer shown]") if isinstance(p, Media) else p
        for p in content
    )


def shortened(content: Content) -> Content:
    def cut(text: str) -> str:
        return text if len(text) <= CUT_CHARS else f"{text[:CUT_CHARS]}\n{TRUNCATED}"

    if isinstance(content := aged(folded(content)), Step):
        return content
    return tuple(replace(p, text=cut(p.text)) if isinstance(p, Text) else p for p in content)


def digest(compacted: Compacted, audience: str = OWNER) -> str:
    """What stands for all that has left the window. It quotes tools' results too."""
    if not (compacted.summary or compacted.index):
        return ""
    if audience != OWNER and set(compacted.audiences) != {audience}:
        return "[paw] Earlier messages have left your window. recall_history can search them."
    lines = [
        "[paw] Earlier messages have left your window. Their requests are dealt with, "
        "unless marked as open."
    ]
    if compacted.summary:
        lines += ["A summary:", compacted.summary]
    if compacted.index:
        lines += [
            "An index; recall_history can expand lo-hi, or search:",
            *map(str, compacted.index),
        ]
    return "\n".join([*lines, "[paw] The chat goes on:"])


def encode(
    entry: Entry, model: Model, without: Collection[str], preface: str = ""
) -> tuple[Wire, ...]:
    content, speaks = entry.content, protocol(model.provider.protocol)
    without = {*without, *(k for w in entry.withheld if w.model == model.name for k in w.kinds)}
    before = (Text(preface),) if preface else ()
    if isinstance(content, Step):
        if "signatures" in without:
            calls = tuple(replace(call, opaque="") for call in content.replied.calls)
            content = replace(content, replied=replace(content.replied, slots=(), calls=calls))
        return (*(speaks.user(before) if before else ()), *speaks.assistant(content, model))
    parts = (
        Text(f"[{kind_of(p)} that this model cannot take]")
        if isinstance(p, Media) and kind_of(p) in without
        else p
        for p in content
        if model.calls_tools or not isinstance(p, Stamp)
    )
    return tuple(speaks.user((*before, *parts)))
