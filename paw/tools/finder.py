"""Tools that are only named in the prompt, and are described when the model asks."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from paw import words
from paw.home.settings import Settings
from paw.models.exchange import ToolSchema
from paw.text import tokens_in
from paw.tools.tool import Arguments, Scope, Tool, ToolError, tool

SMALL_WINDOW = 12_000  # below this, only the essential tools are described unasked
NAMES_CHARS_MAX = 1500
FOUND_MAX = 5


class Find(Arguments, frozen=True):
    """Get the parameters of more tools, by name or by what they do. There are:"""

    query: Annotated[str, Meta(max_length=1000)]


class CallOther(Arguments, frozen=True):
    """Call a tool that find_tools has described."""

    name: str
    arguments: dict[str, Any] = {}  # noqa: RUF012


@tool(Find, effects=lambda _: [], rank="essential")
async def find_tools(call: Find, scope: Scope) -> str:
    tools, stem = scope.caller.tools, words.stemmer().stemWords
    named = [name for name in call.query.replace(",", " ").split() if name in tools]
    wanted = set(stem(words.keywords(call.query)))

    def score(name: str) -> int:
        about = tools[name].schema["function"]["description"][:1000]
        return 3 * len(wanted.intersection(stem(words.words(name)))) + len(
            wanted.intersection(stem(words.words(about)))
        )

    ranked = named or [
        name for points, name in sorted((-score(name), name) for name in tools) if points
    ]
    lines, room = list[str](), scope.room - 100
    for name in ranked[:FOUND_MAX]:
        text = msgspec.json.encode(tools[name].schema["function"]).decode()
        if (room := room - tokens_in(text)) < 0 and lines:
            break
        lines.append(text)
    if rest := ranked[len(lines) :][:60] or ([] if lines else list(tools)[:400]):
        lines.append(f"{'Also' if lines else 'Nothing matches. There are'}: {', '.join(rest)}")
    return "\n".join(lines)


@tool(CallOther, effects=lambda _: [], rank="essential")
async def call_tool(call: CallOther, scope: Scope) -> str:
    """A sound call never gets here: the turn takes it for a call of the tool that it names."""
    raise ToolError("call_tool needs the name of another tool, and its arguments as an object.")


def offer(
    tools: Mapping[str, Tool[Any]], settings: Settings, window: int
) -> tuple[ToolSchema, ...]:
    """The schemas for a request. Any tool can be called, described or not."""
    ranks = ("essential",) if window < SMALL_WINDOW else ("essential", "usual")
    pinned, own = settings.agent.pinned_tools, (find_tools.name, call_tool.name)
    if not all(name in tools for name in own):
        return tuple(
            each.declared for name, each in tools.items() if name not in own and each.declared
        )
    others = {name: each for name, each in tools.items() if name not in own}
    wanted = (each for each in others.values() if each.rank in ranks or each.key in pinned)
    described = {each.name: each.declared for each in wanted if each.declared}
    schemas, rest = described.values(), [name for name in others if name not in described]
    if not rest:
        return tuple(schemas)
    finder = find_tools.schema["function"]
    finder = finder | {
        "description": f"{finder['description']} {_named(rest, min(NAMES_CHARS_MAX, window // 8))}"
    }
    return (*schemas, {"type": "function", "function": finder}, call_tool.schema)


def _named(names: Sequence[str], room: int) -> str:
    """Those of one server are named together, and only counted if there are many."""
    groups: dict[str, list[str]] = {}
    for name in names:
        server, _, own = name.partition("__")
        groups.setdefault(server if own else "", []).append(own or name)
    own_names = groups.pop("", [])
    for most in (1000, 8, 3, 0):
        of_servers = (
            f"{server}__{{{', '.join(group)}}}"
            if len(group) <= most
            else f"{server}__* ({', '.join([str(len(group)) + ' tools', *group[:most]])})"
            for server, group in groups.items()
        )
        if len(text := ", ".join([*own_names, *of_servers])) <= room:
            break
    return text
