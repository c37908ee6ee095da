"""Drivers, as entries for the registry."""

import importlib
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

from actors import AskError
from paw.drivers import registrar
from paw.drivers.browser import session
from paw.drivers.line import Line
from paw.drivers.messages import SERVICE, Look, Offer
from paw.drivers.oauth import keyring
from paw.drivers.oauth.messages import SERVICE as KEYRING
from paw.drivers.port import Connection
from paw.errors import PawError
from paw.journal.records import OWNER
from paw.registry import Command, Feature
from paw.registry.services import Service
from paw.registry.turn import Answer, Turn
from paw.tools.tool import Tool

NO_TOOLS: Mapping[str, Tool[Any]] = {}


async def tools(turn: Turn) -> Mapping[str, Tool[Any]]:
    try:
        found: Mapping[str, Tool[Any]] = await turn.services[SERVICE].ask(
            Offer, turn.settings, within=60
        )
    except (AskError, PawError) as error:
        turn.warnings.append(f"The tools of MCP servers are missing: {error}")
        return NO_TOOLS
    return found


async def show(turn: Turn, _: str) -> Answer:
    if turn.audience != OWNER:
        return Answer("Only the owner can see that.")
    lines = [
        f"- {each.name}: {each.state.replace('_', ' ')}, {len(each.tools or ())} tools. "
        f"{each.error}".strip()
        for each in (await turn.services[SERVICE].ask(Look, within=60)).values()
    ]
    return Answer("\n".join(lines) or "There is no MCP server. `paw mcp add` adds one.")


async def connect_mcp(line: Line) -> AbstractAsyncContextManager[Connection]:
    """It is loaded when first needed, and in a thread, so that no stream waits for that."""
    await trio.to_thread.run_sync(importlib.import_module, "paw.drivers.mcp.connection")
    from paw.drivers.mcp.connection import connect

    return connect(line)


async def connect_browser(line: Line) -> AbstractAsyncContextManager[Connection]:
    return session.connect(line, connect_mcp)


FEATURE = Feature(
    tool_sources=(tools,),
    commands=(Command("mcp", "show how the MCP servers stand", show),),
    extensions=(("driver", "mcp", connect_mcp), ("driver", "browser", connect_browser)),
    services=(Service(KEYRING, keyring.make), Service(SERVICE, registrar.make)),
)
