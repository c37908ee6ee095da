"""The actor that accepts connections and gives each to hypercorn.

hypercorn's own accept loop lets an error in one connection end them all, and cannot stop while
a client refuses to read. This one contains the first and closes the socket of the second.
"""

import errno
import logging
import resource
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Never, cast

import trio
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState, Framework
from hypercorn.utils import wrap_app

from actors import Actor

log = logging.getLogger(__name__)

CONNECTIONS_MAX = 8192
OWN_DESCRIPTORS = 64  # kept from clients, for journals and files
LAST_WORDS_S = 1  # for streams to say that paw is stopping
OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class Connection(TCPServer):
    """Ends as soon as either side closes. hypercorn's can keep the socket for ever."""

    async def run(self) -> None:
        with trio.CancelScope() as self._scope:
            await super().run()

    async def protocol_send(self, event: Event) -> None:
        # Quart cancels a request's task while that task closes the connection or marks it idle.
        with trio.CancelScope(shield=True):
            if isinstance(event, RawData):
                try:
                    async with self.send_lock:
                        await self.stream.send_all(event.data)
                except (trio.BrokenResourceError, trio.ClosedResourceError):
                    self._end()
            elif isinstance(event, Closed):
                self._end()
            else:
                await super().protocol_send(event)

    async def _read_data(self) -> None:
        await super()._read_data()
        self._end()

    def _end(self) -> None:
        cast(trio.SocketStream, self.stream).socket.close()  # which also ends a shielded write
        self._scope.cancel()


async def http(
    me: Actor[Never], listening: socket.socket, make_app: Callable[[], Framework]
) -> None:
    config = Config()
    config.keep_alive_timeout, config.read_timeout = 30, None  # the latter would cut quiet streams
    config.accesslog, config.errorlog, config.include_server_header = None, log, False
    # Quart empties this queue at once. But after an early refusal nobody does, and if the rest of
    # the body filled it, the connection would wait for room for ever.
    config.max_app_queue_size = sys.maxsize
    app, context = wrap_app(partial(_only_http, make_app()), 0, "asgi"), WorkerContext(None)
    streams: set[trio.SocketStream] = set()
    streams_max = _connections_max()

    async def serve(stream: trio.SocketStream) -> None:
        try:
            await Connection(app, config, context, ConnectionState({}), cast(Any, stream)).run()
        except Exception:
            log.warning("A connection failed", exc_info=True)
        finally:
            streams.remove(stream)
            stream.socket.close()

    async def accept(listener: trio.SocketListener) -> None:
        async with listener:
            while True:
                while len(streams) >= streams_max:  # noqa: ASYNC110 (the backlog holds the rest)
                    await trio.sleep(0.02)
                try:
                    stream = await listener.accept()
                except OSError as error:
                    if error.errno not in OUT_OF_RESOURCES:
                        raise
                    log.error("Cannot accept a connection: %s", error.strerror)
                    await trio.sleep(0.5)
                    continue
                streams.add(stream)
                connections.start_soon(serve, stream)

    async with trio.open_nursery() as connections:
        try:
            async with trio.open_nursery() as accepting:
                # A copy, so that the port stays ours while this actor restarts.
                copy = trio.socket.from_stdlib_socket(listening.dup())
                accepting.start_soon(accept, trio.SocketListener(copy))
                async for _ in me:
                    pass
                accepting.cancel_scope.cancel()
            await context.terminated.set()
            with trio.move_on_after(LAST_WORDS_S):
                while streams:  # noqa: ASYNC110 (once, at the end)
                    await trio.sleep(0.01)
        finally:
            for stream in streams:
                with suppress(OSError):
                    stream.socket.close()
            connections.cancel_scope.cancel()


def _connections_max() -> int:
    """Each may need a second descriptor, for its model."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return CONNECTIONS_MAX
    return max(8, min(CONNECTIONS_MAX, (limit - OWN_DESCRIPTORS) // 2))


async def _only_http(app: Any, scope: Any, receive: Any, send: Any) -> None:
    """Refuses what Quart would fail on: a WebSocket, or a target that is not a path."""
    if scope["type"] == "http" and scope["path"].startswith("/"):
        await app(scope, receive, send)
        return
    kind = "http.response" if scope["type"] == "http" else "websocket.http.response"
    headers = [(b"content-type", b"application/json")]
    body = b'{"detail":"paw takes plain HTTP requests for a path, and no WebSocket."}'
    await send({"type": f"{kind}.start", "status": 400, "headers": headers})
    await send({"type": f"{kind}.body", "body": body})
