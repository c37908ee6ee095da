"""Answers the system calls that Landlock cannot judge, for a command that waits in them.

Where an argument lies in the command's memory, the warden does the work itself on its own copy,
so changing that memory after the check gains nothing.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress

from paw.sandbox.warden import linux, seccomp, shared
from paw.sandbox.warden.plan import PROXY_PORT, WRITE, is_inside

RECEIVE, SEND, STILL_VALID, ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
AT_CWD, AT_NO_FOLLOW = -100, 0x100

PROXY = struct.pack("H", socket.AF_INET) + PROXY_PORT.to_bytes(2) + bytes((127, 0, 0, 1))

# Each call's arguments: d a descriptor, p a path, f flags, and v the values to set.
LAYOUTS = {
    "chmod": "pv",
    "fchmod": "dv",
    "fchmodat": "dpv",
    "fchmodat2": "dpvf",
    "utimensat": "dpvf",
    "chown": "pvv",
    "lchown": "pvv",
    "fchown": "dvv",
    "fchownat": "dpvvf",
}
# The calls that may name shared memory, with the places of the path and of the flags or new path.
ON_SHARED = {
    "open": (0, 1),
    "link": (0, 1),
    "unlink": (0, 0),
    "openat": (1, 2),
    "linkat": (1, 3),
    "unlinkat": (1, 1),
}


class Broker:
    def __init__(self, listener: int, view: dict[str, int]) -> None:
        self._listener, self._view = listener, view
        self._names = {number: name for name, number in seccomp.numbers().items()}
        self._id = self._pid = 0
        self.shared = shared.SharedMemory()

    def attend(self) -> socket.socket | None:
        """Answer one call. If it connected to the proxy, return the other end."""
        notice, connection = bytearray(80), None
        try:
            fcntl.ioctl(self._listener, RECEIVE, notice)
        except OSError:
            return None  # the caller has died meanwhile
        self._id, self._pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        name, value, failure, go_ahead = self._names[number], 0, 0, False
        try:
            if name == "connect":
                connection = self._connect(_int(arguments[0]), arguments[1])
            elif name in LAYOUTS:
                self._change_metadata(name, arguments)
            elif name in ON_SHARED:
                result = self._share(name, *(arguments[at] for at in ON_SHARED[name]))
                value, go_ahead = result or 0, result is None
            else:
                go_ahead = _check_target(name, _int(arguments[0]), _int(arguments[1]))
        except OSError as error:
            failure = error.errno or errno.EPERM
        except (OverflowError, ValueError):
            failure = errno.EFAULT
        with suppress(OSError):
            answer = struct.pack("QqiI", self._id, value, -failure, go_ahead)
            fcntl.ioctl(self._listener, SEND, answer)
        return connection

    def _memory(self, address: int, size: int) -> bytes:
        descriptor = os.open(f"/proc/{self._pid}/mem", os.O_RDONLY)
        try:
            fcntl.ioctl(self._listener, STILL_VALID, struct.pack("Q", self._id))
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)

    def _path(self, address: int) -> bytes:
        return self._memory(address, 4096).partition(b"\0")[0]

    def _share(self, name: str, address: int, other: int) -> int | None:
        """The call's result. None if it is about some other file, which Landlock then judges."""
        try:
            if not (path := self._path(address)).startswith(shared.FOLDER):
                return None
        except OSError:
            return None
        if name.startswith("open"):
            file = self.shared.open(path, _int(other))
            try:
                order = struct.pack("QIIII", self._id, 0, file, 0, other & os.O_CLOEXEC)
                return int(fcntl.ioctl(self._listener, ADD_DESCRIPTOR, bytearray(order)))
            finally:
                os.close(file)
        if name.startswith("link"):
            self.shared.link(path, self._path(other))
        else:
            self.shared.unlink(path)
        return 0

    def _connect(self, descriptor: int, address: int) -> socket.socket:
        """Only the proxy can be reached: the command's socket is swapped for a connected one."""
        if (wanted := self._memory(address, len(PROXY))) != PROXY:
            is_unix = wanted[:2] == struct.pack("H", socket.AF_UNIX)
            raise OSError(errno.EACCES if is_unix else errno.ENETUNREACH, "")
        flags = int(linux.read(f"/proc/{self._pid}/fdinfo/{descriptor}").split()[3], 8)
        with socket.create_server(("127.0.0.1", 0)) as door, socket.socket() as inner:
            inner.connect(door.getsockname())
            while (accepted := door.accept())[1] != inner.getsockname():
                accepted[0].close()
            inner.setblocking(not flags & os.O_NONBLOCK)
            order = (self._id, 1, inner.fileno(), descriptor, flags & os.O_CLOEXEC)
            fcntl.ioctl(self._listener, ADD_DESCRIPTOR, struct.pack("QIIII", *order))
        return accepted[0]

    def _change_metadata(self, name: str, arguments: list[int]) -> None:
        pairs = list(zip(LAYOUTS[name], arguments, strict=False))
        given, values = dict(pairs), [value for kind, value in pairs if kind == "v"]
        follow = name != "lchown" and not given.get("f", 0) & AT_NO_FOLLOW
        target = self._open(_int(given.get("d", AT_CWD)), given.get("p", 0), follow)
        try:
            real = os.readlink(handle := f"/proc/self/fd/{target}")
            above = [path for path in self._view if is_inside(real, path)]
            if not above or self._view[max(above, key=len)] != WRITE:
                raise OSError(errno.EACCES, "")
            if name == "utimensat":
                times = self._memory(values[0], 32).ljust(32, b"\0") if values[0] else None
                linux.checked(linux.libc.utimensat(AT_CWD, handle.encode(), times, 0))
            elif "chmod" in name:
                os.chmod(handle, values[0] & 0o3777)
            else:
                os.chown(handle, *map(_int, values))
        finally:
            os.close(target)

    def _open(self, descriptor: int, address: int, follow: bool) -> int:
        own = f"/proc/{self._pid}/".encode()
        path = self._path(address) if address else b""
        base = own + (b"cwd" if descriptor == AT_CWD else b"fd/%d" % descriptor)
        if path.startswith(b"/proc/self/"):
            path = own + path.removeprefix(b"/proc/self/")
        flags = os.O_PATH | (os.O_NOFOLLOW if path and not follow else 0)
        return os.open(os.path.join(base, path) if path else base, flags)


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value


def _check_target(name: str, first: int, second: int) -> bool:
    """A call on another process goes ahead only if that is one of the command's own."""
    warden, pid = os.getpid(), first
    if name in ("setpriority", "ioprio_set"):
        if first != (name == "ioprio_set"):  # a whole group, or all of a user's processes
            raise OSError(errno.EPERM, "")
        pid = second
    if pid < -1:
        for member in linux.descendants(warden):
            with suppress(OSError):
                if int(linux.stat(member)[2]) == -pid:
                    return True
        raise OSError(errno.ESRCH, "")
    if pid == 0:
        return True
    with suppress(OSError):
        while pid > 1:
            if (pid := int(linux.stat(pid)[1])) == warden:
                return True
    raise OSError(errno.ESRCH, "")  # as a namespace would say
