"""Process groups, signals and the watchdog, with real processes."""

import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
import trio

from actors import process_group
from supervisors import Child, one_for_one
from tests.kernel.helpers import REPOSITORY, Boom, Crash, Echo, running


@asynccontextmanager
async def script(argv, **options):
    """A program that has printed its first line."""
    with trio.fail_after(60):
        async with process_group(argv, stdout=subprocess.PIPE, **options) as process:
            assert await process.stdout.receive_some() == b"up\n"
            yield process


async def test_a_group_gets_term():
    async with script(["sh", "-c", "echo up; exec sleep 60"], grace_s=60) as process:
        pass
    assert process.returncode == -signal.SIGTERM


async def test_a_group_that_ignores_term_gets_kill_even_when_cancelled():
    stubborn = ["sh", "-c", "trap '' TERM; echo up; exec sleep 60"]
    with trio.CancelScope() as scope:
        async with script(stubborn, grace_s=0.05) as process:
            scope.cancel()
            await trio.sleep_forever()
    assert process.returncode == -signal.SIGKILL


async def test_what_the_leader_leaves_behind_is_killed():
    leaver = ["sh", "-c", "trap '' TERM; sleep 600 & echo up"]
    ours, theirs = trio.socket.socketpair()
    with ours, trio.fail_after(60):
        with theirs:
            async with script(leaver, stderr=theirs.fileno()) as process:
                assert await process.wait() == 0
        assert await ours.recv(1) == b""  # nobody has the other end open any more


async def test_a_subprocess_ends_before_the_next_incarnation_starts():
    processes = []

    async def owner(me):
        earlier = [process.returncode for process in processes]
        async with process_group(["sleep", "60"]) as process:
            processes.append(process)
            while isinstance(message := await me.receive(), Echo):
                message.reply.send(earlier)
            raise Boom

    a = Child(owner)
    async with running(one_for_one(a)) as (crashes, _):
        a.ref.send_nowait(Crash())
        assert await a.ref.ask(Echo, None, within=60) == [-signal.SIGTERM]
    assert (processes[1].returncode, len(crashes)) == (-signal.SIGTERM, 1)


DAEMON = """
import os, sys, time, trio
from supervisors import Child, stop_on_signals, supervised

async def never_yields(me):
    os.write(1, b"up\\n")
    time.sleep(600)

async def flushes(me):
    async for _ in me:
        pass
    print("flushed")

async def main():
    with stop_on_signals(float(sys.argv[2])) as stop:
        async with supervised(Child(globals()[sys.argv[1]])):
            os.write(1, b"up\\n")
            await stop.wait()

trio.run(main)
"""


def daemon(body, limit_s):
    argv = [sys.executable, "-c", DAEMON, body, str(limit_s)]
    return script(argv, stderr=subprocess.PIPE, cwd=REPOSITORY)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_stops_the_tree_in_order(number):
    async with daemon("flushes", 60) as process:
        process.send_signal(number)
        assert await process.wait() == 0
        assert await process.stdout.receive_some() == b"flushed\n"


async def test_the_watchdog_ends_a_stuck_process_and_more_signals_do_not_put_it_off():
    async with daemon("never_yields", 0.5) as process:
        while process.returncode is None:
            process.terminate()
            await trio.sleep(0.02)
        assert process.returncode == 1
        assert b"never_yields" in await process.stderr.receive_some()
