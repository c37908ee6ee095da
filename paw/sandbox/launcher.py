"""The actor that keeps the launcher process, and finds out which backend really confines."""

import logging
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path
from subprocess import DEVNULL

import trio
from msgspec import Struct

from actors import Actor, Ended, Reply, Task
from paw.sandbox.process import Process
from paw.sandbox.view import Machine, compose, survey
from paw.sandbox.warden.plan import WRITE, Plan

log = logging.getLogger(__name__)

NONE = "none"
PROBE_S = 20
BOOT = "import sys; sys.path.append(sys.argv[1]); from paw.sandbox.warden.main import main; main()"
# Prints a word for each thing that it can do. Only the first should work.
PROBE = """
echo > inside && echo works
read -r _ < "$1/secret" && echo reads
[ -e "$1/secret" ] && echo >> "$1/secret" && echo writes
chmod 777 "$1/secret" && echo chmods
kill -0 "$2" && echo signals
(: <> "/dev/tcp/127.0.0.1/$3") && echo connects
"""


class Confinement(Struct, frozen=True):
    backend: str
    machine: Machine
    shell: str
    failures: tuple[str, ...]  # why each better backend is not used

    @property
    def name(self) -> str:
        return self.backend.partition(":")[0]


class GetConfinement(Struct, frozen=True):
    reply: Reply[Confinement]


class Launch(Struct, frozen=True):
    reply: Reply[Process]
    piped: bool


LauncherMail = GetConfinement | Launch | Ended


class Launcher:
    """The process starts when it is first needed, and ends when its socket closes."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._process: trio.Process | None = None

    async def launch(self, piped: bool = False) -> Process:
        if self._socket is None or self._process is None or self._process.poll() is not None:
            await self.aclose()
            self._socket, theirs = socket.socketpair()
            argv = [sys.executable, "-I", "-S", "-c", BOOT, str(Path(__file__).parents[2])]
            with theirs:  # a session of its own: it must outlast a signal to the daemon's group
                self._process = await trio.lowlevel.open_process(
                    argv, stdin=theirs, stdout=DEVNULL, env={}, cwd="/", start_new_session=True
                )
        return Process(self._socket, piped)

    async def aclose(self) -> None:
        if self._socket is not None:
            self._socket.close()
        if self._process is not None:
            with trio.move_on_after(2, shield=True):
                await self._process.wait()


async def launcher(me: Actor[LauncherMail], environment: Mapping[str, str], private: str) -> None:
    async with aclosing(Launcher()) as own:
        probing: Task[Confinement] = me.spawn(choose, own, environment, private, name="probe")
        found: Confinement | None = None
        async for message in me:
            if isinstance(message, Ended):
                found = probing.result()
                me.resume()
            elif found is None:
                me.postpone()
            elif isinstance(message, GetConfinement):
                message.reply.send(found)
            else:
                message.reply.send(await own.launch(message.piped))


def probe_now(environment: Mapping[str, str], private: str) -> Confinement:
    """For a process that is not the daemon."""

    async def probe() -> Confinement:
        async with aclosing(Launcher()) as own:
            return await choose(own, environment, private)

    return trio.run(probe)


async def choose(own: Launcher, environment: Mapping[str, str], private: str) -> Confinement:
    """The first backend that passes the probe, of those that `PAW_SANDBOX` allows."""
    machine = await trio.to_thread.run_sync(survey, environment, private)
    shell = shutil.which("bash", path="/usr/bin:/bin:" + ":".join(machine.path)) or "/bin/sh"
    if sys.platform == "linux" and not os.access("/proc/thread-self/children", os.R_OK):
        return Confinement(NONE, machine, shell, ("This kernel's /proc lists no children.",))
    usual = "seatbelt" if sys.platform == "darwin" else "bubblewrap,landlock"
    failures: list[str] = []
    for name in (environment.get("PAW_SANDBOX") or usual).lower().replace(" ", "").split(","):
        if name == NONE:
            return Confinement(NONE, machine, shell, ("PAW_SANDBOX is none.",))
        backend = name
        if name == "bubblewrap":
            backend += f":{shutil.which('bwrap', path=':'.join(machine.path)) or ''}"
        why = "it is not installed" if backend.endswith(":") else ""
        if not (why := why or await _probe(own, backend, machine, shell)):
            log.info("Commands run under %s. %s", name, " ".join(failures))
            return Confinement(backend, machine, shell, tuple(failures))
        failures.append(f"{name} cannot be used: {why.rstrip('.')}.")
    log.warning("There is no sandbox, so every command will ask. %s", " ".join(failures))
    return Confinement(NONE, machine, shell, tuple(failures))


async def _probe(own: Launcher, backend: str, machine: Machine, shell: str) -> str:
    """Why a backend does not count, or nothing if it let the allowed through and no more."""
    output = bytearray()

    async def keep(block: bytes) -> None:
        output.extend(block)

    with (
        tempfile.TemporaryDirectory(prefix="paw-probe-") as scratch,
        socket.create_server(("127.0.0.1", 0)) as listener,
        trio.move_on_after(PROBE_S),
    ):
        outside = os.path.realpath(scratch)  # noqa: ASYNC240
        os.mkdir(inside := f"{outside}/inside")
        Path(outside, "secret").write_text("secret\n")  # noqa: ASYNC240
        targets = (outside, str(os.getpid()), str(listener.getsockname()[1]))
        argv, view = [shell, "-c", PROBE, "probe", *targets], compose(machine.view, {inside: WRITE})
        plan = Plan(backend, argv, {"PATH": ":".join(machine.path)}, inside, view, 2**30, 64)
        process = await own.launch()
        async with process.running(plan):
            await process.read(keep)
            result = await process.wait(lambda stream: stream.socket.close())
        lines = output.decode(errors="replace").splitlines()
        if lines[:1] != ["works"]:
            return result.why or " ".join(lines)[:300] or f"it exited with {result.status}"
        escapes = [line for line in lines[1:] if " " not in line]
        return f"a command in it still {' and '.join(escapes)} outside" if escapes else ""
    return f"it did not answer in {PROBE_S} s"
