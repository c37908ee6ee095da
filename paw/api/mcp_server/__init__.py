"""paw as an MCP server. Its code is loaded by the first request, in a thread."""

import importlib
from typing import Any

import trio
from quart import Response

from paw.api.call import Call, Routes

routes = Routes()


@routes.add("POST", "/mcp")
async def serve_mcp(call: Call, body: dict[str, Any]) -> Response:
    """One JSON-RPC message of the Model Context Protocol, on its streamable HTTP transport."""
    protocol = await trio.to_thread.run_sync(importlib.import_module, f"{__name__}.protocol")
    response: Response = await protocol.respond(call, body)
    return response
