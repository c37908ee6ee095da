"""Where a path really leads, and opening exactly that.

A path is resolved once, when it is judged. It is then opened one name at a time without
following links, so a link that appears between the two leads nowhere.
"""

import errno
import functools
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, BinaryIO

from paw.disk import replacing
from paw.errors import Forbidden
from paw.home.settings import Settings
from paw.sandbox.warden.plan import is_inside as is_inside

PATH_CHARS_MAX = 4096

_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_NOFOLLOW | os.O_DIRECTORY


def owner_home(settings: Settings) -> str:
    return _real_home(settings.environment.get("HOME", ""))


@functools.cache
def _real_home(given: str) -> str:
    return os.path.realpath(given or os.path.expanduser("~"))


def expand(given: str, root: str, owner: str) -> str:
    return os.path.join(root, owner + given[1:] if given == "~" or given[:2] == "~/" else given)


def resolve(given: str, root: str, owner: str) -> str:
    """The real path that `given` leads to."""
    if "\0" in given or len(given) > PATH_CHARS_MAX:
        raise Forbidden("That is not a path.")
    return os.path.realpath(expand(given, root, owner))


def work_folder(settings: Settings) -> str:
    """The real work folder. The owner may have made it a link to somewhere else."""
    home, folder = settings.home, settings.folder
    root = os.path.realpath(folder.files)
    moved = root != str(folder.files)
    private = (home.secrets, home.config, folder.config, folder.policy, folder.database)
    reachable = (os.path.realpath(path) for path in private if moved or os.path.islink(path))
    if os.path.dirname(root) == str(home.agents) or any(is_inside(p, root) for p in reachable):
        raise Forbidden(f"The work folder {root} holds paw's own files, so it cannot be used.")
    if not (moved or os.path.exists(root)):  # an agent that was made by hand
        with suppress(OSError):
            os.mkdir(root)
    return root


def locate(root: str, given: str) -> str:
    """The real path that `given` leads to, which must be inside `root`."""
    if not is_inside(real := resolve(given, root, os.path.expanduser("~")), root):
        raise Forbidden(f"{given} leads outside the work folder, {root}.")
    return real


@contextmanager
def folder_at(real: str, *, create: bool = False) -> Iterator[int]:
    current = os.open("/", _PASS_THROUGH)
    try:
        for name in filter(None, real.split("/")):
            try:
                inner = os.open(name, _PASS_THROUGH, dir_fd=current)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=current)
                _sync(current)
                inner = os.open(name, _PASS_THROUGH, dir_fd=current)
            os.close(current)
            current = inner
        readable = os.open(".", os.O_RDONLY, dir_fd=current)
    finally:
        os.close(current)
    try:
        yield readable
    finally:
        os.close(readable)


def file_in(folder: int, name: str) -> BinaryIO:
    """Open a regular file. Pipes and devices, which could block for ever, are refused."""
    descriptor = os.open(name, _NO_LINK | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(mode := os.fstat(descriptor).st_mode):
        os.close(descriptor)
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, "Is a directory")
        raise OSError(errno.EINVAL, "Not a regular file")
    return open(descriptor, "rb")


def file_at(real: str) -> BinaryIO:
    parent, name = os.path.split(real)
    with folder_at(parent) as folder:
        return file_in(folder, name)


def copy_in(source: IO[bytes], root: str, kind: str, name: str) -> str:
    """Put a file into the work folder, in a new folder of its own under `kind`."""
    real = locate(root, f"{kind}/{secrets.token_hex(4)}")
    with folder_at(real, create=True) as folder, replacing(folder, name) as new:
        shutil.copyfileobj(source, new)
    return f"{real}/{name}"


def _sync(folder: int) -> None:
    readable = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        os.fsync(readable)
    finally:
        os.close(readable)
