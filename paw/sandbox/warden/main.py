"""The launcher's loop, and the life of a warden."""

import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from paw.sandbox.warden import bubblewrap, landlock, linux, seccomp, started
from paw.sandbox.warden.plan import CONNECTION, EXIT, Exit, Plan, pack, read_plan
from paw.sandbox.warden.started import Started

CHECK_S = 0.2
GRACE_S = 0.5
ON_LINUX = sys.platform == "linux"


def main() -> None:
    """Standard input is a socket. Each byte on it brings the descriptors for one `Warden`."""
    daemon = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, lambda *_: _reap())
    with suppress(OSError):
        seccomp.for_bubblewrap()  # built once, for every warden
    while descriptors := socket.recv_fds(daemon, 1, 4)[1]:
        with suppress(OSError):  # with no warden, the daemon sees the socket close
            if os.fork() == 0:
                try:
                    daemon.close()
                    Warden(*descriptors).run()
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap() -> dict[int, int] | None:
    """The exit status of each child that has ended. None if there is no child at all."""
    ended: dict[int, int] = {}
    try:
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(found[1])
            ended[found[0]] = 128 - status if status < 0 else status
    except ChildProcessError:
        return ended or None
    return ended


def _start(plan: Plan) -> Started:
    name, _, detail = plan.backend.partition(":")
    if name == "bubblewrap":
        return bubblewrap.start(plan, detail)
    if name == "landlock":
        return landlock.start(plan, int(detail or 6))
    if name == "seatbelt":
        return started.seatbelt(plan)
    if name == "none":
        return started.unconfined(plan)
    raise ValueError("the backends are bubblewrap, landlock, seatbelt and none")


class Warden:
    def __init__(self, control: int, output: int, *pipes: int) -> None:
        """`pipes` are standard input and output, for a program that the daemon talks to."""
        os.set_inheritable(control, False)
        self._control = socket.socket(fileno=control)
        for number, descriptor in ((1, output), (2, output), *enumerate(pipes)):
            os.dup2(descriptor, number)
        for descriptor in (output, *pipes):
            os.close(descriptor)
        self._child_ended, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        self._group = 0

    def run(self) -> None:
        plan = read_plan(self._control.fileno())
        try:
            if ON_LINUX:
                linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)  # so that no orphan gets away
            if _is_limited(plan):
                _limit(plan)
            command = _start(plan)
            self._group = command.pid
            result = self._watch(plan, command)
        except Exception as error:
            result = Exit(126, f"The sandbox failed: {error}.")
        finally:
            self._end_all()
        os.closerange(0, 3)
        self._control.sendall(EXIT + pack(result))

    def _watch(self, plan: Plan, command: Started) -> Exit:
        control, check_at, stop_at = self._control.fileno(), time.monotonic() + CHECK_S, None
        watched = [control, self._child_ended, *filter(None, [command.descriptor])]
        limited = _is_limited(plan)
        while stop_at is None or time.monotonic() < stop_at:
            ready = select.select(watched, [], [], CHECK_S if limited or stop_at else None)[0]
            if self._child_ended in ready:
                os.read(self._child_ended, 4096)
                if (status := (_reap() or {}).get(command.pid)) is not None:
                    return Exit(status)
            if control in ready:  # the daemon wants it ended, or has died
                watched.remove(control)
                stop_at = time.monotonic() + GRACE_S
                # bubblewrap would take all of its children with it at once.
                self._signal_all(signal.SIGTERM, spare=plan.backend.startswith("bubblewrap"))
            if command.descriptor in ready and (connection := command.attend()) is not None:
                with connection, suppress(OSError):
                    socket.send_fds(self._control, [CONNECTION], [connection.fileno()])
            if limited and time.monotonic() >= check_at:
                check_at = time.monotonic() + CHECK_S
                if why := _over_limit(plan, command):
                    return Exit(128 + signal.SIGKILL, why)
        return Exit(128 + signal.SIGKILL)

    def _signal_all(self, number: int, *, spare: bool = False) -> None:
        targets = (ON_LINUX and linux.descendants(os.getpid())) or [-self._group]
        for pid in filter(None, targets):
            if not (spare and pid == self._group):
                with suppress(OSError):
                    os.kill(pid, number)

    def _end_all(self) -> None:
        if not ON_LINUX:
            self._signal_all(signal.SIGKILL)
        while (ended := _reap()) is not None:
            if not ended:
                self._signal_all(signal.SIGKILL)
                if select.select([self._child_ended], [], [], 0.01)[0]:
                    os.read(self._child_ended, 4096)


def _is_limited(plan: Plan) -> bool:
    return ON_LINUX and bool(plan.memory_bytes or plan.processes_max)


def _limit(plan: Plan) -> None:
    """The kernel's limits are per process or per user, so they only bridge the time to a check."""
    threads_now = int(linux.read("/proc/loadavg").split()[3].partition(b"/")[2])
    for kind, most in (
        (resource.RLIMIT_DATA, 4 * plan.memory_bytes),
        (resource.RLIMIT_NPROC, threads_now + 8 * plan.processes_max),
    ):
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(kind, (most, most))


def _over_limit(plan: Plan, command: Started) -> str:
    processes = linux.descendants(os.getpid())
    if len(processes) > plan.processes_max:
        return f"Ended for running more than {plan.processes_max} processes (sandbox.processes)."
    if sum(map(linux.private_bytes, processes)) + command.shared_bytes() > plan.memory_bytes:
        return f"Ended for using more than {plan.memory_bytes >> 20} MiB (sandbox.memory_mib)."
    return ""
