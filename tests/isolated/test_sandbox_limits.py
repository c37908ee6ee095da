"""Limits, and that nothing outlives a command. Every backend has to pass all of it."""

import os
import signal
from pathlib import Path

import pytest

from paw.sandbox.warden.linux import descendants
from tests.isolated.shell_support import BACKENDS, boxed, new_mark, processes_with
from tests.support.outside import until


@pytest.fixture(scope="module", params=BACKENDS)
def daemon(request):
    with boxed(request.param) as box:
        box.paw.start()
        yield box
        assert box.paw.complaints() == []


@pytest.fixture
def box(daemon):
    daemon.reset()
    return daemon


def stubborn(box, mark):
    """Three sleeps that ignore signals: in a session of its own, orphaned, and waited for."""
    script = f"trap '' TERM HUP; setsid sleep {mark} & (sleep {mark} &); sleep {mark}; true"
    (box.files / "stubborn.sh").write_text(script)
    return "sh stubborn.sh"


def test_a_child_that_holds_the_pipe_neither_delays_the_result_nor_survives(box):
    mark = new_mark()
    assert box.run(f"sleep {mark} & echo started", timeout=50).output == "started"
    assert processes_with(mark) == []


def test_the_timeout_ends_all_processes_and_keeps_the_output(box):
    mark = new_mark()
    ran = box.run(f"printf begun; {stubborn(box, mark)}", timeout=0.5)
    assert ran.output.startswith("begun")
    assert ran.output.endswith("[paw] Ended after its timeout of 0.5 s.")
    assert processes_with(mark) == []


def test_the_owner_caps_the_timeout_and_a_command_gets_to_clean_up(box):
    box.configure(sandbox={"timeout_s": 1})
    ran = box.run("trap 'echo cleaned; exit 0' TERM; sleep 100 & wait", timeout=500)
    assert ran.output.endswith("cleaned\n[paw] Ended after its timeout of 1 s.")


def test_memory_is_limited_over_all_processes(box):
    box.configure(sandbox={"memory_mib": 64})
    hold = "dd if=/dev/zero bs=30M count=1 2>/dev/null | sleep"
    assert box.run(f"{hold} 0.5; echo fits").output == "fits"
    ran = box.run(f"for i in 1 2 3; do {hold} 30 & done; wait")
    assert ran.output == "[paw] Ended for using more than 64 MiB (sandbox.memory_mib)."


def test_shared_memory_files_do_not_get_round_the_limit(box):
    box.configure(sandbox={"memory_mib": 64})
    name = f"/dev/shm/paw-{new_mark()}"
    fill = f"os.posix_fallocate(os.open('{name}', os.O_RDWR | os.O_CREAT | os.O_EXCL), 0, 80 << 20)"
    (box.files / "fill.py").write_text(f"import os, time; {fill}; time.sleep(30)")
    try:
        assert "more than 64 MiB" in box.run("python3 fill.py").output
        assert not os.path.exists(name)
    finally:
        Path(name).unlink(missing_ok=True)


def test_the_number_of_processes_is_limited(box):
    box.configure(sandbox={"processes": 10})
    assert box.run("for i in 1 2 3 4; do sleep 0.3 & done; wait; echo fits").output == "fits"
    ran = box.run(f"for i in $(seq 20); do sleep {(mark := new_mark())} & done; wait")
    assert ran.output.endswith("Ended for running more than 10 processes (sandbox.processes).")
    assert processes_with(mark) == []


def test_long_output_keeps_both_ends_and_endless_output_is_ended(box):
    output = box.run("seq 100000").output
    assert output.startswith("1\n2\n")
    assert output.endswith("\n99999\n100000")
    [whole] = box.files.glob("tool_results/*/*")
    assert str(whole) in output
    assert whole.read_text().split() == [str(number) for number in range(1, 100_001)]
    ran = box.run("head -c 200M /dev/zero | tr '\\0' x")
    assert ran.output.endswith("Ended for printing more than 64 MiB.")
    assert len(ran.output) < 50_000
    assert len(ran.live) <= 500_000


def test_a_running_command_shows_in_the_tree_and_stop_ends_it(box):
    mark, chat = new_mark(), box.chat()
    until(lambda: not box.invocations())
    with box.begin({"command": stubborn(box, mark)}, chat) as frames:
        until(lambda: len(processes_with(mark)) == 3)
        assert len(box.invocations()) == 1
        assert "sandboxes" in box.paw.cli("tree").stdout
        box.paw.ask("/stop", chat)
        list(frames)
    until(lambda: not processes_with(mark) and not box.invocations(), 20)


def test_two_hundred_commands_leave_no_descriptor_actor_or_process(box):
    def held():
        launcher, *others = descendants(box.paw.process.pid)
        return box.paw.descriptors(), len(os.listdir(f"/proc/{launcher}/fd")), len(others)

    box.run("true")
    until(lambda: not box.invocations() and held()[2] == 0)
    before = held()
    kinds = ("echo hi", "exit 3", "sleep 100 &", "echo > /dev/tcp/127.0.0.1/3128")  # the proxy
    outputs = [box.run(kinds[number % 4], "once").output for number in range(200)]
    quiet = "It succeeded, and printed nothing."
    assert outputs == ["hi", "[paw] Exit code 3.", quiet, quiet] * 50
    until(lambda: all(map(int.__le__, held(), before)) and not box.invocations(), 20)


def test_commands_run_again_after_the_launcher_was_killed(box):
    box.run("true")
    os.kill(launcher := descendants(box.paw.process.pid)[0], signal.SIGKILL)
    until(lambda: not Path(f"/proc/{launcher}/fd/0").exists())
    assert box.run("echo again").output == "again"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_daemon(box, number):
    mark = new_mark()
    with box.begin({"command": stubborn(box, mark)}):
        until(lambda: len(processes_with(mark)) == 3)
        family = descendants(box.paw.process.pid)
    box.paw.kill(number)
    try:
        until(lambda: not any(Path(f"/proc/{pid}/fd/0").exists() for pid in family), 20)
        assert processes_with(mark) == []
    finally:
        box.paw.start()
