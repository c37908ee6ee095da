"""A command's own semaphores and shared memory, under Landlock.

The C library keeps them in /dev/shm, which a rule could open only along with everyone else's.
So the warden answers for that folder, with files that have no name outside.
"""

import errno
import os

FOLDER = b"/dev/shm/"


class SharedMemory:
    def __init__(self) -> None:
        self._files: dict[bytes, int] = {}

    def open(self, path: bytes, flags: int) -> int:
        """A new descriptor, which the caller closes."""
        if path in self._files and flags & os.O_CREAT and flags & os.O_EXCL:
            raise OSError(errno.EEXIST, "")
        if path not in self._files and flags & os.O_CREAT:
            self._files[path] = os.memfd_create("shm")
        return os.open(f"/proc/self/fd/{self._find(path)}", os.O_RDWR | flags & os.O_TRUNC)

    def link(self, path: bytes, new: bytes) -> None:
        if new in self._files or not new.startswith(FOLDER):
            raise OSError(errno.EEXIST if new in self._files else errno.EXDEV, "")
        self._files[new] = os.dup(self._find(path))

    def unlink(self, path: bytes) -> None:
        os.close(self._find(path))
        del self._files[path]

    def size(self) -> int:
        return 512 * sum(os.fstat(file).st_blocks for file in self._files.values())

    def _find(self, path: bytes) -> int:
        if path not in self._files:
            raise OSError(errno.ENOENT, "")
        return self._files[path]
