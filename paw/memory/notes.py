"""The Markdown files of the work folder that are memory. All of this blocks."""

import os
import re
import stat
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date

from paw.disk import replacing
from paw.errors import TooLarge
from paw.governance import paths

MAIN, DAILY = "MEMORY.md", "memory"
FOLDERS = (DAILY, "digest")
FILE_BYTES_MAX = 32_000_000
DEPTH_MAX = 8

Stamp = str  # changes whenever a file does


def is_note(path: str) -> bool:
    top, _, rest = path.partition("/")
    if not rest:
        return path.lower() == MAIN.lower()
    return top in FOLDERS and rest.lower().endswith((".md", ".markdown")) and "/." not in path


def any_in(root: str) -> bool:
    return any(
        os.access(f"{root}/{name}", os.F_OK)
        for name in (MAIN, DAILY, "memory.md", "Memory.md", FOLDERS[1])
    )


def main_name(root: str) -> str:
    """As the owner has spelt it."""
    return next(
        (n for n in (MAIN, "memory.md", "Memory.md") if os.access(f"{root}/{n}", os.F_OK)), MAIN
    )


def scan(root: str, entering: Callable[[str], None]) -> dict[str, Stamp]:
    """Links are not followed: the agent could aim one at a secret."""

    def walk(folder: str, depth: int) -> Iterator[str]:
        entering(folder)
        with suppress(OSError), os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                path = f"{folder}/{entry.name}".lstrip("/")
                if not entry.is_dir(follow_symlinks=False):
                    yield from [path] if is_note(path) and path.isprintable() else []
                elif depth < DEPTH_MAX and (
                    entry.name[0] != "." if folder else entry.name in FOLDERS
                ):
                    yield from walk(path, depth + 1)

    return {path: stamp for path in walk("", 0) if (stamp := stamp_of(root, path))}


def stamp_of(root: str, path: str) -> Stamp | None:
    with suppress(OSError):
        if stat.S_ISREG((found := os.lstat(f"{root}/{path}")).st_mode):
            return f"{found.st_ino} {found.st_size} {found.st_ctime_ns}"
    return None


def read(root: str, path: str) -> bytes:
    """Empty if it is missing."""
    with suppress(FileNotFoundError), paths.file_at(f"{root}/{path}") as file:
        if len(data := file.read(FILE_BYTES_MAX + 1)) > FILE_BYTES_MAX:
            raise TooLarge(f"{path} has more than {FILE_BYTES_MAX:,} bytes. Split it.")
        return data
    return b""


def lines_of(data: bytes) -> list[str]:
    return re.split(r"\r\n?|\n", data.decode("utf-8-sig", "replace"))


def is_utf8(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return "\0" not in data.decode()
    return False


def of_day(day: date) -> str:
    return f"{DAILY}/{day}.md"


def write(root: str, path: str, data: bytes) -> None:
    parent, name = os.path.split(f"{root}/{path}")
    with paths.folder_at(parent, create=True) as folder, replacing(folder, name) as file:
        file.write(data)


def append(root: str, day: date, facts: Sequence[str]) -> str:
    """Each as an item of the day's note, unless it is there already."""
    old = read(root, path := of_day(day))
    known, end = set(lines_of(old)), b"\r\n" if b"\r\n" in old else b"\n"
    items = [
        item
        for fact in facts
        if (item := f"- {' '.join(fact.split()).removeprefix('- ')}") not in known
    ]
    if items:
        start = (
            b"" if old.endswith((b"\n", b"\r")) else end if old else f"# {day}".encode() + 2 * end
        )
        with paths.folder_at(f"{root}/{DAILY}", create=True) as folder:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with open(os.open(f"{day}.md", flags, 0o666, dir_fd=folder), "ab") as file:
                file.write(start + b"".join(item.encode() + end for item in dict.fromkeys(items)))
                file.flush()
                os.fsync(file.fileno())
            os.fsync(folder)
    return path


def without(data: bytes, has: Callable[[str], bool]) -> tuple[bytes, list[str]]:
    """Less the lines that have something; and those lines. UTF-16 has no lines to go by."""
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or data.count(0) > len(data) // 4:
        return data, []
    kept, gone = list[bytes](), list[str]()
    for line in data.splitlines(keepends=True):
        bare = line.replace(b"\0", b"")
        if has(shown := bare.decode("utf-8-sig" if is_utf8(bare) else "cp1252", "replace")):
            gone.append(shown.strip())
        else:
            kept.append(line)
    return b"".join(kept), gone
