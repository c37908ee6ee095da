"""What to record for a turn that was broken off, so that its history is whole again."""

from paw.journal.records import Closed, Event, Replied, Resumed, Returned
from paw.sessions.log import OpenTurn

RESUMES_MAX = 3

STOPPED = Closed("cancelled", "STOPPED", "Stopped by the user.")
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
    not_run = "Not run: the turn ended first."
    results = [
        Returned(call, UNKNOWN if call in turn.started else not_run, "interrupted")
        for call in turn.unanswered
    ]
    return [*(cut if live else _lost(turn)), *results, outcome]


def resuming(turn: OpenTurn) -> list[Event]:
    """A call that may have changed something is never run again. The others are."""
    if turn.resumes >= RESUMES_MAX:
        return closing(turn, GAVE_UP, live=False)
    unknown = [Returned(c, UNKNOWN, "interrupted") for c in turn.unanswered if c in turn.started]
    return [*_lost(turn), *unknown, Resumed()]


def _lost(turn: OpenTurn) -> list[Replied]:
    return [] if turn.unanswered or turn.said.command else [Replied(status="lost")]
