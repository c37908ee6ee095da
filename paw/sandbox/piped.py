"""A program that paw talks to over its standard input and output, for as long as it likes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from actors import Ref, unwrap
from paw.sandbox import proxy
from paw.sandbox.launcher import Launch, LauncherMail
from paw.sandbox.process import Process
from paw.sandbox.warden.plan import Exit, Plan

ERRORS_BYTES_MAX = 8192
LAST_CHARS_MAX = 2000
END_S = 3


class Program:
    """Once it has ended, `stdout` is at its end and `stdin` raises `BrokenResourceError`."""

    def __init__(self, process: Process) -> None:
        assert process.pipes is not None
        self.stdin: trio.abc.SendStream = process.pipes.stdin
        self.stdout: trio.abc.ReceiveStream = process.pipes.stdout
        self._process, self._errors = process, b""
        self._exit: Exit | None = None
        self._ended = trio.Event()

    @property
    def errors(self) -> str:
        """The last whole lines of its standard error. A part of a secret could not be masked."""
        tail = self._errors
        if len(tail) > ERRORS_BYTES_MAX:
            tail = tail.partition(b"\n")[2]
        return tail.decode(errors="replace").strip()

    async def wait(self) -> Exit:
        """When this returns, nothing of it is left and `errors` is complete."""
        await self._ended.wait()
        assert self._exit is not None
        return self._exit

    @property
    def last_errors(self) -> list[str]:
        lines = self.errors.splitlines()
        while sum(map(len, lines)) > LAST_CHARS_MAX and lines[1:]:
            del lines[0]
        return lines

    async def last_words(self) -> str:
        """Why it has closed its output."""
        why = "It has closed its output."
        with trio.move_on_after(2):
            ended = await self.wait()
            why = ended.why or f"Exit code {ended.status}."
        return "\n".join([why, *self.last_errors])

    async def _attend(self, reach: proxy.Reach | None, scope: trio.CancelScope) -> None:
        with scope:
            async with trio.open_nursery() as connections:
                async with trio.open_nursery() as reading:
                    reading.start_soon(self._process.read, self._keep)
                    self._exit = await self._process.wait(proxy.Door(connections, reach).admit)
                    # Where there is no sandbox, a child may have got away with the pipe.
                    reading.cancel_scope.deadline = trio.current_time() + 1
                connections.cancel_scope.cancel()
        self._exit = self._exit or Exit(126, "It did not end when it was told to.")
        self._ended.set()

    async def _keep(self, block: bytes) -> None:
        self._errors = (self._errors + block)[-ERRORS_BYTES_MAX - 1 :]


@asynccontextmanager
async def piped(
    launcher: Ref[LauncherMail], plan: Plan, reach: proxy.Reach | None = None
) -> AsyncIterator[Program]:
    """Leaving, also by cancellation, ends the program and all that it started, and waits for that.

    Without `reach`, the proxy lets nothing through.
    """
    process = await launcher.ask(Launch, True, within=60)
    program, attending = Program(process), trio.CancelScope(shield=True)
    try:
        async with process.running(plan), trio.open_nursery() as nursery:
            nursery.start_soon(program._attend, reach, attending)
            try:
                yield program
            finally:
                process.stop()
                attending.deadline = trio.current_time() + END_S
    except ExceptionGroup as errors:
        raise unwrap(errors) from None
