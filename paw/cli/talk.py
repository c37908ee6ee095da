"""`paw ask`, and the chat that bare `paw` opens."""

import os
import secrets
import select
import stat
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from paw.cli import setup, trust, turns
from paw.cli.client import connect, segment
from paw.cli.terminal import agent_option, as_json, harmless, is_interactive, note, show_json
from paw.errors import Invalid, PawError, TooLarge

F = TypeVar("F", bound=Callable[..., Any])

PIPE_BYTES_MAX = 4_000_000
PIPE_WAIT_S = 3
EXIT_CODES = {"completed": 0, "failed": 1, "cancelled": 130}


def chat_options(command: F) -> F:
    command = click.option("-m", "--model", help="The provider:model for this chat.")(command)
    command = click.option("-s", "--session", help="The chat to go on with, or to start.")(command)
    return agent_option(command)


class Conversation:
    def __init__(self, agent: str | None, session: str | None, model: str | None) -> None:
        self._client, self._agent = connect(agent), agent
        self.session = session or f"cli-{secrets.token_hex(4)}"
        self.unattended = False
        self.agent = agent or self._client.call("GET", "/config")["active_agent"]
        found = self._client.call("GET", f"/agents/{segment(self.agent)}")
        configured = (slot := found["active_model"]) and f"{slot['provider_id']}:{slot['model']}"
        if not (model or found["model"]):
            model = os.environ.get("PAW_MODEL")  # the daemon may have been started without it
        setup.ensure(self._client.home, configured, model)
        self._model = None if configured in (None, model) else model or None

    def pin_model(self) -> None:
        """Make the model the chat's own, so that /model can change it again."""
        if self._model is not None:
            model, self._model = self._model, None
            self.say(f"/model {model}", turns.Display())

    def say(self, text: str, display: turns.Display | None) -> turns.Frame:
        """The turn's last response frame. Ctrl-C stops the turn."""
        terms = {
            "model_slot_override": self._model,
            "request_context": {"unattended": self.unattended},
        }
        return self._follow({"input": text, **terms}, display)

    def catch_up(self) -> turns.Frame:
        return self._follow({"reconnect": True}, turns.Display())

    def _question(self, approval: turns.Frame) -> None:
        if self.unattended:
            return
        client = connect(self._agent, start=False)
        pending = client.call("GET", "/approval/list")["pending_approvals"]
        if approval["request_id"] in (other["request_id"] for other in pending):  # and no replay
            trust.show_question(approval, err=True)
            if is_interactive():
                trust.answer_at_prompt(client, approval)
            else:
                note("Waiting. Answer with `paw approvals approve` or `paw approvals deny`.")

    def _follow(self, body: dict[str, Any], display: turns.Display | None) -> turns.Frame:
        last: turns.Frame = {}
        try:
            for frame in turns.frames(
                self._client, self._agent, body | {"session_id": self.session}
            ):
                last = frame if frame.get("object") == "response" else last
                if display is not None:
                    display.show(frame)
                if frame.get("type") == "notice" and frame["content"]:
                    note(f"paw: {frame['content'][0]['text']}")
                if frame.get("type") == "approval" and frame["status"] == "pending":
                    self._question(frame)
        except KeyboardInterrupt:
            client = connect(self._agent, start=False)
            client.call("POST", "/console/chat/stop", chat_id=self.session, user_id="default")
            last = {"status": "cancelled", "output": [], "metadata": {"note": "Stopped."}}
        finally:
            if display is not None:
                display.end_line()
        return last


@click.command()
@click.argument("text", nargs=-1)
@chat_options
@as_json
@click.option("--unattended", is_flag=True, help="Deny what would ask, and then exit with 1.")
def ask(text: tuple[str, ...], as_json: bool, unattended: bool, **options: str | None) -> None:
    """Ask one thing and print the answer. What is piped in is added to TEXT.

    Exits with 0 for an answer, 1 for a failure, 2 for wrong usage, 3 if the daemon cannot be
    reached and 130 if the turn was stopped.
    """
    words = " ".join(word for word in text if word != "-").encode(errors="replace").decode()
    piped = _piped(wait=not words or "-" in text)
    if not (message := "\n\n".join(filter(str.strip, [words, piped]))):
        raise click.UsageError("Give some text, or pipe it in.")
    live = sys.stdout.isatty() and not as_json  # a pipe cannot take back an answer that broke off
    chat = Conversation(**options)
    chat.unattended = unattended
    last = chat.say(message, turns.Display() if live else None)
    if as_json:
        show_json({**last, "text": turns.answer_in(last)})
    elif not live and (answer := turns.answer_in(last)):
        click.echo(harmless(answer))  # a pipe often ends in a terminal too
    _explain(last)
    sys.exit(EXIT_CODES[last["status"]])


def converse(**options: str | None) -> None:
    if not is_interactive():
        raise Invalid("A chat needs a terminal. In scripts, use `paw ask TEXT`.")
    from prompt_toolkit import PromptSession

    chat, prompt = Conversation(**options), PromptSession[str]()
    note(f"Chatting with {chat.agent}. /help lists commands, Ctrl-C stops a turn, Ctrl-D leaves.")
    chat.pin_model()
    if options["session"]:
        _explain(chat.catch_up())
    while True:
        try:
            if (text := prompt.prompt("> ").strip()).lower() in ("/exit", "/quit"):
                break
            if text:
                _explain(chat.say(text, turns.Display()))
        except KeyboardInterrupt:
            continue
        except EOFError:
            break
        except PawError as error:
            note(str(error))
    note(f"The daemon keeps running. `paw -a {chat.agent} -s {chat.session}` returns to this chat.")


def _explain(last: turns.Frame) -> None:
    if why := (last.get("error") or {}).get("message") or (last.get("metadata") or {}).get("note"):
        note(f"paw: {why}")


def _piped(*, wait: bool) -> str:
    """A pipe or a file is read to its end. Other inputs, such as ssh's socket, may never end."""
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (wait or stat.S_ISFIFO(mode) or select.select([sys.stdin], [], [], 0.1)[0]):
        return ""
    if not select.select([sys.stdin], [], [], PIPE_WAIT_S)[0]:
        note("Waiting for standard input. If there is none, run with </dev/null.")
    if len(data := sys.stdin.buffer.read(PIPE_BYTES_MAX + 1)) > PIPE_BYTES_MAX:
        raise TooLarge("That is too much to pipe in. Put it in a file in the work folder.")
    if b"\0" in data:
        raise Invalid("What was piped in is not UTF-8 text.")
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
