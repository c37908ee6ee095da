"""The one place where features add their tools, hooks, commands, prompt parts and routes."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct

from paw.journal.records import Call, Returned
from paw.registry.hooks import Hook, Phase, ordered
from paw.registry.routes import Route
from paw.registry.turn import Answer, Turn
from paw.tools.tool import Tool

T = TypeVar("T")

ToolMiddleware = Callable[[Turn, Call, Callable[[], Awaitable[Returned]]], Awaitable[Returned]]
"""Wraps the run of an allowed call. It cannot change the call, which has been judged."""


class Command(Struct, frozen=True):
    name: str
    summary: str
    run: Callable[[Turn, str], Answer]
    immediate: bool = False  # it does not wait for the running turn, and passes no hook


class PromptPart(Struct, frozen=True):
    """Adds to the system prompt. Its text must not change from one turn to the next unasked."""

    priority: int
    render: Callable[[Turn], str]


class Feature(Struct, frozen=True, kw_only=True):
    tools: tuple[Tool[Any], ...] = ()
    hooks: tuple[Hook, ...] = ()
    commands: tuple[Command, ...] = ()
    prompt_parts: tuple[PromptPart, ...] = ()
    agent_middlewares: tuple[Callable[[Turn], object], ...] = ()  # make AgentScope middlewares
    tool_middlewares: tuple[ToolMiddleware, ...] = ()  # outermost first
    routes: tuple[Route, ...] = ()


class Registry:
    """Built once, at start, which is when a clash of names or a cycle of hooks is refused."""

    def __init__(self, *features: Feature) -> None:
        self.tools = _by_name("tool", ((t.name, t) for f in features for t in f.tools))
        self.commands = _by_name("command", ((c.name, c) for f in features for c in f.commands))
        hooks = _by_name("hook", ((h.name, h) for f in features for h in f.hooks)).values()
        self.hooks = {phase: ordered([h for h in hooks if h.phase is phase]) for phase in Phase}
        parts = (part for feature in features for part in feature.prompt_parts)
        self.prompt_parts = sorted(parts, key=lambda part: part.priority)
        self.agent_middlewares = [m for f in features for m in f.agent_middlewares]
        self.tool_middlewares = [m for f in features for m in f.tool_middlewares]
        routes = ((f"{r.method} {r.path}", r) for f in features for r in f.routes)
        self.routes = list(_by_name("route", routes).values())

    def command_in(self, text: str) -> tuple[Command, str] | None:
        """The command that a message calls, and its argument. `/etc/hosts` is only text."""
        if not (text := text.strip()).startswith("/"):
            return None
        name, *argument = text.split(maxsplit=1)
        command = self.commands.get(name[1:].lower())
        return None if command is None else (command, "".join(argument))


def _by_name(kind: str, pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, item in pairs:
        if found.setdefault(name, item) is not item:
            raise ValueError(f"Two features add the {kind} {name}.")
    return found
