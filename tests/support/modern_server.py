"""The SDK's own server, which speaks the 2026 protocol.

modern_server.py FOLDER [PORT]
"""

import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve
from pydantic import BaseModel

server = MCPServer("modern", log_level="ERROR")


def log(text):
    with Path(sys.argv[1], "log").open("a") as file:
        file.write(f"{text}\n")


class Trip(BaseModel):
    city: str
    days: int = 3


def where():
    return Elicit("Where to?", Trip)


@server.tool()
def plan(trip: Annotated[Trip, Resolve(where)], ctx: Context) -> str:
    return f"{trip.city} {trip.days} {ctx.request_context.protocol_version}"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()
    return "done"


@server.tool()
async def wait() -> str:
    log("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        log("cancelled")


log(f"start {os.getpid()}")
if sys.argv[2:]:
    server.run("streamable-http", port=int(sys.argv[2]))
else:
    server.run()
