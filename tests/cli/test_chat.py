"""Bare `paw`."""

import pexpect

from paw.home import lock
from tests.api.scripts import ENDLESS
from tests.support.model import script

PROMPT = "\x1b\\[\\?2004h"  # the line editor is listening: it has switched on bracketed paste


def say(child, text, answer):
    child.expect(PROMPT)
    child.send(text + "\r")
    child.expect_exact(answer)


def test_the_first_run_sets_up_starts_the_daemon_and_chats(stopped):
    for name in ("PAW_MODEL", "PAW_TOKEN", "OPENAI_BASE_URL"):
        del stopped.environment[name]
    assert "paw setup" in stopped.cli("ask", "hello").stderr
    with stopped.terminal("-s", "first") as child:
        for question, answer in (
            ("Choice", "3"),
            ("Base URL", stopped.model.url),
            ("API key", "hush-hush"),
            ("Model name", "scripted"),
        ):
            child.expect(f"{question}[^\n]*: ")
            child.sendline(answer)
        say(child, "hello", "echo: hello")
        assert stopped.model.headers[-1]["authorization"] == "Bearer hush-hush"
        say(child, script({**ENDLESS, "text": "\u00df " * 300}), "\u00df \u00df")
        child.sendintr()
        child.expect("Stopped")
        say(child, "/help", "/status")
        say(child, "still there", "echo: still there")
        child.expect(PROMPT)
        child.send("\x04")
        child.expect_exact("paw -a default -s first")
        child.expect(pexpect.EOF)
    assert child.exitstatus == 0
    assert "hush" not in stopped.home.config.read_text()
    assert lock.find(stopped.home) is not None


def test_a_chat_without_a_terminal_points_to_ask(stopped):
    done = stopped.cli()
    assert (done.returncode, "paw ask" in done.stderr) == (1, True)
