"""What a language server answers, in each of the protocol's shapes, as lines for the model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct

from paw.governance.verdict import Grant
from paw.sandbox.view import level_of
from paw.sandbox.warden.plan import HIDDEN
from paw.text import TRUNCATED
from paw.tools.coding.documents import Document, Position, Units, load, path_of
from paw.tools.search import around, relative
from paw.tools.tool import ToolError

SPOTS_MAX = 200
SEVERITIES = dict(enumerate(("error", "warning", "note", "hint"), 1))
KINDS = (
    *("file", "module", "namespace", "package", "class", "method", "property", "field"),
    *("constructor", "enum", "interface", "function", "variable", "constant", "string", "number"),
    *("boolean", "array", "object", "key", "null", "member", "struct", "event", "operator", "type"),
)


class Range(Struct, frozen=True):
    start: Position


class Location(Struct, frozen=True):
    uri: str
    range: Range = Range(Position(0, 0))


class Symbol(Struct, frozen=True, rename="camel"):
    """With a `location` in a flat list, or with a `selection_range` in a tree."""

    name: str
    kind: int
    location: Location | None = None
    container_name: str | None = None
    selection_range: Range = Range(Position(0, 0))
    children: "list[Symbol] | None" = None


class Diagnostic(Struct, frozen=True):
    range: Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class Report(Struct, frozen=True):
    items: list[Diagnostic] = []


class Markup(Struct, frozen=True):
    value: str


class Hover(Struct, frozen=True):
    contents: str | Markup | list[str | Markup]


class Spot(Struct, frozen=True, order=True):
    uri: str
    at: Position
    label: str = ""  # without one, the line itself is shown


def locations(result: Any) -> list[Spot]:
    found = msgspec.convert(result or [], Location | list[Location])
    return [Spot(x.uri, x.range.start) for x in (found if isinstance(found, list) else [found])]


def symbols(result: Any, uri: str) -> list[Spot]:
    def flat(level: Iterable[Symbol], outer: str | None) -> Iterator[Spot]:
        for symbol in level:
            name = ".".join(filter(None, (outer or symbol.container_name, symbol.name)))
            place = symbol.location or Location(uri, symbol.selection_range)
            kind = KINDS[symbol.kind - 1] if 0 < symbol.kind <= len(KINDS) else "symbol"
            yield Spot(place.uri, place.range.start, f"{kind} {name}")
            yield from flat(symbol.children or (), name)

    return list(flat(msgspec.convert(result or [], list[Symbol]), None))


def diagnostics(result: Any, uri: str) -> list[Spot]:
    def label(found: Diagnostic) -> str:
        code = f" [{found.code}]" if found.code else ""
        return f"{SEVERITIES.get(found.severity or 1, 'error')}{code}: {found.message}"

    return [Spot(uri, x.range.start, label(x)) for x in msgspec.convert(result or {}, Report).items]


def hover(result: Any) -> str:
    contents = msgspec.convert(result or {"contents": ""}, Hover).contents
    parts = contents if isinstance(contents, list) else [contents]
    return "\n\n".join(part if isinstance(part, str) else part.value for part in parts).strip()


def readable(uri: str, grant: Grant) -> Document | None:
    """A server can name any file, so paw reads only those that the server could read itself."""
    real = path_of(uri)
    if real is not None and level_of(real, grant.view) != HIDDEN and not grant.hides(real):
        with suppress(OSError, ToolError):
            return load(real)
    return None


def listed(spots: Sequence[Spot], units: Units, grant: Grant) -> str:
    lines: list[str] = []
    for uri, group in groupby(sorted(set(spots)), lambda spot: spot.uri):
        if (real := path_of(uri)) is not None and grant.hides(real):
            continue
        document, name = readable(uri, grant), relative(real or uri, grant.cwd)
        for spot in group:
            if len(lines) == SPOTS_MAX:
                return "\n".join([*lines, f"{TRUNCATED} Only the first {SPOTS_MAX} are shown."])
            character = document.character(spot.at, units) if document else spot.at.character + 1
            line = around(document.line(spot.at), character).strip() if document else ""
            lines.append(f"{name}:{spot.at.line + 1}:{character}: {spot.label or line}".rstrip())
    return "\n".join(lines)
