"""Reading from a command's errors which files the sandbox kept from it.

This only decides what is offered to the owner. A wrong guess costs a question, and opens nothing.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from paw.sandbox.view import level_of
from paw.sandbox.warden.plan import HIDDEN, WRITE, is_inside

PATHS_MAX = 3
LINES_MAX = 200

_ERROR = re.compile(
    r"Read-only file system|Permission denied|Operation not permitted|No such file or directory"
    r"|Not a directory|Directory nonexistent|EROFS|EACCES|ENOENT"
)
_PATH = re.compile(r"""['‘"]((?:/|\.\./)[^'’"]*)['’"]|(?<=\s)((?:/|\.\./)[^:'"]*)(?=:|$)""")
_REFUSED = re.compile(r"Read-only file system|Permission denied|EROFS|EACCES")
_RELATIVE = re.compile(
    r"""(?<=\s)['‘"]([^/'’"][^'’"]*)['’"]"""
    r"""|: (?:cannot create )?([^/:'"‘][^:'"‘]*)(?=: Read-only|: Permission)"""
)
_CHANGES_FOLDER = re.compile(
    r"cannot (remove|move|create)|failed to (remove|create)|temporary file"
)
_CHANGES_FILE = re.compile(r"Read-only|EROFS|cannot touch|for writing|changing|^tee:")
_NOT_FILES = ("/proc", "/sys", "/dev")
_NO_NETWORK = re.compile(
    r"Network is unreachable|failure in name resolution|Could not resolve host|EAI_AGAIN"
    r"|ENETUNREACH|Couldn't connect to server|Could not connect to server"
)


def other_blocks(output: str, view: Mapping[str, int], backend: str) -> Iterator[str]:
    """What may have stopped a command, and no wider run would lift."""
    if _NO_NETWORK.search(output):
        yield "The sandbox has no direct network: only the HTTP proxy in $https_proxy leads out."
    if backend == "landlock" and "Permission denied" in output:
        for path, level in view.items():
            if level != WRITE and level_of(folder := os.path.dirname(path), view) == WRITE:
                yield (
                    f"Since {path} is protected, Landlock lets no command add or remove files "
                    f"directly in {folder}. Use a folder inside it, or the file tools."
                )
                break


def blocked_access(
    command: str, output: str, start_of: Callable[[str], str], view: Mapping[str, int]
) -> list[str]:
    """Entries such as `read:/path` and `write:/path`. `start_of` places a relative path."""
    found: dict[str, None] = {}
    errors = [line[:1000] for line in output.splitlines() if _ERROR.search(line)]
    for line in errors[-LINES_MAX:]:
        named = _PATH.findall(line) or (_RELATIVE.findall(line) if _REFUSED.search(line) else [])
        for given in (quoted or bare for quoted, bare in named if "\0" not in quoted + bare):
            start = "/" if given.startswith("/") else start_of(given)
            if need := _need(given, line, command, start, view):
                found[need] = None
    return list(found)[:PATHS_MAX]


def _create_in(hidden: str, command: str, *, making_folder: bool) -> str | None:
    """`mkdir -p` names the first folder that it misses, which may be far above what it needs."""
    if not making_folder:
        return f"write:{hidden}"
    if not (named := re.search(rf"""{re.escape(hidden)}/[^\s'";&|]+""", command)):
        return None
    existing = (p for p in (Path(named[0]), *Path(named[0]).parents) if os.path.isdir(p))
    return f"write:{next(existing)}"


def _need(given: str, line: str, command: str, cwd: str, view: Mapping[str, int]) -> str | None:
    real = os.path.realpath(os.path.join(cwd, given))
    level, exists = level_of(real, view), os.path.exists(real)
    if level == WRITE or any(is_inside(real, folder) for folder in _NOT_FILES):
        return None
    if "cannot create" in line and os.path.isdir(real):  # it is there, but hidden
        return _create_in(real, command, making_folder="create directory" in line)
    redirected = re.search(rf""">\|?\s*["']?{re.escape(given)}""", command)
    if _CHANGES_FOLDER.search(line) or (not exists and (redirected or _CHANGES_FILE.search(line))):
        folder = os.path.dirname(real)
        return f"write:{folder}" if folder != "/" and os.path.isdir(folder) else None
    if exists and (redirected or _CHANGES_FILE.search(line)):
        return f"write:{real}"
    return f"read:{real}" if exists and level == HIDDEN else None
