"""A program that paw talks to, on every backend and with none."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from paw.errors import Forbidden
from paw.sandbox.launcher import GetConfinement, launcher
from paw.sandbox.piped import ERRORS_BYTES_MAX, piped
from paw.sandbox.view import compose
from paw.sandbox.warden.linux import descendants
from paw.sandbox.warden.plan import WRITE, Plan
from supervisors import Child, supervised
from tests.isolated.shell_support import (
    BACKENDS,
    LINUX,
    need_backend,
    new_mark,
    processes_with,
    put,
)
from tests.support.outside import until

STUBBORN = "trap '' TERM HUP; setsid sleep {0} & (sleep {0} &); echo up; sleep {0}; true"
OWNER = """
import sys, trio
from tests.isolated.test_piped import starting
async def main():
    async with starting(*sys.argv[1:3]) as start, start(sys.argv[3]):
        await trio.sleep(100)
trio.run(main)
"""


@pytest.fixture(params=[*BACKENDS, "none"])
def backend(request):
    need_backend(request.param)
    return request.param


@asynccontextmanager
async def starting(backend, folder):
    environment, folder = {"PATH": "/usr/bin:/bin", "PAW_SANDBOX": backend}, str(folder)
    child = Child(launcher, environment, "/nonexistent", mailbox=8)
    async with supervised(child):
        box = await child.ref.ask(GetConfinement, within=60)
        view = compose(box.machine.view, {folder: WRITE})

        def start(script, *limits, reach=None):
            plan = Plan(box.backend, [box.shell, "-c", script], environment, folder, view, *limits)
            return piped(child.ref, plan, reach)

        with trio.fail_after(30):
            yield start


async def rest(program):
    return b"".join([block async for block in program.stdout])


async def test_it_answers_while_it_runs_and_its_errors_are_kept_apart(backend, tmp_path):
    script = 'while read -r x; do echo "got $x"; echo "saw $x" >&2; done; exit 3'
    async with starting(backend, tmp_path) as start, start(script) as program:
        for word in (b"one\n", b"two\n"):
            await program.stdin.send_all(word)
            assert await program.stdout.receive_some() == b"got " + word
        await program.stdin.aclose()
        assert (await rest(program), (await program.wait()).status) == (b"", 3)
        assert program.errors == "saw one\nsaw two"


async def test_a_flood_of_errors_does_not_block_it_and_leaves_whole_lines(backend, tmp_path):
    async with starting(backend, tmp_path) as start, start("seq 200000 >&2; echo out") as program:
        assert await rest(program) == b"out\n"
        await program.wait()
        with pytest.raises(trio.BrokenResourceError):
            await program.stdin.send_all(b"late")
    numbers = list(map(int, program.errors.split()))
    assert numbers == list(range(numbers[0], 200_001))
    assert ERRORS_BYTES_MAX - 10 < len(program.errors) <= ERRORS_BYTES_MAX


@pytest.mark.parametrize("how", ["returning", "cancellation", "an error"])
async def test_leaving_ends_all_that_it_started(backend, tmp_path, how):
    mark, raised = new_mark(), []
    async with starting(backend, tmp_path) as start:
        async with start("true"):  # the launcher starts, and keeps its descriptors
            pass
        held = len(os.listdir("/proc/self/fd"))
        with trio.CancelScope() as scope:
            try:
                async with start(STUBBORN.format(mark)):
                    while len(processes_with(mark)) < 3:
                        await trio.sleep(0.01)
                    if how == "an error":
                        raise KeyError
                    if how == "cancellation":
                        scope.cancel()
                        await trio.sleep_forever()
            except KeyError as error:
                raised.append(error)
        assert (processes_with(mark), bool(raised)) == ([], how == "an error")
        assert len(os.listdir("/proc/self/fd")) <= held


def test_nothing_outlives_a_killed_daemon(backend, tmp_path):
    mark = new_mark()
    argv = [sys.executable, "-c", OWNER, backend, tmp_path, STUBBORN.format(mark)]
    with subprocess.Popen(argv) as owner:
        try:
            until(lambda: len(processes_with(mark)) == 3)
            family = descendants(owner.pid)
        finally:
            owner.kill()
    until(lambda: not any(Path(f"/proc/{pid}/fd/0").exists() for pid in family), 20)


async def test_limits_hold_only_if_the_plan_has_them(backend, tmp_path):
    script = "for i in $(seq 20); do sleep 0.7 & done; wait; ulimit -d"
    async with starting(backend, tmp_path) as start:
        async with start(script, 2**30, 10) as program:
            assert "more than 10 processes" in (await program.wait()).why
        async with start(script) as program:
            assert await rest(program) == b"unlimited\n"


@pytest.mark.parametrize("backend", LINUX, indirect=True)
async def test_it_has_only_its_view_and_the_proxy(backend, tmp_path):
    put(tmp_path, {"in/seen": "seen\n", "unseen": "unseen\n"})
    asked, script = [], "cat seen ../unseen; curl -s http://mock.test/"

    async def refuse(host, port):
        asked.append((host, port))
        raise Forbidden("Not there.")

    async with starting(backend, tmp_path / "in") as start:
        async with start(script, reach=refuse) as program:
            assert await rest(program) == b"seen\npaw: Not there.\n"
        async with start(script) as program:
            assert await rest(program) == b"seen\n"
    assert asked == [("mock.test", 80)]
