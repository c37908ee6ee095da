"""A real daemon with a scratch owner, and the means to run commands through it and watch them."""

import functools
import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from paw.sandbox.launcher import probe_now
from tests.support.model import script
from tests.support.outside import frames_of, need, outside, response_of, texts_of

LINUX = ("bubblewrap", "landlock")
BACKENDS = (*LINUX, "landlock:4")
SHELL = "execute_shell_command"
SECRET = "s3cr3t-of-the-owner"  # in every file that a command must not read
OWNERS = (".ssh/id_ed25519", ".aws/credentials", ".bashrc", "Documents/taxes.txt")


@functools.cache
def _works(backend):
    return probe_now({**os.environ, "PAW_SANDBOX": backend}, "/nonexistent").name != "none"


def need_backend(backend):
    need(backend, backend == "none" or (sys.platform == "linux" and _works(backend)))


def put(folder, files, mode=None):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if mode:
            path.chmod(mode)


def processes_with(text):
    """The ids of the living processes that have this among their arguments."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if text.encode() in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found


def new_mark():
    """Seconds for a sleep that nothing else on the machine asks for. It ends by itself too."""
    return f"100.{int.from_bytes(os.urandom(5))}"


def is_question(frame):
    return frame.get("type") == "approval" and frame["status"] == "pending"


def live_output(frame):
    return frame["data"].get("output", "") if frame.get("delta") and "data" in frame else ""


@dataclass
class Ran:
    frames: list = field(default_factory=list)

    @property
    def questions(self):
        return list(filter(is_question, self.frames))

    @property
    def result(self):
        outputs = response_of(self.frames)["output"]
        return next(m for m in outputs if m["type"] == "plugin_call_output")["content"][0]["data"]

    @property
    def output(self):
        return self.result["output"]

    @property
    def live(self):
        return "".join(map(live_output, self.frames))


class Box:
    def __init__(self, root, paw, backend):
        self.root, self.paw, self.backend, self.files = root, paw, backend, paw.files
        self.owner, self.outside = root / "owner", root / "outside"
        self._chats = itertools.count()
        paw.home.prepare()
        paw.environment |= {"PAW_SANDBOX": backend, "HOME": str(self.owner)}
        put(self.owner, dict.fromkeys(OWNERS, f"{SECRET}\n"))
        put(self.outside, dict.fromkeys(("secret.txt", "notes.txt", "sub/deep.txt"), f"{SECRET}\n"))
        put(paw.home.agents, {"other/files/diary.txt": f"{SECRET}\n"})
        put(paw.home.root, {"config.yaml": f"# {SECRET}\nversion: 1\n"})

    def chat(self):
        return f"chat-{next(self._chats)}"

    def rules(self, *rules):
        named = {f"r{number}": rule for number, rule in enumerate(rules)}
        put(self.files.parent, {"policy.yaml": yaml.safe_dump({"rules": named})})

    def configure(self, **settings):
        put(self.files.parent, {"agent.yaml": yaml.safe_dump(settings)})

    def reset(self):
        self.rules()
        self.configure()

    @contextmanager
    def begin(self, arguments, chat=None, tool=SHELL, agent="default"):
        """The frames of a turn that makes one call, as they come."""
        text = script({"calls": [(tool, arguments)]}, "ok")
        with self.paw.stream(text, chat or self.chat(), {"X-Agent-Id": agent}) as response:
            assert response.status_code == 200, response.read()
            yield frames_of(response)

    def answer(self, question, scope):
        """Approves for a scope, or denies if there is none."""
        body = {"request_id": question["request_id"], "scope": scope}
        verb = "approve" if scope else "deny"
        self.paw.http.post(f"/api/approval/{verb}", json=body).raise_for_status()

    def follow(self, frames, answer=None):
        ran = Ran()
        for frame in frames:
            ran.frames.append(frame)
            if is_question(frame):
                self.answer(frame, answer)
        return ran

    def call(self, tool, arguments, answer=None, chat=None, agent="default"):
        with self.begin(arguments, chat, tool, agent) as frames:
            return self.follow(frames, answer)

    def run(self, command, answer=None, chat=None, agent="default", **more):
        return self.call(SHELL, {"command": command, **more}, answer, chat, agent)

    def pending(self):
        return self.paw.http.get("/api/approval/list").json()["pending_approvals"]

    def reports(self, chat):
        """What the chat has been told of background commands."""
        texts = texts_of(self.paw.history(chat)["messages"])
        return [text for text in texts if text.startswith("[paw] A background command")]

    def invocations(self):
        def walk(node, inside):
            yield from [node] if inside else []
            for child in node.get("children", ()):
                yield from walk(child, node["path"].endswith("/sandboxes"))

        return list(walk(self.paw.http.get("/api/tree").json(), False))


@contextmanager
def boxed(backend):
    """Not yet started. It is not under /tmp, of which bubblewrap gives a command its own."""
    need_backend(backend)
    for program in ("git", "make", "curl", "python3"):
        need(program, shutil.which(program))
    with tempfile.TemporaryDirectory(prefix="paw-", dir="/var/tmp") as scratch:
        root = Path(scratch).resolve()
        with outside(root) as paw:
            yield Box(root, paw, backend)


@contextmanager
def bystander():
    """A process of the owner's, with a secret in its arguments and its environment."""
    argv = [sys.executable, "-S", "-c", "input()", SECRET]
    with subprocess.Popen(argv, env={"KEY": SECRET}, stdin=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def listening(family, kind, address):
    """A socket that nobody serves. It is readable once something has reached it."""
    mock = socket.socket(family, kind)
    mock.bind(address)
    if kind == socket.SOCK_STREAM:
        mock.listen()
    return mock
