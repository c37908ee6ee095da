"""An address: the only handle that others have on an actor."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Generic, TypeVar, TypeVarTuple, cast

import trio

from actors.errors import Deadlock, MailboxFull, NotDelivered, OutcomeUnknown
from actors.mailbox import Letter, Mailbox
from actors.protocol import check_message
from actors.reply import Reply, Wait

if TYPE_CHECKING:
    from actors.incarnation import Incarnation

M_contra = TypeVar("M_contra", contravariant=True)
T = TypeVar("T")
Args = TypeVarTuple("Args")

RUNNING: "ContextVar[Incarnation | None]" = ContextVar("incarnation", default=None)


class Ref(Generic[M_contra]):
    """Sends messages to an actor. It stays good across restarts, sleep and swaps."""

    __slots__ = ("_mailbox",)

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox

    def __repr__(self) -> str:
        return f"<Ref {self._mailbox.path}>"

    def send_nowait(self, message: M_contra) -> None:
        """Queue a message, or raise `MailboxFull`."""
        if not self._offer((message, None)):
            raise MailboxFull(f"{self._mailbox.path} has a full mailbox")

    async def send(self, message: M_contra, *, within: float = 30) -> None:
        """Queue a message, waiting `within` seconds for room. Cancelled, it queues nothing."""
        if not within >= 0:
            raise ValueError("The deadline must not be negative.")
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._offer((message, None)):
            await trio.lowlevel.cancel_shielded_checkpoint()
            return
        wait, caller = Wait(self._mailbox), self._caller()
        self._mailbox.block(wait, (message, None))
        if not await _park(wait, caller, within):
            raise MailboxFull(f"{self._mailbox.path} had no room for {within:g} s")

    async def ask(
        self, request: Callable[[Reply[T], *Args], M_contra], *args: *Args, within: float
    ) -> T:
        """Send `request(reply, *args)` and return the answer.

        Raises `NotDelivered` if the actor never took the message, `OutcomeUnknown` if it did
        and no answer came in time, or whatever the actor passed to `Reply.fail`.
        """
        if not within >= 0:
            raise ValueError("The deadline must not be negative.")
        await trio.lowlevel.checkpoint_if_cancelled()
        wait, caller = Wait(self._mailbox), self._caller()
        letter = (request(Reply(wait), *args), wait)
        if not self._offer(letter):
            self._mailbox.block(wait, letter)
        if await _park(wait, caller, within):
            return cast(T, wait.value)
        name = type(letter[0]).__name__
        if wait.holder is None:
            raise NotDelivered(f"{self._mailbox.path} did not get to {name} in {within:g} s")
        raise OutcomeUnknown(f"{self._mailbox.path} did not answer {name} in {within:g} s")

    def _offer(self, letter: Letter) -> bool:
        kind: type = type(letter[0])
        check_message(kind, self._mailbox.protocol)
        return self._mailbox.offer(letter)

    def _caller(self) -> "Incarnation | None":
        """The actor whose receive loop is about to wait here, unless that closes a cycle."""
        caller = RUNNING.get()
        if caller is None or caller.task is not trio.lowlevel.current_task():
            return None
        chain, callee = [caller], self._mailbox.reader
        while callee is not None and callee not in chain:
            chain.append(callee)
            wait = callee.awaiting
            callee = None if wait is None else wait.holder or wait.mailbox.reader
        if callee is caller:
            raise Deadlock(" -> ".join(actor.address.path for actor in (*chain, caller)))
        return caller


async def _park(wait: Wait, caller: "Incarnation | None", within: float) -> bool:
    """Sleep until the wait ends. False if the deadline came first."""
    if caller is not None:
        caller.last_wait = wait
    with trio.CancelScope(deadline=trio.current_time() + within):
        await trio.lowlevel.wait_task_rescheduled(wait.abandon)
        if wait.error is not None:
            raise wait.error
        return True
    return False
