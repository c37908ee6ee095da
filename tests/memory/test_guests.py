"""What was looked up for the owner does not reach a guest."""

import re

import pytest

from tests.context.test_compaction import emitting, small
from tests.memory.helpers import put, sent
from tests.support.model import script

GUEST = {"sender": "console:ann", "audience": "guest:ann"}


@pytest.mark.parametrize("strategy", ["scroll", "summary"])
async def test_a_guest_in_the_owners_chat_gets_only_what_was_said_aloud(inside, strategy):
    inside.configure(f"context_strategy: {strategy}")
    inside.model.answers["summary"] = lambda text: text[-600:]
    put(inside, "memory/a.md", "- diagnosis is xanthoma\n- a cat\n- a dog\n")
    async with inside.running():
        await inside.ask("what is my diagnosis")
        await inside.ask(script({"calls": [("memory_search", {"query": "cat"})]}, "all well"))
        await inside.ask("hi", **GUEST)
        assert [w in sent(inside) for w in ("xanthoma", "my diagnosis")] == [False, True]
        assert "a.md" not in (await inside.ask("/history", **GUEST)).text
        await inside.ask("hi")
        assert "xanthoma" in sent(inside)
        await inside.ask("/compact")
        await inside.ask("hi", **GUEST)
        assert "xanthoma" not in sent(inside)


async def test_a_guests_tools_reach_its_own_long_results_and_no_note(inside):
    async def call(tool, **arguments):
        told = await inside.ask(script({"calls": [(tool, arguments)]}, "ok"), "g", **GUEST)
        return told.results[0]

    small(inside, 8000)
    with inside.home.agent("default").config.open("a") as config:
        config.write("\nguest_tools: '*'")
    for name in ("MEMORY.md", "memory/a.md", "digest/a.md", "open.txt"):
        put(inside, name, "owners line 000001")
    async with inside.running():
        await inside.ask(script(*emitting(30_000, "owners"), "ok"))
        [spilt] = inside.files.glob("tool_results/*/*.txt")
        hits = (await call("grep_search", pattern="owners line 000001"))["output"]
        assert (hits.count("owners line"), "open.txt" in hits) == (1, True)
        for path in (str(spilt), "MEMORY.md", "memory/a.md"):
            assert (await call("read_file", file_path=path))["state"] == "denied"
        own = re.search(r"/\S+\.txt", (await call("emit", name="g", size=30_000))["output"])[0]
        assert "g line 000001" in (await call("read_file", file_path=own))["output"]
        await (await inside.paw.chats(None)).delete((await inside.chat("g")).id)
    assert list(inside.files.glob("tool_results/**/*.txt")) == [spilt]
