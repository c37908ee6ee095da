"""System calls that Python does not wrap, and what /proc says of a process."""

import ctypes
import os

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 36, 38

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: int | bytes | None) -> int:
    wide = (ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments))
    return checked(libc.syscall(*wide))


def prctl(option: int, value: int) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 65_536), b""))
    finally:
        os.close(descriptor)


def open_exactly(path: str) -> int:
    """A handle on a real path. It fails if a link has taken the place of any part."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path or os.path.islink(path):
        os.close(descriptor)
        raise OSError(f"{path} has become a link")
    return descriptor


def descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        try:
            for task in os.listdir(f"/proc/{parent}/task"):
                found += map(int, read(f"/proc/{parent}/task/{task}/children").split())
        except OSError:
            continue  # it has just ended
    return found[1:]


def stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on: [1] is the parent and [2] the group."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def private_bytes(pid: int) -> int:
    """Resident memory that no file on disk backs."""
    try:
        lines = read(f"/proc/{pid}/status").splitlines()
    except OSError:
        return 0
    return 1024 * sum(int(x.split()[1]) for x in lines if x.startswith((b"RssAnon", b"RssShmem")))
