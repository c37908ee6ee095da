"""What the gate answers."""

from collections.abc import Callable, Mapping
from typing import Literal

from msgspec import Struct

from paw.home.masking import Mask
from paw.journal.records import Lesson

Decision = Literal["allow", "sandbox", "ask", "deny"]

STRICTNESS: Mapping[Decision, int] = {"allow": 0, "sandbox": 1, "ask": 2, "deny": 3}


class Ruling(Struct, frozen=True):
    """On one thing that a call would do."""

    decision: Decision
    rule: str
    reason: str
    severity: str = "medium"
    # For a question: the rule that would answer it from now on, widely and as narrowly as can be.
    lessons: tuple[Lesson, ...] = ()
    exact: tuple[Lesson, ...] = ()


def strictest(rulings: list[Ruling]) -> Ruling:
    return max(rulings, key=lambda ruling: STRICTNESS[ruling.decision])


class Grant(Struct, frozen=True):
    """What one call may touch, once it is allowed or approved."""

    root: str
    cwd: str  # where its relative paths start: a project folder, or else `root`
    paths: Mapping[str, str]  # each path as it was given, and where that really leads
    hides: Callable[[str], bool]  # whether a search must pass over a real path
    view: Mapping[str, int] = {}  # the files that its command sees
    hosts: frozenset[tuple[str, int]] = frozenset()
    secrets: tuple[str, ...] = ()  # for `argv` alone, which then runs with no shell
    argv: tuple[str, ...] = ()
    loopback: bool = False  # a rule lets it reach this machine, so that must go by the proxy


class Verdict(Struct, frozen=True):
    decision: Decision
    rule: str
    reason: str
    target: str = ""  # exactly what would be done: an approval holds for this and nothing else
    severity: str = "medium"
    lessons: tuple[Lesson, ...] = ()
    exact: tuple[Lesson, ...] = ()
    grant: Grant | None = None
    mask: Mask | None = None  # as current as the policy, since a secret may change during a turn
