"""A supervisor of children that are made by key, start on their first mail and sleep when idle."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import trio

from actors import Actor, Ended, MailboxFull
from actors.incarnation import Incarnation
from supervisors.child import Child, Host
from supervisors.fixed import DEFAULT_BUDGET
from supervisors.parent import Changed, Parent
from supervisors.policy import Budget, Spending
from supervisors.snapshot import State

K = TypeVar("K", bound=Hashable)
C = TypeVar("C", bound=Child[Any])


class Keyed(Parent, Generic[K, C]):
    """`keyed[key]` is the child that `make(key)` describes. Asleep, it takes no memory.

    At most `live_max` run at once, and as many again may wait for a place. An idle child sleeps
    after `idle_s`, or sooner if its place is wanted or more than `idle_max` are idle. Each key
    has a budget of its own; a key that exhausts it refuses mail for `quarantine_s`.
    """

    def __init__(
        self,
        make: Callable[[K], C],
        *,
        name: str = "keyed",
        idle_s: float = math.inf,
        live_max: int = 1024,
        idle_max: int | None = None,
        budget: Budget = DEFAULT_BUDGET,
        quarantine_s: float = 300,
    ) -> None:
        super().__init__(name, "permanent", None)
        self._make, self._budget, self._quarantine_s = make, budget, quarantine_s
        self._idle_s, self._live_max = idle_s, live_max
        self._idle_max = live_max if idle_max is None else idle_max
        self._known: WeakValueDictionary[K, C] = WeakValueDictionary()
        self._awake: dict[K, C] = {}
        self._swapped: dict[K, C] = {}  # kept even asleep, since `make` would undo the swap
        self._idlers: dict[K, Incarnation] = {}  # oldest first; some have had mail since
        self._places = trio.Semaphore(live_max)
        self._quarantined = 0
        self._lent: Host | None = None

    __iter__ = None  # or `in` and `for` would make the children 0, 1, 2 and so on for ever

    def __getitem__(self, key: K) -> C:
        child = self._known.get(key)
        if child is None or (child._done and not child._alive and not self._done):
            child = self._known[key] = self._make(key)
            child.name, child._host, child._down = str(key), self._lent, "asleep"
            child._place(self.path)
            if not isinstance(child, Parent):  # a supervisor cannot tell if its tree is idle
                child._prepare = partial(self._let_sleep, key, child)
            child._on_swap = partial(self._swapped.__setitem__, key, child)
            child._mailbox.before_mail = partial(self._wake, key, child)
            child._set_refusal(self._mailbox.refusal)
        return child

    def wake(self, key: K) -> C:
        """Start a child without sending it anything."""
        child = self[key]
        if not (self._done or child._done):
            child._wake_wanted = child._serving is None or child._serving.stopping
            self._wake(key, child)
        return child

    async def remove(self, key: K) -> None:
        """Stop a child for good. Its address dies, and the key is free for a new one.

        Cancelling this ends the wait, and the child still stops.
        """
        if (child := self._known.get(key)) is not None:
            self._swapped.pop(key, None)
            child._hurry()
            await child._stop(final=True)
            self._forget(key, child)

    def children(self) -> Iterable[C]:
        """Those that are awake."""
        return list(self._awake.values())

    def _wake(self, key: K, child: C) -> None:
        if self._awake.get(key) is child:
            return
        if len(self._awake) - self._quarantined >= 2 * self._live_max:
            raise MailboxFull(f"{self.path} has too many children awake")
        self._awake[key], child._down = child, "starting"
        if self._lent is not None:
            self._lent.start_soon(partial(self._keep, key, child), child.path)

    def _forget(self, key: K, child: C) -> None:
        if self._awake.get(key) is child:
            del self._awake[key]
        child._down = "asleep"

    async def _supervise(self, me: Actor[Changed | Ended], host: Host) -> None:
        self._lent = host
        for child in self._known.values():
            child._host = host
        for key, child in self._awake.items():  # woken early, or awake before a restart
            host.start_soon(partial(self._keep, key, child), child.path)
        async for _ in me:
            pass  # each child's keeper sees to its exits

    async def _keep(self, key: K, child: C) -> None:
        """Run one key's incarnations, one after another, until it falls asleep."""
        spending, child._failures = Spending(self._budget), 0
        while await self._live(key, child):
            crashed = child._error is not None
            delay = child._plan_restart(spending) if crashed else 0
            child._due = trio.current_time() + (self._quarantine_s if delay is None else delay)
            await child._stop(final=False, spare_candidate=True)
            if delay is None:
                await self._quarantine(child)
                spending = Spending(self._budget)
            elif delay:
                await _pause(child, "restarting")
            if (crashed or child._restart_wanted) and child.policy != "temporary":
                child._restarts += 1
            elif not (child._mailbox.queued or child._wake_wanted):
                self._forget(key, child)
                return
        if child._done:
            self._forget(key, child)

    async def _live(self, key: K, child: C) -> bool:
        """Run one incarnation once there is a place for it. False if it may not go on."""
        if not await self._take_place(child):
            return False
        try:
            if self._lent is not None and not child._done:
                child._launch()
                await self._watch(child)
                self._idlers.pop(key, None)
        finally:
            self._places.release()
        return self._lent is not None and not child._done

    async def _watch(self, child: C) -> None:
        """Wait for its exit, and stop it once it has been idle for long enough.

        The timer is set again only when it fires, because setting it for each message is slow.
        """
        while (actor := child._serving) is not None and not child._exited:
            if actor.idle and actor.idle_since + self._idle_s <= trio.current_time():
                actor.stop()
            due = actor.idle_since + self._idle_s if actor.idle else math.inf
            with trio.CancelScope(deadline=due) as child._pause:
                await child._exit.wait()

    async def _take_place(self, child: C) -> bool:
        """False if the child is removed first."""
        while not child._done:
            if self._places.value:
                self._places.acquire_nowait()
                return True
            self._make_room(wanted=True)
            with trio.CancelScope() as child._pause:
                await self._places.acquire()
                return True
        return False

    async def _quarantine(self, child: C) -> None:
        child._set_refusal(f"is quarantined after {child._last_error}")
        self._quarantined += 1
        try:
            await _pause(child, "quarantined")
        finally:
            self._quarantined -= 1
            child._failures = 0
            child._set_refusal(self._mailbox.refusal)

    def _let_sleep(self, key: K, child: C, incarnation: Incarnation) -> None:
        def on_idle() -> None:
            self._idlers.pop(key, None)
            self._idlers[key] = incarnation
            if child._pause is not None and child._pause.deadline == math.inf:
                child._pause.deadline = incarnation.idle_since + self._idle_s
            full = not self._places.value
            self._make_room(wanted=full and self._places.statistics().tasks_waiting > 0)

        incarnation.on_idle = on_idle

    def _make_room(self, *, wanted: bool) -> None:
        while self._idlers and (wanted or len(self._idlers) > self._idle_max):
            oldest = self._idlers.pop(next(iter(self._idlers)))
            if oldest.idle:
                oldest.stop()
                wanted = False

    async def _stop_children(self) -> None:
        self._lent = None
        children = list(self._known.items())
        ran_once = [(k, c) for k, c in children if c.policy == "temporary" and c._serving]
        for _, child in children:  # all are told first, so that they stop together
            child._host = None
            child._begin_stop(final=self._done)
        for _, child in children:
            await child._stop(final=self._done)
        for key, child in ran_once:
            if not child._mailbox.queued:
                self._forget(key, child)
        self._idlers.clear()

    def _place(self, parent: str) -> None:
        super()._place(parent)
        for child in self._known.values():
            child._place(self.path)

    def _close(self) -> None:
        super()._close()
        for child in self._known.values():
            child._close()
        self._awake.clear()
        self._swapped.clear()

    def _set_refusal(self, reason: str | None) -> None:
        super()._set_refusal(reason)
        for child in self._known.values():
            child._set_refusal(reason)


async def _pause(child: Child[Any], state: State) -> None:
    """Wait until the child is due, or is restarted by hand, swapped or removed."""
    child._down = state
    try:
        with trio.CancelScope() as child._pause:
            await trio.sleep_until(-math.inf if child._done else child._due)
    finally:
        child._down = "restarting"
