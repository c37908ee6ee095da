"""Child tasks: where an actor does slow work, so that it still hears its mail."""

from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

import trio
from msgspec import Struct

from actors.errors import unwrap

T_co = TypeVar("T_co", covariant=True)


class TooManyTasks(Exception):
    """The actor has as many children as it may."""


class Task(Generic[T_co]):
    """A child of an actor. It is never restarted, and never outlives its parent."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.began = trio.current_time()
        self.error: Exception | None = None
        self._result: tuple[T_co, ...] = ()
        self._scope = trio.CancelScope()
        self._ended = trio.Event()

    @property
    def cancelled(self) -> bool:
        """Whether it has ended with neither a result nor an error."""
        return self._ended.is_set() and not self._result and self.error is None

    def result(self) -> T_co:
        if not self._result:
            raise RuntimeError(f"Task {self.name} has no result.") from self.error
        return self._result[0]

    def cancel(self) -> None:
        self._scope.cancel()

    async def wait(self) -> None:
        await self._ended.wait()

    async def _run(self, work: Callable[[], Awaitable[T_co]]) -> None:
        try:
            with self._scope:
                self._result = (await work(),)
        except* Exception as errors:
            self.error = unwrap(errors)
        finally:
            self._ended.set()


class Ended(Struct, frozen=True):
    """Tells an actor that a child has ended. It goes ahead of the mail and takes no slot."""

    task: Task[Any]
