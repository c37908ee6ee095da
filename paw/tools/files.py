"""Reading and changing text files."""

import difflib
import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, BinaryIO

from msgspec import Meta

from paw.disk import replacing
from paw.governance.effects import Reads, Writes
from paw.governance.paths import file_at, file_in, folder_at
from paw.governance.verdict import Grant
from paw.text import BYTES_PER_TOKEN, TRUNCATED
from paw.tools.tool import Arguments, Scope, ToolError, tool

EDIT_BYTES_MAX = 32_000_000
DIFF_CHARS_MAX = 2_000_000
DIFF_PAIRS_MAX = 100_000_000
NOTES_BYTES = 250
NOT_UTF8 = "[paw] Each \ufffd stands for bytes that are not UTF-8. Do not write it back."

FilePath = Annotated[str, Meta(min_length=1)]
LineNumber = Annotated[int, Meta(ge=1)]


class Read(Arguments, frozen=True):
    """Read a text file, or a range of its lines (counted from 1, both ends included)."""

    file_path: FilePath
    start_line: LineNumber | None = None
    end_line: LineNumber | None = None
    skip: Annotated[int, Meta(ge=0, description="Characters of start_line to pass over.")] = 0


class Write(Arguments, frozen=True):
    """Create a file, or replace all of its content. Missing folders are created."""

    file_path: FilePath
    content: str


class Append(Arguments, frozen=True):
    """Add text to the end of a file, creating it if needed."""

    file_path: FilePath
    content: str


class Edit(Arguments, frozen=True):
    """Replace exact text in a file. old_text must occur once, unless replace_all is set."""

    file_path: FilePath
    old_text: Annotated[str, Meta(min_length=1)]
    new_text: str
    replace_all: bool = False


@tool(Read, effects=lambda call: [Reads(call.file_path)], rank="essential")
async def read_file(call: Read, scope: Scope) -> str:
    first, last = call.start_line or 1, call.end_line
    if last is not None and last < first:
        raise ToolError("end_line comes before start_line.")

    def read() -> str:
        with file_at(scope.real(call.file_path)) as file:
            expect_text(file, call.file_path)
            page = _page(
                as_text(file), first, last, call.skip, scope.room * BYTES_PER_TOKEN - NOTES_BYTES
            )
        return f"{page}\n{NOT_UTF8}" if "\ufffd" in page else page

    return await scope.read(read)


def _diff(call: Write | Append | Edit, grant: Grant) -> str:
    """What the owner sees before a change outside the work folder."""
    real, old = grant.paths[call.file_path], ""
    with suppress(FileNotFoundError), file_at(real) as file:
        old = as_text(file).read(DIFF_CHARS_MAX)
    if isinstance(call, Edit):
        old = old if call.old_text in old else call.old_text
        new = old.replace(call.old_text, call.new_text)
    else:
        new = old + call.content if isinstance(call, Append) else call.content
    before, after = old.splitlines(), new.splitlines()
    if len(before) * len(after) > DIFF_PAIRS_MAX:  # finding the shortest diff is quadratic
        return "\n".join([f"--- {real}", *(f"-{x}" for x in before), *(f"+{x}" for x in after)])
    diff = "\n".join(difflib.unified_diff(before, after, real, real, lineterm=""))
    return diff or "No line changes, but line endings or the encoding may."


@tool(Write, effects=lambda call: [Writes(call.file_path)], preview=_diff, rank="essential")
async def write_file(call: Write, scope: Scope) -> str:
    def write() -> str:
        with _rewriting(scope, call.file_path) as (_, new):
            return f"Wrote {new.write(call.content.encode())} bytes to {call.file_path}."

    return await scope.write(write)


@tool(Append, effects=lambda call: [Writes(call.file_path)], preview=_diff, rank="on_demand")
async def append_file(call: Append, scope: Scope) -> str:
    def append() -> str:
        with _rewriting(scope, call.file_path) as (old, new):
            text = call.content
            if old is not None:
                text = _ending_lines_like(expect_text(old, call.file_path), text)
                shutil.copyfileobj(old, new)
            return f"Appended {new.write(text.encode())} bytes to {call.file_path}."

    return await scope.write(append)


