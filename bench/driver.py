"""What paw's driver adds to a call of the bare MCP SDK, on the same stdio server."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import trio
from mcp import Client, StdioServerParameters

from bench.faults import mcp_server
from bench.model import Json
from paw.daemon import daemon
from paw.drivers.messages import SERVICE, Offer
from paw.features import BUILT_IN
from paw.home.layout import Home
from paw.registry import Registry
from supervisors import supervised

CALLS = 1000
ARGUMENTS = {"seconds": 0, "proof": "p"}


async def timed(call: Callable[[], Awaitable[str]]) -> float:
    began = time.perf_counter()
    assert await call() == "PROOF p"
    return 1000 * (time.perf_counter() - began)


async def compare(home: Home) -> Json:
    command, arguments = sys.executable, [mcp_server.__file__, "/dev/null"]
    cards = {"drivers": {"probe": {"command": command, "args": arguments}}}
    home.agent("default").config.write_text(json.dumps(cards))
    tree, paw = daemon(home, {"PATH": "/usr/bin:/bin"}, Registry(*BUILT_IN), None)
    bare = Client(StdioServerParameters(command=command, args=arguments))
    async with supervised(tree), bare:
        chats = await paw.chats(None)
        registrar = chats.service(SERVICE)
        tool = (await registrar.ask(Offer, chats.settings, within=60))["probe__wait"]
        scope: Any = SimpleNamespace(
            services={SERVICE: registrar}, chat=SimpleNamespace(id="", channel=""), audience="owner"
        )

        async def through_paw() -> str:
            return str((await tool.run(tool.parse(json.dumps(ARGUMENTS)), scope)).text)

        async def directly() -> str:
            return str(getattr((await bare.call_tool("wait", ARGUMENTS)).content[0], "text", ""))

        pairs = [(await timed(through_paw), await timed(directly)) for _ in range(CALLS)]
    own, theirs = map(statistics.median, zip(*pairs, strict=True))
    return {
        "MCP call, ms": own,
        "bare SDK call, ms": theirs,
        "MCP call over the SDK, ms": own - theirs,
    }


def measure() -> Json:
    with tempfile.TemporaryDirectory() as folder:
        (home := Home(Path(folder))).prepare()
        return trio.run(compare, home)
