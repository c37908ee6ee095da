"""What forgetting takes, what it leaves, and that nothing brings it back."""

import unicodedata

import pytest
import trio

from paw.errors import Invalid
from tests.memory.helpers import chores, erase, found, put, rule, sent, versions
from tests.support.model import script
from tests.tools.helpers import use


async def test_path_rules_bind_the_tool_and_not_the_owner(inside):
    private = put(inside, "memory/private.md", "- pin code 4471\n")
    kept = put(inside, "digest/keep.md", "- code of conduct\n")
    free = put(inside, "memory/free.md", "- door code 12\n")
    rule(inside, "deny, read: memory/private.md", "deny, write: digest")
    async with inside.running():
        output = await use(inside, "forget", text="code")
        assert [w in output for w in ("door", "digest/keep", "private")] == [True, True, False]
        assert [bool(note.read_text()) for note in (private, kept, free)] == [True, True, False]
        assert "No line" in await use(inside, "forget", "error", text="4471")
        assert await erase(inside, "4471") == ["memory/private.md: - pin code 4471"]


async def test_path_rules_bind_remembering_extraction_and_the_prompt(inside):
    inside.model.answers["extract"] = "- Is vegan"
    put(inside, "MEMORY.md", "- pin 4471")
    rule(inside, "deny, write: 'memory/2*.md'", "deny, read: MEMORY.md")
    async with inside.running():
        assert "path rule" in await use(inside, "remember", "error", text="Is vegan")
        await trio.sleep(700)
    assert (list(inside.files.glob("memory/*")), "4471" in sent(inside)) == ([], False)


@pytest.mark.parametrize("how", ["command", "chat", "while it is read"])
async def test_a_chat_that_is_still_to_be_read_does_not_bring_a_fact_back(inside, how):
    def extracted(text):
        return {"wait": 50, "text": "- Home: Elm Street" if "I live" in text else "- Is vegan"}

    inside.model.answers["extract"] = extracted
    note = put(inside, "memory/a.md", "- Lives at 12 Elm Street\n")
    async with inside.running():
        await inside.ask("I live in Elm Street, number 12")
        await inside.ask("I am vegan")
        await trio.sleep(620 if how == "while it is read" else 0)
        if how == "chat":
            await use(inside, "forget", text="Lives at 12 Elm Street")
        else:
            await erase(inside, "Lives at 12 Elm Street")
        await trio.sleep(200 if how == "while it is read" else 0)
    async with inside.running():
        await inside.paw.chats(None)
        await trio.sleep(2000)
        assert (note.read_text(), await found(inside, "Elm")) == ("", [])
        assert await found(inside, "vegan")
        await inside.ask("I live in Elm Street again")
        await trio.sleep(700)
        assert await found(inside, "Elm")


async def test_chats_that_were_only_shown_a_line_lose_it(inside):
    put(inside, "memory/a.md", "- diagnosis is xanthoma\n- a cat\n- a dog\n")
    async with inside.running():
        await inside.ask("what is my diagnosis", "recalled")
        assert "xanthoma" in sent(inside)
        search = {"calls": [("memory_search", {"query": "cat"})]}
        await inside.ask(script(search, "ok"), "searched")
        await erase(inside, "xanthoma")
        for chat in ("recalled", "searched"):
            await inside.ask("hi", chat)
            assert ("xanthoma" in sent(inside), "a dog" in sent(inside)) == (False, True)
        files = inside.home.agent("default").root.glob("state.db*")
        assert b"xanthoma" not in b"".join(file.read_bytes() for file in files)


async def test_whole_words_go_and_versions_are_counted_and_reported(inside):
    old = "".join(f"- Planning item {n}\n" for n in range(60))
    main = put(inside, "MEMORY.md", f"{old}- Ann has a boat\n")
    async with inside.running():
        await found(inside, "x")
        main.write_text("- Ann is my ex\n- One item\n")
        with pytest.raises(Invalid, match="61 lines"):
            await erase(inside, "item")
        assert await erase(inside, "Ann") == [
            "MEMORY.md: - Ann is my ex",
            "an earlier version of MEMORY.md: - Ann has a boat",
        ]
        assert (main.read_text(), (await versions(inside))[-1]) == ("- One item\n", old)


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (unicodedata.normalize("NFD", "At Zoë's café."), "Zoë's café"),
        ("At Zoë\u2019s\u00a0café.", "Zoë's café"),
        ("At Zoë\u2019s café.".encode("cp1252"), "Zoë's café"),
        ("At **Zoë's** café", "zoe\u2019s cafe"),
        ("我常用的浏览器是火狐", "火狐"),
        ("At Zoë's café\0.", "Zoë's café"),
        ("Writes C++", "c++"),
    ],
)
async def test_a_line_is_found_however_it_is_spelt(inside, line, text):
    note = put(inside, "memory/a.md", line)
    other = put(inside, "memory/b.md", "Takes vitamin C")
    async with inside.running():
        await use(inside, "forget", "error", text=" ")
        await use(inside, "forget", text=text)
    assert (note.read_bytes(), other.read_text(), chores(inside, "extract")) == (
        b"",
        "Takes vitamin C",
        [],
    )
