"""Who is restarted, how often and how soon."""

from collections import deque
from random import Random
from typing import Literal

from msgspec import Struct

Restart = Literal["permanent", "transient", "temporary"]
"""Restart after any exit, only after a crash, or never."""


class Budget(Struct, frozen=True):
    """At most `restarts` restarts in any `within_s` seconds."""

    restarts: int
    within_s: float


class Backoff(Struct, frozen=True, kw_only=True):
    """Wait before a restart, twice as long after each failure in a row.

    With `give_up_after=None` the child is retried for ever and spends no budget.
    """

    first_s: float
    cap_s: float
    give_up_after: int | None
    healthy_s: float = 60  # a run this long resets the count of failures
    jitter: float = 0.2  # the share by which a delay may fall short

    def delay(self, failures: int, random: Random) -> float:
        full = min(self.cap_s, self.first_s * 2.0 ** min(failures - 1, 64))
        return full * (1 - self.jitter * random.random())


class Spending:
    """The restarts that count against a budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._times: deque[float] = deque()

    def spend(self, now: float) -> bool:
        """Count one more. False if that is over budget."""
        while self._times and self._times[0] <= now - self._budget.within_s:
            self._times.popleft()
        self._times.append(now)
        return len(self._times) <= self._budget.restarts
