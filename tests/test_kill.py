"""The real process, killed at seeded points while clients keep it busy."""

import itertools
import random
import signal
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import httpx2

from tests.support.missions import carrying_out
from tests.support.model import script
from tests.support.outside import frames_of, need, until

KILLS = 50
CLIENTS = 3


def task(name):
    append = ("append_file", {"file_path": "ledger.txt", "content": f"{name}\n"})
    read = ("read_file", {"file_path": "ledger.txt", "end_line": 1})
    slowly = {"text": f"finished {name} " + "word " * 5, "delay": 0.01}
    return script({"calls": [append, read], "text": "on it"}, slowly, say=name)


def texts(messages, role):
    return [
        part["text"]
        for message in messages
        if message["role"] == role and message["status"] == "completed"
        for part in message["content"]
        if "text" in part
    ]


def test_every_acknowledged_message_survives_50_kills_exactly_once(stopped):
    paw, seeded, numbers = stopped, random.Random(2027), itertools.count()
    acknowledged, unsure, events = [], [], threading.Semaphore(0)

    def client(session):
        """Sends until the daemon dies. Every other message goes without waiting for its answer."""
        with suppress(httpx2.TransportError):
            while True:
                name = f"m{next(numbers)}."
                unsure.append((session, name))
                with paw.stream(task(name), session, {"Idempotency-Key": name}) as response:
                    assert response.status_code == 200
                    acknowledged.append((session, name))
                    events.release()
                    for _ in frames_of(response) if int(name[1:-1]) % 2 else ():
                        events.release()

    for kill in range(KILLS):
        paw.start()
        sessions = [f"s{kill // 2}-{n}" for n in range(CLIENTS)]  # each meets two kills
        threads = [threading.Thread(target=client, args=(session,)) for session in sessions]
        events = threading.Semaphore(0)
        for thread in threads:
            thread.start()
        for _ in range(seeded.randrange(60)):
            assert events.acquire(timeout=60)
        time.sleep(seeded.random() / 100)
        paw.kill()
        for thread in threads:
            thread.join()

    paw.start()
    for session, name in set(unsure) - set(acknowledged):  # a client cannot know, so it resends
        paw.ask(task(name), session, {"Idempotency-Key": name})
    until(lambda: all(chat["status"] == "idle" for chat in paw.http.get("/api/chats").json()))
    ledger = Counter((paw.files / "ledger.txt").read_text().split())
    assert len(acknowledged) > 2 * KILLS
    assert set(ledger.values()) == {1}
    for session in {session for session, _ in unsure}:
        messages = paw.history(session)["messages"]
        sent = [name for owner, name in unsure if owner == session]
        assert sorted(text.split()[0] for text in texts(messages, "user")) == sorted(sent)
        failures = {m["metadata"]["code"] for m in messages if m["status"] == "failed"}
        assert failures <= {"TOO_MANY_RESTARTS"}
        parts = [part["data"] for m in messages for part in m["content"] if "data" in part]
        written = {part["call_id"]: part["arguments"] for part in parts if "arguments" in part}
        for part in parts:
            if part["name"] == "append_file" and part.get("state") == "success":
                assert any(f'"{name}\\n"' in written[part["call_id"]] for name in ledger)
    assert paw.kill(signal.SIGTERM) == 0
    with closing(sqlite3.connect(paw.home.agent("default").database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        resumed = "SELECT count(*) FROM records WHERE event LIKE '%\"resumed\"%'"
        assert database.execute(resumed).fetchone()[0] > KILLS / 2


def test_a_really_full_disk_refuses_work_and_recovers(stopped):
    paw, private = stopped, ["unshare", "--user", "--map-root-user", "--mount"]
    try:
        usable = subprocess.run([*private, "true"], check=False).returncode == 0
    except FileNotFoundError:
        usable = False
    need("unshare", usable)
    paw.home.prepare()
    mount = f'mount -t tmpfs -o size=2m tmpfs "{paw.home.agents}" && exec "$@"'
    paw.start(*private, "sh", "-c", mount, "sh")
    filler = type(paw.files)(f"/proc/{paw.process.pid}/root{paw.home.agents}/filler")
    paw.ask("before")
    with suppress(OSError):
        filler.write_bytes(bytes(4_000_000))

    with paw.stream("refused") as response:
        assert (response.status_code, b"is full" in response.read()) == (507, True)
    assert texts(paw.history()["messages"], "user") == ["before"]

    filler.unlink()
    paw.ask("after")
    assert texts(paw.history()["messages"], "assistant") == ["echo: before", "echo: after"]


def test_a_mission_that_is_killed_halfway_finishes(stopped):
    carrying_out(stopped.model, wait=0.2, count=4)
    stopped.start().ask("/mission build a shed")
    log = stopped.files / "work.log"
    with stopped.stream("/mission go"):
        until(lambda: b"2 of 4" in stopped.http.get(f"/api/chats/{stopped.chat()['id']}").content)
        stopped.kill()
    assert "4" not in log.read_text()
    stopped.start()
    until(lambda: stopped.chat()["status"] == "idle")
    last = stopped.history()["messages"][-1]["content"][0]["text"]
    assert (last, log.read_text()) == ("The mission is complete: all 4 stories pass.", "1234")
