"""Code that runs at one of the eight phases of a turn."""

import enum
from collections.abc import Awaitable, Callable, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct

from paw.registry.turn import Answer, Turn


class Phase(enum.Enum):
    PRE_DISPATCH = enum.auto()
    POST_DISPATCH = enum.auto()  # the message was no command
    PRE_AGENT_BUILD = enum.auto()
    POST_AGENT_BUILD = enum.auto()
    PRE_EXECUTE = enum.auto()
    POST_RESPONSE = enum.auto()
    ON_ERROR = enum.auto()
    FINALLY = enum.auto()


class Flow(enum.Enum):
    CONTINUE = enum.auto()
    SKIP_AGENT = enum.auto()  # the other hooks still run


class Hook(Struct, frozen=True):
    """Returning an `Answer` short-circuits the turn: only FINALLY runs after it."""

    name: str
    phase: Phase
    run: Callable[[Turn], Awaitable[Flow | Answer | None]]
    before: tuple[str, ...] = ()  # hooks of the same phase; those that are absent do not matter
    after: tuple[str, ...] = ()


def ordered(hooks: Sequence[Hook]) -> list[Hook]:
    by_name = {hook.name: hook for hook in hooks}
    sorter = TopologicalSorter[str](dict.fromkeys(by_name, ()))
    for hook in hooks:
        sorter.add(hook.name, *(name for name in hook.after if name in by_name))
        for name in by_name.keys() & hook.before:
            sorter.add(name, hook.name)
    try:
        return [by_name[name] for name in sorter.static_order()]
    except CycleError as error:
        raise ValueError(f"Hooks form a cycle: {' -> '.join(error.args[1])}") from None
