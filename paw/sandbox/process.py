"""The daemon's end of one command: its output, its connections and its exit."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import trio

from paw.sandbox.warden.plan import EXIT, Exit, Plan, pack, unpack_exit

OnOutput = Callable[[bytes], Awaitable[None]]
OnConnection = Callable[[trio.SocketStream], None]


class Pipes(NamedTuple):
    stdin: trio.lowlevel.FdStream
    stdout: trio.lowlevel.FdStream


class Process:
    """Closing it, however that comes about, ends the command and all that it started."""

    def __init__(self, launcher: socket.socket, piped: bool) -> None:
        """If it is `piped`, `read` gives only its standard error."""
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        readable, writable = os.pipe()
        self._output = trio.lowlevel.FdStream(readable)
        self.pipes: Pipes | None = None
        given = [theirs.detach(), writable]
        try:
            if piped:
                stdin, stdout = os.pipe(), os.pipe()
                given += [stdin[0], stdout[1]]
                self.pipes = Pipes(*map(trio.lowlevel.FdStream, (stdin[1], stdout[0])))
            socket.send_fds(launcher, [b"."], given)
        finally:
            for descriptor in given:
                os.close(descriptor)

    @asynccontextmanager
    async def running(self, plan: Plan) -> AsyncIterator[None]:
        try:
            data = memoryview(pack(plan))
            while data:
                try:
                    data = data[self._control.send(data) :]
                except BlockingIOError:
                    await trio.lowlevel.wait_writable(self._control)
            yield
        finally:
            self._control.close()
            for stream in (self._output, *(self.pipes or ())):
                stream.close()

    async def read(self, on_output: OnOutput) -> None:
        async for block in self._output:
            await on_output(bytes(block))

    async def wait(self, on_connection: OnConnection) -> Exit:
        """When this returns, nothing of the command is left."""
        while True:
            await trio.lowlevel.wait_readable(self._control)
            try:
                kind, descriptors, _, _ = socket.recv_fds(self._control, 1, 1)
            except ConnectionError:
                kind, descriptors = b"", []
            if kind == EXIT:
                return unpack_exit(self._control.recv(65_536))
            if not kind:
                return Exit(126, "The sandbox was ended from outside.")
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
                connection = trio.socket.from_stdlib_socket(socket.socket(fileno=descriptor))
                on_connection(trio.SocketStream(connection))

    def stop(self) -> None:
        """TERM, and KILL half a second later."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
