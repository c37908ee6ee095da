"""The HTTP proxy that is a command's only way out. Each connection goes to one host."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import h11
import trio

from paw.errors import Forbidden

CONNECT_S = 20
CONNECTIONS_MAX = 128
HOP_BY_HOP = (b"proxy-connection", b"proxy-authorization", b"connection", b"keep-alive", b"host")

Reach = Callable[[str, int], Awaitable[Sequence[str]]]
"""The addresses at which a host may be reached. Raises `Forbidden`, or `OSError` if it has none."""


class Door:
    """Serves the connections of one sandbox. Without `reach` it closes each at once."""

    def __init__(self, nursery: trio.Nursery, reach: Reach | None) -> None:
        self._nursery, self._reach, self._open = nursery, reach, 0

    def admit(self, client: trio.SocketStream) -> None:
        if self._reach is None or self._open >= CONNECTIONS_MAX:
            client.socket.close()
        else:
            self._open += 1
            self._nursery.start_soon(self._serve, client, self._reach)

    async def _serve(self, client: trio.SocketStream, reach: Reach) -> None:
        try:
            await serve(client, reach)
        finally:
            self._open -= 1


def host_and_port(url: str) -> tuple[str, int]:
    """In the one spelling that rules are matched against. Raises `ValueError`."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".").encode("idna").decode().lower()
    if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]{1,253}", host):
        raise ValueError("it needs http:// or https:// and a host")
    return host, parts.port or (443 if parts.scheme == "https" else 80)


async def serve(client: trio.SocketStream, reach: Reach) -> None:
    async with client:
        with suppress(trio.BrokenResourceError, trio.TooSlowError):
            try:
                host, port, opening, tunnel = await _read_request(client)
                server = await _dial(await reach(host, port), port)
            except (h11.ProtocolError, ValueError):
                await _refuse(client, 400, "This proxy takes CONNECT and absolute http:// URLs.")
            except Forbidden as refusal:
                await _refuse(client, 403, str(refusal))
            except OSError as error:
                await _refuse(client, 502, f"The host cannot be reached: {error.strerror or error}")
            else:
                async with server:
                    if tunnel:
                        await client.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
                    await server.send_all(opening)
                    await _splice(client, server)


async def _read_request(client: trio.SocketStream) -> tuple[str, int, bytes, bool]:
    """Where it goes, what to send there first, and whether the client wants a tunnel."""
    parser = h11.Connection(h11.SERVER)
    with trio.fail_after(CONNECT_S):
        while (request := parser.next_event()) is h11.NEED_DATA:
            parser.receive_data(await client.receive_some())
    if not isinstance(request, h11.Request):
        raise trio.BrokenResourceError
    target, early = request.target.decode(), parser.trailing_data[0]
    if request.method == b"CONNECT":
        return *host_and_port(f"https://{target}"), early, True
    host, port = host_and_port(target)
    parts = urlsplit(target)
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    kept = [
        b"%b: %b" % pair
        for pair in request.headers.raw_items()
        if pair[0].lower() not in HOP_BY_HOP
    ]
    start = [b"%b %b HTTP/1.1" % (request.method, path.encode())]
    own = [b"Host: " + parts.netloc.rpartition("@")[2].encode(), b"Connection: close"]
    return host, port, b"\r\n".join([*start, *own, *kept, b"", early]), False


async def _dial(addresses: Sequence[str], port: int) -> trio.SocketStream:
    """Exactly the addresses that were judged. The name is not looked up a second time."""
    failure = OSError(0, "it timed out")
    for address in addresses:
        with trio.move_on_after(CONNECT_S / len(addresses)):
            try:
                return await trio.open_tcp_stream(address, port)
            except OSError as error:
                failure = error
    raise failure


async def _refuse(client: trio.SocketStream, status: int, why: str) -> None:
    body = f"paw: {why}\n".encode()
    head = f"HTTP/1.1 {status} Refused by paw\r\nContent-Length: {len(body)}\r\nConnection: close"
    await client.send_all(f"{head}\r\n\r\n".encode() + body)


async def _splice(client: trio.SocketStream, server: trio.SocketStream) -> None:
    async def pump(source: trio.SocketStream, sink: trio.SocketStream) -> None:
        try:
            async for block in source:
                await sink.send_all(block)
            await sink.send_eof()
        except trio.BrokenResourceError:
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(pump, client, server)
        nursery.start_soon(pump, server, client)
