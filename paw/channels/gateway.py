"""What platforms share that push events over a websocket and keep a history to catch up from."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
import msgspec
import trio
from httpx2.websockets import (
    AsyncWebSocketSession,
    WebSocketDisconnect,
    WebSocketNetworkError,
    WebSocketUpgradeError,
)
from msgspec import Struct

from paw.channels.port import Failure, Incoming, Intake, Rejected, Wait

GREETING_S = 8
EVENT_BYTES_MAX = 4 * 2**20
KNOWN_MAX = 200
BACKLOG_S = 60  # at the first connection, older messages are passed over
CATCH_UP_S = 7 * 86_400
COMING_BACK = 4000  # the usual close code, 1000, would end a session of Discord's


class Closed(Failure):
    def __init__(self, code: int) -> None:
        super().__init__(f"The connection was closed with the code {code}.")
        self.close_code = code


@asynccontextmanager
async def greeted(
    client: httpx2.AsyncClient, url: str, *, ping_s: float | None = None
) -> AsyncIterator[tuple[AsyncWebSocketSession, Any]]:
    """A socket, and its first event. The first error in the block comes out alone."""
    try:
        async with (
            client,
            client.websocket(
                re.sub("^ws", "http", url),  # as the proxy variables name it
                max_message_size_bytes=EVENT_BYTES_MAX,
                keepalive_ping_interval_seconds=ping_s,
            ) as socket,
        ):
            try:
                yield socket, await receive(socket, GREETING_S, "greeting")
            finally:
                with trio.move_on_after(1, shield=True), suppress(trio.BusyResourceError):
                    await socket.close(COMING_BACK)
    except Exception as error:
        first = error
        while isinstance(first, ExceptionGroup):
            first = first.exceptions[0]
        match first:
            case WebSocketDisconnect():
                raise Closed(int(first.code)) from None
            case WebSocketNetworkError():
                raise Failure("The connection was lost.") from None
            case WebSocketUpgradeError():
                raise Failure(f"The gateway answered HTTP {first.response.status_code}.") from None
        raise first from None


async def receive(socket: AsyncWebSocketSession, within_s: float, what: str) -> Any:
    with trio.move_on_after(within_s):
        return await socket.receive_json()
    raise Failure(f"No {what} came within {within_s:.0f} seconds.")


class Cursor(Struct):
    since: int  # the newest message, by an id or a time that all conversations share
    known: dict[str, bool] = {}  # whether each conversation is a group; the most recent is last

    def note(self, conversation: str, *, in_group: bool) -> None:
        self.known.pop(conversation, None)
        self.known[conversation] = in_group
        if len(self.known) > KNOWN_MAX:
            del self.known[next(iter(self.known))]

    async def save(self, intake: Intake, *messages: Incoming | None) -> None:
        await intake.take(list(filter(None, messages)), msgspec.json.encode(self).decode())


async def patiently(read: Callable[[], Awaitable[Any]]) -> Any:
    """A page of history, or None if the bot may no longer read there."""
    while True:
        try:
            return await read()
        except Rejected:
            return None
        except Wait as wait:
            await trio.sleep(wait.seconds)


def unfenced(code: str) -> str:
    """Where only three backticks make a fence, those inside it must not end it."""
    return re.sub(r"``(?=`)", "``\u200b", code)


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.split("\n"))
