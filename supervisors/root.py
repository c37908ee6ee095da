"""Running a tree, and ending it when the process is told to."""

import contextvars
import faulthandler
import logging
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from random import Random
from typing import Any

import trio

from actors.incarnation import Report
from supervisors.child import Child, Host
from supervisors.fixed import GaveUp


def log_crash(path: str, error: Exception) -> None:
    logging.getLogger("supervisors").error("%s crashed", path, exc_info=error)


@asynccontextmanager
async def supervised(
    root: Child[Any], *, random: Random | None = None, report: Report = log_crash
) -> AsyncIterator[None]:
    """Run a tree for the length of the block, then stop it in order.

    The block is entered once the root is ready. If the root fails, the block is cancelled and
    `GaveUp` is raised. An exception from the block itself comes out as it went in.
    """
    if root._host is not None or root._done:
        raise RuntimeError(f"{root.path} has been run already.")
    block_error: BaseException | None = None
    failure: Exception | None = None
    block, keeping, up = trio.CancelScope(), trio.CancelScope(shield=True), trio.Event()

    async def keep() -> None:
        nonlocal failure
        with keeping:
            while await root._start():
                up.set()
                await root._exit.wait()
                if not root._restart_wanted:
                    break
                await root._stop(final=False, spare_candidate=True)
                root._restarts += 1
        failure, root._host = None if root._restart_wanted else root._error, None
        if failure is not None:
            block.cancel()
        up.set()
        with trio.CancelScope(shield=True):
            await root._stop(final=True)

    async with trio.open_nursery() as nursery:
        context = contextvars.copy_context()
        root._host = Host(nursery, context, random or Random(), report, lambda: None)
        nursery.start_soon(keep, name=root.path)
        try:
            with block:
                await up.wait()
                yield
        except BaseException as error:  # kept from the nursery, which would put it in a group
            block_error = error
        keeping.cancel()
    if block_error is not None:
        raise block_error
    if failure is not None:
        raise GaveUp(f"{root.path} failed: {failure}") from failure


@contextmanager
def stop_on_signals(limit_s: float) -> Iterator[trio.Event]:
    """An event that SIGTERM or SIGINT sets. If the block lasts `limit_s` more, the process exits.

    trio cannot end a task that never yields, so the limit is kept by faulthandler's thread,
    which also prints where everything was stuck.
    """
    event, token = trio.Event(), trio.lowlevel.current_trio_token()
    armed = False  # not the event, which a stuck loop never sets

    def handle(number: int, _: object) -> None:
        nonlocal armed
        if not armed:
            armed = True
            faulthandler.dump_traceback_later(limit_s, exit=True, file=2)
        token.run_sync_soon(event.set)

    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield event
    finally:
        faulthandler.cancel_dump_traceback_later()
        for number, handler in before.items():
            signal.signal(number, handler)
