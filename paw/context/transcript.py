"""The messages of a chat as the model sees them, folded from its records.

Each is encoded once, so the next request extends the last byte for byte and costs no more for
being long. A step's calls enter only together with all their results, so the two always pair.
"""

from bisect import bisect_left
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from paw.journal.records import (
    Answered,
    Closed,
    Earlier,
    Epoch,
    Image,
    Notice,
    Part,
    Record,
    Replied,
    Returned,
    Said,
    Text,
    text_of,
)
from paw.models import chat_completions
from paw.models.choice import Model
from paw.models.exchange import REJECTED, TOO_LONG

IMAGE_TOKENS = 1500
CUT_CHARS = 1000
BYTES_PER_TOKEN = 3  # on the safe side for prose, and about right for code and CJK text
FULL, EMPTIED = 0.8, 0.4  # shares of the window: rare large cuts keep the prompt cache useful

Content = tuple[Part, ...] | Replied | Returned  # the user's, the assistant's or a tool's


class Stamp(Text, frozen=True):
    """When a message was sent. Models too small to call tools only parrot it, and go without."""


class Entry(Struct, frozen=True):
    turn: int
    content: Content
    tokens: int


class Window(Struct, frozen=True):
    """What fits into one request."""

    since: int
    messages: tuple[bytes, ...]
    epoch: Epoch | None  # the one that the last request belonged to
    overflows: bool  # the current turn alone is too much


class Transcript:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.epoch: Epoch | None = None
        self._estimated = 0  # tokens in the entries
        self._unexplained = 0  # what the provider last counted beyond that: prompt, tools, error
        self._step: Replied | None = None  # its calls are not all answered
        self._results: dict[str, Returned] = {}
        self._encoded: list[bytes] = []
        self._encoded_for = ""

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
            case Notice(text):
                self._add_note(turn, text)
            case Replied(status="whole" | "cut"):
                self._add_step(turn, event)
            case Returned():
                self._add_result(turn, event)
            case Answered():  # in the model's place, so the model need not hear the question
                if not any(isinstance(e.content, Replied) for e in self._of_turn(turn)):
                    self._drop_turn(turn)
            case Closed(status="cancelled" | "failed") if self._of_turn(turn):
                if event.code in (REJECTED, TOO_LONG):
                    self._lighten(turn, CUT_CHARS if event.code == TOO_LONG else None)
                self._add(turn, _note(f"That turn did not finish. {event.message}"))
            case Epoch(since):
                self.epoch = event
                self._keep(self._index(since), len(self.entries))

    def window(self, model: Model, turn: int) -> Window:
        """Leaves out the oldest turns if the chat has outgrown the window, but never `turn`."""
        if model.name != self._encoded_for:
            self._encoded, self._encoded_for = [], model.name
        self._encoded += [_encode(e.content, model) for e in self.entries[len(self._encoded) :]]
        since, start, size = self.epoch.since if self.epoch else 0, 0, model.window
        if (tokens := self.tokens) > FULL * size:
            for index, entry in enumerate(self.entries):
                if entry.turn != since:
                    since, start = entry.turn, index
                    if tokens <= EMPTIED * size or since >= turn:
                        break
                tokens -= entry.tokens
        return Window(since, tuple(self._encoded[start:]), self.epoch, tokens > FULL * size)

    def _add(self, turn: int, content: Content) -> None:
        self.entries.append(entry := Entry(turn, content, _estimate(content)))
        self._estimated += entry.tokens

    def _add_note(self, turn: int, text: str) -> None:
        """Joins the user's message if that is the newest, for templates that want turns taken."""
        last = self.entries[-1] if self.entries else None
        if last is None or last.turn != turn or not isinstance(last.content, tuple):
            self._add(turn, _note(text))
            return
        self._estimated -= self.entries.pop().tokens
        del self._encoded[len(self.entries) :]
        self._add(turn, (*last.content, *_note(text)))

    def _add_step(self, turn: int, replied: Replied) -> None:
        if replied.usage.input:
            self._unexplained = replied.usage.input - self._estimated
        if replied.calls:
            self._step, self._results = replied, {}
        elif replied.text:
            self._add(turn, replied)

    def _add_result(self, turn: int, returned: Returned) -> None:
        assert self._step is not None
        self._results[returned.call] = returned
        if len(self._results) == len(self._step.calls):
            results = [self._results[call.id] for call in self._step.calls]
            self._add(turn, self._step)
            for result in results:
                self._add(turn, result)
            if images := [image for result in results for image in result.images]:
                self._add(turn, (*_note("The images that you asked to see."), *images))

    def _index(self, turn: int) -> int:
        return bisect_left(self.entries, turn, key=lambda entry: entry.turn)

    def _of_turn(self, turn: int) -> Sequence[Entry]:
        return self.entries[self._index(turn) :]

    def _drop_turn(self, turn: int) -> None:
        self._keep(0, self._index(turn))

    def _lighten(self, turn: int, chars: int | None) -> None:
        """A model that refused an image, or so much text, would refuse every later turn too."""

        def cut(text: str) -> str:
            return (
                text if chars is None or len(text) <= chars else f"{text[:chars]}\n<<<TRUNCATED>>>"
            )

        entries = self._of_turn(turn)
        self._drop_turn(turn)
        for entry in entries:
            content = entry.content
            if isinstance(content, tuple):
                parts = (Text("[image]") if isinstance(p, Image) else p for p in content)
                content = tuple(
                    replace(p, text=cut(p.text)) if isinstance(p, Text) else p for p in parts
                )
            elif isinstance(content, Returned):
                content = replace(content, output=cut(content.output))
            self._add(turn, content)

    def _keep(self, start: int, end: int) -> None:
        if (start, end) != (0, len(self.entries)):
            self.entries, self._encoded = self.entries[start:end], self._encoded[start:end]
            self._estimated = sum(entry.tokens for entry in self.entries)
            self._unexplained = max(0, self._unexplained)


def text_in(content: Content) -> str:
    if isinstance(content, Replied):
        return content.text + "".join(f" {c.name}({c.arguments})" for c in content.calls)
    return content.output if isinstance(content, Returned) else text_of(content)


def _note(text: str) -> tuple[Part, ...]:
    """In the user's role, since many chat templates take a system message only as the first."""
    return (Text(f"[paw] {text}"),)


def _recalled(earlier: Earlier) -> Content:
    if earlier.role == "assistant":
        return Replied(text_of(earlier.parts))
    return earlier.parts if earlier.role == "user" else (Text("[Instructions]"), *earlier.parts)


def _estimate(content: Content) -> int:
    size = len(text_in(content).encode())
    if isinstance(content, Replied):
        size += len((content.reasoning or "").encode())
    images = sum(isinstance(p, Image) for p in content) if isinstance(content, tuple) else 0
    return 4 + size // BYTES_PER_TOKEN + images * IMAGE_TOKENS


def _encode(content: Content, model: Model) -> bytes:
    if isinstance(content, Replied):
        return chat_completions.assistant_message(content, model.name)
    if isinstance(content, Returned):
        return chat_completions.tool_message(content)
    parts = (part for part in content if model.calls_tools or not isinstance(part, Stamp))
    return chat_completions.user_message(tuple(parts))
