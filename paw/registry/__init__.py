"""The one place where features add their tools, hooks, commands, prompt parts and routes."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from paw.home.settings import Settings
from paw.journal.records import Call, Returned
from paw.registry.gates import Gate
from paw.registry.hooks import Flow, Hook, Phase, ordered
from paw.registry.routes import Route
from paw.registry.services import Service
from paw.registry.turn import Answer, Turn
from paw.tools.tool import Tool

T = TypeVar("T")

ToolMiddleware = Callable[[Turn, Call, Callable[[], Awaitable[Returned]]], Awaitable[Returned]]
"""Wraps the run of an allowed call. It cannot change the call, which has been judged."""


ToolSource = Callable[[Turn], Awaitable[Mapping[str, Tool[Any]]]]
"""Tools that come and go. It is asked before each step, and gives the same object until they do."""


class Command(Struct, frozen=True):
    name: str
    summary: str
    run: Callable[[Turn, str], Answer | Awaitable[Answer]]
    immediate: bool = False  # it waits neither for the running turn nor for anything else
    converses: bool = False  # its answer may be for the model, which then sees the message too


class PromptPart(Struct, frozen=True):
    """Adds to the system prompt. Its text must not change from one turn to the next unasked."""

    priority: int
    render: Callable[[Turn], str]


Gates = Callable[[Turn], Iterable[Gate]]


class Mode(Struct, frozen=True, kw_only=True):
    """Its hooks, prompt parts and gates count only while it is on. Its tools name it in `modes`."""

    name: str
    commands: tuple[Command, ...] = ()
    tools: tuple[Tool[Any], ...] = ()
    hooks: tuple[Hook, ...] = ()
    prompt_parts: tuple[PromptPart, ...] = ()
    gates: Gates | None = None  # in place of the default mode's. A chat is in one such mode at most
    always: Callable[[Settings], bool] = lambda _: False

    def bundled(self) -> "Feature":
        def gated(hook: Hook) -> Hook:
            async def run(turn: Turn) -> Flow | Answer | None:
                return await hook.run(turn) if self.name in turn.modes else None

            return replace(hook, run=run)

        def shown(part: PromptPart) -> PromptPart:
            return replace(
                part, render=lambda turn: part.render(turn) if self.name in turn.modes else ""
            )

        hooks, parts = tuple(map(gated, self.hooks)), tuple(map(shown, self.prompt_parts))
        return Feature(tools=self.tools, hooks=hooks, commands=self.commands, prompt_parts=parts)


class Feature(Struct, frozen=True, kw_only=True):
    tools: tuple[Tool[Any], ...] = ()
    tool_sources: tuple[ToolSource, ...] = ()
    hooks: tuple[Hook, ...] = ()
    commands: tuple[Command, ...] = ()
    prompt_parts: tuple[PromptPart, ...] = ()
    agent_middlewares: tuple[Callable[[Turn], object], ...] = ()  # make AgentScope middlewares
    tool_middlewares: tuple[ToolMiddleware, ...] = ()  # outermost first
    routes: tuple[Route, ...] = ()
    services: tuple[Service[Any], ...] = ()
    extensions: tuple[tuple[str, str, object], ...] = ()  # each a kind, a name and the thing itself
    modes: tuple[Mode, ...] = ()
    gates: tuple[Gates, ...] = ()  # for every mode
    configured_commands: tuple[Callable[[Settings], Iterable[Command]], ...] = ()


class Registry:
    """Built once, at start, which is when a clash of names or a cycle of hooks is refused."""

    def __init__(self, *features: Feature) -> None:
        self.modes = _by_name("mode", ((m.name, m) for f in features for m in f.modes))
        self.services = _by_name("service", ((s.name, s) for f in features for s in f.services))
        self._extensions = _by_name(
            "extension", ((f"{k}:{n}", x) for f in features for k, n, x in f.extensions)
        )
        self._gates = [make for feature in features for make in feature.gates]
        self._configured = [make for f in features for make in f.configured_commands]
        features += tuple(mode.bundled() for mode in self.modes.values())
        self.tools = _by_name("tool", ((t.name, t) for f in features for t in f.tools))
        self.tool_sources = [source for feature in features for source in feature.tool_sources]
        self.commands = _by_name("command", ((c.name, c) for f in features for c in f.commands))
        hooks = _by_name("hook", ((h.name, h) for f in features for h in f.hooks)).values()
        self.hooks = {phase: ordered([h for h in hooks if h.phase is phase]) for phase in Phase}
        parts = (part for feature in features for part in feature.prompt_parts)
        self.prompt_parts = sorted(parts, key=lambda part: part.priority)
        self.agent_middlewares = [m for f in features for m in f.agent_middlewares]
        self.tool_middlewares = [m for f in features for m in f.tool_middlewares]
        routes = ((f"{r.method} {r.path}", r) for f in features for r in f.routes)
        self.routes = list(_by_name("route", routes).values())

    def extensions(self, kind: str) -> dict[str, Any]:
        start = f"{kind}:"
        return {k[len(start) :]: x for k, x in self._extensions.items() if k.startswith(start)}

    def commands_of(self, settings: Settings) -> dict[str, Command]:
        return {c.name: c for make in self._configured for c in make(settings)} | self.commands

    def modes_of(self, turn: Turn) -> set[str]:
        return {
            n for n, mode in self.modes.items() if n in turn.states or mode.always(turn.settings)
        }

    def gates_of(self, turn: Turn) -> list[Gate]:
        """Those of the mode that the chat has entered, or else those of the default mode."""
        active = [mode for name, mode in self.modes.items() if name in turn.modes and mode.gates]
        scoped = sorted(active, key=lambda mode: mode.name not in turn.states)[:1]
        makers = (*self._gates, *(mode.gates for mode in scoped if mode.gates))
        return sorted((gate for make in makers for gate in make(turn)), key=lambda g: g.priority)

    def entering(self, turn: Turn, changes: Mapping[str, str | None]) -> dict[str, str | None]:
        """With the leaving of any other mode that has gates."""
        looping = {name for name, mode in self.modes.items() if mode.gates}
        enters = any(name in looping and state is not None for name, state in changes.items())
        return {**dict.fromkeys(looping & turn.states.keys() if enters else ()), **changes}

    def command_in(self, text: str, settings: Settings) -> tuple[Command, str] | None:
        """The command that a message calls, and its argument. `/etc/hosts` is only text."""
        if not (text := text.strip()).startswith("/"):
            return None
        name, *argument = text.split(maxsplit=1)
        command = self.commands_of(settings).get(name[1:].lower())
        return None if command is None else (command, "".join(argument))


def _by_name(kind: str, pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, item in pairs:
        if found.setdefault(name, item) is not item:
            raise ValueError(f"Two features add the {kind} {name}.")
    return found
