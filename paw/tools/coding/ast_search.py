"""Finding code by its structure, with ast-grep."""

import os
from collections.abc import Callable
from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Struct

from paw.governance.effects import Inspects
from paw.home.settings import Settings
from paw.sandbox.piped import Program
from paw.text import TRUNCATED
from paw.tools.coding.reader import installed, reading, seconds_allowed
from paw.tools.search import around, relative
from paw.tools.tool import Arguments, Scope, ToolError, tool

PROGRAM = "ast-grep"
MATCH_BYTES_MAX = 16_000_000
MATCH_LINES_MAX = 5


class AstSearch(Arguments, frozen=True):
    """Find code by its syntax. In the pattern, $X stands for one node and $$$ for any number,
    as in `print($$$)` or `def $F($$$): $$$`.
    """

    pattern: Annotated[str, Meta(min_length=1, max_length=4000)]
    language: Annotated[str, Meta(min_length=1, max_length=30, description="python, ts, go...")]
    path: str = ""
    max_matches: Annotated[int, Meta(ge=1, le=1000)] = 200


class Point(Struct, frozen=True, order=True):
    line: int
    column: int


class Span(Struct, frozen=True, order=True):
    start: Point


class Match(Struct, frozen=True, order=True):
    file: str
    range: Span
    lines: str


def _effects(call: AstSearch) -> list[Inspects]:
    if "\0" in call.pattern + call.language:
        raise ToolError("The pattern and the language have no NUL.")
    return [Inspects(call.path or ".", PROGRAM)]


def _is_installed(settings: Settings) -> str | None:
    return installed(PROGRAM, settings.environment.get("PATH", os.defpath).split(":"))


@tool(AstSearch, effects=_effects, modes={"coding"}, configured=_is_installed)
async def ast_search(call: AstSearch, scope: Scope) -> str:
    box, top = await scope.sandboxes.confinement(), scope.real(call.path or ".")
    if (program := installed(PROGRAM, box.machine.path)) is None:
        raise ToolError(f"{PROGRAM} is not installed where a sandbox can see it.")
    await scope.read(lambda: os.stat(top))
    argv = [program, "run", f"--pattern={call.pattern}", f"--lang={call.language}", "--json=stream"]
    found: list[Match] = []
    cut, remark = "The search took too long, and was stopped.", ""
    # It starts at the root, so that no project's sgconfig.yml has a say.
    async with reading([*argv, "--globs=!node_modules", "--", top], "/", box, scope) as running:
        with trio.move_on_after(seconds_allowed(scope)):
            if not (cut := await _collect(running, found, call.max_matches, scope.grant.hides)):
                ended = await running.wait()
                if ended.why or ended.status > 1:  # 1 is for no match
                    raise ToolError(f"{PROGRAM} failed. {await running.last_words()}")
                remark = "\nThe pattern is not valid code." * ("ERROR node" in running.errors)
    shown = [line for match in sorted(found) for line in _shown(match, scope.grant.cwd)]
    return "\n".join([*shown, f"{TRUNCATED} {cut}"] if cut else shown) or f"No matches.{remark}"


async def _collect(
    program: Program, found: list[Match], most: int, hides: Callable[[str], bool]
) -> str:
    """Why it stopped early, if it did."""
    pending = bytearray()
    async for block in program.stdout:
        pending += block
        if len(pending) > MATCH_BYTES_MAX:
            return "A match is too large to read. Give a narrower pattern or path."
        if b"\n" not in block:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            try:
                match = msgspec.json.decode(line, type=Match)
            except msgspec.DecodeError as error:
                raise ToolError(f"{PROGRAM} printed something unexpected: {error}") from None
            if not hides(match.file):
                if len(found) == most:
                    return f"Only {most} of the matches are shown."
                found.append(Match(match.file, match.range, _excerpt(match)))
    return ""


def _excerpt(match: Match) -> str:
    first, *rest = match.lines.lstrip("\ufeff").replace("\r", "").split("\n", MATCH_LINES_MAX)
    kept = [around(line, 0) for line in rest[: MATCH_LINES_MAX - 1]]
    more = " …" * (len(rest) == MATCH_LINES_MAX)
    return "\n".join([around(first, match.range.start.column), *kept]) + more


def _shown(match: Match, cwd: str) -> list[str]:
    """As `grep_search` marks them: a colon for a match's first line, and a dash for the others."""
    path, first = relative(match.file, cwd), match.range.start.line + 1
    lines = enumerate(match.lines.split("\n"), first)
    return [f"{path}:{n}{':' if n == first else '-'} {line}" for n, line in lines]
