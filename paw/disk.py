"""Writing a file so that a crash leaves the old content or the new, and never a mix."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def opened_folder(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other processes, such as the CLI and the daemon, from editing here meanwhile."""
    with opened_folder(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def replacing(folder: int, name: str, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A file that takes the place of `name`, with its permissions, if the block succeeds."""
    draft = f".paw-{secrets.token_hex(6)}.tmp"
    unnamed = _unnamed_file(folder, mode)
    descriptor = unnamed or os.open(
        draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder
    )
    try:
        with open(descriptor, "wb") as file:
            with suppress(FileNotFoundError):
                os.fchmod(descriptor, os.stat(name, dir_fd=folder).st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(descriptor)
            if unnamed:
                os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=folder)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)
        raise
    os.fsync(folder)


def _unnamed_file(folder: int, mode: int) -> int | None:
    """Linux can name a file once it is whole, so that not even kill -9 leaves half a draft."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # not every file system can
            return os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=folder)
    return None


def write_private(path: Path, data: bytes) -> None:
    """Replace one of paw's own files. A link, as into a dotfiles repository, stays one."""
    path = path.resolve()
    with opened_folder(path.parent) as folder, replacing(folder, path.name, 0o600) as file:
        file.write(data)
