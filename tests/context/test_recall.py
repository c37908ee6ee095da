"""recall_history, and the tools that are only named."""

import json
import re
from datetime import UTC, datetime

import pytest

from paw.journal.records import ChatKey, Terms, Text
from paw.sessions.messages import Submission
from tests.support.inside import Told
from tests.support.model import script
from tests.tools.helpers import use


async def recalled(inside, session="s", audience="owner", **arguments):
    told = await inside.ask(
        script({"calls": [("recall_history", arguments)]}), session, audience=audience
    )
    return told.results[0]["output"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Where did we PLANT the tulips?", "planted tulip"),
        ("浏览器", "火狐"),
        ("müller", "MÜLLER"),
        ("пароль", "Пароль"),
        ("100% _", "100%"),
    ],
)
async def test_search_finds_what_was_said_in_another_chat(inside, query, expected):
    async with inside.running():
        for text in (
            "We planted tulip bulbs by the shed",
            "The plant is dry",
            "我常用的浏览器是火狐",
            "Call MÜLLER",
            "Пароль там",
            "It is 100% so",
            "1000 more",
        ):
            await inside.ask(script("ok", say=text), "old")
        found = await recalled(inside, op="search", query=query, k=1)
    assert (expected in found, "in session old" in found) == (True, True)


async def test_search_finds_a_word_as_it_was_typed_and_without_accents(inside):
    typed = ["Οδυσσέας", "İstanbul", "ﾃｽﾄ", "dying", "Zoë", "Straße", "पढ़ना", "ทำงาน"]
    async with inside.running():
        for word in typed:
            await inside.ask(script("ok", say=f"{'ﬃ ' * 400}{word} {'so ' * 400}"), "old")
        for query, word in [*zip(typed, typed, strict=True), ("Zoe", "Zoë"), ("テスト", "ﾃｽﾄ")]:
            assert word in await recalled(inside, op="search", query=query, session_id="old")


async def test_two_chats_with_one_session_id_are_kept_apart(inside):
    async with inside.running():
        chats = await inside.paw.chats(None)
        for channel in ("telegram", "discord"):
            said = Submission(parts=(Text(f"tulips on {channel}"),), sender="ann")
            await Told().finish((await chats.say(ChatKey(channel, "ann", "7"), said))[1])
        assert "Several chats" in await recalled(inside, op="expand", lo=1, session_id="7")
        hit = await recalled(inside, op="search", query="discord", session_id="7")
        name = re.search(r"in session ([^,]+)", hit)[1]
        page = await recalled(inside, op="expand", lo=1, session_id=name)
    assert ("discord" in page, "telegram" in page) == (True, False)


async def test_an_excerpt_has_no_part_of_a_secret(inside):
    inside.environment["OPENAI_API_KEY"] = key = "sk-live-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"
    async with inside.running():
        await inside.ask(script("ok", say=f"tulip {'x' * 370} {key} {'y' * 50}"), "old")
        assert "sk-live" not in await recalled(inside, op="search", query="tulip")


async def test_search_goes_by_date_too(inside):
    async with inside.running():
        await inside.ask("the roof in spring")
        march = datetime(2026, 3, 15, 12, tzinfo=UTC).timestamp()
        await inside.actor("workspaces/default").journal.run(
            lambda db: db.execute("UPDATE records SET at = ?", (march,))
        )
        await inside.ask("the roof in winter")
        found = await recalled(
            inside, op="search", query="roof", created_from="2026-03-01", created_to="2026-03-31"
        )
        assert ("spring" in found, "winter" in found) == (True, False)
        assert "No message matches" in await recalled(inside, "other", op="search", query="cellar")


async def test_a_guest_recalls_only_what_its_own_audience_has_said(inside):
    async with inside.running():
        await inside.ask("the safe opens with 1234")
        await inside.ask("the safe word is banana", "theirs", audience="guest:ann")
        for arguments in (
            {"op": "search", "query": "safe"},
            {"op": "expand", "lo": 0, "session_id": "s"},
        ):
            assert "1234" not in await recalled(inside, "theirs", "guest:ann", **arguments)
        assert "banana" in await recalled(inside, "theirs", "guest:ann", op="search", query="safe")
        assert "banana" not in await recalled(
            inside, "third", "guest:bo", op="search", query="safe"
        )


async def test_a_long_stretch_comes_in_pages_that_add_up(inside):
    texts = [f"<{n}>" + "é語 " * 900 for n in range(3)]
    async with inside.running():
        for text in texts:
            await inside.ask(script("ok", say=text))
        hi, cursor, pages = (await inside.chat()).head, "", []
        inside.configure("context_tokens: 4096")
        while True:
            page = await recalled(
                inside, "reader", op="expand", lo=1, hi=hi, session_id="s", cursor=cursor
            )
            text, more, rest = page.removeprefix("[History]\n").partition("\n<<<TRUNCATED>>>")
            pages.append(text)
            if not more:
                break
            cursor = re.search(r"\d+:\d+", rest)[0]
    assert (len(pages) > 3, ["".join(pages).count(text) for text in texts]) == (True, [1, 1, 1])


async def test_python_over_history_needs_a_sandbox_and_says_so(inside):
    async with inside.running():
        assert "RECALL FAILED" in await use(
            inside, "recall_history_python", "error", source="print(1)"
        )


def described(inside):
    return {
        tool["function"]["name"]: tool["function"] for tool in inside.model.requests[-1]["tools"]
    }


async def test_a_tool_that_is_only_named_can_be_found_called_and_pinned(inside):
    async with inside.running():
        found = await use(inside, "find_tools", query="add text to the end of a file")
        assert json.loads(found.splitlines()[0])["parameters"]["required"] == [
            "file_path",
            "content",
        ]
        assert "append_file" not in described(inside)
        assert "append_file" in described(inside)["find_tools"]["description"]
        await use(
            inside, "call_tool", name="append_file", arguments={"file_path": "a", "content": "1"}
        )
        await use(
            inside, "call_tool", name="append_file", arguments='{"file_path": "a", "content": "2"}'
        )
        await use(inside, "call_tool", "error", name="append_file", arguments=[])
        inside.configure("pinned_tools: Append-File")
        await use(inside, "append_file", file_path="a", content="3")
    assert ((inside.files / "a").read_text(), "append_file" in described(inside)) == ("123", True)


async def test_a_call_through_call_tool_is_judged_and_shown_as_the_tool_that_it_names(inside):
    inside.home.agent("default").policy.write_text("rules: {r: {action: ask, tool: append_file}}")
    inner = {"name": "append_file", "arguments": {"file_path": "a", "content": "1"}}
    async with inside.running():
        told = await inside.ask(
            script({"calls": [("call_tool", inner)]}), terms=Terms(unattended=True)
        )
    assert [(r["name"], r["state"]) for r in told.results] == [("append_file", "denied")]
