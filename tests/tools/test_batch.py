import json
import subprocess

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from paw.registry.turn import Decision
from paw.tools.batch import _filled
from paw.tools.tool import ToolError
from tests.support.features import change, slow_tools
from tests.support.inside import Told
from tests.support.model import script
from tests.tools.helpers import contents, fill, use


def steps(*calls):
    return [{"tool_name": name, "arguments": arguments} for name, arguments in calls]


def write(path, content="x"):
    return "write_file", {"file_path": path, "content": content}


async def test_steps_run_in_order_with_their_placeholders_filled(inside):
    fill(inside.files, {"a": "rye"})
    actions = steps(("read_file", {"file_path": "${args.from}"}), write("b", "<${steps.0.text}>"))
    fill(inside.files, {"batch.json": "\ufeff" + json.dumps({"actions": actions})})
    async with inside.running():
        for given_as in ({"actions": actions}, {"actions": json.dumps(actions)}):
            assert "rye" in await use(inside, "run_tool_batch", args={"from": "a"}, **given_as)
        (inside.files / "b").unlink()
        last = await use(
            inside, "run_tool_batch", file_path="batch.json", args={"from": "a"}, last_only=True
        )
    assert last == "[step 1: write_file, success]\nWrote 5 bytes to b."
    assert contents(inside.files)["b"] == "<rye>"


@pytest.mark.parametrize(("stop", "written"), [(True, {"a"}), (False, {"a", "c"})])
async def test_each_step_is_judged_by_itself(inside, stop, written):
    actions = steps(write("a"), write("${args.where}"), write("c"))
    async with inside.running():
        said = await use(
            inside,
            "run_tool_batch",
            actions=actions,
            args={"where": "../agent.yaml"},
            stop_on_error=stop,
        )
    assert "[step 1: write_file, denied]" in said
    assert set(contents(inside.files)) == written
    assert not inside.home.agent("default").config.exists()


@pytest.mark.parametrize(
    ("actions", "state", "cause"),
    [
        (steps(write("a")) * 51, "error", "1 to 50 steps"),
        ("[{", "error", "not valid"),
        (steps(("run_tool_batch", {"actions": steps(write("a"))})), "success", "cannot hold"),
        (steps(write("a", "${steps.3.text}")), "success", "${steps.3.text} has no value"),
    ],
)
async def test_a_bad_batch_says_why_and_changes_nothing(inside, actions, state, cause):
    async with inside.running():
        assert cause in await use(inside, "run_tool_batch", state, actions=actions)
    assert contents(inside.files) == {}


async def test_a_restart_repeats_no_step_and_keeps_a_question(inside, tmp_path):
    inside.features.append(slow_tools(runs := []))
    actions = steps(change("a"), change("b", 60), write(str(tmp_path / "out")), change("c"))
    call = ("run_tool_batch", {"actions": actions, "stop_on_error": False})
    async with inside.running():
        await inside.send(script({"calls": [call]}))
        await trio.sleep(5)
    for _ in range(5):
        async with inside.running():
            await trio.sleep(5)
            [pending] = await inside.paw.approvals()
    async with inside.running():
        follower = await inside.rejoin()
        told = await Told().until(follower, lambda told: told)
        await inside.paw.decide(Decision(pending.request_id, "once"))
        output = (await told.finish(follower)).results[0]["output"]
    assert runs == ["a", "b", "c"]
    assert "[step 1: change, interrupted]\nOutcome unknown" in output
    assert (tmp_path / "out").read_text() == "x"


@given(
    value=st.text("a '\"\\$`;\n*!(){}", max_size=8).map(lambda text: text + "."),
    quote=st.sampled_from(["", "'", '"']),
)
def test_a_value_stays_text_in_a_command(value, quote):
    command = f"printf %s {quote}-${{args.v}}-${{args.v}}{quote}"
    filled = _filled({"command": command}, {"args": {"v": value}})["command"]
    printed = subprocess.run(["bash", "-c", filled], capture_output=True, text=True, check=True)
    assert printed.stdout == f"-{value}-{value}"


@pytest.mark.parametrize(
    "command",
    [
        'echo "got: $(echo ${args.v})"',
        "cat <<EOF\n${args.v}\nEOF",
        "# don't split\necho ${args.v}",
        "sh -c 'echo ${args.v}'",
        "eval echo ${args.v}",
        "echo `echo ${args.v}`",
        "echo \\${args.v}",
        "echo $'a ${args.v}'",
        "echo $((${args.v}))",
        'echo "${x:-${args.v}}"',
    ],
)
def test_a_value_is_refused_where_quotes_would_not_hold(command):
    with pytest.raises(ToolError, match="cannot be quoted safely"):
        _filled({"command": command}, {"args": {"v": "a $(echo ran) b"}})


async def test_a_placeholder_without_a_value_fails_only_its_step_if_so_asked(inside):
    actions = steps(write("a", "${args.absent}"), write("b", "was ${steps.0.ok}"))
    async with inside.running():
        await use(inside, "run_tool_batch", actions=actions, stop_on_error=False)
    assert contents(inside.files) == {"b": "was False"}
