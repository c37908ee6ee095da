"""Finding files by name and by content. Links are never followed."""

import math
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Annotated

import regex
from msgspec import Meta
from wcmatch import glob

from paw.governance.effects import Reads
from paw.governance.paths import file_in, folder_at
from paw.governance.verdict import Grant
from paw.text import TRUNCATED
from paw.tools.files import as_text, expect_text
from paw.tools.tool import Arguments, Scope, ToolError, tool

MATCHES_MAX = 200
PATHS_MAX = 500
FILE_BYTES_MAX = 2_000_000
NAMED_FILE_BYTES_MAX = 32_000_000
LINE_CHARS_MAX = 400
BLOCK_CHARS = 8192  # searched at once, so that [^x]* cannot run from each line to the file's end
DEPTH_MAX = 100
REPEATS_MAX = 100_000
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
    return await scope.read(lambda: _grep(call, scope.real(call.path or "."), scope.grant))


@tool(Glob, effects=lambda call: [Reads(call.path or ".")])
async def glob_search(call: Glob, scope: Scope) -> str:
    return await scope.read(lambda: _glob(call, scope.real(call.path or "."), scope.grant))


def _glob(call: Glob, top: str, grant: Grant) -> str:
    pattern = call.pattern.removeprefix(top + "/").removeprefix("./")
    if pattern.startswith(("/", "~/", "../")):
        raise ToolError("The pattern must be relative. Give the folder as `path`.")
    matches, found = _matcher(pattern, 0), list[str]()
    depth = DEPTH_MAX if "**" in pattern else pattern.count("/")
    with closing(_walk(top, pattern, depth, time.monotonic() + SECONDS_MAX)) as entries:
        try:
            for _, below, _ in entries:
                if not below:
                    raise ToolError(f"{call.path} is a file. Give a folder as `path`.")
                if not matches(below) or grant.hides(_at(top, below)):
                    continue
                if len(found) == PATHS_MAX:
                    return _cut(found, f"Only the first {PATHS_MAX} are listed.")
                found.append(_shown(top, below, grant.cwd))
        except TimeoutError:
            return _cut(found, "The search took too long, and was stopped.")
    return "\n".join(found) or "Nothing matches."


def _grep(call: Grep, top: str, grant: Grant) -> str:
    pattern, included = _compiled(call), _matcher(call.include_pattern or "**", glob.MATCHBASE)
    deadline, shown, room, large = time.monotonic() + SECONDS_MAX, list[str](), MATCHES_MAX, 0
    with closing(_walk(top, call.include_pattern or "", DEPTH_MAX, deadline)) as entries:
        try:
            for folder, below, name in entries:
                if below.endswith("/") or not included(below or name):
                    continue
                if grant.hides(_at(top, below)):
                    continue
                if (text := _text(folder, name, named=not below)) is None:
                    large += 1
                    continue
                if not (hits := list(islice(_hits(pattern, text, deadline), room + 1))):
                    continue
                label = f"{_shown(top, below, grant.cwd)}:" if call.show_file else ""
                shown += _excerpt(label, text, dict(hits[:room]), call.context_lines)
                if (room := room - len(hits)) < 0:
                    return _cut(shown, f"Only the first {MATCHES_MAX} matches are shown.")
        except TimeoutError:
            return _cut(shown, "The search took too long, and was stopped.")
    note = f"Files too large to search: {large}. As `path`, one may have {NAMED_FILE_BYTES_MAX:,}"
    return "\n".join([*(shown or ["No matches."]), *([f"{note} bytes."] if large else [])])


def _compiled(call: Grep) -> regex.Pattern[str]:
    source = call.pattern if call.is_regex else regex.escape(call.pattern)
    # Compiling writes a repeat out, so a{999999999} would take all memory.
    least = regex.findall(r"(?<!\\)(?:\\\\)*\{(\d+)", source)
    if math.prod(max(1, int(count)) for count in least) > REPEATS_MAX:
        raise ToolError("The pattern's {counts} are too large. Use + or * instead.")
    try:
        return regex.compile(source, regex.MULTILINE | (0 if call.case_sensitive else regex.I))
    except (regex.error, RecursionError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}") from None


