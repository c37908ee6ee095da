"""Goal, mission, coding and the owner's own modes."""

import json
import re

import pytest
import trio

from paw.features import BUILT_IN
from paw.home.loops import TAKEN_COMMANDS
from paw.registry import Registry
from tests.support.inside import Told
from tests.support.missions import carrying_out, plan
from tests.support.model import script, text_of

CUSTOM = """\
loop:
  custom_modes:
    - id: safe_coder
      slash_command: /Safe
      prompt: Be careful.
      gates:
        - {id: cap, type: iteration, params: {max_iterations: 2}}
        - {id: few, type: tool_call_budget, params: {max_calls: 2}}
"""
WORK = [{"calls": [("glob_search", {"pattern": str(number)})]} for number in range(5)]


def update(status):
    return {"calls": [("update_goal", {"status": status})]}


def offered(inside):
    return {tool["function"]["name"] for tool in inside.model.requests[-1]["tools"]}


def system(inside):
    return inside.model.requests[-1]["messages"][0]["content"]


def test_no_custom_mode_can_take_a_built_in_command():
    assert TAKEN_COMMANDS.split() == sorted(Registry(*BUILT_IN).commands)


async def test_a_goal_is_worked_on_until_it_is_complete(inside):
    inside.configure("max_iterations: 3")
    async with inside.running():
        steps = (*WORK[:2], "one", *WORK[2:4], "two", update("complete"), "all done", "never")
        told = await inside.ask(script(*steps, say="/goal tidy up"))
        assert (told.status, told.text, told.notices) == (
            "completed",
            "one|two|all done",
            ["The goal is complete."],
        )
        assert {"get_goal", "create_goal", "update_goal"} < offered(inside)
        assert (await inside.ask("thanks")).text == "echo: thanks"
    assert "update_goal" not in offered(inside)
    assert "goal mode" not in system(inside)


async def test_a_blocked_goal_waits_through_a_restart_for_the_users_answer(inside):
    async with inside.running():
        told = await inside.ask(script(update("blocked"), "Which one?", "never", say="/goal paint"))
        assert told.text == "Which one?"
    async with inside.running():
        assert "paint" in (await inside.ask("/goal")).text
        told = await inside.ask(script("Blue it is.", update("complete"), "Painted."))
        assert told.text == "Blue it is.|Painted."
        assert (await inside.ask("/goal status")).text == "There is no goal yet."


@pytest.mark.parametrize(
    ("limit", "steps", "code", "requests"),
    [
        ("goal_rounds: 3", ["on"] * 9, "GOAL_ROUNDS", 3),
        ("goal_tokens: 3000", ["on"] * 9, "GOAL_BUDGET", 2),
        (
            "gates: [{type: token_budget, params: {max_total_tokens: 9}}]",
            ["on"] * 9,
            "TOKEN_BUDGET",
            1,
        ),
        ("goal_rounds: 9", [update("blocked"), ""], "EMPTY_ANSWER", 3),
        ("goal_rounds: 9", WORK[:1] * 9, "REPEATING", 4),
    ],
)
async def test_a_goal_has_limits(inside, limit, steps, code, requests):
    inside.configure(f"loop: {{{limit}}}")
    async with inside.running():
        told = await inside.ask(script(*steps, say="/goal more"))
    assert (told.code, len(inside.model.requests)) == (code, requests)


async def test_the_model_can_set_a_goal_but_not_its_own_budget(inside):
    create = {"calls": [("create_goal", {"objective": "fly", "token_budget": 10**9})]}
    async with inside.running():
        assert "no tool create_goal" in (await inside.ask(script(create))).results[0]["output"]
        await inside.ask("/goal")
        told = await inside.ask(
            script(create, create, {"calls": [("get_goal", {})]}, update("complete"))
        )
    assert [result["state"] for result in told.results] == [
        "success",
        "error",
        "success",
        "success",
    ]
    assert told.results[2]["output"].endswith("of 300,000 tokens used): fly")


async def test_a_command_for_the_model_joins_no_running_turn(inside):
    async with inside.running():
        first = await inside.send(script(WORK[0] | {"wait": 5}, "first"))
        second = await inside.ask(script(update("complete"), "second", say="/goal next"))
        assert ((await Told().finish(first)).text, second.text) == ("first", "second")


async def test_a_mission_is_planned_confirmed_and_carried_out_across_a_restart(inside):
    carrying_out(inside.model, wait=10)
    async with inside.running():
        told = await inside.ask("/mission build a shed")
        assert "- [ ] 3: Story 3\nSay `/mission go`" in told.notices[0]
        [folder] = (inside.files / "missions").iterdir()
        assert (folder / "task.md").read_text() == "build a shed\n"
        assert not (inside.files / "work.log").exists()
        await inside.send("/mission go")
        await trio.sleep(35)
        assert (await inside.ask("/status")).text.count("Modes: mission") == 1
    async with inside.running():
        told = await Told().finish(await inside.rejoin())
        assert told.notices[-1] == "The mission is complete: all 3 stories pass."
        assert "Mode: default" in (await inside.ask("/mode")).text
    assert (inside.files / "work.log").read_text() == "123"


