"""Gates decide when a turn stops and when it goes on. Their only state is the `Course`."""

import hashlib
import logging
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

import msgspec
import trio
from msgspec import Struct

from actors import AskError
from paw.errors import PawError
from paw.journal.records import Call, Closed, Event, Nudged, Record, Replied, Returned
from paw.registry.turn import Turn

log = logging.getLogger(__name__)


class Course:
    """What a turn has done, folded from its records, so that a restart resets no count."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.nudges: list[Nudged] = []
        self.ran: Counter[str] = Counter()  # these three are never reset
        self.cut_offs = 0
        self.just_nudged = False
        self._calls: dict[str, Call] = {}
        self._results: list[bytes] = []
        self._reset(records[1].at if records[1:] else time.time())  # its message may have waited
        self.since = records[0].at  # the last reset
        for record in records:
            self.apply(record.event, record.at)

    @property
    def elapsed_s(self) -> float:
        return trio.current_time() - self._clock

    def apply(self, event: Event, at: float | None = None) -> None:
        match event:
            case Replied(status="whole"):
                self._calls, self._results = {call.id: call.unwrapped() for call in event.calls}, []
                self.just_nudged = False
            case Returned() if call := self._calls.pop(event.call, None):
                self.calls[call.name] += 1
                self.ran[call.name] += event.state == "success"
                self.cut_offs += call.cut
                self._results.append(_digest(call, event))
                if not self._calls:
                    self.rounds.append(b"".join(sorted(self._results)))
            case Nudged():
                self.nudges.append(event)
                self.just_nudged = True
                if event.reset:
                    self._reset(at or time.time())

    def nudged_by(self, gate: str) -> list[Nudged]:
        return [nudge for nudge in self.nudges if nudge.gate == gate]

    def _reset(self, at: float) -> None:
        self.rounds: list[bytes] = []  # equal for equal calls with equal results
        self.calls: Counter[str] = Counter()
        self.since, self._clock = at, trio.current_time() - (time.time() - at)


class Moment(Struct, frozen=True):
    """Before each request, when any calls have their results; and at an answer with no calls."""

    turn: Turn
    course: Course
    answer: Replied | None = None
    finish: str = ""


class Stop(Struct, frozen=True):
    outcome: Closed
    events: tuple[Event, ...] = ()
    limit: bool = False  # it only forbids going on, and so does not fail a turn that is ending
    last_words: str = ""  # has the model answer this, with no tools, before the end


class Continue(Struct, frozen=True):
    nudge: Nudged
    events: tuple[Event, ...] = ()


class Gate(Struct, frozen=True):
    name: str
    priority: int  # the lowest is asked first
    check: Callable[[Moment], Awaitable[Stop | Continue | None]]


async def rule(gates: Iterable[Gate], moment: Moment) -> Stop | Continue | None:
    """A stop beats going on, and of each kind the first counts. A broken gate is passed over."""
    going: Continue | None = None
    limit: Stop | None = None
    for gate in gates:
        try:
            verdict = await gate.check(moment)
        except (PawError, AskError):
            raise
        except Exception:
            log.exception("The gate %s failed", gate.name)
            continue
        if isinstance(verdict, Continue):
            going = going or verdict
        elif verdict is not None and verdict.limit and moment.answer is not None:
            limit = limit or verdict
        elif verdict is not None:
            return verdict
    return going and (limit or going)


def bare(text: str) -> str:
    """A signal, without the marks that a model puts around it."""
    return re.sub(r"^[\W_]+|[\W_]+$", "", text[:500]).lower()


def _digest(call: Call, returned: Returned) -> bytes:
    arguments = call.arguments.encode()
    with suppress(msgspec.DecodeError, RecursionError):
        arguments = msgspec.json.encode(msgspec.json.decode(arguments), order="sorted")
    media = (item.url.encode() for item in returned.images)
    whole = b"\0".join((call.name.encode(), arguments, returned.output.encode(), *media))
    return hashlib.blake2b(whole, digest_size=12).digest()
