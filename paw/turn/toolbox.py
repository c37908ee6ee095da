"""The tools that one turn can call."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from paw.registry import Registry
from paw.registry.turn import Turn
from paw.tools.tool import Tool


class Toolbox:
    def __init__(self, turn: Turn, registry: Registry) -> None:
        self._turn, self._registry = turn, registry
        self._added: Sequence[Mapping[str, Tool[Any]]] | None = None
        self.tools: Mapping[str, Tool[Any]] = {}

    async def refresh(self) -> None:
        turn, added = self._turn, [await each(self._turn) for each in self._registry.tool_sources]
        if self._added is not None and all(map(operator.is_, added, self._added)):
            return
        self._added = added
        self.tools = {
            name: tool
            for tools in (self._registry.tools, *added)
            for name, tool in tools.items()
            if tool.is_offered(turn.settings, turn.modes, turn.skills, turn.audience)
        }
