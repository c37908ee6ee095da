"""The Language Server Protocol's framing and housekeeping, for one question at a time."""

import itertools
import math
import re
from contextlib import suppress
from typing import Any

import msgspec
import trio
from msgspec import Struct

from paw.sandbox.piped import Program
from paw.tools.tool import ToolError

HEADER_BYTES_MAX = 1024
MESSAGE_BYTES_MAX = 16_000_000
TRY_AGAIN = (-32801, -32802)  # the server's picture of the project has changed meanwhile
TRY_AGAIN_S = 0.2

_LENGTH = re.compile(rb"(?im)^content-length: *(\d{1,12})\r?$")
_HEADER = re.compile(rb"(?i)content-")


class Failure(Struct, frozen=True):
    code: int
    message: str


class Message(Struct, frozen=True):
    id: int | str | None = None
    method: str | None = None
    params: Any = None
    result: Any = None
    error: Failure | None = None


class Configuration(Struct, frozen=True):
    items: list[Any]


class Step(Struct, frozen=True):
    kind: str = ""


class Progress(Struct, frozen=True):
    token: int | str
    value: Step


class Client:
    """Raises `msgspec.ValidationError` for a message of the wrong shape."""

    def __init__(self, name: str, program: Program) -> None:
        self._name, self._program = name, program
        self._ids, self._buffer = itertools.count(1), bytearray()
        self._working: set[int | str] = set()

    async def notify(self, method: str, params: object) -> None:
        await self._send(method=method, params=params)

    async def request(self, method: str, params: object) -> Any:
        while True:
            await self._send(id=(number := next(self._ids)), method=method, params=params)
            reply = None
            while reply is None or reply.method is not None or reply.id != number:
                reply = await self.receive()
            if reply.error is None:
                return reply.result
            if reply.error.code not in TRY_AGAIN:
                raise ToolError(f"{self._name} answered: {reply.error.message}")
            await trio.sleep(TRY_AGAIN_S)

    async def receive(self, quiet_s: float = math.inf) -> Message | None:
        """None once it has said nothing for that long, and has no work in progress."""
        with trio.move_on_after(math.inf if self._working else quiet_s) as waiting:
            message = await self._read()
        if waiting.cancelled_caught:
            return None
        if message.method == "$/progress":
            progress = msgspec.convert(message.params, Progress)
            if progress.value.kind == "begin":
                self._working.add(progress.token)
            elif progress.value.kind == "end":
                self._working.discard(progress.token)
        elif message.method == "workspace/configuration":
            asked = msgspec.convert(message.params, Configuration)
            await self._send(id=message.id, result=[None] * len(asked.items))
        elif message.method is not None and message.id is not None:
            await self._send(id=message.id, result=None)
        return message

    async def _send(self, **fields: object) -> None:
        body = msgspec.json.encode({"jsonrpc": "2.0", **fields})
        with suppress(trio.BrokenResourceError):  # it has ended, and the next read tells why
            await self._program.stdin.send_all(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    async def _read(self) -> Message:
        """Takes nothing from the buffer until a message is whole, so it can be cancelled."""
        while (end := self._buffer.find(b"\r\n\r\n", 0, HEADER_BYTES_MAX)) < 0:
            strange = b"\n" in self._buffer and not _HEADER.match(self._buffer)
            if strange or len(self._buffer) >= HEADER_BYTES_MAX:
                raise self._garbage()
            await self._fill()
        if (length := _LENGTH.search(bytes(self._buffer[:end]))) is None:
            raise self._garbage()
        if (size := int(length[1])) > MESSAGE_BYTES_MAX:
            raise ToolError(f"{self._name} sent a message of over {MESSAGE_BYTES_MAX:,} bytes.")
        while len(self._buffer) < end + 4 + size:
            await self._fill()
        try:
            message = msgspec.json.decode(self._buffer[end + 4 : end + 4 + size], type=Message)
        except (ValueError, RecursionError):
            raise self._garbage() from None
        del self._buffer[: end + 4 + size]
        return message

    async def _fill(self) -> None:
        if not (block := await self._program.stdout.receive_some()):
            raise ToolError(f"{self._name} ended early. {await self._program.last_words()}")
        self._buffer += block

    def _garbage(self) -> ToolError:
        start = self._buffer[:200].decode(errors="replace")
        return ToolError(f"{self._name} printed something that is not the protocol: {start!r}")
