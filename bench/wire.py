"""Minimal HTTP, server-sent event and WebSocket clients, cheap enough not to skew a measure."""

import asyncio
import base64
import json
import os
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from bench.model import Json

HOST = "127.0.0.1"
FETCH_LIMIT_S = 60
Headers = dict[str, str]


class TurnError(Exception):
    """The product refused a turn, or reported that it failed."""


@dataclass
class Response:
    status: int
    headers: Headers
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def blocks(self) -> AsyncIterator[bytes]:
        if self.headers.get("transfer-encoding") == "chunked":
            while size := int(await self.reader.readuntil(b"\r\n"), 16):
                yield (await self.reader.readexactly(size + 2))[:-2]
        elif "content-length" in self.headers:
            yield await self.reader.readexactly(int(self.headers["content-length"]))
        else:
            while block := await self.reader.read(65536):
                yield block

    async def read(self) -> bytes:
        return b"".join([block async for block in self.blocks()])

    async def events(self) -> AsyncIterator[Json]:
        """The JSON payloads of a server-sent event stream."""
        if self.status != 200:
            raise TurnError(f"HTTP {self.status}: {(await self.read())[:120]!r}")
        rest = b""
        async for block in self.blocks():
            *lines, rest = (rest + block).split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                    yield json.loads(data)

    def send_frame(self, payload: bytes, opcode: int = 1) -> None:
        """Send one WebSocket frame of under 64 KiB, with an all-zero mask."""
        size = len(payload)
        length = bytes([0x80 | size]) if size < 126 else struct.pack("!BH", 0xFE, size)
        self.writer.write(bytes([0x80 | opcode]) + length + bytes(4) + payload)

    async def frames(self) -> AsyncIterator[Json]:
        """The JSON messages of a WebSocket."""
        if self.status != 101:
            raise TurnError(f"HTTP {self.status}")
        message = b""
        while True:
            first, size = await self.reader.readexactly(2)
            if size >= 126:
                size = int.from_bytes(await self.reader.readexactly(2 if size == 126 else 8), "big")
            payload, opcode = await self.reader.readexactly(size), first & 0x0F
            if opcode == 8:
                return
            if opcode == 9:
                self.send_frame(payload, 10)
            elif opcode < 8:
                message += payload
                if first & 0x80:
                    yield json.loads(message)
                    message = b""


@asynccontextmanager
async def request(
    port: int, method: str, path: str, body: Any = None, headers: Headers | None = None
) -> AsyncIterator[Response]:
    """One HTTP request on a connection of its own."""
    data = b"" if body is None else json.dumps(body).encode()
    fields = {"Host": f"{HOST}:{port}"}
    if body is not None:
        fields |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
    head = "".join(f"{k}: {v}\r\n" for k, v in (fields | (headers or {})).items())
    reader, writer = await asyncio.open_connection(HOST, port)
    try:
        writer.write(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data)
        start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().split("\r\n")
        found = {k.lower(): v.strip() for k, _, v in (line.partition(":") for line in lines)}
        yield Response(int(start.split()[1]), found, reader, writer)
    finally:
        writer.close()


async def fetch(
    port: int, method: str, path: str, body: Any = None, headers: Headers | None = None
) -> tuple[int, bytes]:
    async with (
        asyncio.timeout(FETCH_LIMIT_S),
        request(port, method, path, body, headers) as response,
    ):
        return response.status, b"" if response.status == 101 else await response.read()


def upgrade_headers() -> Headers:
    return {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
    }


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])
