"""What to record for a turn that was broken off, so that its history is whole again."""

from collections.abc import Sequence

from paw.journal.records import Closed, Event, Replied, Resumed, Returned, Stepped, outer_call
from paw.sessions.open_turn import OpenTurn

RESUMES_MAX = 3

STOPPED = Closed("cancelled", "STOPPED", "Stopped by the user.")
YIELDED = Closed("cancelled", "YIELDED", "Set aside, since the user spoke.")
BLOCKED = Closed("failed", "BLOCKED", "A call needed approval, and nobody was there to give it.")
GAVE_UP = Closed(
    "failed",
    "TOO_MANY_RESTARTS",
    f"paw restarted {RESUMES_MAX + 1} times during this turn, so it was not resumed again.",
)
UNKNOWN = (
    "Outcome unknown: this call was interrupted while it ran, and may or may not have taken "
    "effect. Check before you repeat it."
)


def closing(turn: OpenTurn, outcome: Closed, *, live: bool) -> list[Event]:
    """`live` says that the turn ran until now, so that its draft is all that anyone saw."""
    cut = [Replied(status="cut")] if turn.draft else []
    begun = set(map(outer_call, (*turn.running, *turn.stepped, *turn.reruns)))
    results = [
        Returned(
            call, UNKNOWN if call in begun else "Not run: the turn ended first.", "interrupted"
        )
        for call in turn.unanswered
    ]
    return [*(cut if live else _lost(turn)), *results, outcome]


def if_blocked(events: Sequence[Event]) -> list[Event]:
    """A turn that had to leave a call undone has not succeeded, whatever the model says."""
    return [BLOCKED if isinstance(e, Closed) and e.status == "completed" else e for e in events]


def resuming(turn: OpenTurn) -> list[Event]:
    """A call that may have changed something is never run again. The others are."""
    if turn.pending and not turn.running:
        return []  # it was only parked, and may stay so through any number of restarts
    if turn.resumes >= RESUMES_MAX or (turn.running and turn.unknowns >= RESUMES_MAX):
        return closing(turn, GAVE_UP, live=False)
    unknown = [Returned(call, UNKNOWN, "interrupted") for call in turn.running]
    results = [r if r.call in turn.unanswered else Stepped(r) for r in unknown]
    return [*_lost(turn), *results, Resumed()]


def _lost(turn: OpenTurn) -> list[Replied]:
    return [] if turn.unanswered or turn.said.command else [Replied(status="lost")]
