"""paw's ways out: a call to an MCP server, and a round trip through Telegram."""

import asyncio
import itertools
import json
import secrets
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from bench.faults import mcp_server
from bench.model import Json
from bench.rig import Rig, StepError, Turn
from bench.wire import HOST, fetch


async def api(rig: Rig, method: str, path: str, body: Any = None) -> None:
    headers = {"Authorization": f"Bearer {rig.product.token}"}
    status, answer = await fetch(rig.product.port, method, f"/api{path}", body, headers)
    if status >= 300:
        raise StepError(f"{path}: {answer!r}")


async def mcp(rig: Rig) -> Json:
    """The added cost of a round that calls an MCP tool, with its verdict, audit and commits."""
    card = {"command": sys.executable, "args": [mcp_server.__file__, "/dev/null"]}
    await api(rig, "POST", "/mcp", {"client_key": "probe", "client": card})
    await api(rig, "PUT", "/mcp/policy/probe", {"default_effect": "allow"})

    async def one(_: int) -> Turn:
        proofs = [str(secrets.randbelow(10**8)) for _ in range(5)]
        calls = [{"name": "probe__wait", "arguments": {"seconds": 0, "proof": p}} for p in proofs]
        return await rig.turn(proofs=proofs, calls=calls)

    await rig.batch(one, 3)
    base, batch = await rig.batch(lambda _: rig.turn(), 20), await rig.batch(one, 20)
    await api(rig, "DELETE", "/mcp/probe")
    return {"MCP round, CPU ms": (batch.cpu_ms - base.cpu_ms) / 5, "MCP turns, failed": batch.tally}


class BotApi:
    def __init__(self) -> None:
        self.updates: asyncio.Queue[Json] = asyncio.Queue()
        self.answers: defaultdict[int, asyncio.Queue[str]] = defaultdict(asyncio.Queue)
        self.numbers = itertools.count(1)

    async def chat(self, session: str, text: str) -> AsyncGenerator[str, None]:
        who, number = {"id": int(session)}, next(self.numbers)
        message = {"message_id": number, "chat": who, "from": who, "text": text}
        self.updates.put_nowait({"update_id": number, "message": message})
        yield await self.answers[int(session)].get()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            while True:
                length = int(head.partition("content-length:")[2].split()[0])
                given = json.loads(await reader.readexactly(length))
                result = await self.answer(head.split()[1].rpartition("/")[2], given)
                body = json.dumps({"ok": True, "result": result}).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        writer.close()

    async def answer(self, method: str, given: Json) -> Any:
        if method == "getupdates":
            found = [await self.updates.get()]
            return found + [self.updates.get_nowait() for _ in range(min(99, self.updates.qsize()))]
        if method == "sendmessage":
            self.answers[given["chat_id"]].put_nowait(given["text"])
        return {"id": 1, "message_id": next(self.numbers)}


async def telegram(rig: Rig) -> Json:
    """From an update at a local Bot API to its answer there: in 1 chat, and in 200 at once."""
    bot, figures = BotApi(), dict[str, Any]()
    server = await asyncio.start_server(bot.serve, HOST, 0, backlog=1024)
    url = f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
    keys = {
        "bot_token": "1:bench",
        "base_url": url,
        "owners": list(range(1, 202)),
        "previews": False,
    }
    await api(rig, "PUT", "/config/channels/telegram", keys)
    await rig.batch(lambda _: rig.turn("201", via=bot.chat), 5)
    for chats, count in ((1, 50), (200, 600)):
        batch = await rig.batch(lambda n: rig.turn(str(n + 1), via=bot.chat), count, chats)
        figures |= {
            f"Telegram, {chats} chats, p50 ms": batch.total_ms(0.5),
            f"Telegram, {chats} chats, p95 ms": batch.total_ms(0.95),
            f"Telegram, {chats} chats, CPU ms": batch.cpu_ms,
            f"Telegram, {chats} chats, failed": batch.tally,
        }
    await api(rig, "DELETE", "/config/channels/telegram")
    server.close()
    return figures
