"""A feature whose tools take time and count their runs."""

import trio

from paw.governance.effects import Reads, Writes
from paw.registry import Feature
from paw.tools.tool import Arguments, tool


class Work(Arguments, frozen=True):
    """Take some time."""

    name: str
    seconds: float = 0


def slow_tools(runs):
    """`change` has a side effect and `look` has none. Each run adds its name to `runs`."""

    async def work(call):
        runs.append(call.name)
        await trio.sleep(call.seconds)
        return f"did {call.name}"

    @tool(Work, effects=lambda call: [Writes(call.name)])
    async def change(call, scope):
        return await work(call)

    @tool(Work, effects=lambda call: [Reads(call.name)])
    async def look(call, scope):
        return await work(call)

    return Feature(tools=(change, look))


def change(name, seconds=0):
    return ("change", {"name": name, "seconds": seconds})


def look(name, seconds=0):
    return ("look", {"name": name, "seconds": seconds})
