"""A turn that has no outcome yet, folded from its records."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from paw.journal.records import (
    Asked,
    Call,
    Chat,
    Decided,
    Event,
    Nudged,
    Piece,
    Record,
    Replied,
    Resumed,
    Returned,
    Said,
    Started,
    Stepped,
    outer_call,
)
from paw.sessions.narrator import Narrator
from paw.turn.services import Progress


class OpenTurn:
    def __init__(self, chat: Chat, opening: Record) -> None:
        assert isinstance(opening.event, Said)
        self.opening, self.said = opening, opening.event
        self.records = [opening]
        self.narrator = Narrator(chat, opening)
        self.resumes = 0  # since the last whole step
        self.unknowns = 0  # restarts in the middle of a call, which may have caused them
        self.after_results = False  # or a nudge: only then may another message join
        self.blocked = False  # a call needed an approval that nobody could give
        self.draft: list[Piece] = []  # streamed, and in no record yet
        self.draft_saved = 0
        # The calls of the current step:
        self.unanswered: dict[str, Call] = {}
        self.running: dict[str, None] = {}  # started, and may have changed something
        self.stepped: dict[str, Returned] = {}
        self.reruns: dict[str, Asked] = {}
        self.asked: dict[str, tuple[Asked, float]] = {}
        self.decided: dict[str, Decided] = {}

    @property
    def pending(self) -> list[Asked]:
        return [asked for asked, _ in self.asked.values() if asked.id not in self.decided]

    @property
    def progress(self) -> Progress:
        calls = tuple(self.unanswered.values())
        return Progress(
            self.opening.turn, (*self.records,), calls, {**self.stepped}, {**self.reruns}
        )

    def apply(self, record: Record) -> None:
        self.records.append(record)
        self.narrator.apply(record)
        result = record.event.returned if isinstance(record.event, Stepped) else record.event
        if isinstance(result, Returned) and result.state == "interrupted":
            self.unknowns += result.call in self.running
        match event := record.event:
            case Replied():
                self.draft, self.draft_saved = [], 0
                if event.status == "whole":
                    self.resumes = 0
                    self.unanswered = {call.id: call.unwrapped() for call in event.calls}
                    self.after_results = bool(event.calls)
                    self.stepped, self.reruns, self.asked, self.decided = {}, {}, {}, {}
            case Nudged():
                self.after_results = True
            case Started(call):
                self.running[call] = None
                self.reruns.pop(call, None)
            case Returned(call):
                del self.unanswered[call]
                self.running = {c: None for c in self.running if outer_call(c) != call}
            case Stepped(returned):
                self.stepped[returned.call] = returned
                self.running.pop(returned.call, None)
            case Asked():
                self.asked[event.id] = event, record.at
                if event.rerun:  # its first run is over
                    self.reruns[event.call] = event
                    self.running.pop(event.call, None)
            case Decided():
                self.decided[event.id] = event
                self.blocked |= event.answer == "unattended"
            case Resumed():
                self.resumes += 1

    def stream(self, piece: Piece) -> None:
        self.draft.append(piece)
        self.narrator.stream(piece)

    def completed(self, events: Sequence[Event]) -> Iterator[Event]:
        """The events, with what only the session knows: how text was streamed, and what lapses."""
        pending = [a for a in self.pending if not any(_decides(e, a) for e in events)]
        for event in events:
            if isinstance(event, Returned | Stepped) or (isinstance(event, Asked) and event.rerun):
                call = event.returned.call if isinstance(event, Stepped) else event.call
                for asked in [a for a in pending if call in (a.call, outer_call(a.call))]:
                    pending.remove(asked)
                    yield Decided(asked.id, "withdrawn")
            yield self._with_draft(event) if isinstance(event, Replied) else event

    def _with_draft(self, replied: Replied) -> Replied:
        """For a step that is not whole, the draft is all there is."""
        pieces = tuple(len(p.text) * (-1 if p.reasoning else 1) for p in self.draft)
        if replied.status == "whole":
            return replace(replied, pieces=pieces)
        text = "".join(p.text for p in self.draft if not p.reasoning)
        reasoning = "".join(p.text for p in self.draft if p.reasoning) or None
        return replace(replied, text=text, reasoning=reasoning, pieces=pieces)


def _decides(event: Event, asked: Asked) -> bool:
    return isinstance(event, Decided) and event.id == asked.id
