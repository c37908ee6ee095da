"""The actor that accepts connections and gives each to hypercorn.

hypercorn's own accept loop lets an error in one connection end them all, and cannot stop while
a client refuses to read. This one contains the first and closes the socket of the second.
"""

import errno
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Never, cast

import trio
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState, Framework
from hypercorn.utils import wrap_app

from actors import Actor

log = logging.getLogger(__name__)

CONNECTIONS_MAX = 8192
LAST_WORDS_S = 1  # for streams to say that paw is stopping
OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


async def http(
    me: Actor[Never], listening: socket.socket, make_app: Callable[[], Framework]
) -> None:
    config = Config()
    config.keep_alive_timeout, config.read_timeout = 30, None  # the latter would cut quiet streams
    config.accesslog, config.errorlog, config.include_server_header = None, log, False
    app, context = wrap_app(make_app(), 0, "asgi"), WorkerContext(None)
    streams: set[trio.SocketStream] = set()

    async def serve(stream: trio.SocketStream) -> None:
        try:
            await TCPServer(app, config, context, ConnectionState({}), cast(Any, stream)).run()
        except Exception:
            log.warning("A connection failed", exc_info=True)
        finally:
            streams.remove(stream)
            stream.socket.close()

    async def accept(listener: trio.SocketListener) -> None:
        async with listener:
            while True:
                try:
                    stream = await listener.accept()
                except OSError as error:
                    if error.errno not in OUT_OF_RESOURCES:
                        raise
                    log.error("Cannot accept a connection: %s", error.strerror)
                    await trio.sleep(0.5)
                    continue
                if len(streams) >= CONNECTIONS_MAX:
                    stream.socket.close()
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
