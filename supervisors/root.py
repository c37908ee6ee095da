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
    body_error: Exception | None = None
    body = trio.CancelScope()

    def notify() -> None:
        if root._exited and root._restart_wanted and not root._done:
            root._restarts += 1
            root._launch()
        elif root._exited and root._error is not None:
            body.cancel()

    async with trio.open_nursery() as nursery:
        root._host = Host(nursery, contextvars.copy_context(), random or Random(), report, notify)
        try:
            with body:
                incarnation = root._launch()
                await incarnation.started.wait()
                if incarnation.ready:
                    yield
        except Exception as error:
            body_error = error
        finally:
            failure, root._host = root._error, None
            with trio.CancelScope(shield=True):
                await root._stop(final=True)
    if body_error is not None:
        raise body_error
    if failure is not None:
        raise GaveUp(f"{root.path} failed: {failure}") from failure


@contextmanager
def stop_on_signals(limit_s: float) -> Iterator[trio.Event]:
    """An event that SIGTERM or SIGINT sets. If the block lasts `limit_s` more, the process exits.

    trio cannot end a task that never yields, so the limit is kept by faulthandler's thread,
    which also prints where everything was stuck.
    """
    event, token = trio.Event(), trio.lowlevel.current_trio_token()

    def handle(number: int, _: object) -> None:
        if not event.is_set():
            faulthandler.dump_traceback_later(limit_s, exit=True, file=2)
        token.run_sync_soon(event.set)

    before = {number: signal.signal(number, handle) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield event
    finally:
        faulthandler.cancel_dump_traceback_later()
        for number, handler in before.items():
            signal.signal(number, handler)
