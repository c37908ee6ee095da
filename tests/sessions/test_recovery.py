"""Going on after the daemon, or a part of it, has ended in the middle of a turn."""

import pytest
import trio

from paw.sessions.endings import RESUMES_MAX
from tests.support.features import change, look, slow_tools
from tests.support.inside import Told
from tests.support.model import script, text_of

LONG = {"text": " ".join(f"w{n}" for n in range(40)), "reasoning": "let me see", "delay": 0.2}


@pytest.fixture
def runs(inside):
    inside.features.append(slow_tools(names := []))
    return names


def results_in(request):
    return [text_of(message) for message in request["messages"] if message["role"] == "tool"]


async def test_t1_a_call_that_had_started_is_closed_as_unknown_and_the_rest_run(inside, runs):
    async with inside.running():
        await inside.send(script({"calls": [change("a"), change("b", 60), change("c")]}, "end"))
        await trio.sleep(5)
    async with inside.running():
        await trio.sleep(1)
        assert (await inside.ask("hello")).text == "echo: hello"
    assert runs == ["a", "b", "c"]
    first, second, third = results_in(inside.model.requests[-1])
    assert (first, third) == ("did a", "did c")
    assert second.startswith("Outcome unknown")


async def test_t1_a_call_that_only_reads_is_run_again(inside, runs):
    async with inside.running():
        await inside.send(script({"calls": [look("quick"), look("slow", 60)]}, "end"))
        await trio.sleep(5)
    async with inside.running():
        told = await Told().finish(await inside.rejoin())
    assert sorted(runs) == ["quick", "slow", "slow"]
    assert [result["output"] for result in told.results] == ["did quick", "did slow"]


async def test_t1_a_half_streamed_call_leaves_no_trace(inside, runs):
    async with inside.running():
        await inside.ask(script({"calls": [change("a")], "fault": "cut"}))
        assert (await inside.ask("hello")).text == "echo: hello"
    assert runs == []
    assert "tool_call" not in str(inside.model.requests[-1]["messages"])


async def test_t4_a_turn_that_keeps_ending_the_daemon_is_given_up(inside, runs):
    restarts = [{"calls": [change(f"restart-{n}", 60)]} for n in range(20)]
    async with inside.running():
        await inside.send(script(*restarts))
        await trio.sleep(5)
    for _ in range(RESUMES_MAX + 3):
        async with inside.running():
            await trio.sleep(5)
    assert runs == [f"restart-{n}" for n in range(RESUMES_MAX + 1)]
    async with inside.running():
        assert (await inside.history())[-1][:2] == ("assistant", "failed")
        assert (await inside.ask("hello")).text == "echo: hello"


async def test_t6_a_reader_that_leaves_gets_exactly_the_rest(inside):
    async with inside.running():
        staying = await inside.send(script(LONG))
        leaving = await Told().until(await inside.rejoin(), lambda told: "w1" in told.streamed)
        await trio.sleep(5)
        await leaving.finish(await inside.rejoin(after=leaving.position))
        whole = await Told().finish(staying)
    assert [frame for frame in leaving if frame["position"]] == whole
    assert [frame["type"] for frame in leaving if not frame["position"]] == ["replay_end"] * 2


async def test_t6_a_finished_turn_replays_the_same_from_every_position(inside, runs):
    steps = ({"text": "first this", "calls": [look("a"), look("b")], "delay": 0.1}, LONG)
    async with inside.running():
        whole = await inside.ask(script(*steps))
    async with inside.running():
        for index, frame in enumerate(whole):
            rest = await Told().finish(await inside.rejoin(after=frame["position"]))
            assert rest == whole[index + 1 :]


@pytest.mark.parametrize("seen", ["let", "w0", "w20"])
async def test_t6_a_restart_supersedes_what_was_streamed(inside, seen):
    async with inside.running():
        follower = await inside.send(script(LONG))
        told = await Told().until(follower, lambda told: seen in told.streamed)
    assert (await Told().finish(follower))[-1]["resumable"]
    async with inside.running():
        await told.finish(await inside.rejoin(after=told.position))
        assert [text for _, _, text in await inside.history()] == ["do", "let me see", LONG["text"]]
    assert told.streamed == LONG["reasoning"] + LONG["text"]
    assert told.position.attempt == 2


async def test_streamed_text_is_saved_about_once_a_second(inside):
    async with inside.running():
        follower = await inside.send(script(LONG))
        await Told().until(follower, lambda told: "w20" in told.streamed)
    async with inside.running():
        told = await Told().finish(await inside.rejoin())
    lost = [m["content"][0]["text"] for m in told if m.get("superseded") and m["type"] == "message"]
    assert "w15" in lost[0]


async def test_waiting_messages_are_answered_after_a_restart_without_being_asked_for(inside):
    async with inside.running():
        await inside.paw.create_agent("cook", {})
        await inside.paw.create_agent("idle", {})
        await inside.ask("finished", agent="idle")
        for text in (script(LONG), "second", "third"):
            await inside.send(text, agent="cook")
    async with inside.running():
        await trio.sleep(60)
        assert inside.paw.running_agents() == ["cook"]
        assert "third" in str(inside.model.requests[-1])
        assert [text for _, _, text in await inside.history(agent="cook")][-4:] == [
            *("second", "echo: second", "third", "echo: third")
        ]


@pytest.mark.parametrize(
    "path",
    [
        "paw",
        "paw/settings",
        "paw/roster",
        "paw/gateways",
        "paw/gateways/openai",
        "paw/workspaces",
        "paw/workspaces/default",
        "paw/workspaces/default/journal",
        "paw/workspaces/default/governor",
        "paw/workspaces/default/sessions",
        "paw/workspaces/default/sessions/console:default:s",
    ],
)
async def test_a_stream_goes_on_through_the_restart_of_any_actor(inside, runs, path):
    async with inside.running():
        follower = await inside.send(script({"calls": [change("a")]}, LONG))
        told = await Told().until(follower, lambda told: "w5" in told.streamed)
        before = inside.tree.find(path).snapshot().incarnation
        inside.paw.restart(path)
        await told.finish(follower)
        assert inside.tree.find(path).snapshot().incarnation == before + 1
    assert (told.status, told.streamed) == ("completed", LONG["reasoning"] + LONG["text"])
    assert runs == ["a"]


async def test_a_stop_says_which_calls_may_have_taken_effect(inside, runs):
    async with inside.running():
        follower = await inside.send(script({"calls": [change("a", 60), change("b")]}))
        await trio.sleep(1)
        assert await (await inside.paw.chats(None)).stop("s")
        told = await Told().finish(follower)
    assert [result["output"][:7] for result in told.results] == ["Outcome", "Not run"]
    assert runs == ["a"]


@pytest.mark.parametrize(("seconds", "status"), [(15, "completed"), (1, "failed")])
async def test_restarts_end_only_a_turn_that_gets_nowhere(inside, runs, seconds, status):
    async with inside.running():
        await inside.send(script(*({"calls": [look(str(n), 10)]} for n in range(12)), "end"))
    for _ in range(2 * RESUMES_MAX):
        async with inside.running():
            await trio.sleep(seconds)
    async with inside.running():
        await trio.sleep(200)
        assert (await inside.history())[-1][1] == status


async def test_a_shutdown_in_the_middle_of_a_turn_is_no_crash(inside):
    for steps in range(0, 200, 5):
        async with inside.running():
            await inside.send(
                script(*[{"calls": [("get_current_time", {})]}] * 4, "ok"), f"{steps}"
            )
            for _ in range(steps):
                await trio.lowlevel.checkpoint()
    assert inside.crashes == []
