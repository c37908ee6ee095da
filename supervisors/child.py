"""A place in a tree: an address, the function that runs behind it, and its policy."""

import contextvars
import math
from collections.abc import Awaitable, Callable, Iterable
from random import Random
from typing import Any, Generic, TypeVar, TypeVarTuple

import trio
from msgspec import Struct

from actors import Actor, Ref
from actors.incarnation import Incarnation, Report
from actors.mailbox import Mailbox
from actors.protocol import protocol_of
from supervisors.policy import Backoff, Restart, Spending
from supervisors.snapshot import Snapshot, State

M = TypeVar("M")
Args = TypeVarTuple("Args")

Body = Callable[[Actor[M]], Awaitable[None]]


class SwapFailed(Exception):
    """The candidate was not fit to take over, and the incumbent is untouched."""


class Host(Struct, frozen=True):
    """What a running supervisor lends to its children."""

    nursery: trio.Nursery
    context: contextvars.Context
    random: Random
    report: Report
    notify: Callable[[], None]  # called when a child has exited or wants a restart

    def start_soon(self, work: Callable[[], Awaitable[None]], name: str) -> None:
        """Start a task in the supervisor's scope and context, whoever is asking."""
        self.context.copy().run(lambda: self.nursery.start_soon(work, name=name))


