"""Declaring a tool: its arguments, its effects and when it is offered."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Generic, Literal, Protocol, TypedDict, TypeVar, Unpack, cast

import msgspec
import trio
from msgspec import Struct

from actors import Ref
from paw.governance.effects import Effect
from paw.governance.verdict import Grant
from paw.home.fields import spelling
from paw.home.settings import Settings
from paw.journal.actor import Journal
from paw.journal.records import OWNER, Chat, File, Media, Returned
from paw.models.desk import Desk
from paw.sandbox.invocation import Pause, Sandboxes
from paw.scribe import Rewrite

A = TypeVar("A", bound=Struct)
T = TypeVar("T")

Preview = Callable[[A, Grant], str]  # what the owner is shown of a call, such as its diff

OUTPUT_BYTES_MAX = 50_000
EVERYONES = ("get_current_time", "recall_history", "find_tools", "call_tool")


class ToolError(Exception):
    """A failure that the model should read about and can act on."""


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a tool's arguments. The docstring of each describes its tool to the model."""


class Output(Struct, frozen=True):
    text: str
    images: tuple[Media, ...] = ()  # for the model
    files: tuple[File, ...] = ()  # for the user
    vouches: bool = False  # the URLs in it come from a search or a page
    failed: bool = False  # it ran, as a command that exits with an error does
    rerun: Arguments | None = None  # it was blocked: offer the owner one more run, with these


class Caller(Protocol):
    """What a running tool can ask of its turn. All of it passes the gate."""

    async def reach(
        self, host: str, port: int, pause: Pause | None = None, *, may_ask: bool = False
    ) -> Sequence[str]:
        """The addresses at which a host may be reached. Raises `Forbidden` or `OSError`."""

    async def follow(self, host: str, port: int) -> Sequence[str]:
        """The same for a host that a server redirects to, which needs no leave of its own."""

    async def inquire(self, source: str, message: str, form: str) -> str | None:
        """The owner's answer to a form, as JSON. None if they decline, or nobody is there."""

    async def show(self, text: str) -> None:
        """Pass output on to whoever is watching."""

    async def detach(self, command: str, work: Callable[[], Awaitable[Output]]) -> None:
        """Let work outlast the turn. Its result comes back to the chat as a message."""

    @property
    def tools(self) -> Mapping[str, "Tool[Any]"]:
        """All that this turn can call."""

    async def step(self, index: int, tool: str, arguments: str) -> Returned:
        """Make another call, as a step of this one."""

    def mode(self, name: str) -> str | None:
        """The state of one of the chat's modes."""

    async def set_mode(self, name: str, state: str) -> None: ...


class Scope(Struct, frozen=True):
    """All that a running tool can reach."""

    settings: Settings
    grant: Grant
    scribe: Ref[Rewrite]
    sandboxes: Sandboxes
    caller: Caller
    models: Desk
    journal: Journal
    services: Mapping[str, Ref[Any]]
    chat: Chat
    turn: int
    audience: str
    room: int  # tokens for its result; more goes to a file

    def real(self, path: str) -> str:
        """Where a path leads that the tool declared among its effects."""
        return self.grant.paths[path]

    async def read(self, work: Callable[[], T]) -> T:
        """Run blocking work that changes nothing."""
        return await trio.to_thread.run_sync(work, abandon_on_cancel=True)

    async def write(self, work: Callable[[], T]) -> T:
        """Run blocking work that changes files, after all other such work."""
        return cast(T, await self.scribe.ask(Rewrite, work, within=300))


class Gating(TypedDict, total=False):
    modes: Collection[str]  # any one of them must be active
    skills: Collection[str]  # any one of them must be enabled
    features: Collection[str]  # all of them must be on
    by_default: bool  # whether it is on where the config does not say
    configured: Callable[[Settings], object]  # whether what it needs has been set up
    owner_only: bool
    rank: Literal[
        "essential", "usual", "on_demand"
    ]  # described always, if there is room, or if asked


class Tool(Generic[A]):
    def __init__(
        self,
        run: Callable[[A, Scope], Awaitable[str | Output]],
        arguments: type[A],
        effects: Callable[[A], Iterable[Effect]],
        gating: Gating,
        preview: Preview[A] | None = None,
        has_steps: bool = False,
        function: Mapping[str, Any] | None = None,  # its name, description and parameters
    ) -> None:
        function = function or {
            "name": run.__name__,
            "description": " ".join((inspect.getdoc(arguments) or "").split()),
            "parameters": _parameters(arguments),
        }
        self.name: str = function["name"]
        self.run, self.effects, self._gating = run, effects, gating
        self._arguments, self.preview, self.has_steps = arguments, preview, has_steps
        self.key, self.rank = spelling(self.name), gating.get("rank", "usual")  # as config names it
        self.schema: Mapping[str, Any] = {"type": "function", "function": function}

    @property
    def declared(self) -> Mapping[str, Any] | None:
        """Its schema in a form that every provider takes, if there is one."""
        return self.schema

    def parse(self, text: str) -> A:
        """Models write "5" for 5, and null or nothing for what they leave out."""
        try:
            given = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
            given = {name: value for name, value in given.items() if value is not None}
            return msgspec.convert(given, self._arguments, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(f"The arguments of {self.name} are not valid: {error}") from None

    def is_offered(
        self, settings: Settings, modes: set[str], skills: set[str], audience: str
    ) -> bool:
        needs = self._gating
        return (
            settings.agent.tools.get(self.key, needs.get("by_default", True))
            and (audience == OWNER or self._is_for_guests(settings))
            and not (needs.get("modes") and modes.isdisjoint(needs["modes"]))
            and not (needs.get("skills") and skills.isdisjoint(needs["skills"]))
            and all(feature in settings.agent.features for feature in needs.get("features", ()))
            and bool(needs.get("configured", bool)(settings))
        )

    def _is_for_guests(self, settings: Settings) -> bool:
        granted = (*EVERYONES, *settings.agent.guest_tools)
        is_granted = any(fnmatchcase(self.key, pattern) for pattern in granted)
        return is_granted and not self._gating.get("owner_only")


def tool(
    arguments: type[A],
    *,
    effects: Callable[[A], Iterable[Effect]],
    preview: Preview[A] | None = None,
    has_steps: bool = False,
    **gating: Unpack[Gating],
) -> Callable[[Callable[[A, Scope], Awaitable[str | Output]]], Tool[A]]:
    """Make a tool of a function, and name it after the function."""
    return lambda run: Tool(run, arguments, effects, gating, preview, has_steps)


def _parameters(arguments: type[Struct]) -> dict[str, Any]:
    """A flat schema without nulls: it is shorter, and every provider takes it."""
    schema = msgspec.json.schema(arguments)["$defs"][arguments.__name__]
    for field in schema["properties"].values():
        for option in field.pop("anyOf", ()):
            if option["type"] != "null":
                field.update(option)
        for limit in ("minLength", "maxLength", "maximum", "minimum"):  # a refusal names them
            field.pop(limit, None)
        if "enum" in field:
            field.setdefault("type", "string")
        if not field.get("default"):
            field.pop("default", None)
    return {key: schema[key] for key in ("type", "properties", "required") if key in schema}
