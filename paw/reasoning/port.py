"""What a turn and its agent ask of each other. Importing this does not import AgentScope."""

import importlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec import Struct

from paw.journal.records import Call, Replied, Returned
from paw.models.exchange import ToolSchema


class Brief(Struct, frozen=True):
    """All that an agent is built from."""

    name: str
    system: str
    question: str
    tools: tuple[ToolSchema, ...]
    middlewares: Sequence[object]


class Prompt(Struct, frozen=True):
    """The agent's part of a request. The chat's messages come from the journal."""

    system: str
    tools: tuple[ToolSchema, ...]
    hints: tuple[str, ...]  # what the agent or a middleware added since the last step
    may_call: bool


class World(Protocol):
    async def think(self, prompt: Prompt) -> Replied: ...

    async def act(self, calls: Sequence[Call]) -> Sequence[Returned]: ...


Reason = Callable[[World], Awaitable[None]]


def build(brief: Brief) -> Reason:
    """A new agent, as a function that runs it to its end."""
    from paw.reasoning.agent import Reasoner

    return Reasoner(brief).run


def preload() -> None:
    """Import AgentScope, which takes over a second."""
    importlib.import_module("paw.reasoning.agent")
