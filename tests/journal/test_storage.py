import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import trio

from paw.errors import NotFound, StorageError, Unavailable
from paw.journal import actor, schema
from tests.support.features import change, slow_tools
from tests.support.inside import Told
from tests.support.model import script


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


async def limit_pages(inside, pages):
    """Makes SQLite report a full disk, once the file would have to grow past `pages`."""
    journal = inside.actor("workspaces/default").journal
    await journal.run(lambda db: db.execute(f"PRAGMA max_page_count = {pages}").fetchone())


def test_commits_are_synced_to_a_write_ahead_log(tmp_path):
    with closing(schema.connect(tmp_path / "state.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        assert database.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_a_message_is_committed_before_it_is_acknowledged(inside):
    path = inside.home.agent("default").database
    async with inside.running():
        await inside.send(script({"text": "x", "wait": 9}, say="opening"))
        assert "opening" in str(query(path, "SELECT event FROM records"))
        await inside.send("queued")
        assert "queued" in str(query(path, "SELECT waiting FROM inbox"))


async def test_writes_that_arrive_together_commit_together_and_fail_alone(inside, monkeypatch):
    groups, outcomes, transaction = [], {}, actor._transaction

    def counted(connection, jobs):
        groups.append(len(jobs))
        return transaction(connection, jobs)

    async def insert(number, sql="INSERT INTO drafts (chat, pieces) VALUES ('c', '[]')"):
        try:
            outcomes[number] = await journal.run(lambda db: db.execute(sql).rowcount)
        except sqlite3.Error:
            outcomes[number] = "failed"

    async with inside.running():
        await inside.ask("hi")
        journal = inside.actor("workspaces/default").journal
        monkeypatch.setattr(actor, "_transaction", counted)
        async with trio.open_nursery() as nursery:
            for number in range(50):
                nursery.start_soon(insert, number)
        assert len(groups) <= 2
        async with trio.open_nursery() as nursery:
            nursery.start_soon(insert, 50)
            nursery.start_soon(insert, 51, "INSERT INTO nowhere VALUES (1)")
    assert outcomes == {**dict.fromkeys(range(51), 1), 51: "failed"}
    assert query(inside.home.agent("default").database, "SELECT count(*) FROM drafts") == [(51,)]


async def test_a_full_disk_refuses_a_message_and_keeps_the_chat(inside):
    async with inside.running():
        await inside.ask("before")
        await limit_pages(inside, 1)
        with pytest.raises(StorageError, match="is full"):
            await inside.send("large " * 5000)
        assert len(await inside.history()) == 2
        await limit_pages(inside, 100_000)
        assert (await inside.ask("after")).status == "completed"
    assert "large" not in str(inside.model.requests)
    assert query(inside.home.agent("default").database, "PRAGMA integrity_check") == [("ok",)]


async def test_a_disk_that_fills_in_a_turn_holds_it_until_there_is_room(inside):
    inside.features.append(slow_tools(runs := []))
    step = {"text": "long" * 5000, "calls": [change("a")], "wait": 1}
    async with inside.running():
        follower = await inside.send(script(step, "end"))
        await limit_pages(inside, 1)
        told = await Told().finish(follower)
        assert "is full" in told[-1]["error"]
        assert runs == []
        await trio.sleep(3600)
        await limit_pages(inside, 100_000)
        await trio.sleep(60)
        assert runs == ["a"]
        await told.finish(await inside.rejoin(after=told.position))
    assert (told.status, told.streamed) == ("completed", step["text"] + "end")


async def test_a_deleted_chat_is_in_no_file(inside):
    async with inside.running():
        await inside.ask("kept", "other")
        await inside.ask("marmalade " * 2000)
        running = await inside.send(script({"text": "marmalade " * 50, "delay": 0.2}))
        waiting = await inside.send("more marmalade")
        await trio.sleep(3)
        chats, chat = await inside.paw.chats(None), await inside.chat()
        await chats.delete(chat.id)
        files = [path for path in inside.home.root.rglob("*") if path.is_file()]
        assert [path for path in files if b"marmalade" in path.read_bytes()] == []
        for follower in (running, waiting):
            assert (await Told().finish(follower))[-1]["resumable"] is False
        with pytest.raises(NotFound):
            await chats.page(chat.id)
        await inside.ask("fresh")
        assert "marmalade" not in str(inside.model.requests[-1])
        assert len(await inside.history("other")) == 2


def test_migrations_run_in_order_and_all_or_nothing(tmp_path):
    path, steps = tmp_path / "state.db", [*schema.MIGRATIONS, "CREATE TABLE later (x);"]
    schema.connect(path).close()
    with pytest.raises(sqlite3.OperationalError):
        schema.connect(path, [*steps, "INSERT INTO nowhere VALUES (1);"])
    assert query(path, "PRAGMA user_version") == [(len(schema.MIGRATIONS),)]
    schema.connect(path, [*steps, "INSERT INTO later VALUES (1);"]).close()
    assert query(path, "SELECT x FROM later") == [(1,)]
    assert query(path, "PRAGMA user_version") == [(len(steps) + 1,)]


@pytest.mark.parametrize("kind", ["newer", "damaged"])
async def test_a_file_that_cannot_be_used_is_refused_untouched(inside, kind):
    path = inside.home.agent("default").database
    if kind == "newer":
        query(path, "PRAGMA user_version = 999")
    else:
        path.write_bytes(b"not a database" * 1000)
    before = path.read_bytes()
    async with inside.running():
        for _ in range(10):
            with pytest.raises((Unavailable, StorageError), match=kind):
                await inside.send("hello")
            await trio.sleep(2)
    assert path.read_bytes() == before


async def test_a_version_1_file_opens_whole_and_its_open_turn_goes_on(inside):
    with closing(sqlite3.connect(inside.home.agent("default").database)) as database:
        database.executescript(Path(__file__).with_name("version_1.sql").read_text())
    async with inside.running():
        await trio.sleep(60)
        assert [(status, text[:12]) for _, status, text in await inside.history()] == [
            *[("completed", text) for text in ("write it", "hm", "Written.", "/model opena")],
            *[("completed", text) for text in ("This chat no", "count", "1 2 3 4 5 6 ")],
            *[("completed", text) for text in ("waiting", "echo: waitin")],
        ]
        assert (await inside.spent())["openai:scripted"].call_count == 2
    assert inside.model.requests[-1]["model"] == "other"
    assert "Wrote 2 bytes" in str(inside.model.requests[-1])