class Child(Generic[M]):
    """Runs `body(me, *args)` under a supervisor. Its `ref` takes mail even before it starts."""

    def __init__(
        self,
        body: Callable[[Actor[M], *Args], Awaitable[None]],
        *args: *Args,
        name: str = "",
        mailbox: int = 64,
        restart: Restart = "permanent",
        backoff: Backoff | None = None,
        start_s: float = 10,
        grace_s: float = 5,
        tasks_max: int = 64,
    ) -> None:
        self.name = name or body.__name__
        self.policy, self.backoff = restart, backoff
        self._body: Body[M] = lambda me: body(me, *args)
        self._start_s, self._grace_s, self._tasks_max = start_s, grace_s, tasks_max
        self._mailbox = Mailbox(self.name, protocol_of(body), mailbox)
        self.ref: Ref[M] = Ref(self._mailbox)

        self._host: Host | None = None
        self._serving: Incarnation | None = None  # stays set until the supervisor stops it
        self._exit = trio.Event()  # of the one that is serving, across swaps
        self._alive: dict[Incarnation, None] = {}  # also a swap's candidate and incumbent
        self._candidate: Incarnation | None = None  # while it is on trial
        self._swaps = trio.StrictFIFOLock()
        self._handed_over: trio.Event | None = None  # set once the last swap's mailbox has passed
        self._prepare: Callable[[Incarnation], None] | None = None
        self._on_swap: Callable[[], None] | None = None
        self._down: State = "starting"  # its state while nothing is serving
        self._done = False  # never to start again
        self._restart_wanted = False
        self._wake_wanted = False  # it was woken while it fell asleep
        self._due = -math.inf
        self._pause: trio.CancelScope | None = None
        self._began = 0.0
        self._incarnations = self._restarts = self._failures = 0
        self._last_error: str | None = None

    @property
    def path(self) -> str:
        return self._mailbox.path

    def children(self) -> Iterable["Child[Any]"]:
        return ()

    def find(self, path: str) -> "Child[Any] | None":
        """The child at a path that a snapshot gave."""
        if path == self.path:
            return self
        if not path.startswith(self.path + "/"):
            return None
        return next(filter(None, (child.find(path) for child in self.children())), None)

    def restart(self) -> None:
        """Have it stopped and started again now, or end its wait. This spends no budget.

        A temporary child is only stopped.
        """
        if self._serving is not None:
            self._restart_wanted = self.policy != "temporary"
            self._serving.stop()
        self._hurry()

    async def swap(
        self,
        body: Callable[[Actor[M], *Args], Awaitable[None]],
        *args: *Args,
        check: Callable[[Ref[M]], Awaitable[object]] | None = None,
        within: float = 30,
        drain_s: float = 30,
    ) -> None:
        """Replace the running function with `body(me, *args)`, or raise `SwapFailed`.

        The candidate has `within` seconds to become ready and pass `check`, which can talk to
        it on a private address. The incumbent then has `drain_s` to finish what it holds.
        """
        async with self._swaps:
            await self._wait_for_hand_over()
            if self._host is None or self._done:
                raise SwapFailed(f"{self.path} is not running")
            trial = Mailbox(f"{self.path} (candidate)", self._mailbox.protocol, 8)
            candidate = self._incarnate(lambda me: body(me, *args), trial, math.inf)
            self._candidate = candidate
            try:
                await self._examine(candidate, Ref(trial), check, within)
                self._body, self._failures = lambda me: body(me, *args), 0
                if self._on_swap is not None:
                    self._on_swap()
                self._promote(candidate, drain_s)
            finally:
                self._candidate = None
                trial.refuse("is no longer on trial")
                if self._serving is not candidate:
                    candidate.stop()
                    with trio.CancelScope(shield=True):
                        await candidate.ended.wait()
            reader = self._mailbox.reader
            if reader is None or reader.task is not trio.lowlevel.current_task():
                await self._wait_for_hand_over()  # an incumbent cannot wait for its own handler

    def snapshot(self) -> Snapshot:
        """Its state and that of all below it. This never waits, so it works on a stuck tree."""
        box, now = self._mailbox, trio.current_time()
        actor = box.reader or self._serving  # a swap's incumbent, until it hands over
        children = [child.snapshot() for child in self.children()]
        for incarnation in self._alive:
            for task in incarnation.tasks:
                path = f"{self.path}/{task.name}"
                children.append(Snapshot(path=path, state="task", age_s=now - task.began))
        letter, wait = (actor.handling, actor.awaiting) if actor else (None, None)
        return Snapshot(
            path=self.path,
            state=self._state(actor),
            incarnation=self._incarnations,
            queued=box.queued,
            peak=box.peak,
            accepted=box.accepted,
            dequeued=box.dequeued,
            dead_letters=box.dead_letters,
            late_replies=box.late_replies,
            handling=type(letter[0]).__name__ if letter else None,
            age_s=now - actor.handling_since if actor and letter else None,
            awaiting=wait.mailbox.path if wait else None,
            restarts=self._restarts,
            last_error=self._last_error,
            children=tuple(children),
        )

    # The rest is for supervisors.

    def _place(self, parent: str) -> None:
        self._mailbox.path = f"{parent}/{self.name}"
        for child in self.children():
            child._place(self.path)

    def _launch(self) -> Incarnation:
        self._restart_wanted = self._wake_wanted = False
        self._began = trio.current_time()
        self._incarnations += 1
        self._exit = trio.Event()
        self._serving = self._incarnate(self._body, self._mailbox, self._start_s)
        return self._serving

    async def _start(self) -> bool:
        """Launch it and wait until it is ready. False if it ended first."""
        while True:
            await self._launch().started.wait()
            if self._serving is not None and self._serving.ready:  # this may be a swap's candidate
                return True
            if not self._restart_wanted:
                return False
            await self._stop(final=False, spare_candidate=True)

    @property
    def _exited(self) -> bool:
        return self._serving is not None and self._serving.ended.is_set()

    @property
    def _error(self) -> Exception | None:
        return self._serving.error if self._serving else None

    def _begin_stop(self, *, final: bool) -> None:
        if final:
            self._done = True
            self._mailbox.refuse("has stopped")
        for incarnation in self._alive:
            incarnation.stop()

    async def _stop(self, *, final: bool, spare_candidate: bool = False) -> None:
        """End every incarnation. Unless the stop is final, mail waits for the next."""
        if final:
            self._begin_stop(final=True)
        # A swap may start another at any time, so look again after each wait.
        while ending := [i for i in self._alive if not (spare_candidate and i is self._candidate)]:
            for incarnation in ending:
                incarnation.stop()
            await ending[0].ended.wait()
        if self._serving is not None:
            self._serving, self._down = None, "restarting"
        if final:
            self._close()

    def _close(self) -> None:
        self._done = True
        self._mailbox.refuse("has stopped")
        for child in self.children():
            child._close()

    def _set_refusal(self, reason: str | None) -> None:
        """Refuse mail here and below for a while, or with None take it again."""
        if self._done:
            return
        if reason is None:
            self._mailbox.refusal = None
        else:
            self._mailbox.refuse(reason)
        for child in self.children():
            child._set_refusal(reason)

    def _plan_restart(self, spending: Spending) -> float | None:
        """Account for an exit. Returns the delay before the next start, or None to give up."""
        assert self._host is not None
        if self._restart_wanted:
            return 0
        now, backoff = trio.current_time(), self.backoff
        if backoff is None:
            return 0 if spending.spend(now) else None
        was_ready = self._serving is not None and self._serving.ready
        healthy = was_ready and now - self._began >= backoff.healthy_s
        self._failures = 1 if healthy else self._failures + 1
        limit = backoff.give_up_after
        if limit is not None and (self._failures >= limit or not spending.spend(now)):
            return None
        return backoff.delay(self._failures, self._host.random)

    def _hurry(self) -> None:
        self._due = -math.inf
        if self._pause is not None:
            self._pause.cancel()
        if self._host is not None:
            self._host.notify()

    def _incarnate(self, body: Body[M], source: Mailbox, start_s: float) -> Incarnation:
        host = self._host
        assert host is not None
        incarnation = Incarnation(self._mailbox, host.report, self._tasks_max, self._grace_s)
        incarnation.peers = self._alive
        incarnation.read(source)
        if self._prepare is not None:
            self._prepare(incarnation)

        async def run() -> None:
            try:
                await incarnation.run(lambda: body(Actor(incarnation)), start_s)
            finally:
                self._on_end(incarnation, source, host)

        host.start_soon(run, self.path)
        self._alive[incarnation] = None
        return incarnation

    def _on_end(self, incarnation: Incarnation, source: Mailbox, host: Host) -> None:
        del self._alive[incarnation]
        if self._done and not self._alive:  # whoever began the stop may have given up waiting
            self._close()
        if source is not self._mailbox:
            source.refuse("has ended")  # so that a check need not wait for its deadline
        if incarnation.error is not None:
            self._last_error = f"{type(incarnation.error).__name__}: {incarnation.error}"[:300]
        if incarnation is self._serving:
            self._exit.set()
            host.notify()
        elif self._serving is not None:
            self._serving.poke()  # it may be idle now

    async def _examine(
        self,
        candidate: Incarnation,
        trial: Ref[M],
        check: Callable[[Ref[M]], Awaitable[object]] | None,
        within: float,
    ) -> None:
        with trio.move_on_after(within) as patience:
            await candidate.started.wait()
            if check is not None and not candidate.stopping:
                try:
                    await check(trial)
                except Exception as error:
                    raise SwapFailed(f"{self.path} failed its check: {error}") from error
        if patience.cancelled_caught:
            raise SwapFailed(f"{self.path} was not healthy in {within:g} s")
        if candidate.stopping:
            why = candidate.error or "it was stopped"
            raise SwapFailed(f"{self.path} did not start: {why}") from candidate.error

    def _promote(self, candidate: Incarnation, drain_s: float) -> None:
        incumbent = self._serving
        if incumbent is None or incumbent.stopping:
            self.restart()  # nothing to take over from: the supervisor starts the new function
            return
        handed_over = self._handed_over = trio.Event()

        def hand_over() -> None:
            if not candidate.stopping:
                candidate.read(self._mailbox)
            handed_over.set()

        self._serving, self._began = candidate, trio.current_time()
        self._incarnations += 1
        incumbent.retire(drain_s, hand_over)

    async def _wait_for_hand_over(self) -> None:
        if self._handed_over is not None and not self._handed_over.is_set():
            await self._handed_over.wait()

    def _state(self, actor: Incarnation | None) -> State:
        if self._done and not self._alive:
            return "stopped"
        if actor is None:
            endless = self.backoff is not None and self.backoff.give_up_after is None
            failing = self._down == "restarting" and endless and self._failures
            return "degraded" if failing else self._down
        if actor.stopping:
            return "stopping"
        if not actor.ready:
            return "starting"
        return "busy" if actor.handling else "idle"
