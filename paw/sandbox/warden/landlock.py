"""Confinement with no namespaces: Landlock for files, and seccomp for all else."""

import ctypes
import os
import signal
import socket
import struct
from contextlib import suppress
from stat import S_ISDIR

from paw.sandbox.warden import linux, seccomp
from paw.sandbox.warden.broker import Broker
from paw.sandbox.warden.plan import HIDDEN, PROXY_PORT, READ, WRITE, Plan, is_inside, with_proxy
from paw.sandbox.warden.started import Started

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
OLDEST = 3  # Linux 6.2; before it, any file could be truncated

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_DEVICES, TRUNCATE, IOCTL = 1 << 6 | 1 << 11, 1 << 14, 1 << 15
ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
RIGHTS = {HIDDEN: READ_DIR, READ: EXECUTE | READ_FILE | READ_DIR, WRITE: IOCTL - 1 - MAKE_DEVICES}

# Nothing else of /proc: it would show other processes.
HARMLESS = {
    **dict.fromkeys(("/dev/null", "/dev/zero", "/dev/full"), WRITE),
    **dict.fromkeys(("/dev/random", "/dev/urandom", "/sys/devices/system/cpu"), READ),
    **dict.fromkeys(("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg"), READ),
    **dict.fromkeys(("/proc/uptime", "/proc/version", "/proc/filesystems"), READ),
}


def start(plan: Plan, newest: int) -> Started:
    """Uses no feature past Landlock's version `newest`."""
    if (version := min(newest, linux.syscall(CREATE_RULESET, None, 0, 1))) < OLDEST:
        raise OSError(f"this kernel has Landlock {version}, and {OLDEST} is needed")
    _drop_privileges()
    ruleset, program = _ruleset(plan.view, version), seccomp.for_landlock(version >= 6)
    ours, theirs = socket.socketpair()
    if (pid := os.fork()) == 0:
        try:
            _become(plan, ruleset, program, theirs)
        except OSError as error:
            os.write(2, f"{plan.argv[0]}: {error}\n".encode())
        finally:
            os._exit(126)
    theirs.close()
    if not (received := socket.recv_fds(ours, 1, 1)[1]):
        return Started(pid)
    broker = Broker(received[0], plan.view)
    return Started(pid, received[0], broker.attend, broker.shared.size)


def _drop_privileges() -> None:
    """Even root keeps only what it owns, in the warden too, which acts for the command."""
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.checked(linux.libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)))


def _ruleset(view: dict[str, int], version: int) -> int:
    files = 2 * IOCTL - 1 if version >= 5 else IOCTL - 1
    # No rule allows a port. From version 6, signals and abstract sockets stay inside.
    handled = struct.pack("QQQ", files, 3 * (version >= 4), 3 * (version >= 6))
    ruleset = linux.syscall(CREATE_RULESET, handled, len(handled), 0)

    def allow(path: str, level: int, limits: dict[str, int]) -> None:
        """Rights only add up, so a folder with something stricter inside is opened by parts."""
        limits = {p: n for p, n in limits.items() if n < level and is_inside(p, path)}
        descriptor = linux.open_exactly(path)
        rights = RIGHTS[min(limits.values(), default=level)]
        rights &= -1 if S_ISDIR(os.fstat(descriptor).st_mode) else ON_FILES
        linux.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
        for entry in os.scandir(path) if limits else ():
            if entry.path not in view and not entry.is_symlink():
                with suppress(OSError):
                    allow(entry.path, level, limits)

    for path, level in HARMLESS.items():
        with suppress(OSError):
            allow(path, level, {})
    for path, level in view.items():
        if level != HIDDEN:
            allow(path, level, view)
    return ruleset


def _become(plan: Plan, ruleset: int, program: bytes, warden: socket.socket) -> None:
    os.setsid()
    os.chdir(plan.cwd)
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    linux.syscall(RESTRICT_SELF, ruleset, 0)
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    flags = 1 << 3 | 1 << 5  # a descriptor for the warden; no signal breaks into a call it holds
    listener = linux.syscall(seccomp.numbers()["seccomp"], 1, flags, described)
    socket.send_fds(warden, [b"."], [listener])
    os.execve(plan.argv[0], plan.argv, with_proxy(plan.environment, PROXY_PORT))