def _hits(pattern: regex.Pattern[str], text: str, deadline: float) -> Iterator[tuple[int, int]]:
    """The number of each line that matches, from 0, and the column of its first match."""

    def search(start: int, end: int) -> regex.Match[str] | None:
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return pattern.search(text, start, end, concurrent=True, timeout=left)

    def line_end(at: int) -> int:
        return last if (end := text.find("\n", at)) < 0 else end

    start, number, last = 0, 0, len(text) - text.endswith("\n")
    while text and start <= last:
        end = line_end(start + BLOCK_CHARS)
        if found := search(start, end):
            line, end = text.rfind("\n", 0, found.start()) + 1, line_end(found.start())
            # \s and [^x] also match the end of a line, but a match has to lie within one.
            if within := found if found.end() <= end else search(line, end):
                yield number + text.count("\n", start, line), within.start() - line
        start, number = end + 1, number + text.count("\n", start, end) + 1


def _excerpt(label: str, text: str, hits: dict[int, int], context: int) -> list[str]:
    lines = text.removesuffix("\n").split("\n")
    near = {n + step for n in hits for step in range(-context, context + 1)}
    return [
        f"{label}{n + 1}{':' if n in hits else '-'} {around(lines[n], hits.get(n, 0))}"
        for n in sorted(near)
        if 0 <= n < len(lines)
    ]


def around(line: str, column: int) -> str:
    start = max(0, min(column - LINE_CHARS_MAX // 4, len(line) - LINE_CHARS_MAX))
    end = start + LINE_CHARS_MAX
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def _text(folder: int, name: str, *, named: bool) -> str | None:
    """None if the file is too large. One that is not readable text is empty, unless `named`."""
    try:
        with file_in(folder, name) as file:
            expect_text(file, name)
            most = NAMED_FILE_BYTES_MAX if named else FILE_BYTES_MAX
            return None if os.fstat(file.fileno()).st_size > most else as_text(file).read()
    except (OSError, ToolError):
        if named:
            raise
        return ""


def _walk(
    top: str, asked_for: str, depth: int, deadline: float
) -> Generator[tuple[int, str, str], None, None]:
    """Each entry as its folder, its path below `top` (a folder's ends in /) and its name."""
    parent, last = os.path.split(top)
    if os.path.isfile(top):
        with folder_at(parent) as folder:
            yield folder, "", last
        return
    skipped = SKIPPED.difference(regex.split("[/{},]", asked_for))
    with folder_at(top) as start:
        for path, folders, files, folder in os.fwalk(dir_fd=start):
            prefix = f"{path}/"[2:]
            for name in sorted([*files, *(f"{name}/" for name in folders)]):
                if time.monotonic() > deadline:
                    raise TimeoutError
                yield folder, prefix + name, name
            folders[:] = sorted(set(folders) - skipped) if prefix.count("/") < depth else []


def _matcher(pattern: str, flags: int) -> Callable[[str], object]:
    try:
        forms, _ = glob.translate(pattern, flags=flags | glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB)
        compiled = regex.compile("|".join(forms))
    except Exception as error:  # wcmatch does not export the class of its limit
        raise ToolError(f"The glob cannot be used: {error}") from None
    return partial(compiled.fullmatch, concurrent=False, timeout=0.2)  # `re` can take hours


def _at(top: str, below: str) -> str:
    return os.path.normpath(os.path.join(top, below))


def _shown(top: str, below: str, cwd: str) -> str:
    return relative(f"{top}/{below}" if below else top, cwd)


def relative(real: str, cwd: str) -> str:
    """A path as the model can give it back."""
    path = real.removeprefix(cwd + "/")
    return path.encode(errors="replace").decode()  # a name on disk need not be UTF-8


def _cut(lines: list[str], why: str) -> str:
    return "\n".join([*lines, f"{TRUNCATED} {why}"])
