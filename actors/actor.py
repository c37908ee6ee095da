"""An actor's view of itself."""

from collections.abc import Awaitable, Callable
from typing import Generic, Self, TypeVar, TypeVarTuple, cast

import trio

from actors.errors import MailboxFull, OutcomeUnknown
from actors.incarnation import Incarnation
from actors.ref import Ref
from actors.reply import Reply
from actors.task import Task, TooManyTasks

M = TypeVar("M")
T = TypeVar("T")
Args = TypeVarTuple("Args")


class Actor(Generic[M]):
    """The first argument of an actor's function. `M` is the union of the messages it takes.

    `async for message in me` runs until the actor is told to stop or falls asleep. Code after
    the loop is its final flush.
    """

    def __init__(self, incarnation: Incarnation) -> None:
        self._incarnation = incarnation
        self.ref: Ref[M] = Ref(incarnation.address)

    @property
    def path(self) -> str:
        return self._incarnation.address.path

    async def receive(self) -> M:
        """The next message; raises `Stopped` at the end. The first call means "ready"."""
        return cast(M, await self._incarnation.receive())

    def receive_nowait(self) -> M | None:
        """The next message if one is waiting, for handling several as a batch."""
        return cast(M | None, self._incarnation.take())

    def __aiter__(self) -> Self:
        return self

    __anext__ = receive

    def postpone(self) -> None:
        """Put the current message back, unhandled, until `resume` or the next incarnation."""
        self._incarnation.postpone()

    def resume(self) -> None:
        """Receive the postponed messages again, in order and before other mail."""
        self._incarnation.restore_postponed()

    def spawn(self, work: Callable[[*Args], Awaitable[T]], *args: *Args, name: str = "") -> Task[T]:
        """Run `work(*args)` in a child. However it ends, the actor receives `Ended`."""
        return self._incarnation.spawn(lambda: work(*args), name or _name_of(work))

    def delegate(
        self, reply: Reply[T], work: Callable[[*Args], Awaitable[T]], *args: *Args
    ) -> Task[None] | None:
        """Answer an ask with the result of a child, which is cancelled if the asker gives up.

        As with `spawn`, the actor receives `Ended`. There is no child if it is too late or busy.
        """

        async def answer() -> None:
            try:
                reply.send(await work(*args))
            finally:
                reply._wait.end(error=OutcomeUnknown(f"{self.path} failed while answering"))

        if not reply.wanted:
            return None
        try:
            task = self.spawn(answer, name=_name_of(work))
        except TooManyTasks as error:
            reply.fail(MailboxFull(str(error)))
            return None
        reply._wait.on_abandon = task.cancel
        return task

    @staticmethod
    def cleanup(seconds: float = 2) -> trio.CancelScope:
        """A scope for `finally` blocks, which may go on this long after a cancellation."""
        return trio.move_on_after(seconds, shield=True)


def _name_of(work: object) -> str:
    return str(getattr(work, "__name__", "task")).lstrip("_")
