"""The messages of a chat as the model sees them, folded from its records.

Each is encoded once, so the next request extends the last byte for byte and costs no more for
being long. A step's calls enter only together with all their results, so the two always pair.
"""

import copy
import itertools
from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from paw.context.entries import (
    Entry,
    Recalled,
    Stamp,
    digest,
    encode,
    estimate,
    note,
    seen_by,
    shortened,
)
from paw.context.outline import Gauge, Outline, cut, size_of
from paw.journal.records import (
    OWNER,
    Answered,
    Clip,
    Closed,
    Compacted,
    Earlier,
    Epoch,
    Heard,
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


class View(Struct, frozen=True):
    """How a request wants to see the chat."""

    model: Model
    without: tuple[str, ...] = ()  # kinds of content
    trial: Compacted | None = None  # which is not on record yet
    audience: str = OWNER


class Window(Struct, frozen=True):
    messages: tuple[Wire, ...]
    outline: Outline
    since: int  # the oldest turn in it, as it is on record
    epoch: Epoch | None  # the one that the last request belonged to
    media: tuple[int, int]  # how many items, and their bytes
    unheard: tuple[int, Clip] | None  # audio that has not been transcribed, and its record


class Transcript:
    def __init__(self, counted: Replied | None = None) -> None:
        """`counted` is the last answer before the first record that it will be given."""
        self.entries: list[Entry] = []
        self._epoch: Epoch | None = None
        self._compacted = Compacted(0)
        self._gauge = replace(Gauge.of(counted), extends=False) if counted else Gauge()
        self._estimate = 0
        self._media: tuple[int, int] | None = (0, 0)  # None until it is counted again
        self._step: tuple[Record, Replied] | None = None  # its calls are not all answered
        self._results: dict[str, Returned] = {}
        self._encoded: list[tuple[Wire, ...]] = []
        self._encoded_for: object = None

    @property
    def outline(self) -> Outline:
        return Outline(tuple(self.entries), self._compacted, self._gauge, self._estimate)

    def apply(self, record: Record) -> None:
        turn = record.turn
        match event := record.event:
            case Said(notice=True):
                self._add(record, event.parts, "said")
            case Said(command=False):
                # A client's own history is numbered before its message, so that it can be cut too.
                for seq, earlier in enumerate(event.before, record.seq - len(event.before)):
                    self._add(
                        replace(record, seq=seq),
                        _recalled(earlier),
                        "said" if earlier.role == "system" else "",
                    )
                self._add(record, (Stamp(f"[Sent {event.local_time}]"), *event.parts), "said")
            case Notice(text, recalled=True):
                self._add_note(record, (Recalled(text_of(note(text))),))
            case Notice(text) | Nudged(text=text):
                self._add_note(record, note(text))
            case Replied(status="whole" | "cut"):
                self._add_step(record, event)
            case Returned():
                self._add_result(record, event)
            case Answered():  # in the model's place, so the model need not hear the question
                if self._of_turn(turn) and not any(
                    isinstance(e.content, Step) for e in self._of_turn(turn)
                ):
                    self._become(self.entries[: self._index(turn)])
            case Closed(status="cancelled" | "failed") if self._of_turn(turn):
                if event.code == TOO_LONG:  # or every later turn would be refused too
                    for index in range(self._index(turn), len(self.entries)):
                        self._put(index, shortened(self.entries[index].content))
                self._add(record, note(f"That turn did not finish. {event.message}"))
            case Epoch(since):
                self._epoch = event
                if since > self._compacted.since:
                    self._compact(Compacted(since))
            case Compacted():
                self._compact(event)
            case Withheld():
                self._become([replace(e, withheld=(*{*e.withheld, event},)) for e in self.entries])
            case Heard(seq, text) if found := self._unheard(seq):
                index, parts, clip = found
                at = parts.index(clip)
                self._put(index, (*parts[:at], Text(text), *parts[at + 1 :]))

    def window(self, view: View) -> Window:
        if view.trial is not None:
            (other := copy.copy(self))._compact(view.trial)
            return replace(other.window(replace(view, trial=None)), since=self._compacted.since)
        model, provider = view.model, view.model.provider
        key = model.name, model.calls_tools, provider.protocol, provider.preset, view.without
        if (key, view.audience) != self._encoded_for:
            self._encoded, self._encoded_for = [], (key, view.audience)
        for entry in self.entries[len(self._encoded) :]:
            preface = "" if any(self._encoded) else digest(self._compacted, view.audience)
            seen = seen_by(entry, view.audience)
            self._encoded.append(encode(seen, model, view.without, preface) if seen else ())
        if self._media is None:
            sizes = [len(item.url) for entry in self.entries for item in entry.media]
            self._media = len(sizes), sum(sizes)
        messages = tuple(itertools.chain.from_iterable(self._encoded))
        found = self._unheard(None) if self._media[0] else None
        unheard = found and (self.entries[found[0]].seq, found[2])
        return Window(
            messages, self.outline, self._compacted.since, self._epoch, self._media, unheard
        )

    def _compact(self, compacted: Compacted) -> None:
        self._compacted = compacted
        self._become(cut(self.entries, compacted))

    def _become(self, entries: list[Entry]) -> None:
        self.entries, self._encoded, self._media = entries, [], None
        self._estimate = size_of(entries, self._compacted)
        self._gauge = replace(self._gauge, extends=False)

    def _add(
        self,
        record: Record,
        content: Content,
        kind: Literal["said", "order", ""] = "",
        end: int = 0,
    ) -> None:
        entry = Entry(
            record.turn,
            record.seq,
            end or record.seq,
            record.at,
            content,
            estimate(content),
            kind,
            audience=record.audience,
        )
        self.entries.append(entry)
        self._estimate += entry.tokens
        self._media = None if entry.media else self._media

    def _put(self, index: int, content: Content) -> None:
        old = self.entries[index]
        new = self.entries[index] = old.with_content(content)
        self._estimate += new.tokens - old.tokens
        self._media = None if old.media else self._media
        del self._encoded[index:]

    def _add_note(self, record: Record, parts: tuple[Part, ...]) -> None:
        """Joins the user's message if that is the newest, for templates that want turns taken."""
        last = self.entries[-1] if self.entries else None
        if last is None or last.turn != record.turn or not isinstance(last.content, tuple):
            orders = isinstance(record.event, Nudged) and record.event.reset
            self._add(record, parts, "order" if orders else "")
        else:
            self._put(len(self.entries) - 1, (*last.content, *parts))

    def _add_step(self, record: Record, replied: Replied) -> None:
        if replied.model:
            gauge, own = Gauge.of(replied), record.audience
            if own != OWNER and any(entry.audience != own for entry in self.entries):
                gauge = replace(gauge, scale=self._gauge.scale, extends=False)  # a part was counted
            self._gauge = gauge
        if replied.calls:
            self._step, self._results = (record, replied), {}
        elif replied.text.strip():
            self._add(record, Step(replied, (), record.seq))

    def _add_result(self, record: Record, returned: Returned) -> None:
        assert self._step is not None
        opening, replied = self._step
        self._results[returned.call] = returned
        if len(self._results) == len(replied.calls):
            results = tuple(self._results[call.id] for call in replied.calls)
            step = Step(
                replied, tuple(replace(r, images=(), diff="") for r in results), opening.seq
            )
            self._add(opening, step, end=record.seq)
            if media := [item for result in results for item in result.images]:
                self._add(record, (*note("The files that you asked for."), *media))

    def _unheard(self, seq: int | None) -> tuple[int, tuple[Part, ...], Clip] | None:
        for index, entry in enumerate(self.entries):
            for part in entry.media if seq in (None, entry.seq) else ():
                if isinstance(part, Clip) and kind_of(part) == "audio":
                    assert isinstance(entry.content, tuple)
                    return index, entry.content, part
        return None

    def _index(self, turn: int) -> int:
        return bisect_left(self.entries, turn, key=lambda entry: entry.turn)

    def _of_turn(self, turn: int) -> Sequence[Entry]:
        return self.entries[self._index(turn) :]


def _recalled(earlier: Earlier) -> Content:
    if earlier.role == "assistant":
        return Step(Replied(text_of(earlier.parts)))
    return earlier.parts if earlier.role == "user" else (Text("[Instructions]"), *earlier.parts)
