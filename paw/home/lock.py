"""One daemon per home, and how its clients find it."""

import fcntl
import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, NamedTuple

from paw.disk import exclusive, write_private
from paw.errors import Conflict
from paw.home.layout import Home


class Running(NamedTuple):
    pid: int
    url: str  # empty until it listens


@contextmanager
def hold(home: Home) -> Iterator[Callable[[str], None]]:
    """Hold the home, and yield a function that announces the daemon's URL.

    The kernel drops the lock when the process dies, so none is ever stale.
    """
    with open(os.open(home.lock, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:

        def announce(url: str) -> None:
            """In place, so that no client finds the file empty, and a full disk is no obstacle."""
            os.pwrite(file.fileno(), json.dumps(Running(os.getpid(), url)).encode().ljust(256), 0)

        with exclusive(home.root):  # or a client could take a dead daemon's URL for this one's
            if held := _try_lock(file, fcntl.LOCK_EX):
                announce("")
        if not held:
            who = f" (process {other.pid})" if (other := find(home)) else ""
            raise Conflict(f"Another paw daemon{who} is using {home.root}.")
        yield announce


def find(home: Home) -> Running | None:
    """The daemon that holds this home, if any."""
    try:
        with exclusive(home.root), open(home.lock) as file:
            return None if _try_lock(file, fcntl.LOCK_SH) else Running(*json.load(file))
    except (FileNotFoundError, ValueError):
        return None


def token(home: Home, environment: Mapping[str, str]) -> str:
    """The API's token: `PAW_TOKEN`, or one that is generated once and kept in the home."""
    if given := environment.get("PAW_TOKEN", "").strip():
        return given
    path = home.secrets / "token"
    with exclusive(home.secrets):
        if not (path.exists() and path.read_bytes().strip()):
            write_private(path, secrets.token_urlsafe(32).encode() + b"\n")
    return path.read_text(encoding="utf-8-sig").strip()


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
