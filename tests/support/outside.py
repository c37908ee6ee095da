"""The real `paw` command, in a scratch home, against a scripted model on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pexpect
import pytest

from paw.home import lock
from paw.home.layout import Home
from tests.support.model import ScriptedModel

PAW = str(Path(sys.executable).with_name("paw"))
TOKEN = "token-for-tests"


def need(program, present):
    """Skip on a user's machine that lacks a program, and fail in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not available")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.01)
    return result


def frames_of(response):
    """Each frame of a stream, with its event id (or None) under "event_id"."""
    event_id = None
    for line in response.iter_lines():
        if line.startswith("id: "):
            event_id = line[4:]
        elif line.startswith("data: "):
            yield {**json.loads(line[6:]), "event_id": event_id}
            event_id = None


def response_of(frames):
    return [frame for frame in frames if frame.get("object") == "response"][-1]


def texts_of(messages):
    """The text of each message that has some, without the model's script."""
    parts = (part for m in messages if m["type"] == "message" for part in m["content"])
    return [part["text"].partition(" @@")[0] for part in parts if "text" in part]


def answer_of(frames):
    return "|".join(texts_of(response_of(frames)["output"]))


def up_to_text(frames):
    """Takes frames from a stream, up to and including its next piece of text."""
    taken = []
    for frame in frames:
        taken.append(frame)
        if frame.get("delta") and frame["type"] == "text":
            return taken
    raise AssertionError(f"The stream ended without text: {taken[-1:]}")


class Outside:
    def __init__(self, root, model):
        self.home, self.model, self.process = Home(root / "home"), model, None
        self.files = self.home.agents / "default" / "files"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PAW_", "OPENAI_"))}
        self.environment = inherited | {
            "PAW_HOME": str(self.home.root),
            "PAW_TOKEN": TOKEN,
            "PAW_PORT": "0",
            "PAW_MODEL": "openai:scripted",
            "OPENAI_BASE_URL": model.url,
        }
        self.http = httpx2.Client(
            headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False
        )

    def start(self, *wrapper):
        """`wrapper` is a command that the daemon's is handed to."""
        self.process = subprocess.Popen([*wrapper, PAW, "serve"], env=self.environment)

        def announced():
            assert self.process.poll() is None, "The daemon ended."
            return (running := lock.find(self.home)) and running.url

        self.http.base_url = self.url = until(announced)
        self.http.get("/api/healthz").raise_for_status()
        return self

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(30)

    def cli(self, *args, **options):
        options = {"timeout": 120} | ({} if "stdin" in options else {"input": ""}) | options
        return subprocess.run(
            [PAW, *args],
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )

    @contextmanager
    def terminal(self, *args):
        """The command in a terminal of its own."""
        environment = self.environment | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        with pexpect.spawn(PAW, [*args], env=environment, encoding="utf-8", timeout=60) as child:
            yield child

    def connect(self):
        """A bare socket, for what no HTTP client would send."""
        return socket.create_connection(("127.0.0.1", self.http.base_url.port), timeout=60)

    def descriptors(self):
        if not os.path.isdir("/proc/self/fd"):
            pytest.skip("Counting another process's descriptors needs /proc.")
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def complaints(self):
        """What the daemon has logged besides that it serves."""
        return [line for line in self.home.log.read_text().splitlines() if " INFO " not in line]

    @contextmanager
    def stream(self, text="", session="s", headers=None, **body):
        body = {"input": text, "session_id": session, **body}
        with self.http.stream("POST", "/api/console/chat", json=body, headers=headers) as response:
            yield response

    def ask(self, text="", session="s", headers=None, **body):
        """All the frames of a turn."""
        with self.stream(text, session, headers, **body) as response:
            assert response.status_code == 200, response.read()
            return list(frames_of(response))

    def chat(self, session="s"):
        return next(c for c in self.http.get("/api/chats").json() if c["session_id"] == session)

    def history(self, session="s"):
        return self.http.get(f"/api/chats/{self.chat(session)['id']}").json()

    def stop_turn(self, session="s"):
        return self.http.post("/api/console/chat/stop", params={"chat_id": session}).json()

    def close(self):
        self.http.close()
        if self.process is not None and self.process.poll() is None:
            self.kill()
        if running := lock.find(self.home):  # one that the CLI started for this home
            os.kill(running.pid, signal.SIGKILL)


@contextmanager
def outside(root):
    """Not yet started."""
    with ScriptedModel().served() as model:
        paw = Outside(root, model)
        try:
            yield paw
        finally:
            paw.close()
