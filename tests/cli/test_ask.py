"""`paw ask`, in pipes and in a terminal."""

import json
import signal
import subprocess
from subprocess import DEVNULL, PIPE

import pexpect
import pytest

from tests.api.scripts import ENDLESS, NOW, WORDS
from tests.support.model import script
from tests.support.outside import PAW, texts_of, until

ESCAPES = "a\x1b]0;title\x07b\x1b[2Jc\x9b2Jd\re"


def asking(paw, *args):
    return subprocess.Popen(
        [PAW, "ask", *args], env=paw.environment, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True
    )


def once_the_model_is_asked(paw, words):
    until(lambda: any(words.encode() in body for body in paw.model.bodies))


def test_standard_output_has_only_the_answer(served):
    done = served.cli("ask", script(NOW | {"reasoning": "hm"}, "It is late."))
    assert (done.returncode, done.stdout, done.stderr) == (0, "It is late.\n", "")


def test_what_is_piped_in_follows_the_text(served):
    assert served.cli("ask", "sum", "up", input="1\r\n2").stdout == "echo: sum up\n\n1\n2\n"
    assert served.cli("ask", input="größe 字").stdout == "echo: größe 字\n"


def test_json_has_the_text_and_a_session_to_go_on_with(served):
    first = json.loads(served.cli("ask", "--json", "one").stdout)
    assert (first["status"], first["text"]) == ("completed", "echo: one")
    served.cli("ask", "-s", first["session_id"], "-m", "openai:other", "two")
    assert texts_of(served.history(first["session_id"])["messages"])[::2] == ["one", "two"]
    assert served.model.requests[-1]["model"] == "other"


def test_an_agents_own_model_comes_before_the_environments(served):
    served.cli("agents", "create", "picky", "-m", "openai:own")
    assert served.cli("ask", "-a", "picky", "hello").returncode == 0
    assert served.model.requests[-1]["model"] == "own"


@pytest.mark.parametrize(
    ("args", "piped", "code", "why"),
    [
        ([script({"fault": 400})], "", 1, "scripted 400"),
        (["-a", "nobody", "hi"], "", 1, "no agent 'nobody'"),
        (["-m", "nobody:m", "hi"], "", 1, "no provider 'nobody'"),
        (["-s", b"\xff", "hi"], "", 1, "not valid text"),
        ([], "a\0b", 1, "not UTF-8 text"),
        ([], " ", 2, "Give some text"),
    ],
    ids=["model", "agent", "provider", "session", "binary", "nothing"],
)
def test_a_failure_has_an_exit_code_and_a_reason(served, args, piped, code, why):
    done = served.cli("ask", *args, input=piped)
    assert (done.returncode, done.stdout) == (code, "")
    assert why in done.stderr
    assert "Traceback" not in done.stderr


def test_ctrl_c_stops_the_turn(served):
    with asking(served, "-s", "halt", script(ENDLESS, say="interrupt me")) as ask:
        once_the_model_is_asked(served, "interrupt me")
        ask.send_signal(signal.SIGINT)
        assert ask.wait(60) == 130
    assert served.chat("halt")["status"] == "idle"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_an_answer_arrives_once_through_a_restart_of_the_daemon(stopped, number):
    with asking(stopped.start(), "-s", "s", script({"text": WORDS, "delay": 0.15})) as ask:
        once_the_model_is_asked(stopped, "eight")
        stopped.kill(number)
        stopped.start()
        out, errors = ask.communicate(timeout=60)
    assert (ask.returncode, out) == (0, WORDS + "\n")
    assert "Waiting" in errors
    assert texts_of(stopped.history()["messages"]) == ["do", WORDS]


def test_a_model_cannot_send_the_terminal_a_command(served):
    call = {"calls": [(ESCAPES, {}), ("read_file", {"file_path": ESCAPES})]}
    with served.terminal("ask", "-s", "escapes", script(call, ESCAPES)) as child:
        child.expect(pexpect.EOF)
    outputs = [child.before.replace("\x1b[2m", "").replace("\x1b[0m", "")]  # paw's own dimming
    assert "→ read_file" in outputs[0]
    commands = (
        ["ask", "-s", "escapes", ESCAPES],
        ["ask", "--json", ESCAPES],
        ["chats", "show", "escapes"],
        ["chats", "list"],
    )
    outputs += [served.cli(*args).stdout for args in commands]
    for output in outputs:
        assert "title" in output
        assert not set(output) & set("\x1b\x07\x9b")
    assert json.loads(outputs[2])["text"] == f"echo: {ESCAPES}"


def test_an_answer_is_printed_in_a_locale_that_lacks_its_letters(served, monkeypatch):
    monkeypatch.setitem(served.environment, "PYTHONIOENCODING", "latin-1")
    assert served.cli("ask", script("a 字")).stdout == "a ?\n"
