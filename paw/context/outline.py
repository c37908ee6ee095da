"""What a chat's window holds at one instant, and how many tokens that is."""

import math
from collections.abc import Sequence

from msgspec import Struct

from paw.context.entries import Entry, aged, digest, folded
from paw.journal.records import Compacted, Replied
from paw.text import tokens_in

FULL = 0.8  # of the window; the rest is for the answer
SCALES = (0.4, 4)  # a count further from the estimate than this is some server's own idea


class Gauge(Struct, frozen=True):
    """Turns paw's estimates into the provider's tokens, by the last request that it counted."""

    model: str = ""
    window: int = 0
    overhead: int = 0  # the system prompt and the tools, estimated
    estimate: int = 0  # those and the messages
    scale: float = 1
    extends: bool = False  # nothing has been taken out since

    @classmethod
    def of(cls, replied: Replied) -> "Gauge":
        scale = replied.usage.input / replied.estimate if replied.estimate else 0
        scale = scale if SCALES[0] <= scale <= SCALES[1] else 1
        return cls(replied.model, replied.window, replied.overhead, replied.estimate, scale, True)

    def tokens(self, estimate: int, model: str) -> int:
        """What the provider has not counted yet is never taken for less than its estimate."""
        counted = (
            self.estimate
            if self.extends and model == self.model and estimate >= self.estimate
            else 0
        )
        return round(counted * self.scale + (estimate - counted) * max(1, self.scale))


class Outline(Struct, frozen=True):
    entries: Sequence[Entry]
    compacted: Compacted
    gauge: Gauge
    estimate: int  # of the entries and the digest

    @property
    def tokens(self) -> int:
        """As they would go to the model that answered last."""
        return self.gauge.tokens(self.estimate + self.gauge.overhead, self.gauge.model)


def cut(entries: Sequence[Entry], compacted: Compacted) -> list[Entry]:
    """What a compaction leaves. Of a turn that it cuts into, that includes all that was asked."""
    before = -math.inf if compacted.before is None else compacted.before
    first = [e for e in entries if e.turn == compacted.since and e.seq < before]
    asked = {e.seq for e in first if e.kind == "said"} | {
        e.seq for e in [e for e in first if e.kind == "order"][-1:]
    }
    left = []
    for entry in entries:
        if entry.turn >= compacted.since and (entry.seq >= before or entry.seq in asked):
            content = folded(entry.content) if entry.seq < compacted.folded else entry.content
            left.append(
                entry.with_content(aged(content) if entry.seq < compacted.aged else content)
            )
    return left


def size_of(entries: Sequence[Entry], compacted: Compacted) -> int:
    return sum(entry.tokens for entry in entries) + tokens_in(digest(compacted))
