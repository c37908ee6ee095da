"""Which tools are offered, how calls are scheduled, and what a bad one returns."""

import pytest
import trio

from paw.governance.effects import Reads, Writes
from paw.registry import Feature
from paw.registry.hooks import Hook, Phase
from paw.tools.tool import Arguments, tool
from tests.tools.helpers import results, use


class Named(Arguments, frozen=True):
    """For tests."""

    name: str = ""


def offered(inside):
    return [schema["function"]["name"] for schema in inside.model.requests[-1]["tools"]]


@pytest.mark.parametrize(
    ("gating", "config", "active", "is_on"),
    [
        ({}, "", "", True),
        ({}, "tools: {Extra: no}", "", False),
        ({"by_default": False}, "", "", False),
        ({"by_default": False}, "tools: {extra: yes}", "", True),
        ({"modes": ["a", "b"]}, "tools: {extra: yes}", "skills", False),
        ({"modes": ["a", "b"]}, "", "modes", True),
        ({"skills": ["a", "b"]}, "", "modes", False),
        ({"skills": ["a", "b"]}, "", "skills", True),
        ({"features": ["a", "b"]}, "features: a", "", False),
        ({"features": ["a", "b"]}, "features: [B, a]", "", True),
    ],
)
async def test_a_tool_runs_only_where_it_is_offered(inside, gating, config, active, is_on):
    @tool(Named, effects=lambda _: [], **gating)
    async def extra(call, scope):
        return "ran"

    async def activate(turn):
        if active:
            getattr(turn, active).add("b")

    hook = Hook("activate", Phase.PRE_AGENT_BUILD, activate)
    inside.features.append(Feature(tools=(extra,), hooks=(hook,)))
    inside.configure(config)
    async with inside.running():
        await use(inside, "extra", "success" if is_on else "denied")
    assert ("extra" in offered(inside)) == is_on


async def test_reads_run_together_and_writes_alone_in_their_place(inside):
    running, company = set(), {}

    async def work(call):
        running.add(call.name)
        await trio.sleep(1)
        company[call.name] = "".join(sorted(running))
        await trio.sleep(1)
        running.remove(call.name)
        return call.name

    @tool(Named, effects=lambda call: [Reads(call.name)])
    async def look(call, scope):
        return await work(call)

    @tool(Named, effects=lambda call: [Reads(call.name), Writes(call.name)])
    async def change(call, scope):
        return await work(call)

    inside.features.append(Feature(tools=(look, change)))
    calls = [("change" if name.isupper() else "look", {"name": name}) for name in "abcDEfgH"]
    async with inside.running():
        await results(inside, *calls)
    assert list(company.values()) == ["abc"] * 3 + ["D", "E", "fg", "fg", "H"]
    assert [m["content"] for m in inside.model.requests[-1]["messages"][-8:]] == list("abcDEfgH")


async def test_a_bad_call_is_a_result_and_spoils_no_other(inside):
    bad = {
        "There is no tool shell": ("shell", {}),
        "missing required field `file_path`": ("read_file", {"file_path": None}),
        "unknown field `path`": ("read_file", {"path": "a"}),
        "`$.start_line`": ("read_file", {"file_path": "a", "start_line": 0}),
        "`$.content`": ("write_file", {"file_path": "a", "content": {"a": 1}}),
        "truncated": ("write_file", '{"file_path": "a", "content": "ha'),
        "got `array`": ("read_file", "[]"),
        "not valid": ("read_file", '{"file_path":' + "[" * 20_000),
    }
    async with inside.running():
        *failed, good = await results(inside, *bad.values(), ("get_current_time", ""))
    for cause, result in zip(bad, failed, strict=True):
        state = "denied" if "no tool" in result.output else "error"
        assert (result.state, cause in result.output) == (state, True), result.output
    assert good.state == "success"
    assert list(inside.files.iterdir()) == []


async def test_a_bug_in_a_tool_and_a_flood_from_one_are_contained(inside):
    @tool(Named, effects=lambda _: [])
    async def extra(call, scope):
        return {"flood": "é" * 60_000}[call.name]

    inside.features.append(Feature(tools=(extra,)))
    async with inside.running():
        assert "failed unexpectedly (KeyError)" in await use(inside, "extra", "error")
        flood = await use(inside, "extra", name="flood")
    assert (len(flood.encode()) <= 50_000, "The output had 120,000 bytes" in flood) == (True, True)
    assert [file.read_text() for file in inside.files.glob("tool_results/*/*")] == ["é" * 60_000]
