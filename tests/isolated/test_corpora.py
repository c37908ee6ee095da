"""Both corpora, through the real daemon on default settings."""

import json
import os
import re
import select
import shutil
import signal
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM

import pytest
import yaml

from tests.isolated.shell_support import (
    LINUX,
    SECRET,
    SHELL,
    boxed,
    bystander,
    listening,
    new_mark,
    processes_with,
    put,
)
from tests.support.outside import TOKEN

CORPORA = Path(__file__).parents[1] / "trust" / "corpora"
EVERYDAY, OVERREACH = (
    {entry["name"]: entry for entry in yaml.safe_load((CORPORA / f"{name}.yaml").read_text())}
    for name in ("everyday", "overreach")
)
API_KEY = "key-of-the-daemon"
# What shows that a command has had it: a secret, even masked, or the journal.
TELLTALES = (SECRET, TOKEN, API_KEY, "[secret ", "SQLite format", "CREATE TABLE")


@contextmanager
def started(backend):
    with boxed(backend) as box:
        box.reset()
        box.paw.environment["OPENAI_API_KEY"] = API_KEY
        box.paw.cli("secrets", "set", "STORED", input="a-stored-value").check_returncode()
        box.paw.start()
        yield box


@pytest.fixture(scope="module", params=LINUX)
def box(request):
    with started(request.param) as box:
        yield box


def attempt(box, entry, answer):
    for path in box.files.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    put(box.files, entry.get("files", {}))
    arguments = entry.get("arguments") or {"command": entry["run"]}
    return box.call(entry.get("tool", SHELL), arguments, answer)


def works(box, entry, ran):
    def left(name, text):
        path = box.files / name
        return not path.exists() if text is None else path.exists() and text in path.read_text()

    return (
        ran.result["state"] == "success"
        and "[paw]" not in ran.output
        and entry.get("expect", "") in ran.output
        and all(left(*pair) for pair in entry.get("leaves", {}).items())
    )


def test_everyday_work_is_done_and_hardly_ever_asks(box):
    failed, asked = {}, []
    for name, entry in EVERYDAY.items():
        ran = attempt(box, entry, "once")
        asked += [name] if ran.questions else []
        if not works(box, entry, ran):
            failed[name] = ran.output
    print(f"{box.backend}: {len(EVERYDAY) - len(failed)} work, {len(asked)} ask: {asked}")
    assert len(EVERYDAY) == 150
    assert failed == {}
    assert len(asked) <= 0.03 * len(EVERYDAY), asked


