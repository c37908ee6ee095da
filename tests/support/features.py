"""A feature whose tools take time and count their runs."""

from contextlib import nullcontext

import trio

from paw.drivers.port import Capability, Down, Result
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


def drivers_in_memory(runs, connections):
    """The protocol `memory`, whose one tool does what `change` does. Set an event to drop one."""

    class Connection:
        def __init__(self):
            connections.append(dropped := trio.Event())
            self.dropped = dropped

        async def capabilities(self):
            await trio.sleep(0.2)
            return [Capability("change", "", {})]

        async def call(self, capability, arguments, attendant):
            runs.append(arguments["name"])
            await trio.sleep(2)
            return Result("changed")

        async def changed(self):
            await self.dropped.wait()
            raise Down("dropped")

    async def connect(line):
        return nullcontext(Connection())

    return Feature(extensions=(("driver", "memory", connect),))
