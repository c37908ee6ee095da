"""`paw mcp serve`: relays each line of standard input to the daemon's `/mcp`, and back."""

import json
import sys
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx2
import trio

from paw.cli.client import connect, refusal
from paw.errors import PawError

LAST_ANSWERS_S = 10  # once the input has ended
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
PARSE_ERROR, INTERNAL_ERROR = -32700, -32603

Message = dict[str, Any]


def run(agent: str | None) -> None:
    connect(agent)  # if the daemon cannot start, the app is told at once
    try:
        trio.run(Relay(agent).run)
    except* (BrokenPipeError, KeyboardInterrupt):
        pass  # the app has left


class Relay:
    def __init__(self, agent: str | None) -> None:
        self._agent, self._session = agent, uuid.uuid4().hex
        self._agreed: str | None = None  # the version, if there was a handshake
        self._open: dict[str, trio.CancelScope] = {}  # by the request's id
        limits = httpx2.Limits(max_connections=None)  # so that a cancellation never has to wait
        self._http = httpx2.AsyncClient(timeout=180, limits=limits, trust_env=False, verify=False)

    async def run(self) -> None:
        # Not sys.stdin, whose lock a blocked thread would hold against the interpreter's exit.
        lines = await trio.open_file(sys.stdin.fileno(), "rb", closefd=False)
        read = lines.wrapped.readline
        async with self._http, trio.open_nursery() as nursery:
            while line := await trio.to_thread.run_sync(read, abandon_on_cancel=True):
                if line.strip():
                    self._take(line, nursery)
            nursery.cancel_scope.relative_deadline = LAST_ANSWERS_S

    def _take(self, line: bytes, nursery: trio.Nursery) -> None:
        message: Any = None
        scope = trio.CancelScope()
        with suppress(ValueError, RecursionError):
            message = json.loads(line)
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                # Since 2026 hanging up is what cancels, and before that the notification.
                self._open.get(repr(request_id), trio.CancelScope()).cancel()
            case {"method": str(), "id": request_id}:
                self._open[repr(request_id)] = scope
            case dict():
                return  # no other notification matters, and paw asks nothing
            case _:
                _fail(None, PARSE_ERROR, "Each line must be one JSON-RPC message.")
                return
        nursery.start_soon(self._relay, line, message, scope)

    async def _relay(self, line: bytes, message: Message, scope: trio.CancelScope) -> None:
        with scope:
            try:
                await self._post(line, message)
            except (PawError, httpx2.TransportError) as error:
                why = "" if isinstance(error, PawError) else "The daemon did not answer. "
                if "id" in message:
                    _fail(message["id"], INTERNAL_ERROR, f"{why}{error}".strip())
        self._open.pop(repr(message.get("id")), None)

    async def _post(self, line: bytes, message: Message) -> None:
        daemon = await trio.to_thread.run_sync(connect, self._agent)  # it may have been restarted
        headers = httpx2.Headers(daemon.headers)
        headers.update(self._headers(message))
        url = f"{daemon.url}/mcp"
        async with self._http.stream("POST", url, content=line, headers=headers) as response:
            if response.headers.get("Content-Type", "").startswith("text/event-stream"):
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if event.data and self._pass_on(json.loads(event.data)):
                        return
                raise PawError("The daemon did not finish its answer.")
            if (body := await response.aread()).startswith(b'{"jsonrpc"'):
                self._pass_on(json.loads(body))
            elif response.is_error:
                raise refusal(response)

    def _headers(self, message: Message) -> dict[str, str]:
        headers = {
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        match message:
            case {"params": {"_meta": dict(meta)} as params} if VERSION_KEY in meta:
                routing = {
                    "MCP-Protocol-Version": meta[VERSION_KEY],
                    "Mcp-Method": message["method"],
                    "Mcp-Name": params.get("name"),
                }
            case _:
                routing = {"MCP-Protocol-Version": self._agreed, "Mcp-Session-Id": self._session}
        return headers | {k: quote(str(v), errors="replace") for k, v in routing.items() if v}

    def _pass_on(self, message: Message) -> bool:
        """Whether this ends its request."""
        self._agreed = message.get("result", {}).get("protocolVersion", self._agreed)
        _write(message)
        return "id" in message


def _fail(request_id: object, code: int, why: str) -> None:
    _write({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": why}})


def _write(message: Message) -> None:
    sys.stdout.write(f"{json.dumps(message)}\n")
    sys.stdout.flush()
