import pytest
import trio

from paw.journal import audit
from paw.journal.records import Terms
from tests.support.features import change, look
from tests.support.model import script
from tests.trust.test_approvals import asking, batch

__all__ = ["asking"]


def story(entries):
    return [f"{entry.tool} {entry.kind} {entry.decision}" for entry in entries]


@pytest.mark.parametrize("level", ["strict", "auto", "smart", "off"])
async def test_every_verdict_approval_and_outcome_is_there(inside, asking, level):
    asking.set("deny write no")
    async with inside.running():
        calls = change("q/a"), change("no"), ("nothing", {})
        _, (question,) = await asking.park(*calls, terms=Terms(level))
        await asking.answer(question)
        await trio.sleep(1)
        entries = await asking.audit()
    assert story(entries) == [
        "change verdict ask",
        "change approval once",
        "change verdict allow",
        "change outcome success",
        "change verdict deny",
        "change outcome denied",
        "nothing verdict deny",
        "nothing outcome denied",
    ]
    assert (entries[4].rule, entries[4].target) == ("policy:r1", f"write {inside.files}/no")
    assert entries[6].rule == "builtin:unknown-tool"


async def test_a_steps_outcome_names_its_own_tool(inside, asking):
    steps = look("a"), ("change", {"bad": 1}), change("b", 100), change("c", 100)
    async with inside.running():
        await asking.park(batch(*steps, stop_on_error=False))
    async with inside.running():
        await trio.sleep(5)
        await inside.ask("/stop")
        assert story(await asking.audit(kind="outcome")) == [
            "look outcome success",
            "change outcome error",
            "change outcome interrupted",
            "change outcome interrupted",
            "run_tool_batch outcome interrupted",
        ]


async def test_the_log_is_bounded(inside, asking, monkeypatch):
    monkeypatch.setattr(audit, "ROWS_MAX", 5)
    async with inside.running():
        await inside.ask(script({"calls": [change("a/" * 1500 + str(n)) for n in range(6)]}))
        entries = await asking.audit()
    assert [entry.id for entry in entries] == [8, 9, 10, 11, 12]
    assert max(len(entry.target) for entry in entries) == audit.TEXT_CHARS_MAX


async def test_a_deleted_chat_leaves_no_text(inside, asking):
    async with inside.running():
        _, (question,) = await asking.park(change("q/zebra/a"), change("q/b-zebra"))
        await asking.answer(question, "chat")
        await asking.answer((await asking.pending())[0], "denied", "no zebra")
        await asking.park(change("q/c-zebra"))
        assert "zebra" in asking.policy.read_text()
        await (await inside.paw.chats(None)).delete(question.chat_id)
        decisions = [entry.decision for entry in await asking.audit(kind="approval")]
        files = (path for path in inside.home.root.rglob("*") if path.is_file())
        assert [path for path in files if b"zebra" in path.read_bytes()] == []
    assert decisions == ["chat", "denied", "withdrawn"]
