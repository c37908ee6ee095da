"""A transport for the SDK, over a program that paw starts and ends with all its children."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import trio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage

from paw.drivers.line import Line
from paw.drivers.mcp import mending
from paw.drivers.port import MESSAGE_BYTES_MAX
from paw.sandbox.piped import Program

EXIT_S = 1  # for it to end by itself once its input is closed


@asynccontextmanager
async def transport(line: Line, ended: Callable[[str], None]) -> AsyncIterator[Any]:
    """`ended` is told why, before the SDK learns that the connection has closed."""
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](16)
    outgoing, to_say = anyio.create_memory_object_stream[SessionMessage](16)
    with heard, incoming, outgoing, to_say:
        async with line.program() as program, trio.open_nursery() as nursery:
            nursery.start_soon(_read, program, heard, ended)
            nursery.start_soon(_write, program, to_say)
            yield incoming, outgoing
            outgoing.close()
            with trio.move_on_after(EXIT_S):
                await program.wait()
            nursery.cancel_scope.cancel()


async def _read(
    program: Program,
    heard: MemoryObjectSendStream[SessionMessage | Exception],
    ended: Callable[[str], None],
) -> None:
    pending = bytearray()
    with heard, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        while block := await program.stdout.receive_some(2**20):
            pending += block
            if len(pending) > MESSAGE_BYTES_MAX:
                ended(mending.TOO_LONG)
                return
            if b"\n" in block:
                *lines, pending = pending.split(b"\n")
                for text in lines:
                    if (message := mending.message(bytes(text))) is not None:
                        await heard.send(SessionMessage(message))
        ended(await program.last_words())


async def _write(program: Program, to_say: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for each in to_say:
        text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        with suppress(trio.BrokenResourceError):  # the reader finds out why
            await program.stdin.send_all(f"{text}\n".encode())
    await program.stdin.aclose()
