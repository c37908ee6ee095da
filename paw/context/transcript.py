"""The messages of a chat as the model sees them, folded from its records.

Each is encoded once, so the next request extends the last byte for byte and costs no more for
being long. A step's calls enter only together with all their results, so the two always pair.
"""

import itertools
from bisect import bisect_left
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from paw.journal.records import (
    Answered,
    Clip,
    Closed,
    Earlier,
    Epoch,
    Heard,
    Media,
    Notice,
    Nudged,
    Part,
    Record,
    Replied,
    Returned,
    Said,
    Text,
    Withheld,
    kind_of,
    text_of,
)
from paw.models.choice import Model
from paw.models.exchange import TOO_LONG, Content, Step, Wire
from paw.models.protocols import protocol
from paw.text import TRUNCATED

MEDIA_TOKENS = 1500
CUT_CHARS = 1000
BYTES_PER_TOKEN = 3  # on the safe side for prose, and about right for code and CJK text
FULL, EMPTIED = 0.8, 0.4  # shares of the window: rare large cuts keep the prompt cache useful


class Stamp(Text, frozen=True):
    """When a message was sent. Models too small to call tools only parrot it, and go without."""


class Entry(Struct, frozen=True):
    turn: int
    content: Content
    tokens: int
    withheld: tuple[Withheld, ...] = ()


class Window(Struct, frozen=True):
    """What fits into one request."""

    since: int
    messages: tuple[Wire, ...]
    tokens: int
    epoch: Epoch | None  # the one that the last request belonged to
    overflows: bool  # the current turn alone is too much
    unheard: Clip | None  # audio of the current turn that has not been transcribed


class Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.epoch: Epoch | None = None
        self.size = 0  # of the window, at the last answer
        self._estimated = 0  # tokens in the entries
        self._unexplained = 0  # what the provider last counted beyond that: prompt, tools, error
        self._step: Step | None = None  # its calls are not all answered
        self._results: dict[str, Returned] = {}
        self._encoded: list[tuple[Wire, ...]] = []
        self._encoded_for: object = None

    @property
    def tokens(self) -> int:
        return max(0, self._estimated + self._unexplained)

    def apply(self, record: Record) -> None:
        turn = record.turn
        match event := record.event:
            case Said(notice=True):
                self._add(turn, event.parts)
            case Said(command=False):
                for earlier in event.before:
                    self._add(turn, _recalled(earlier))
                self._add(turn, (Stamp(f"[Sent {event.local_time}]"), *event.parts))
            case Notice(text) | Nudged(text=text):
                self._add_note(turn, text)
            case Replied(status="whole" | "cut"):
                self._add_step(turn, Step(event, (), record.seq))
            case Returned():
                self._add_result(turn, event)
            case Answered():  # in the model's place, so the model need not hear the question
                if not any(isinstance(e.content, Step) for e in self._of_turn(turn)):
                    self._keep(0, self._index(turn))
            case Closed(status="cancelled" | "failed") if self._of_turn(turn):
                if event.code == TOO_LONG:  # or every later turn would be refused too
                    for index in range(self._index(turn), len(self.entries)):
                        self._put(index, _shortened(self.entries[index].content))
                self._add(turn, _note(f"That turn did not finish. {event.message}"))
            case Epoch(since):
                self.epoch = event
                self._keep(self._index(since), len(self.entries))
            case Withheld():
                self.entries = [replace(e, withheld=(*{*e.withheld, event},)) for e in self.entries]
                self._encoded = []
            case Heard(text) if found := self._unheard(turn):
                index, parts, clip = found
                at = parts.index(clip)
                self._put(index, (*parts[:at], Text(text), *parts[at + 1 :]))

    def window(self, model: Model, turn: int, without: Collection[str] = ()) -> Window:
        """Leaves out the oldest turns if the chat has outgrown the window, but never `turn`."""
        provider = model.provider
        if (
            key := (model.name, model.calls_tools, provider.protocol, provider.preset, without)
        ) != self._encoded_for:
            self._encoded, self._encoded_for = [], key
        self._encoded += [_encode(e, model, without) for e in self.entries[len(self._encoded) :]]
        since, start, size = self.epoch.since if self.epoch else 0, 0, model.window
        if (tokens := self.tokens) > FULL * size:
            for index, entry in enumerate(self.entries):
                if entry.turn != since:
                    since, start = entry.turn, index
                    if tokens <= EMPTIED * size or since >= turn:
                        break
                tokens -= entry.tokens
        messages = tuple(itertools.chain.from_iterable(self._encoded[start:]))
        unheard = self._unheard(turn)
        return Window(
            since, messages, tokens, self.epoch, tokens > FULL * size, unheard and unheard[2]
        )

    def _add(self, turn: int, content: Content) -> None:
        self.entries.append(entry := Entry(turn, content, _estimate(content)))
        self._estimated += entry.tokens

    def _put(self, index: int, content: Content) -> None:
        old = self.entries[index]
        new = self.entries[index] = replace(old, content=content, tokens=_estimate(content))
        self._estimated += new.tokens - old.tokens
        del self._encoded[index:]

    def _add_note(self, turn: int, text: str) -> None:
        """Joins the user's message if that is the newest, for templates that want turns taken."""
        last = self.entries[-1] if self.entries else None
        if last is None or last.turn != turn or not isinstance(last.content, tuple):
            self._add(turn, _note(text))
        else:
            self._put(len(self.entries) - 1, (*last.content, *_note(text)))

    def _add_step(self, turn: int, step: Step) -> None:
        replied = step.replied
        self.size = replied.window or self.size
        if replied.usage.input:
            self._unexplained = replied.usage.input - self._estimated
        if replied.calls:
            self._step, self._results = step, {}
        elif replied.text.strip():
            self._add(turn, step)

    def _add_result(self, turn: int, returned: Returned) -> None:
        assert self._step is not None
        self._results[returned.call] = returned
        if len(self._results) == len(calls := self._step.replied.calls):
            results = tuple(self._results[call.id] for call in calls)
            self._add(turn, replace(self._step, results=results))
            if media := [item for result in results for item in result.images]:
                self._add(turn, (*_note("The files that you asked for."), *media))

    def _unheard(self, turn: int) -> tuple[int, tuple[Part, ...], Clip] | None:
        for index in range(self._index(turn), len(self.entries)):
            if isinstance(parts := self.entries[index].content, tuple):
                for part in parts:
                    if isinstance(part, Clip) and kind_of(part) == "audio":
                        return index, parts, part
        return None

    def _index(self, turn: int) -> int:
        return bisect_left(self.entries, turn, key=lambda entry: entry.turn)

    def _of_turn(self, turn: int) -> Sequence[Entry]:
        return self.entries[self._index(turn) :]

    def _keep(self, start: int, end: int) -> None:
        if (start, end) != (0, len(self.entries)):
            self.entries, self._encoded = self.entries[start:end], self._encoded[start:end]
            self._estimated = sum(entry.tokens for entry in self.entries)
            self._unexplained = max(0, self._unexplained)


