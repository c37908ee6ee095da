"""What one sandboxed command costs outside the daemon, and how much of that is bubblewrap's own."""

import os
import resource
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from paw.sandbox.warden import bubblewrap, linux, seccomp
from paw.sandbox.warden.main import Warden
from paw.sandbox.warden.plan import WRITE, Exit, Plan, pack, read_plan, unpack_exit
from paw.sandbox.warden.started import spawn

COMMANDS = 50
ROUNDS = 9
BOOT = "import sys; sys.path.append(sys.argv[1]); from bench.floor import main; main()"


def bare_bash(plan: Plan) -> None:
    assert os.waitpid(spawn(plan.argv, plan.environment), 0)[1] == 0


def bare_bubblewrap(plan: Plan) -> None:
    rules, writable = os.pipe()
    os.write(writable, seccomp.for_bubblewrap())
    os.close(writable)
    os.set_inheritable(rules, True)
    argv = bubblewrap.arguments(plan, plan.backend.partition(":")[2])
    bare_bash(plan._replace(argv=[*argv, "--seccomp", str(rules), "--", *plan.argv]))
    os.close(rules)


def whole_warden(plan: Plan) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(pack(plan))
        if os.fork() == 0:
            try:
                Warden(theirs.detach(), os.open(os.devnull, os.O_WRONLY)).run()
            finally:
                os._exit(0)
        os.wait()
        assert unpack_exit(ours.recv(65_536)[1:]) == Exit(0)


def cpu_ms(run: Callable[[], None]) -> float:
    def used() -> float:
        kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(sum(resource.getrusage(kind)[:2]) for kind in kinds)

    before = used()
    for _ in range(COMMANDS):
        run()
        with suppress(ChildProcessError):
            while os.wait():
                pass
    return 1000 * (used() - before) / COMMANDS


def main() -> None:
    """In an interpreter about as small as the launcher, since a fork costs by its size."""
    plan = read_plan(0)
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)  # bubblewrap leaves an orphan, which counts too
    cases = [partial(case, plan) for case in (bare_bash, bare_bubblewrap, whole_warden)]
    for _ in range(ROUNDS):
        print(*map(cpu_ms, cases), flush=True)


def measure() -> dict[str, float]:
    """CPU of all processes per command: the median of interleaved rounds."""
    import shutil  # `main` does without these
    import statistics
    import subprocess
    import tempfile

    from paw import builtin
    from paw.sandbox.view import compose, survey

    if (program := shutil.which("bwrap")) is None:
        raise FileNotFoundError("bubblewrap is not installed")
    machine = survey({"PATH": "/usr/local/bin:/usr/bin:/bin"}, "/nonexistent")
    with tempfile.TemporaryDirectory() as scratch:
        own = [f"{os.path.realpath(scratch)}/{name}" for name in ("files", "home")]
        for folder in own:
            os.mkdir(folder)
        view, argv = compose(machine.view, dict.fromkeys(own, WRITE)), ["/bin/bash", "-c", ":"]
        plan = Plan(f"bubblewrap:{program}", argv, {"LANG": "C.UTF-8"}, own[0], view, 2**32, 256)
        small = [sys.executable, "-I", "-S", "-c", BOOT, str(builtin.FOLDER.parent)]
        done = subprocess.run(small, input=pack(plan), stdout=subprocess.PIPE, check=True)
    rounds = [map(float, line.split()) for line in done.stdout.splitlines()]
    names = ("bare bash", "bash in bare bubblewrap", "bash under the warden")
    columns = zip(names, zip(*rounds, strict=True), strict=True)
    return {f"{name}, CPU ms": statistics.median(column) for name, column in columns}
