"""What Dream reads, and what it leaves untouched."""

import re

import pytest

from paw.errors import PawError
from tests.memory.helpers import chores, dream, put, rule, sent, status
from tests.tools.helpers import use

KEY = "sk-live-Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z"


async def test_path_rules_bind_it(inside):
    put(inside, "memory/private.md", "- pin 4471\n")
    put(inside, "memory/open.md", "- a cat\n")
    async with inside.running():
        rule(inside, "deny, write: MEMORY.md")
        assert "path rule" in (await inside.ask("/dream")).text
        rule(inside, "deny, read: memory/private.md")
        await inside.ask("/dream")
    [text] = chores(inside, "dream")
    assert ("a cat" in text, "4471" in text) == (True, False)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
async def test_a_file_that_is_not_utf_8_is_named_and_left(inside, encoding):
    put(inside, "memory/a.md", "- a cat\n")
    main = put(inside, "MEMORY.md", data := "- Zoë\n".encode(encoding))
    inside.model.answers["dream"] = "ADD Home | a cat"
    async with inside.running():
        assert "MEMORY.md is not UTF-8" in (await inside.ask("/dream")).text
        assert main.read_bytes() == data
        put(inside, "MEMORY.md", "\ufeff# Home\n- Zoë\r\n")
        put(inside, "memory/b.md", data)
        assert "memory/b.md is not UTF-8" in await dream(inside)
    assert main.read_bytes().decode() == "\ufeff# Home\n- Zoë\r\n- a cat\n"


@pytest.mark.parametrize(
    "rest", ["ADD Lives in Rome", "UPDATE Home | Lives in Rome", "- Lives in Rome", "DROP 2-3"]
)
async def test_an_answer_that_is_half_understood_changes_nothing(inside, rest):
    put(inside, "memory/a.md", "- moved to Rome\n")
    main = put(inside, "MEMORY.md", "- Lives in Oslo\n")
    inside.model.answers["dream"] = f"DROP 1\n{rest}"
    async with inside.running():
        with pytest.raises(PawError, match="none was made"):
            await dream(inside)
        assert main.read_text() == "- Lives in Oslo\n"
        inside.model.answers["dream"] = "Changes:\n```\nDROP 1\nADD Home: Lives in Rome\n```"
        await dream(inside)
    assert main.read_text().strip() == "## Home\n\n- Lives in Rome"


async def test_a_corrected_line_keeps_its_secret(inside):
    inside.environment["OPENAI_API_KEY"] = KEY
    put(inside, "memory/a.md", "- the box is new\n")
    main = put(inside, "MEMORY.md", f"# Keys\n- old box {KEY}\n")
    inside.model.answers["dream"] = "DROP 2\nADD Keys | new box [secret $OPENAI_API_KEY]"
    async with inside.running():
        assert KEY not in await dream(inside) + chores(inside, "dream")[0]
    assert main.read_text() == f"# Keys\n- new box {KEY}\n"


async def test_an_edit_or_a_move_makes_no_other_line_new(inside):
    note = put(inside, "memory/2026-01-01.md", "- has a cat\n- Lives in Oslo\n")
    async with inside.running():
        await dream(inside)
        await use(inside, "forget", text="has a cat")
        note.unlink()
        put(inside, "memory/old/2026-01-01.md", "- has a dog\r\n- Lives in Oslo\r\n")
        await dream(inside)
    assert chores(inside, "dream")[1].endswith("2026-01-01.md\n- has a dog\n")


async def test_a_long_memory_is_read_to_its_end_and_reported(inside):
    def answer(text):
        stale = re.search(r"(\d+) - Lives in Oslo", text)
        return f"DROP {stale[1]}\nADD Home | Lives in Rome" if stale else "NONE"

    inside.configure("context_tokens: 8000")
    facts = "".join(f"- fact {n} about things\n" for n in range(600))
    main = put(inside, "MEMORY.md", f"{facts}- Lives in Oslo\n")
    put(inside, "memory/a.md", "- moved south\n")
    inside.model.answers["dream"] = answer
    async with inside.running():
        assert "has room for 2,400" in await dream(inside)
        assert "has room for" in (await status(inside))["problems"][0]
        assert [len((await inside.ask("hi")).notices) for _ in range(2)] == [1, 0]
    assert main.read_text() == f"{facts}\n## Home\n\n- Lives in Rome\n"
    assert ("fact 0 " in sent(inside), "Lives in Rome" in sent(inside)) == (True, True)
    assert "".join(chores(inside, "dream")).count("about things") == 600
