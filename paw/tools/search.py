"""Finding files by name and by content. Links are never followed."""

import os
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Annotated

import regex
from msgspec import Meta
from wcmatch import glob

from paw.governance.effects import Reads
from paw.governance.paths import file_in, folder_at
from paw.tools.tool import TRUNCATED, Arguments, Scope, ToolError, tool

MATCHES_MAX = 200
PATHS_MAX = 500
FILE_BYTES_MAX = 2_000_000
LINE_CHARS_MAX = 400
SECONDS_MAX = 30
SKIPPED = frozenset({".git", "node_modules", ".venv", "__pycache__"})  # unless asked for by name

Pattern = Annotated[str, Meta(min_length=1, max_length=1000)]


class Grep(Arguments, frozen=True):
    """Find the lines that match a pattern, in a file or in all text files under a folder."""

    pattern: Pattern
    path: str | None = None
    is_regex: bool = False
    case_sensitive: bool = True
    context_lines: Annotated[int, Meta(ge=0, le=20)] = 0
    include_pattern: Annotated[str, Meta(description="Only files like this: *.md")] | None = None
    show_file: bool = True


class Glob(Arguments, frozen=True):
    """List the files and folders that match a glob: * lists a folder, **/*.md searches below."""

    pattern: Pattern
    path: str | None = None


@tool(Grep, effects=lambda call: [Reads(call.path or ".")])
async def grep_search(call: Grep, scope: Scope) -> str:
    return await scope.read(lambda: _grep(call, scope.real(call.path or "."), scope.grant.root))


@tool(Glob, effects=lambda call: [Reads(call.path or ".")])
async def glob_search(call: Glob, scope: Scope) -> str:
    return await scope.read(lambda: _glob(call, scope.real(call.path or "."), scope.grant.root))


def _glob(call: Glob, top: str, root: str) -> str:
    pattern = call.pattern.removeprefix(top + "/").removeprefix("./")
    if pattern.startswith(("/", "~/", "../")):
        raise ToolError("The pattern must be relative. Give the folder as `path`.")
    matches, found = _matcher(pattern, 0), list[str]()
    depth = None if "**" in pattern else pattern.count("/")
    with closing(_walk(top, pattern, depth, time.monotonic() + SECONDS_MAX)) as entries:
        try:
            for _, below, _ in entries:
                if not matches(below):
                    continue
                if len(found) == PATHS_MAX:
                    return _cut(found, f"Only the first {PATHS_MAX} are listed.")
                found.append(_shown(top, below, root))
        except TimeoutError:
            return _cut(found, f"The search was stopped after {SECONDS_MAX} s.")
    return "\n".join(found) or "Nothing matches."


def _grep(call: Grep, top: str, root: str) -> str:
    source = call.pattern if call.is_regex else regex.escape(call.pattern)
    try:
        pattern = regex.compile(source, regex.MULTILINE | (0 if call.case_sensitive else regex.I))
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}") from None
    included = _matcher(call.include_pattern or "**", glob.MATCHBASE)
    deadline, shown, room, large = time.monotonic() + SECONDS_MAX, list[str](), MATCHES_MAX, 0
    with closing(_walk(top, call.include_pattern or "", None, deadline)) as entries:
        try:
            for folder, below, name in entries:
                if below.endswith("/") or not included(below or name):
                    continue
                if (text := _text(folder, name)) is None:
                    large += 1
                    continue
                numbers = _matching_lines(pattern, text, room + 1, deadline)
                label = f"{_shown(top, below, root)}:" if call.show_file else ""
                shown += _excerpt(label, text, numbers[:room], call.context_lines)
                if (room := room - len(numbers)) < 0:
                    return _cut(shown, f"Only the first {MATCHES_MAX} matches are shown.")
        except TimeoutError:
            return _cut(shown, f"The search was stopped after {SECONDS_MAX} s.")
    note = [f"Files over {FILE_BYTES_MAX:,} bytes were not searched: {large}."] if large else []
    return "\n".join([*(shown or ["No matches."]), *note])


def _matching_lines(
    pattern: regex.Pattern[str], text: str, most: int, deadline: float
) -> list[int]:
    numbers: list[int] = []
    position = number = 0
    while len(numbers) < most and position < len(text):
        left = max(0.001, deadline - time.monotonic())
        if not (found := pattern.search(text, position, concurrent=True, timeout=left)):
            break
        number += text.count("\n", position, found.start())
        numbers.append(number)
        position, number = text.find("\n", found.start()) + 1 or len(text), number + 1
    return numbers


def _excerpt(label: str, text: str, numbers: list[int], context: int) -> list[str]:
    lines = text.removesuffix("\n").split("\n") if numbers else []
    near = {n + step for n in numbers for step in range(-context, context + 1)}
    return [
        f"{label}{n + 1}{':' if n in numbers else '-'} {_shortened(lines[n])}"
        for n in sorted(near)
        if 0 <= n < len(lines)
    ]


def _shortened(line: str) -> str:
    return line if len(line) <= LINE_CHARS_MAX else line[:LINE_CHARS_MAX] + "…"


def _text(folder: int, name: str) -> str | None:
    """None if the file is too large, and empty if it is not readable text."""
    try:
        with file_in(folder, name) as file:
            if b"\0" in (head := file.read(8192)):
                return ""
            if os.fstat(file.fileno()).st_size > FILE_BYTES_MAX:
                return None
            return (head + file.read()).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    except OSError:
        return ""


def _walk(
    top: str, asked_for: str, depth: int | None, deadline: float
) -> Generator[tuple[int, str, str], None, None]:
    """Each entry as its folder, its path below `top` (a folder's ends in /) and its name."""
    parent, last = os.path.split(top)
    if os.path.isfile(top):
        with folder_at(parent) as folder:
            yield folder, "", last
        return
    with folder_at(top) as start:
        for path, folders, files, folder in os.fwalk(dir_fd=start):
            prefix = f"{path}/"[2:]
            for name in sorted([*files, *(f"{name}/" for name in folders)]):
                if time.monotonic() > deadline:
                    raise TimeoutError
                yield folder, prefix + name, name
            deeper = depth is None or prefix.count("/") < depth
            folders[:] = sorted(
                f for f in folders if deeper and (f not in SKIPPED or f in asked_for)
            )


def _matcher(pattern: str, flags: int) -> Callable[[str], bool]:
    try:
        compiled = glob.compile(pattern, flags=flags | glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB)
    except Exception as error:  # wcmatch does not export the class of its limit
        raise ToolError(f"The glob cannot be used: {error}") from None
    return compiled.match


def _shown(top: str, below: str, root: str) -> str:
    path = (f"{top}/{below}" if below else top).removeprefix(root + "/")
    return path.encode(errors="replace").decode()  # a name on disk need not be UTF-8


def _cut(lines: list[str], why: str) -> str:
    return "\n".join([*lines, f"{TRUNCATED} {why}"])