def text_in(content: Content) -> str:
    if isinstance(content, tuple):
        return text_of(content)
    calls = zip(content.replied.calls, content.results, strict=True)
    return content.replied.text + "".join(
        f" {c.name}({c.arguments}) → {r.output}" for c, r in calls
    )


def _note(text: str) -> tuple[Part, ...]:
    """In the user's role, since many chat templates take a system message only as the first."""
    return (Text(f"[paw] {text}"),)


def _recalled(earlier: Earlier) -> Content:
    if earlier.role == "assistant":
        return Step(Replied(text_of(earlier.parts)))
    return earlier.parts if earlier.role == "user" else (Text("[Instructions]"), *earlier.parts)


def _shortened(content: Content) -> Content:
    def cut(text: str) -> str:
        return text if len(text) <= CUT_CHARS else f"{text[:CUT_CHARS]}\n{TRUNCATED}"

    if isinstance(content, Step):
        return replace(
            content, results=tuple(replace(r, output=cut(r.output)) for r in content.results)
        )
    parts = (Text(f"[{kind_of(p)}]") if isinstance(p, Media) else p for p in content)
    return tuple(replace(p, text=cut(p.text)) if isinstance(p, Text) else p for p in parts)


def _estimate(content: Content) -> int:
    size = len(text_in(content).encode())
    if isinstance(content, Step):
        size += len((content.replied.reasoning or "").encode())
        return 4 + 4 * len(content.results) + size // BYTES_PER_TOKEN
    return 4 + size // BYTES_PER_TOKEN + MEDIA_TOKENS * sum(isinstance(p, Media) for p in content)


def _encode(entry: Entry, model: Model, without: Collection[str]) -> tuple[Wire, ...]:
    content, speaks = entry.content, protocol(model.provider.protocol)
    without = {*without, *(k for w in entry.withheld if w.model == model.name for k in w.kinds)}
    if isinstance(content, Step):
        if "signatures" in without:
            calls = tuple(replace(call, opaque="") for call in content.replied.calls)
            content = replace(content, replied=replace(content.replied, slots=(), calls=calls))
        return tuple(speaks.assistant(content, model))
    parts = (
        Text(f"[{kind_of(p)} that this model cannot take]")
        if isinstance(p, Media) and kind_of(p) in without
        else p
        for p in content
        if model.calls_tools or not isinstance(p, Stamp)
    )
    return tuple(speaks.user(tuple(parts)))
