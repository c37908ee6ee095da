"""Supervisors of a fixed list of children, whose order is the order of dependency."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

import trio

from actors import Actor, Ended
from supervisors.child import Child, Host
from supervisors.parent import Changed, Parent
from supervisors.policy import Backoff, Budget, Restart, Spending

Strategy = Literal["one_for_one", "rest_for_one", "one_for_all"]

DEFAULT_BUDGET = Budget(5, 60)


class GaveUp(Exception):
    """A supervisor could not start a child, or ran out of restarts for it."""


class Supervisor(Parent):
    def __init__(
        self,
        strategy: Strategy,
        *children: Child[Any],
        name: str = "supervisor",
        budget: Budget = DEFAULT_BUDGET,
        restart: Restart = "permanent",
        backoff: Backoff | None = None,
    ) -> None:
        super().__init__(name, restart, backoff)
        if len({child.name for child in children}) < len(children):
            raise ValueError(f"The children of {name} need different names.")
        self._strategy, self._children, self._budget = strategy, children, budget
        for child in children:
            child._place(self.path)

    def children(self) -> Sequence[Child[Any]]:
        return self._children

    async def _supervise(self, me: Actor[Changed | Ended], host: Host) -> None:
        for child in self._children:
            if not child._done:
                child._host, child._due, child._failures = host, -math.inf, 0
                if not await child._start():
                    raise GaveUp(f"{child.path} did not start") from child._error
        spending = Spending(self._budget)
        while True:
            now = trio.current_time()  # read once, or a child could fall due unseen
            if exited := [child for child in self._children if child._exited]:
                # Those that stay down come first, so that no group restart revives them.
                await self._after_exit(min(exited, key=_comes_back), spending)
            elif due := self._next_to_start(now):
                due._restarts += 1
                await due._start()
            else:
                waits = [child._due for child in self._waiting() if child._due > now]
                with trio.move_on_at(min(waits, default=math.inf)):
                    await me.receive()

    async def _after_exit(self, child: Child[Any], spending: Spending) -> None:
        if not _comes_back(child):
            await child._stop(final=True)
            return
        delay = child._plan_restart(spending)
        if delay is None:
            raise GaveUp(f"{child.path} keeps failing") from child._error
        child._due = trio.current_time() + delay
        at = self._children.index(child)
        group = {
            "one_for_one": self._children[at : at + 1],
            "rest_for_one": self._children[at:],
            "one_for_all": self._children,
        }[self._strategy]
        for member in reversed(group):
            final = member._done or member.policy == "temporary"
            # A swap may be the cure for these exits, so its trial goes on if what it uses does.
            spare = member is child and self._strategy != "one_for_all"
            await member._stop(final=final, spare_candidate=spare)

    def _waiting(self) -> list[Child[Any]]:
        return [child for child in self._children if child._serving is None and not child._done]

    def _next_to_start(self, now: float) -> Child[Any] | None:
        """The first child that is down and due. A group waits for its slowest member."""
        waiting = self._waiting()
        due = [child for child in waiting if child._due <= now]
        if self._strategy == "rest_for_one":
            return due[0] if due and due[0] is waiting[0] else None
        if self._strategy == "one_for_all" and due != waiting:
            return None
        return due[0] if due else None

    async def _stop_children(self) -> None:
        for child in reversed(self._children):
            child._host = None
            ran_once = child.policy == "temporary" and child._serving is not None
            await child._stop(final=self._done or child._done or ran_once)


def _comes_back(child: Child[Any]) -> bool:
    if child.policy == "transient":
        return child._error is not None or child._restart_wanted
    return child.policy == "permanent"


class Options(TypedDict, total=False):
    name: str
    budget: Budget
    restart: Restart
    backoff: Backoff | None


def one_for_one(*children: Child[Any], **options: Unpack[Options]) -> Supervisor:
    """Restart only the child that exited."""
    return Supervisor("one_for_one", *children, **options)


def rest_for_one(*children: Child[Any], **options: Unpack[Options]) -> Supervisor:
    """Restart the child that exited and all after it."""
    return Supervisor("rest_for_one", *children, **options)


def one_for_all(*children: Child[Any], **options: Unpack[Options]) -> Supervisor:
    """Restart every child when one exits."""
    return Supervisor("one_for_all", *children, **options)
