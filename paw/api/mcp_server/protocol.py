"""Answers each request with a server of the SDK's that lives only as long as the request."""

import hashlib
import itertools
import logging
import uuid
from functools import partial
from typing import Any

import mcp_types as types
import msgspec
import trio
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from paw import __version__
from paw.api.app import explain
from paw.api.call import Call, Delegated
from paw.api.mcp_server import tools
from paw.drivers.port import CHANNEL_KEY

SESSION = "Mcp-Session-Id"

logging.getLogger("mcp.server").setLevel(logging.WARNING)  # it logs three lines for each request


async def respond(call: Call, message: dict[str, Any]) -> Delegated:
    """Before 2026, a client cancels by a request's id, and only its session makes that unique.

    So it is given a session id, which stands for nothing and is never checked.
    """
    response = Delegated(partial(_exchange, call, msgspec.json.encode(message)))
    match message:
        case {"method": "initialize"}:
            response.headers[SESSION] = uuid.uuid4().hex
        case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
            await tools.cancel(call, _message_id(call, request_id))
    return response


def _message_id(call: Call, request_id: object) -> str:
    session = call.request.headers.get(SESSION) or uuid.uuid4().hex
    return hashlib.sha256(ascii((session, request_id)).encode()).hexdigest()[:32]


async def _exchange(call: Call, body: bytes, send: Any) -> None:
    unread = [{"type": "http.request", "body": body}]

    async def receive() -> dict[str, Any]:
        if not unread:
            await trio.sleep_forever()  # Quart cancels this when the client leaves
        return unread.pop()

    server = Server(
        "paw", version=__version__, on_list_tools=_list_tools, on_call_tool=partial(_call, call)
    )
    size = max(len(body), call.request.content_length or 0)  # paw's own limit has been applied
    manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=size)
    async with manager.run():
        await manager.handle_request(dict(call.request.scope), receive, send)


async def _list_tools(_context: object, _params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[*itertools.starmap(_described, tools.OFFERS.items())])


def _described(name: str, offer: tools.Offer) -> types.Tool:
    takes = _schema(offer.takes)
    return types.Tool(
        name=name,
        description=" ".join(takes.pop("description").split()),
        input_schema=takes,
        output_schema=_schema(offer.gives),
        annotations=types.ToolAnnotations(read_only_hint=offer.read_only),
    )


def _schema(kind: type) -> dict[str, Any]:
    """With the object itself at the root, as MCP demands."""
    parts = msgspec.json.schema(kind)["$defs"]
    root: dict[str, Any] = parts.pop(kind.__name__)
    return root | ({"$defs": parts} if parts else {})


async def _call(
    call: Call, context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    if (offer := tools.OFFERS.get(params.name)) is None:
        raise MCPError(types.INVALID_PARAMS, f"The tools are {', '.join(tools.OFFERS)}.")
    mask, count = await call.paw.mask(), itertools.count(1)
    caller = tools.Caller(
        call,
        _message_id(call, context.request_id),
        context.protocol_version in MODERN_PROTOCOL_VERSIONS,
        (context.meta or {}).get(CHANNEL_KEY),
        lambda text: context.session.report_progress(next(count), None, mask(text)),
    )
    given = {key: value for key, value in (params.arguments or {}).items() if value is not None}
    try:
        result = await offer.run(caller, msgspec.convert(given, offer.takes, strict=False))
    except msgspec.ValidationError as error:
        return _failure(mask(f"The arguments are not valid: {error}"))
    except Exception as error:
        return _failure(mask(explain(error)[1]))
    data = mask.json(msgspec.json.encode(result))
    return types.CallToolResult(
        content=[types.TextContent(text=data.decode())],
        structured_content=msgspec.json.decode(data),
    )


def _failure(reason: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=reason)], is_error=True)
