"""Choosing a language server from `rules/language_servers.yaml`, and the folder that it gets."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from paw import builtin
from paw.governance.paths import is_inside
from paw.governance.verdict import Grant
from paw.tools.coding.documents import Units
from paw.tools.coding.reader import installed
from paw.tools.search import SKIPPED
from paw.tools.tool import ToolError

FOLDERS_MAX = 500


class Server(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    command: tuple[str, ...]
    languages: dict[str, str]
    roots: tuple[str, ...]
    units: Units = 16
    settle_s: float = 0
    options: dict[str, Any] = {}

    def language_of(self, path: str) -> str | None:
        return self.languages.get(_suffix(path))


def known() -> tuple[Server, ...]:
    return builtin.load("language_servers", tuple[Server, ...])


def server_for(path: str, folders: Sequence[str]) -> tuple[Server, list[str]]:
    """The first that is installed, and how to start it."""
    if not (able := [server for server in known() if server.language_of(path)]):
        suffixes = dict.fromkeys(suffix for server in known() for suffix in server.languages)
        raise ToolError(f"Language servers are known only for {' '.join(suffixes)} files.")
    for server in able:
        if program := installed(server.command[0], folders):
            return server, [program, *server.command[1:]]
    names = " or ".join(server.name for server in able)
    raise ToolError(f"No language server for {_suffix(path)} files is installed. It takes {names}.")


def typical_file(top: str, grant: Grant) -> str:
    """One in the folder's commonest language. Some servers know a project only by an open file."""
    suffixes, found = {suffix for server in known() for suffix in server.languages}, list[str]()
    for folder, inner, names in islice(os.walk(top), FOLDERS_MAX):
        inner[:] = sorted(name for name in inner if name not in SKIPPED and name[0] != ".")
        found += (f"{folder}/{name}" for name in sorted(names) if _suffix(name) in suffixes)
    counts = Counter(map(_suffix, found))
    for path in sorted(found, key=lambda path: -counts[_suffix(path)]):
        if not (os.path.islink(path) or grant.hides(path)):
            return path
    raise ToolError(f"There is no source file in {top}. Give one as file_path.")


def root_for(path: str, server: Server, grant: Grant) -> str:
    """The outermost project around a file. The work folder may hold many."""
    own = (folder for folder in (grant.cwd, grant.root, *grant.view) if is_inside(path, folder))
    top = next((folder for folder in own if folder != path), os.path.dirname(path))
    above = (
        str(folder) for folder in reversed(PurePath(path).parents) if folder.is_relative_to(top)
    )
    marked = (f for f in above if any(os.path.exists(f"{f}/{name}") for name in server.roots))
    return next(marked, top)


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()
