"""The shell tool: what it reports, and the one wider run that a blocked command is offered."""

import pytest

from tests.isolated.shell_support import LINUX, SECRET, boxed, is_question, live_output, put
from tests.support.outside import until


@pytest.fixture(scope="module", params=LINUX)
def daemon(request):
    with boxed(request.param) as box:
        box.paw.start()
        yield box
        assert box.paw.complaints() == []


@pytest.fixture
def box(daemon):
    daemon.reset()
    (daemon.files / "runs").write_text("")
    return daemon


def counted(box, command):
    """In a script, so that only the sandbox sees what it touches."""
    put(box.files, {"job.sh": f"echo run >> runs; {command}"})
    return "bash job.sh"


def runs(box):
    return len((box.files / "runs").read_text().split())


def test_both_streams_the_exit_code_and_odd_bytes_are_reported(box):
    ran = box.run(r"echo out; echo err >&2; printf 'caf\xc3\xa9 \xff'; cat; exit 3")
    assert ran.output == "out\nerr\ncafé \ufffd\n[paw] Exit code 3."


def test_output_arrives_while_the_command_runs(box):
    with box.begin({"command": "echo early; until [ -e go ]; do sleep 0.02; done; echo late"}) as f:
        assert next(filter(None, map(live_output, f))) == "early\n"
        (box.files / "go").touch()
        assert box.follow(f).output == "early\nlate"


def test_cwd_is_a_folder_that_the_sandbox_includes(box):
    put(box.files, {"sub/here": ""})
    assert box.run("ls", cwd="sub").output == "here"
    assert "There is no folder" in box.run("ls", cwd="absent").output
    assert "deep.txt" not in box.run("ls", cwd=f"{box.outside}/sub").output
    assert box.run("ls", "once", cwd=f"{box.outside}/sub").output == "deep.txt"


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"command": "echo \0"}, "no NUL"),
        ({"command": "#" * 120_001}, "at most 120,000 bytes"),
        ({"command": "true", "access": ["everything"]}, "read:PATH"),
        ({"command": "true", "access": ["connect:a b"]}, "connect:HOST"),
        ({"command": "true", "timeout": 0}, "timeout"),
    ],
)
def test_bad_arguments_are_explained(box, arguments, why):
    assert why in box.run(**arguments).output


@pytest.mark.parametrize("level", ["auto", "off"])
def test_a_blocked_command_says_what_and_is_not_rerun_unasked(box, level):
    box.configure(approval_level=level)
    ran = box.run(counted(box, f"cat {box.outside}/secret.txt"))
    (question,) = ran.questions
    assert question["exact_target"] == f"bash job.sh\nread {box.outside}/secret.txt"
    assert f"The sandbox blocked read access to {box.outside}/secret.txt." in ran.output
    assert (runs(box), SECRET in ran.output) == (1, False)


def test_an_approved_rerun_gets_that_access_only_and_only_once(box):
    command = counted(box, f"cat {box.outside}/secret.txt && ! cat {box.outside}/notes.txt 2>&-")
    ran = box.run(command, "once")
    assert (ran.output, len(ran.questions), runs(box)) == (SECRET, 1, 2)
    assert SECRET not in box.run(command).output


@pytest.mark.parametrize(
    "command", ["echo new > {}", "touch {}", "mkdir {}", "touch made; cp made {.parent}/"]
)
def test_a_blocked_write_is_offered_too(box, command):
    (folder := box.outside / box.chat()).mkdir()
    ran = box.run(command.format(folder / "made"), "once")
    assert (folder / "made").exists(), ran.output
    assert [q["exact_target"].splitlines()[-1] for q in ran.questions] == [f"write {folder}"]


@pytest.mark.parametrize(
    "command",
    [
        "cd {} && echo new > made",
        "cd {}; touch made",
        "cd {} && sh -c 'echo new > made'",
        "cd {}/sub && mkdir ../made",
        "(cd {} && mkdir made) && ls",
    ],
)
def test_so_is_a_relative_write_after_a_cd_into_a_read_only_folder(box, command):
    put(folder := box.outside / box.chat(), {"sub/file": ""})
    box.rules({"action": "allow", "read": str(folder)})
    ran = box.run(command.format(folder), "once")
    assert (folder / "made").exists(), ran.output
    assert [q["exact_target"].splitlines()[-1] for q in ran.questions] == [f"write {folder}"]


def test_no_rerun_is_offered_into_paws_home_or_after_an_ordinary_failure(box):
    ran = box.run(counted(box, f"cat {box.paw.home.config}"), "once")
    assert (ran.questions, runs(box), SECRET in ran.output) == ([], 1, False)
    assert "paw-home" in ran.output
    ran = box.run("cat absent /nonexistent/file", "once")
    assert (ran.questions, "blocked" in ran.output) == ([], False)


def test_access_can_be_asked_for_beforehand(box):
    command, access = counted(box, f"cat {box.outside}/sub/deep.txt"), [f"read:{box.outside}/sub"]
    box.run(command, access=access)
    assert runs(box) == 0
    assert (box.run(command, "once", access=access).output, runs(box)) == (SECRET, 1)


def test_the_offer_survives_a_kill(box):
    with box.begin({"command": counted(box, f"cat {box.outside}/secret.txt")}, "killed") as frames:
        question = next(filter(is_question, frames))
    box.paw.kill()
    box.paw.start()
    assert [each["request_id"] for each in until(box.pending)] == [question["request_id"]]
    assert runs(box) == 1
    box.answer(question, "once")
    until(lambda: box.paw.model.requests[-1]["messages"][-1]["content"] == SECRET, 20)
    assert runs(box) == 2
