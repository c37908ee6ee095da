"""The one door between trio, where paw runs, and asyncio, where AgentScope does."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, cast

import trio
import trio_asyncio

T = TypeVar("T")

Errand = tuple[Callable[[], Awaitable[Any]], asyncio.Future[Any]]


def open_loop() -> AbstractAsyncContextManager[object]:
    """Open once, at the root."""
    return cast(AbstractAsyncContextManager[object], trio_asyncio.open_loop())


class Bridge:
    """Runs asyncio code whose I/O is all done by the trio task that waits for it.

    So sockets never pay for the crossing, and cancelling that task cancels the I/O directly.
    """

    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[Errand](8)

    def in_trio(self, work: Callable[[], Awaitable[T]]) -> asyncio.Future[T]:
        """Called from asyncio. If `work` raises, `run` does, and the asyncio code is cancelled."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._send.send_nowait((work, future))
        return future

    async def run(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = trio_asyncio.current_loop.get().create_task(coroutine)
        task.add_done_callback(lambda _: self._send.close())
        try:
            async for work, future in self._receive:
                result = await work()
                if not future.cancelled():
                    future.set_result(result)
        finally:
            if not task.done():
                task.cancel()
                with trio.move_on_after(5, shield=True):
                    async for _ in self._receive:
                        task.cancel()
            if task.done() and not task.cancelled():
                task.exception()  # or the loop would report it as never retrieved
        if task.cancelled():
            raise RuntimeError("The agent cancelled itself.")
        task.result()
