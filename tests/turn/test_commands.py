import pytest
import trio

from tests.support.inside import Told
from tests.support.model import script

SLOW = script({"text": "one two three", "delay": 10})


@pytest.mark.parametrize("command", ["/clear", "/new", "  /CLEAR \n"])
async def test_clearing_empties_the_context_and_keeps_the_history(inside, command):
    async with inside.running():
        await inside.ask("a secret")
        await inside.ask(command)
        await inside.ask("next")
    async with inside.running():
        await inside.ask("later")
        assert (await inside.history())[0][2] == "a secret"
    assert ["secret" in str(request) for request in inside.model.requests] == [True, False, False]
    assert command.strip() not in str(inside.model.requests)


async def test_model_is_chosen_per_chat_and_survives_a_restart(inside):
    async with inside.running():
        assert "no provider 'nope'" in (await inside.ask("/model nope:x")).text
        await inside.ask("/model OpenAI:Other")
    async with inside.running():
        assert "openai:Other" in (await inside.ask("/model")).text
        await inside.ask("here")
        await inside.ask("there", "another")
        await inside.ask("/model reset")
        await inside.ask("here")
    assert [request["model"] for request in inside.model.requests] == ["Other", *["scripted"] * 2]


async def test_immediate_commands_answer_during_a_turn_and_the_others_wait(inside):
    async with inside.running():
        running, began = await inside.send(SLOW), trio.current_time()
        cleared = await inside.send("/clear")
        assert "Turn: running, 1 waiting" in (await inside.ask("/status")).text
        assert "- user: do" in (await inside.ask("/history")).text
        listed = (await inside.ask("/help")).text
        assert trio.current_time() == began
        assert (await Told().finish(cleared)).status == "completed"
        assert (await Told().finish(running)).text == "one two three"
        assert "sees 0 messages" in (await inside.ask("/history")).text
    for name in ("new", "clear", "stop", "status", "restart", "model", "history", "help"):
        assert f"/{name}:" in listed


async def test_restart_restarts_the_agent_once_and_its_turn_goes_on(inside):
    async with inside.running():
        running = await inside.send(SLOW)
        for _ in range(2):
            assert "Restarting" in (await inside.ask("/restart", key="again")).text
            await trio.sleep(1)
        assert inside.actor("workspaces/default").snapshot().restarts == 1
        assert (await Told().finish(running)).streamed == "one two three"


async def test_status_shows_a_config_edit_that_is_not_in_force(inside):
    async with inside.running():
        await inside.ask("hi")
        inside.configure("name: x\nmodel: [")
        assert "agent.yaml, line" in (await inside.ask("/status")).text


async def test_a_path_is_not_a_command(inside):
    async with inside.running():
        assert (await inside.ask("/etc/hosts is what?")).text == "echo: /etc/hosts is what?"
        assert (await inside.ask("/stop")).text == "Nothing is running."
