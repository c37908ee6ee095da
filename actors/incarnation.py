"""One run of an actor behind its address, as a supervisor sees and steers it."""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Sized
from typing import Any, TypeVar

import trio

from actors.errors import AskError, OutcomeUnknown, unwrap
from actors.mailbox import Letter, Mailbox
from actors.ref import RUNNING
from actors.reply import Wait
from actors.task import Ended, Task, TooManyTasks

T = TypeVar("T")

Report = Callable[[str, Exception], None]  # hears of each crash once: a path and its error


class Stopped(StopAsyncIteration):
    """Raised by `receive` when the actor should end. It also ends `async for ... in me`."""


class NotReady(Exception):
    """The actor did not get to its first `receive`."""


class Incarnation:
    def __init__(self, address: Mailbox, report: Report, tasks_max: int, grace_s: float) -> None:
        self.address = address
        self.task: trio.lowlevel.Task | None = None
        self.tasks: dict[Task[Any], None] = {}  # children, until the actor hears that they ended
        self.held: dict[Wait, None] = {}  # asks that were taken and are not yet answered
        self.last_wait: Wait | None = None
        self.handling: Letter | None = None
        self.handling_since = 0.0
        self.ready = self.stopping = self.retiring = False
        self.error: Exception | None = None
        self.started = trio.Event()  # set once it is ready, or has ended
        self.ended = trio.Event()
        self.idle_since = 0.0
        self.on_idle: Callable[[], None] | None = None
        self.peers: Sized = ()  # all that run at this address, itself included
        self._report, self._tasks_max, self._grace_s = report, tasks_max, grace_s
        self._source: Mailbox | None = None
        self._taken_from: Mailbox | None = None  # where the current message can be put back
        self._exits: deque[Ended] = deque()
        self._scope = trio.CancelScope(shield=True)  # only its supervisor may cancel it
        self._stop_by: float | None = None
        self._parked: trio.lowlevel.Task | None = None
        self._dozing = False  # inside a `receive` that found nothing to do
        self._hand_over: Callable[[], None] | None = None
        self._nursery: trio.Nursery

    @property
    def awaiting(self) -> Wait | None:
        """What the receive loop is blocked on."""
        return self.last_wait if self.last_wait and self.last_wait.task else None

    @property
    def idle(self) -> bool:
        """Whether it waits in `receive` with no mail, child, held reply or swap under way."""
        return self._dozing and self._unoccupied()

    # What supervisors call

    def read(self, mailbox: Mailbox) -> None:
        """Become the one reader of a mailbox."""
        self._let_go()
        self._source, mailbox.reader = mailbox, self
        mailbox.restore_postponed()
        self.poke()

    async def run(self, body: Callable[[], Awaitable[None]], ready_within: float) -> None:
        self.task = trio.lowlevel.current_task()
        RUNNING.set(self)
        self._scope.deadline = min(self._scope.deadline, trio.current_time() + ready_within)
        try:
            with self._scope:
                async with trio.open_nursery() as self._nursery:
                    try:
                        await body()
                    except* Stopped:
                        pass
                    finally:
                        self._wind_down()
        except* Exception as errors:
            self.error = unwrap(errors)
        else:
            if not self.ready and self._stop_by is None:
                late = self._scope.cancelled_caught
                why = f"not ready in {ready_within:g} s" if late else "ended at once"
                self.error = NotReady(why)
        finally:  # also on KeyboardInterrupt and the like, which go on up and end the tree
            self._let_go()
            self._pass_on()
            self.started.set()
            self.ended.set()
        if self.error is not None:
            self._report(self.address.path, self.error)

    def stop(self) -> None:
        """Let the current handler and any final flush finish within the grace, then cancel."""
        self.stopping = True
        self._cancel_in(self._grace_s)
        self.poke()

    def retire(self, drain_s: float, hand_over: Callable[[], None]) -> None:
        """Give up the mailbox between two messages; finish children and held replies; end."""
        self.retiring, self._hand_over = True, hand_over
        self._cancel_in(drain_s)
        self.poke()

    # What the actor calls, through `Actor`

    async def receive(self) -> object:
        self.handling = self.last_wait = None
        if not self.ready:
            self._scope.deadline = math.inf if self._stop_by is None else self._stop_by
            if not self._scope.cancel_called:  # otherwise it is too late
                self.ready = True
                self.started.set()
        if self.stopping or self.retiring or self._exits or (self._source and self._source.letters):
            await trio.lowlevel.checkpoint()  # before taking, so a cancellation loses nothing
        while True:
            if self.retiring:
                self._let_go()
                self._pass_on()
                self.stopping |= not (self.tasks or self.held)
            if self.stopping:
                raise Stopped
            if (message := self.take()) is not None:
                return message
            await self._park()

    def take(self) -> object | None:
        if self._exits:
            ended = self._exits.popleft()
            del self.tasks[ended.task]
            self.handling, self._taken_from = (ended, None), None
        elif self._source and self._source.letters and not (self.stopping or self.retiring):
            self.handling, self._taken_from = self._source.take(), self._source
            if (wait := self.handling[1]) is not None:
                wait.holder, self.held[wait] = self, None
        else:
            return None
        self.handling_since = trio.current_time()
        return self.handling[0]

    def postpone(self) -> None:
        letter, mailbox, self._taken_from = self.handling, self._taken_from, None
        if letter is None or mailbox is None:
            raise RuntimeError("There is no message to postpone.")
        if (wait := letter[1]) is not None:
            if wait.task is None:  # its asker has gone
                return
            del self.held[wait]
            wait.holder = None
        mailbox.postpone(letter)

    def restore_postponed(self) -> None:
        if self._source is not None:
            self._source.restore_postponed()

    def spawn(self, work: Callable[[], Awaitable[T]], name: str) -> Task[T]:
        if len(self.tasks) >= self._tasks_max:
            raise TooManyTasks(f"{self.address.path} has {self._tasks_max} children already")
        task = Task[T](name)
        self._nursery.start_soon(self._run_child, task, work, name=f"{self.address.path}/{name}")
        self.tasks[task] = None
        return task

    # What mailboxes and waits call

    def poke(self) -> None:
        """Make a parked `receive` look again."""
        if self._parked is not None:
            trio.lowlevel.reschedule(self._parked)
            self._parked = None

    def release(self, wait: Wait) -> None:
        self.held.pop(wait, None)
        if not self.held:
            self.poke()

    def _unoccupied(self) -> bool:
        if self._source is not self.address or self.stopping or len(self.peers) > 1:
            return False
        return not (self.address.queued or self.tasks or self.held)

    async def _park(self) -> None:
        if self._parked is not None:
            raise RuntimeError("Another task is waiting for this actor's mail.")
        try:
            if self.on_idle is not None and self._unoccupied():
                self._dozing, self.idle_since = True, trio.current_time()
                self.on_idle()
            if not self.stopping:
                self._parked = trio.lowlevel.current_task()
                await trio.lowlevel.wait_task_rescheduled(self._unpark)
        finally:
            self._dozing = False

    def _unpark(self, _: object) -> trio.lowlevel.Abort:
        self._parked = None
        return trio.lowlevel.Abort.SUCCEEDED

    async def _run_child(self, task: Task[T], work: Callable[[], Awaitable[T]]) -> None:
        try:
            await task._run(work)
        finally:
            turned_away = self.stopping and isinstance(task.error, AskError)  # as by its parent
            if task.error is not None and not turned_away:
                self._report(f"{self.address.path}/{task.name}", task.error)
            self._exits.append(Ended(task))
            self.poke()

    def _cancel_in(self, seconds: float) -> None:
        deadline = trio.current_time() + seconds
        self._stop_by = deadline if self._stop_by is None else min(self._stop_by, deadline)
        self._scope.deadline = min(self._scope.deadline, self._stop_by)

    def _wind_down(self) -> None:
        """Fail the held replies at once; the children may need time to end."""
        self.stopping, self.handling = True, None
        for wait in list(self.held):
            wait.end(error=OutcomeUnknown(f"{self.address.path} ended before it answered"))
        self._nursery.cancel_scope.cancel()

    def _let_go(self) -> None:
        if self._source is not None and self._source.reader is self:
            self._source.reader = None
        self._source = None

    def _pass_on(self) -> None:
        hand_over, self._hand_over = self._hand_over, None
        if hand_over is not None:
            hand_over()
