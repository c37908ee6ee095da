"""Subprocesses that end with the block that started them."""

import os
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio


@asynccontextmanager
async def process_group(
    argv: Sequence[str], *, grace_s: float = 2, **options: Any
) -> AsyncIterator[trio.Process]:
    """Run a program in a group of its own. On leaving, the group gets TERM, then KILL.

    `options` are those of `subprocess.Popen`.
    """
    process = await trio.lowlevel.open_process(argv, start_new_session=True, **options)
    try:
        yield process
    finally:
        with trio.CancelScope(shield=True):
            _signal(process.pid, signal.SIGTERM)
            with trio.move_on_after(grace_s):
                await process.wait()
            _signal(process.pid, signal.SIGKILL)  # the leader may have left children behind
            await process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                if pipe is not None:
                    await pipe.aclose()


def _signal(group: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for zombies
        os.killpg(group, number)
