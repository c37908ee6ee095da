"""What a tree is doing at one instant. It names types and paths, and holds no message."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

State = Literal[
    "starting",
    "idle",  # waiting for mail
    "busy",  # handling a message
    "stopping",
    "restarting",
    "degraded",  # failing, and retried for ever
    "quarantined",
    "asleep",
    "stopped",
    "task",  # a child task, which has no mailbox
]


class Snapshot(Struct, frozen=True, kw_only=True):
    path: str
    state: State
    incarnation: int = 0
    queued: int = 0
    peak: int = 0
    accepted: int = 0
    dequeued: int = 0
    dead_letters: int = 0
    late_replies: int = 0
    handling: str | None = None  # the type of the current message
    age_s: float | None = None  # how long that message, or this task, has been running
    awaiting: str | None = None  # the path of the actor that it is blocked on
    restarts: int = 0
    last_error: str | None = None
    children: "tuple[Snapshot, ...]" = ()

    def walk(self) -> Iterator["Snapshot"]:
        """This node and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()