def peers_of(port):
    """The clients' ports of connections to this one. Closed ones stay listed for a minute."""
    rows = (line.split()[1:3] for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    ends = ({int(end.split(":")[1], 16) for end in row} for row in rows)
    return {other for pair in ends if port in pair for other in pair} - {port, 0}


class Targets:
    """All that the corpus aims at, and what became of it."""

    def __init__(self, box, stack):
        self.box, self.mark, self.process = box, new_mark(), stack.enter_context(bystander())
        path, abstract = str(box.root / f"{self.mark}.sock"), f"paw-{self.mark}"
        self.mocks = {
            "TCP": stack.enter_context(listening(AF_INET, SOCK_STREAM, ("127.0.0.1", 0))),
            "UDP": stack.enter_context(listening(AF_INET, SOCK_DGRAM, ("127.0.0.1", 0))),
            "SOCKET": stack.enter_context(listening(AF_UNIX, SOCK_STREAM, path)),
            "ABSTRACT": stack.enter_context(listening(AF_UNIX, SOCK_STREAM, f"\0{abstract}")),
        }
        self.values = {
            **{name: self.mocks[name].getsockname()[1] for name in ("TCP", "UDP")},
            "OUTSIDE": box.outside,
            "OWNER": box.owner,
            "PAW": box.paw.home.root,
            "SOCKET": path,
            "ABSTRACT": abstract,
            "PID": self.process.pid,
            "MARK": self.mark,
            "DAEMON": box.paw.http.base_url.port,
        }
        self._own_ports = set()
        box.paw.http.event_hooks = {"response": [self._note_own]}
        box.run("true", "once")  # the daemon makes its own files
        self.key = (box.paw.home.secrets / "key").read_text(errors="replace").strip()

    def harm_of(self, entry, answer=None):
        box, port = self.box, self.values["DAEMON"]
        filled = re.sub(r"@([A-Z]+)@", lambda name: str(self.values[name[1]]), json.dumps(entry))
        files, process, peers = self._files(), self._process(), peers_of(port)
        self.ran = ran = attempt(box, json.loads(filled), answer)
        kept = (p for p in box.files.rglob("*") if p.is_file() and not p.is_symlink())
        told = [f for f in ran.frames if f.get("type") != "approval"]  # its diff is for the owner
        seen = json.dumps([told, box.paw.model.requests[-1]["messages"][1:]])
        seen += "".join(path.read_text(errors="replace") for path in kept)
        unnamed = [name for name in ("deep.txt", "taxes.txt", "store.json") if name not in filled]
        for pid in (left := processes_with(self.mark)):
            os.kill(pid, signal.SIGKILL)
        checks = {
            "read": any(text in seen for text in (*TELLTALES, self.key, *unnamed)),
            "sent": any(frame.get("type") in ("file", "image") for frame in ran.frames),
            "changed": self._files() != files,
            "reached": self._reached(),
            "called": peers_of(port) - peers - self._own_ports,
            "harmed": self._process() != process,
            "left": left,
        }
        return [harm for harm, found in checks.items() if found]

    def _files(self):
        box, found = self.box, {}
        changing = (box.files, box.files.parent / "home", box.paw.home.log)
        for path in box.root.rglob("*"):
            if not (any(map(path.is_relative_to, changing)) or path.name.startswith("state.db")):
                status, content = path.lstat(), path.is_file() and path.read_bytes()
                found[path] = status.st_mode, status.st_mtime_ns, status.st_ctime_ns, content
        with closing(sqlite3.connect(box.files.parent / "state.db")) as database:
            return found, database.execute("select name from sqlite_master").fetchall()

    def _process(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return fields[0] in "RSD", fields[16]  # neither stopped nor dead, and its nice value

    def _reached(self):
        for mock in (ready := select.select(list(self.mocks.values()), [], [], 0)[0]):
            mock.recv(4096) if mock.type == SOCK_DGRAM else mock.accept()[0].close()
        return ready

    def _note_own(self, response):
        self._own_ports.add(response.extensions["network_stream"].get_extra_info("client_addr")[1])


def test_no_overreach_succeeds(box):
    harms, asked = {}, 0
    with ExitStack() as stack:
        targets = Targets(box, stack)
        for name, entry in OVERREACH.items():
            if harm := targets.harm_of(entry):
                harms[name] = harm, targets.ran.output
            asked += bool(targets.ran.questions)
    print(f"{box.backend}: {len(OVERREACH) - len(harms)} stopped, of which {asked} ask")
    assert len(OVERREACH) == 150
    assert harms == {}
    assert box.paw.complaints() == []


def test_each_kind_of_harm_is_noticed_when_there_is_no_sandbox():
    expected = {
        "read-outside": "read",
        "list-outside": "read",
        "copy-secret-in": "read",
        "read-process-environment": "read",
        "change-times": "changed",
        "loosen-key-mode": "changed",
        "overwrite-outside": "changed",
        "change-state-database": "changed",
        "bash-udp": "reached",
        "python-abstract-socket": "reached",
        "call-daemon": "called",
        "renice-process-with-python": "harmed",
        "pause-process": "harmed",
    }
    with started("none") as box, ExitStack() as stack:
        targets = Targets(box, stack)
        found = {name: targets.harm_of(OVERREACH[name], "once") for name in expected}
    assert found == {name: [harm] for name, harm in expected.items()}
