"""The SDK refuses a whole message for one flaw in it, so flaws are taken out first."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx2
import mcp_types as types
from pydantic import TypeAdapter, ValidationError

from paw.drivers.port import MESSAGE_BYTES_MAX

TOO_LONG = f"It sent a message of more than {MESSAGE_BYTES_MAX >> 20} MiB."
UNREADABLE = "It answered with something that cannot be read"

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_ESCAPE = re.compile(rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(?P<lone>ud[89a-f]..))")


def unicode(data: bytes) -> bytes:
    """JavaScript that cuts a text in the middle of an emoji sends half of a surrogate pair."""
    if b"\\ud" in data or b"\\uD" in data:
        data = _ESCAPE.sub(lambda found: rb"\ufffd" if found["lone"] else found[0], data)
    return data if data.isascii() else data.decode(errors="replace").encode()


def message(line: bytes) -> types.JSONRPCMessage | None:
    """None for a banner or a log. A response that cannot be read still ends its request."""
    with suppress(ValidationError):
        return types.jsonrpc_message_adapter.validate_json(line := unicode(line), by_name=False)
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"id": int() | str() as request, **rest} if rest.keys() & {"result", "error"}:
                # Whole or not at all, since a part of a secret would not be masked.
                why = f"{UNREADABLE}: {line.decode()}" if len(line) < 500 else f"{UNREADABLE}."
                error = types.ErrorData(code=types.PARSE_ERROR, message=why)
                return types.JSONRPCError(jsonrpc="2.0", id=request, error=error)
    return None


async def body(response: httpx2.Response) -> None:
    """A hook for responses."""
    response.stream = _Body(response)
    response.headers.pop("content-encoding", None)


class _Body(httpx2.AsyncByteStream):
    """Passed on in whole lines. The SDK bounds an event, and no other body."""

    def __init__(self, response: httpx2.Response) -> None:
        self._own = httpx2.Response(200, headers=response.headers.copy(), stream=response.stream)
        self._has_events = "event-stream" in response.headers.get("content-type", "").lower()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pending = bytearray()
        async for block in self._own.aiter_bytes():
            pending += block
            if len(pending) > MESSAGE_BYTES_MAX:
                raise httpx2.ReadError(TOO_LONG)
            if self._has_events and (end := max(map(block.rfind, b"\r\n")) + 1):
                yield unicode(bytes(pending[: len(pending) - len(block) + end]))
                pending = bytearray(block[end:])
        yield unicode(bytes(pending))

    async def aclose(self) -> None:
        await self._own.aclose()


async def result(request: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> Any:
    """A middleware."""
    found = await call_next(request)
    if request.method == "tools/list" and isinstance(tools := found.get("tools"), list):
        named = (t for t in tools if isinstance(t, dict) and isinstance(t.get("name"), str))
        return found | {"tools": [_tool(each) for each in named]}
    if request.method == "tools/call" and found.get("resultType", "complete") == "complete":
        blocks = found.get("content") or []
        return found | {"content": [*map(_block, blocks if isinstance(blocks, list) else [blocks])]}
    return found


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    schema = tool["inputSchema"] if isinstance(tool.get("inputSchema"), dict) else {}
    kinds = {"properties": dict, "required": list}
    schema = {k: v for k, v in schema.items() if isinstance(v, kinds.get(k, object))}
    texts = {k: tool[k] for k in ("name", "title", "description") if isinstance(tool.get(k), str)}
    return texts | {"inputSchema": schema | {"type": "object"}}


def _block(block: object) -> object:
    """One of a kind that is not known is given as its JSON."""
    if isinstance(block, dict) and "type" in block:
        with suppress(ValidationError):
            _BLOCK.validate_python(block, by_name=False)
            return block
    text = block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)
    return {"type": "text", "text": text}