async def test_a_stop_pauses_a_mission_until_it_is_told_to_go(inside):
    carrying_out(inside.model, wait=10)
    async with inside.running():
        await inside.ask("/mission build")
        await inside.send("/mission go")
        await trio.sleep(25)
        await inside.ask("/stop")
        assert "- [x] 1" in (await inside.ask("how is it going?")).notices[0]
        assert (inside.files / "work.log").read_text() == "1"
        assert (await inside.ask("/mission go")).status == "completed"
    assert (inside.files / "work.log").read_text() == "123"


async def test_a_story_cannot_be_dropped_and_is_not_tried_for_ever(inside):
    async with inside.running():
        await inside.ask("/mission build")
        path = next(inside.files.glob("missions/*")) / "prd.json"
        assert "no usable plan" in (await inside.ask("/mission go")).text
        path.write_text("\ufeff" + plan(2).replace("\n", "\r\n"))
        asked, follower = len(inside.model.requests), await inside.send("/mission go")
        told = await Told().until(follower, lambda _: len(inside.model.requests) > asked)
        path.write_text(plan(1, passing=1))
        assert "Story 2 does not pass after 4 tries" in (await told.finish(follower)).why
        assert "has changed since you confirmed" in (await inside.ask("/mission go")).text


async def test_a_broken_plan_goes_back_to_the_model_a_few_times(inside):
    async with inside.running():
        await inside.ask("/mission build")
        (next(inside.files.glob("missions/*")) / "prd.json").write_text('{"userStories": [{}]}')
        told = await inside.ask("go on")
    assert (told.code, "missing required field `id`" in told.why) == ("MISSION_PLAN", True)
    assert "Mend it" in text_of(inside.model.requests[-1]["messages"][-1])


async def test_a_custom_mode_replaces_the_default_gates_in_its_chat_only(inside):
    inside.configure(CUSTOM + "  gates: [{type: tool_call_budget, params: {max_calls: 1}}]")
    async with inside.running():
        assert "/safe" in (await inside.ask("/help")).text
        told = await inside.ask(script(*WORK, say="/SAFE fix it"))
        assert (told.why.endswith("(cap)."), "Be careful." in system(inside)) == (True, True)
        assert (await inside.ask(script(*WORK), "other")).code == "TOOL_CALL_BUDGET"
        assert (await inside.ask(script(*WORK))).code == "MAX_ITERATIONS"
        await inside.ask("/goal")
        assert "Mode: goal." in (await inside.ask("/mode")).text
        await inside.ask("/new")
        assert (await inside.ask(script(*WORK))).code == "TOOL_CALL_BUDGET"


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("max_calls: 2", "max_calls: 0", r"line 8: loop.custom_modes.0.gates.1.params.max_calls"),
        (
            "params: {max_calls",
            "enabled: no, params: {max_call",
            r"max_call: unknown key; did you mean max_calls",
        ),
        ("type: iteration", "type: iterations", r"gates.0.type: the gates are doom_loop"),
        ("id: few", "id: cap", r"gates: the id cap is given twice"),
        ("/Safe", "stop", r"slash_command: /stop is one of paw's own"),
        (
            "gates:\n",
            "gates:\n        - type: completion_rubric\n        - type: qualitative_rubric\n",
            r"gates: only one rubric",
        ),
    ],
)
async def test_a_bad_mode_is_refused_by_field_and_the_old_one_stays(inside, old, new, field):
    inside.configure(CUSTOM)
    async with inside.running():
        await inside.ask("/safe")
        inside.configure(CUSTOM.replace(old, new))
        assert re.search(field, (await inside.ask("/status")).text)
        assert (await inside.ask(script(*WORK))).why.endswith("(cap).")


async def test_coding_mode_works_in_the_project_unasked_and_shows_diffs(inside, tmp_path):
    (project := tmp_path / "my [project]").mkdir()
    (project / "a.py").write_text("x = 1\n")
    edit = {"calls": [("edit_file", {"file_path": "a.py", "old_text": "1", "new_text": "2"})]}
    async with inside.running():
        await inside.ask(f'/code "{project}"')
    async with inside.running():
        [result] = (await inside.ask(script(edit))).results
        assert result["diff"].endswith("-x = 1\n+x = 2")
        assert (
            str(project) in system(inside),
            "-x = 1" in json.dumps(inside.model.requests[-1]),
        ) == (True, False)
        assert {"ast_search", "lsp"} < offered(inside)
        await inside.ask("/code off")
        [result] = (await inside.ask(script(edit))).results
    assert (result["state"], "lsp" in offered(inside)) == ("error", False)
    assert (project / "a.py").read_text() == "x = 2\n"


async def test_a_project_folder_is_never_wider_than_the_owner_meant(inside, tmp_path):
    inside.environment["HOME"] = str(tmp_path)
    (inside.files / "link").symlink_to("/usr")
    async with inside.running():
        for folder in ("~", "/", "..", "link", "missing"):
            assert "Coding in" not in (await inside.ask(f"/code {folder}")).text
        assert "Only the owner" in (await inside.ask("/code /usr", audience="guest")).text
        inside.configure("coding: {enabled: yes, project: link}")
        assert "leads outside" in (await inside.ask("hello")).text
    assert inside.model.requests == []
