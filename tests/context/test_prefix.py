"""What the model is sent, from one request to the next."""

import itertools

from paw.journal import chats
from paw.journal.records import Epoch
from tests.support.inside import key_of
from tests.support.model import script, words_of


def extends(later, earlier):
    """Byte for byte, up to the end of the earlier request's messages."""
    head, _, tail = earlier.rpartition(b'],"stream"')
    return later.startswith(head) and later.endswith(tail)


async def epochs(inside):
    return [record.event for record in await inside.records() if isinstance(record.event, Epoch)]


async def test_c4_each_request_extends_the_last_across_time_steps_and_restarts(inside, monkeypatch):
    minutes = itertools.count()
    monkeypatch.setattr("paw.sessions.session.local_time", lambda _: f"12:{next(minutes):02}")
    step = {"reasoning": "hm", "text": "é", "calls": [("glob_search", {"pattern": "*"})] * 2}
    async with inside.running():
        await inside.ask("one")
        await inside.ask(script(step, step, "two"))
        await inside.ask("/status")
    async with inside.running():
        await inside.ask("three")
        assert len(await epochs(inside)) == 1
    assert len(inside.model.bodies) == 5
    assert all(extends(new, old) for old, new in itertools.pairwise(inside.model.bodies))
    assert "12:03" in inside.model.requests[-1]["messages"][-1]["content"]


async def test_a_change_of_persona_model_or_tools_starts_an_epoch(inside):
    async with inside.running():
        await inside.ask("one")
        (inside.files / "SOUL.md").write_text("Be brief.")
        await inside.ask("two")
        await inside.ask("three", model="openai:other")
        inside.configure("tools: {read_file: off}")
        await inside.ask("four", model="openai:other")
        await inside.ask("five", model="openai:other")
        assert len(set(await epochs(inside))) == 4


async def test_a_long_chat_stays_inside_the_window_by_rare_large_cuts(inside):
    inside.configure("context_tokens: 8000")
    async with inside.running():
        for number in range(120):
            await inside.ask(f"{number} " + "word " * 40)
        assert len(await inside.history()) == 240
        loaded = await inside.actor("workspaces/default").journal.run(chats.load, key_of("s"))
    bodies = inside.model.bodies
    assert max(map(len, bodies)) // 4 < 8000
    assert 1 < sum(not extends(new, old) for old, new in itertools.pairwise(bodies)) < 10
    assert len(loaded.records) < 150
    async with inside.running():
        await inside.ask("awake")
    assert inside.model.requests[-1]["messages"][-4] == inside.model.requests[-2]["messages"][-2]
    assert extends(bodies[-1], bodies[-2])


async def test_a_message_larger_than_the_window_is_sent_whole_and_then_left_behind(inside):
    inside.configure("context_tokens: 4000")
    async with inside.running():
        await inside.ask(script("ok", say="huge" * 10_000))
        await inside.ask("small")
    asked = [
        [words_of(m) for m in request["messages"] if m["role"] == "user"]
        for request in inside.model.requests
    ]
    assert asked == [["huge" * 10_000], ["small"]]


async def test_a_message_that_is_refused_as_too_large_costs_no_earlier_turn(inside):
    inside.configure("context_tokens: 8000")
    async with inside.running():
        await inside.ask("my name is Ann")
        told = await inside.ask(script({"fault": 400}, say="huge" * 20_000))
        assert told.response["error"]["code"] == "CONTEXT_OVERFLOW"
    async with inside.running():
        assert (await inside.ask("what is my name?")).status == "completed"
    assert b"my name is Ann" in inside.model.bodies[-1]
    assert len(inside.model.bodies[-1]) < 10_000
