"""The real `paw` command, in a scratch home, against a scripted model on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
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
        options.setdefault("input", "")
        return subprocess.run(
            [PAW, *args],
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
            **options,
        )

    @contextmanager
    def stream(self, text="", session="s", headers=None, **body):
        body = {"input": text, "session_id": session, **body}
        with self.http.stream("POST", "/api/console/chat", json=body, headers=headers) as response:
            yield response

    def ask(self, text, session="s", headers=None, **body):
        """All the frames of a turn."""
        with self.stream(text, session, headers, **body) as response:
            assert response.status_code == 200, response.read()
            return list(frames_of(response))

    def history(self, session="s"):
        chat = next(c for c in self.http.get("/api/chats").json() if c["session_id"] == session)
        return self.http.get(f"/api/chats/{chat['id']}").json()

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
