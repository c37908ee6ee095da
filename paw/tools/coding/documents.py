"""Source files, and places in them: the model counts characters from 1, servers UTF-16 from 0."""

import codecs
import os
from typing import Annotated, Literal
from urllib.parse import quote_from_bytes, unquote_to_bytes

from msgspec import Meta, Struct

from paw.governance.paths import file_at
from paw.tools.files import as_text, expect_text
from paw.tools.tool import ToolError

FILE_BYTES_MAX = 2_000_000

Count = Annotated[int, Meta(ge=0)]
Units = Literal[16, 32]  # the UTF whose code units a server counts


class Position(Struct, frozen=True, order=True):
    line: Count
    character: Count


class Document(Struct, frozen=True):
    """As `read_file` shows it: without a BOM, and with \\n for each line ending."""

    path: str
    lines: list[str]
    has_bom: bool

    def position(self, line: int, character: int, units: Units) -> Position:
        if line > len(self.lines):
            raise ToolError(f"The file ends before line {line}.")
        if character > len(text := self.lines[line - 1]) + 1:
            raise ToolError(f"Line {line} has only {len(text)} characters.")
        before = text[: character - 1].encode(f"utf-{units}-le")
        return Position(line - 1, len(before) * 8 // units)

    def line(self, at: Position) -> str:
        return self.lines[at.line] if at.line < len(self.lines) else ""

    def character(self, at: Position, units: Units) -> int:
        before = self.line(at).encode(f"utf-{units}-le")[: at.character * units // 8]
        return len(before.decode(f"utf-{units}-le", "ignore")) + 1


def load(real: str) -> Document:
    with file_at(real) as file:
        name = os.path.basename(real)
        if os.fstat(file.fileno()).st_size > FILE_BYTES_MAX:
            raise ToolError(f"{name} is over {FILE_BYTES_MAX:,} bytes.")
        has_bom = expect_text(file, name).startswith(codecs.BOM_UTF8)
        return Document(real, as_text(file).read(FILE_BYTES_MAX).split("\n"), has_bom)


def uri_of(path: str) -> str:
    return f"file://{quote_from_bytes(os.fsencode(path))}"


def path_of(uri: str) -> str | None:
    """The real path, if it names a file."""
    path = os.fsdecode(unquote_to_bytes(uri.removeprefix("file://")))
    return os.path.realpath(path) if path.startswith("/") and "\0" not in path else None