@tool(Edit, effects=lambda call: [Writes(call.file_path)], preview=_diff, rank="essential")
async def edit_file(call: Edit, scope: Scope) -> str:
    def edit() -> str:
        with _rewriting(scope, call.file_path, create=False) as (old, new):
            assert old is not None
            text = _ending_lines_like(expect_text(old, call.file_path), call.new_text).encode()
            if len(data := old.read(EDIT_BYTES_MAX + 1)) > EDIT_BYTES_MAX:
                raise ToolError(f"{call.file_path} is over {EDIT_BYTES_MAX:,} bytes.")
            kept = _split(data, call.old_text)
            if not (count := len(kept) - 1):
                raise ToolError(f"old_text is not in {call.file_path}. Read the file again.")
            if count > 1 and not call.replace_all:
                raise ToolError(f"old_text occurs {count} times. Quote more, or set replace_all.")
            if count * len(text) > EDIT_BYTES_MAX:
                raise ToolError(f"That would add over {EDIT_BYTES_MAX:,} bytes.")
            new.write(text.join(kept))
            return f"Replaced {count} occurrence{'s' * (count > 1)} in {call.file_path}."

    return await scope.write(edit)


@contextmanager
def _rewriting(
    scope: Scope, path: str, *, create: bool = True
) -> Iterator[tuple[BinaryIO | None, BinaryIO]]:
    """The file as it is, if it exists, and the one that will take its place."""
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Write a file in it, and it is created.")
    parent, name = os.path.split(scope.real(path))
    with folder_at(parent, create=create) as folder:
        old = None
        with suppress(*([FileNotFoundError] if create else [])):
            old = file_in(folder, name)
        with old or io.BytesIO():
            if old is not None and not os.fstat(old.fileno()).st_mode & 0o222:
                raise ToolError(f"{name} is read-only.")  # a rename would not notice
            with replacing(folder, name) as new:
                yield old, new


def _split(data: bytes, text: str) -> list[bytes]:
    """The model reads every line ending as \\n. Working on bytes keeps the rest as it is."""
    wanted = text.replace("\r\n", "\n").encode()
    if b"\r" not in data:
        return data.split(wanted)
    if data.count(b"\r\n") == data.count(b"\r") == data.count(b"\n"):
        return data.split(wanted.replace(b"\n", b"\r\n"))
    return re.split(rb"(?>\r\n?|\n)".join(map(re.escape, wanted.split(b"\n"))), data)


def as_text(file: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, "utf-8-sig", "replace")


def expect_text(file: BinaryIO, name: str) -> bytes:
    head = file.read(8192)
    file.seek(0)
    if b"\0" in head:
        raise ToolError(f"{name} is not UTF-8 text: it is binary, or was saved as UTF-16.")
    return head


def _ending_lines_like(sample: bytes, text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if b"\r\n" in sample else text


def _page(file: io.TextIOBase, first: int, last: int | None, skip: int, size: int) -> str:
    lines: list[str] = []
    number, room, passed = 1, size, 0
    while last is None or number <= last:
        skipping = number == first and passed < skip
        if not (line := file.readline(min(skip - passed, 2**20) if skipping else size + 1)):
            break
        if skipping:
            passed += len(line)
        elif number >= first:
            data = line.encode()
            if len(data) > room and lines:
                return f"{''.join(lines)}{TRUNCATED} Read on with start_line={number}."
            if len(data) > room:
                cut = data[:room].decode(errors="ignore")
                rest = f"start_line={number} and skip={passed * (number == first) + len(cut)}"
                return f"{cut}\n{TRUNCATED} Line {number} goes on. Read on with {rest}."
            lines.append(line)
            room -= len(data)
        number += line.endswith("\n")
    if not lines and (first > 1 or skip):
        raise ToolError(
            f"The file ends before line {first}."
            if number < first or not skip
            else "The line ends before that."
        )
    return "".join(lines) or "The file is empty."
