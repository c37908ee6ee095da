"""Commands that outlast their turn. The chat hears of each exactly once."""

import signal

import pytest

from tests.isolated.shell_support import SECRET, boxed, new_mark, processes_with
from tests.support.outside import texts_of, until


@pytest.fixture(scope="module")
def box():
    with boxed("landlock") as box:
        box.paw.start()
        yield box
        assert box.paw.complaints() == []


def settled(box, chat):
    """Its reports, once a later message has been through the same inbox."""
    box.paw.ask("anything else?", chat)
    return box.reports(chat)


def restart(box, number=signal.SIGKILL):
    box.paw.kill(number)
    box.paw.start()


def test_the_turn_ends_first_and_the_result_comes_once(box):
    command, chat = "until [ -e go ]; do sleep 0.02; done; seq 41 42; exit 3", box.chat()
    assert "running in the background" in box.run(command, chat=chat, background=True).output
    assert settled(box, chat) == []
    (box.files / "go").touch()
    answer = "echo: [paw] A background command"  # the model's, in a turn that nobody began
    until(lambda: texts_of(box.paw.history(chat)["messages"])[-1].startswith(answer), 20)
    restart(box)
    (report,) = settled(box, chat)
    assert report.endswith("\n41\n42\n[paw] Exit code 3.")
    assert report in "".join(str(m["content"]) for m in box.paw.model.requests[-1]["messages"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_restart_ends_it_says_so_once_and_does_not_run_it_again(box, number):
    mark, chat = new_mark(), box.chat()
    box.run(f"echo run >> {mark}.txt; sleep {mark}", chat=chat, background=True)
    until(lambda: processes_with(mark))
    restart(box, number)
    until(lambda: box.reports(chat), 20)
    restart(box)
    (report,) = settled(box, chat)
    assert "paw restarted" in report
    assert ((box.files / f"{mark}.txt").read_text(), processes_with(mark)) == ("run\n", [])


def test_stop_ends_those_of_its_own_chat_and_nothing_is_reported_later(box):
    marks = {box.chat(): new_mark() for _ in range(2)}
    for chat, mark in marks.items():
        box.run(f"sleep {mark}", chat=chat, background=True)
    until(lambda: all(map(processes_with, marks.values())))
    for chat, mark in marks.items():
        assert processes_with(mark)
        box.paw.ask("/stop", chat)
        until(lambda mark=mark: not processes_with(mark), 20)
    restart(box)
    assert [settled(box, chat) for chat in marks] == [[], []]


def test_it_is_confined_and_timed_like_any_other(box):
    command = f"cat {box.outside}/secret.txt; sleep 100"
    ran = box.run(command, "once", chat := box.chat(), background=True, timeout=0.5)
    (report,) = until(lambda: box.reports(chat))
    assert "timeout of 0.5 s" in report
    assert "blocked read access" in report
    assert (ran.questions, SECRET in report) == ([], False)


def test_a_chat_has_at_most_eight(box):
    chat = box.chat()
    outputs = [box.run("sleep 100", chat=chat, background=True).output for _ in range(9)]
    assert ["running in the background" in output for output in outputs] == [True] * 8 + [False]
    box.paw.ask("/stop", chat)
    until(lambda: not box.invocations(), 20)
