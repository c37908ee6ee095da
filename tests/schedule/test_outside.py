"""Through the real command and the real process."""

import json
import random
import sqlite3
import time
from contextlib import closing

from tests.support.model import script
from tests.support.outside import texts_of, until

QWENPAW = {
    "name": "Morning list",
    "schedule": {"type": "cron", "cron": "30 7 * * mon-fri", "timezone": "Europe/Berlin"},
    "task_type": "agent",
    "text": None,
    "request": {
        "input": [{"role": "user", "content": [{"type": "text", "text": "Read my list"}]}],
        "session_id": "house",
    },
    "dispatch": {"type": "channel", "channel": "console", "target": {"session_id": "house"}},
    "runtime": {"max_concurrency": 1, "share_session": False, "tool_safety": False},
}


def test_qwenpaws_routes(served):
    http = served.http
    path = f"/api/cron/jobs/{http.post('/api/cron/jobs', json=QWENPAW).json()['id']}"
    assert "T07:30:00+0" in http.get(path).json()["state"]["next_run_at"]
    assert http.post(f"{path}/run").json()["started"]
    until(lambda: http.get(f"{path}/state").json()["last_status"] == "success")
    (event,) = http.get("/api/console/inbox/events?unread_only=true").json()["events"]
    assert (event["event_type"], event["agent_id"]) == ("cron_result", "default")
    assert http.get(f"/api/console/inbox/traces/{event['payload']['run_id']}").json()["events"]
    assert http.post("/api/console/inbox/read", json={"all": True}).json() == {"updated": 1}
    assert http.delete(f"/api/console/inbox/events/{event['id']}").status_code == 200
    for bad in (
        {"schedule": {"cron": "soon"}},
        {"request": None},
        {"runtime": {"grants": [{"a": ""}]}},
    ):
        assert http.put(path, json=QWENPAW | bad).status_code == 422
    assert [http.delete(path).status_code for _ in range(2)] == [200, 404]
    assert http.put("/api/config/heartbeat", json={"every": "often"}).status_code == 422
    message = {"channel": "console", "target_user": "x", "target_session": "house", "text": "Hello"}
    for _ in range(2):
        http.post("/api/messages/send", json=message, headers={"Idempotency-Key": "k"})
    assert texts_of(served.history("house")["messages"]).count("Hello") == 1


def test_the_commands(served):
    def paw(*args):
        done = served.cli(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    paw("cron", "create", "--text", "--every", "1d", "--at", "2040-01-01 08:00", "Take", "pills")
    changed = paw("cron", "update", "take pills", "--name", "Pills", "--zone", "asia/tokyo")
    assert "Sun 2040-01-01 08:00; Mon 2040-01-02 08:00; Tue 2040-01-03 08:00 Asia/Tokyo" in changed
    paw("cron", "run", "pills")
    until(lambda: json.loads(paw("cron", "history", "pills", "--json"))[0]["status"] == "success")
    assert "Take pills" in paw("inbox", "read")
    assert paw("inbox") == ""
    assert "on: every 2h" in paw("cron", "heartbeat", "on", "--every", "2h")
    paw("cron", "pause", "heartbeat")
    assert "paused" in paw("cron")
    assert "no time left" in served.cli("cron", "create", "--at", "2020-01-01", "x").stderr


def test_kill_9_neither_loses_nor_repeats_a_run_or_its_delivery(stopped):
    paw, seeded, names = stopped.start(), random.Random(7), []
    for kill in range(12):
        for n in range(4):
            names.append(name := f"j{kill}-{n}.")
            append = ("append_file", {"file_path": "ledger.txt", "content": f"{name}\n"})
            job = {
                "name": "J",
                "schedule": {"type": "interval", "every_seconds": 1, "repeat_count": 1},
                "task_type": "agent" if n % 2 else "text",
                "text": script({"calls": [append]}, name) if n % 2 else name,
            }
            paw.http.post("/api/cron/jobs", json=job).raise_for_status()
        if kill % 3:  # in the midst of the work, and otherwise around its claim
            asked = len(paw.model.requests)
            until(lambda asked=asked: len(paw.model.requests) > asked)
        else:
            time.sleep(1 - time.time() % 1)
        time.sleep(seeded.random() / 40)
        paw.kill()
        paw.start()

    def statuses():
        return {view["state"]["last_status"] for view in paw.http.get("/api/cron/overview").json()}

    until(lambda: statuses().isdisjoint({None, "running"}))
    with closing(sqlite3.connect(paw.home.agent("default").database)) as database:
        runs = database.execute("SELECT status, error FROM runs").fetchall()
    assert len(runs) == len(names)
    assert all(status == "success" or "paw restarted" in error for status, error in runs)
    posted = [text for text in texts_of(paw.history("default")["messages"]) if text in names]
    assert len(posted) == len(set(posted)) == runs.count(("success", None))
    assert paw.http.get("/api/console/inbox/events").json()["total"] == len(names)
    lines = (paw.files / "ledger.txt").read_text().split()
    assert len(lines) == len(set(lines))
