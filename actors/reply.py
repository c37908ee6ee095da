"""The return address of an ask."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

import trio

if TYPE_CHECKING:
    from actors.incarnation import Incarnation
    from actors.mailbox import Mailbox

T_contra = TypeVar("T_contra", contravariant=True)


class Wait:
    """One task parked on a mailbox, for an answer or for room. It ends exactly once."""

    __slots__ = ("error", "holder", "mailbox", "on_abandon", "task", "value")

    def __init__(self, mailbox: "Mailbox") -> None:
        self.mailbox = mailbox
        self.task: trio.lowlevel.Task | None = trio.lowlevel.current_task()  # None once ended
        self.holder: Incarnation | None = None  # who took the message, and so owes the answer
        self.on_abandon: Callable[[], None] | None = None
        self.value: object = None
        self.error: Exception | None = None

    def end(self, value: object = None, error: Exception | None = None) -> bool:
        """Wake the task. False if the wait had ended already."""
        if self.task is None:
            return False
        self.value, self.error = value, error
        trio.lowlevel.reschedule(self.task)
        self.task = None
        if self.holder is not None:
            self.holder.release(self)
        return True

    def abandon(self, _: object) -> trio.lowlevel.Abort:
        """Called by trio when the task is cancelled or its deadline passes."""
        self.task = None
        if self.holder is None:
            self.mailbox.withdraw(self)
        else:
            self.holder.release(self)
        if self.on_abandon is not None:
            self.on_abandon()
        return trio.lowlevel.Abort.SUCCEEDED


class Reply(Generic[T_contra]):
    """Answers one ask, once. It may be kept and answered later."""

    __slots__ = ("_answered", "_wait")

    def __init__(self, wait: Wait) -> None:
        self._wait = wait
        self._answered = False

    @property
    def wanted(self) -> bool:
        """Whether the asker is still waiting."""
        return self._wait.task is not None

    def send(self, value: T_contra) -> None:
        """Make the ask return `value`. If the asker has gone, it is counted and dropped."""
        self._answer(value, None)

    def fail(self, error: Exception) -> None:
        """Answer with a refusal, which the ask raises."""
        self._answer(None, error)

    def _answer(self, value: object, error: Exception | None) -> None:
        if self._answered:
            raise RuntimeError("This ask has been answered already.")
        self._answered = True
        if not self._wait.end(value, error):
            self._wait.mailbox.late_replies += 1
