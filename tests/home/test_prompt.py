"""The system prompt, its persona files and the first-run introduction."""

import os

import pytest

from paw.registry import Feature, PromptPart
from paw.turn.persona import INTRODUCTION
from tests.support.model import script, text_of


def system(inside):
    return inside.model.requests[-1]["messages"][0]["content"]


def introductions(inside):
    return [sum(INTRODUCTION in text_of(m) for m in r["messages"]) for r in inside.model.requests]


async def test_contributors_appear_by_priority(inside):
    parts = [(95, "LAST"), (50, "MIDDLE"), (50, ""), (1, "FIRST")]
    rendered = tuple(PromptPart(priority, lambda _, text=text: text) for priority, text in parts)
    inside.features.append(Feature(prompt_parts=rendered))
    inside.configure("name: Ada\ndescription: Keeps the books.")
    for name in ("PROFILE.md", "SOUL.md", "AGENTS.md", "OTHER.md"):
        (inside.files / name).write_text(f"in {name}")
    async with inside.running():
        await inside.ask("hello")
    first, identity, *rest = system(inside).split("\n\n")
    assert first == "FIRST"
    assert identity.startswith("You are Ada, a helpful personal assistant. Keeps the books.")
    assert rest == [
        *("# AGENTS.md", "in AGENTS.md", "# SOUL.md", "in SOUL.md"),
        *("# PROFILE.md", "in PROFILE.md", "MIDDLE"),
        *(f"Your work folder is {inside.files}.", "LAST"),
    ]


async def test_the_prompt_changes_only_when_a_file_does(inside):
    inside.configure("system_prompt_files: [notes/me.md, EMPTY.md, MISSING.md]")
    (inside.files / "notes").mkdir()
    (inside.files / "EMPTY.md").write_text(" \n")
    prompts = []
    async with inside.running():
        for text in ("Zoë\nlikes tea\n", "\ufeffZoë\r\nlikes tea\r\n", "likes coffee"):
            (inside.files / "notes/me.md").write_bytes(text.encode())
            await inside.ask("hello")
            prompts.append(system(inside))
    assert "\n\n# notes/me.md\n\nZoë\nlikes tea\n\nYour work folder" in prompts[0]
    assert prompts[1:] == [prompts[0], prompts[0].replace("Zoë\nlikes tea", "likes coffee")]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: path.symlink_to("../agent.yaml"), "outside the work folder"),
        (os.mkfifo, "Not a regular file"),
        (os.mkdir, "Is a directory"),
        (lambda path: path.write_text("private", "utf-16"), "UTF-8"),
        (lambda path: path.write_text("x" * 64_000 + "private"), "x\n<<<TRUNCATED>>>"),
        (lambda path: path.write_text("Zoë", "cp1252"), "not UTF-8"),
    ],
)
async def test_a_persona_file_that_cannot_be_used_says_why(inside, make, said):
    inside.configure("# private")
    make(inside.files / "SOUL.md")
    async with inside.running():
        assert (await inside.ask("hello")).status == "completed"
    assert said in system(inside)
    assert "private" not in system(inside).replace(str(inside.files), "")


async def test_a_persona_file_may_be_a_link_within_the_work_folder(inside):
    (inside.files / "calm.md").write_text("Be calm.")
    (inside.files / "SOUL.md").symlink_to("calm.md")
    async with inside.running():
        await inside.ask("hello")
    assert "# SOUL.md\n\nBe calm." in system(inside)


async def test_the_introduction_is_asked_for_once(inside):
    async with inside.running():
        await inside.ask(script({"calls": [("get_current_time", {})]}))
        await inside.ask("again")
        await inside.ask("another chat", "t")
    async with inside.running():
        await inside.ask("after a restart", "u")
    assert introductions(inside) == [1, 1, 1, 0, 0]  # it stays in the first chat's history


async def test_an_agent_that_has_a_profile_needs_no_introduction(inside):
    (inside.files / "PROFILE.md").write_text("Zoë")
    async with inside.running():
        await inside.ask("hello")
    assert introductions(inside) == [0]
