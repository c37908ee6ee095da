"""Which files a command sees: the system, the toolchains on PATH, and what it was granted."""

import os
import stat
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from paw.sandbox.warden.plan import HIDDEN, READ, WRITE, is_inside

OWN_PROGRAMS = os.path.realpath(os.path.dirname(sys.executable))
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store"),
    *("/System", "/Library/Developer", "/Library/Frameworks", "/opt/homebrew", "/private/var/db"),
)
# A manager's folder, if PATH leads into it: the variable that names it, now that HOME differs.
MANAGERS = {
    ".pyenv": "PYENV_ROOT",
    ".nvm": "NVM_DIR",
    ".rbenv": "RBENV_ROOT",
    ".asdf": "ASDF_DATA_DIR",
    ".volta": "VOLTA_HOME",
    ".local/share/mise": "MISE_DATA_DIR",
}
# What the programs in a folder of PATH lead to, with its variable.
COMPANIONS = {
    ".cargo/bin": {".rustup": "RUSTUP_HOME"},
    ".local/bin": dict.fromkeys(
        (".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs"), ""
    ),
}


class Machine(NamedTuple):
    """Found once, at start."""

    view: Mapping[str, int]
    path: tuple[str, ...]
    variables: Mapping[str, str]
    own: Mapping[str, int] = {}  # what the programs beside paw's Python need

    def with_own(self) -> "Machine":
        return self._replace(view={**self.own, **self.view})


def survey(environment: Mapping[str, str], private: str) -> Machine:
    """`private` is paw's own home, which no folder of PATH may bring into view."""
    home = os.path.realpath(environment.get("HOME") or os.path.expanduser("~"))

    def may_show(real: str) -> bool:
        return not (is_inside(home, real) or is_inside(private, real) or is_inside(real, private))

    roots = {os.path.realpath(path) for path in SYSTEM if os.path.isdir(path)}
    path, variables = list[str](), dict[str, str]()
    for entry in dict.fromkeys(environment.get("PATH", os.defpath).split(":")):
        if not (os.path.isabs(entry) and os.path.isdir(entry)):
            continue
        if not may_show(real := os.path.realpath(entry)):
            continue
        path.append(real)
        for root, variable in _needed_by(real, home, environment):
            if may_show(root):
                roots.add(root)
                variables |= {variable: root} if variable else {}
    view = dict.fromkeys(roots, READ) | dict.fromkeys(_not_for_everyone("/etc"), HIDDEN)
    needed = (root for root, _ in _needed_by(OWN_PROGRAMS, home, environment))
    own = {root: READ for root in needed if not (is_inside(home, root) or is_inside(private, root))}
    return Machine(view, tuple(dict.fromkeys(path)), variables, own)


def compose(*layers: Mapping[str, int], sure: Container[str] = ()) -> dict[str, int]:
    """One view with no needless entry. Of two layers that name a path, the later wins.

    Paths that do not exist are left out, except those that are `sure` to by the time it is used.
    """
    wanted = {path: level for layer in layers for path, level in layer.items()}
    view: dict[str, int] = {}
    above: list[str] = []
    for path in sorted(wanted, key=lambda path: path.split("/")):
        while above and not is_inside(path, above[-1]):
            above.pop()
        outer = view[above[-1]] if above else HIDDEN
        if wanted[path] == outer or not (path in sure or os.path.lexists(path)):
            continue
        if outer == WRITE:  # a mount cannot be renamed, so nothing can be moved out from under it
            view |= dict.fromkeys(_between(above[-1], path), WRITE)
        view[path] = wanted[path]
        above.append(path)
    return view


def level_of(path: str, view: Mapping[str, int]) -> int:
    above = [root for root in view if is_inside(path, root)]
    return view[max(above, key=len)] if above else HIDDEN


def _needed_by(real: str, home: str, environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The folders that the programs in a folder need, each with the variable that names it."""
    # The Python of a virtual environment is a link into the installation that made it.
    for folder in (real, os.path.dirname(os.path.realpath(f"{real}/python3"))):
        for given, variable in _toolchain(folder, home, environment).items():
            if os.path.isdir(root := os.path.realpath(given)):
                yield root, variable


def _toolchain(folder: str, home: str, environment: Mapping[str, str]) -> dict[str, str]:
    for name, variable in MANAGERS.items():
        above = folder.partition(f"/{name}/")[0]  # a service need not run in its installer's home
        for root in (environment.get(variable), f"{home}/{name}", f"{above}/{name}"):
            if root and is_inside(folder, os.path.realpath(root)):
                return {root: variable}
    companions = COMPANIONS.get(os.path.relpath(folder, home), {})
    found = {folder: ""} | {f"{home}/{name}": variable for name, variable in companions.items()}
    # An installation such as a virtual environment or Node needs the lib/ beside its bin/.
    prefix = os.path.dirname(folder)
    if os.path.basename(folder) == "bin" and not is_inside(home, prefix):
        beside = ("lib", "lib64", "libexec", "include")
        found |= {f"{prefix}/{name}": "" for name in beside}
        if any(os.path.exists(f"{prefix}/{mark}") for mark in ("pyvenv.cfg", "conda-meta")):
            found[prefix] = ""
    return found


def _not_for_everyone(folder: str, depth: int = 4) -> Iterator[str]:
    """What the daemon's user may read there and others may not, as root may read /etc/shadow."""
    for entry in _entries(os.path.realpath(folder)):
        if entry.is_symlink() or not os.access(entry.path, os.R_OK):
            continue
        status = entry.stat()
        if not status.st_mode & stat.S_IROTH:
            yield from [entry.path] if status.st_size else []
        elif entry.is_dir() and depth:
            yield from _not_for_everyone(entry.path, depth - 1)


def _entries(folder: str) -> Iterable[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return ()


def _between(outer: str, path: str) -> Iterator[str]:
    while len(path := os.path.dirname(path)) > len(outer):
        yield path
