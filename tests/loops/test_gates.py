"""The gates, alone and together."""

import pytest
import trio

from paw.journal.records import Closed, Nudged
from paw.registry import Feature
from paw.registry.gates import Continue, Gate, Stop
from tests.support.features import look, slow_tools
from tests.support.inside import Told
from tests.support.model import script, text_of


@pytest.fixture
def runs(inside):
    inside.features.append(slow_tools(runs := []))
    return runs


def rounds(*names, seconds=0):
    return [{"calls": [look(str(name), seconds)]} for name in names]


def gates(*lines):
    return "loop:\n  gates:\n" + "".join(f"    - {line}\n" for line in lines)


def notes(inside):
    messages = inside.model.requests[-1]["messages"]
    return [text_of(m) for m in messages if text_of(m).startswith("[paw] ")]


@pytest.mark.parametrize("period", [1, 2, 7, 24])
async def test_t7_a_loop_is_warned_of_and_then_stopped(inside, runs, period):
    async with inside.running():
        told = await inside.ask(script(*rounds("first"), *rounds(*range(period)) * 100))
    assert (told.code, len(runs)) == ("REPEATING", 1 + 4 * period)
    assert ("a cycle of" in told.why) == (period > 1)
    assert sum("Change your approach" in note for note in notes(inside)) == 1


async def test_t7_a_cycle_too_long_to_be_seen_four_times_ends_at_the_iteration_limit(inside, runs):
    async with inside.running():
        told = await inside.ask(script(*rounds(*range(30)) * 44))
    assert (told.code, len(runs)) == ("MAX_ITERATIONS", 100)
    assert "Change your approach" in notes(inside)[0]


async def test_t7_the_order_of_arguments_and_of_parallel_calls_hides_no_repeat(inside, runs):
    forms = ['{"name": "a", "seconds": 0}', '{"seconds":0,"name":"a"}']
    steps = [{"calls": [("look", forms[n % 2]), look("b")][:: 1 - 2 * (n % 2)]} for n in range(9)]
    async with inside.running():
        assert len((await inside.ask(script(*steps))).results) == 8


async def test_the_same_call_with_new_results_is_no_loop(inside):
    add, read = (
        ("append_file", {"file_path": "a", "content": "x"}),
        ("read_file", {"file_path": "a"}),
    )
    async with inside.running():
        assert (await inside.ask(script(*[{"calls": [add, read]}] * 12))).status == "completed"
    assert notes(inside) == []


async def test_a_model_that_heeds_the_warning_goes_on(inside, runs):
    async with inside.running():
        assert (await inside.ask(script(*rounds(*"aaabccc"), "done"))).text == "done"
    assert len(notes(inside)) == 2


async def test_a_lower_threshold_catches_rounds_that_are_only_alike(inside, runs):
    inside.configure(
        gates(
            "{type: doom_loop, params: {window_size: 4, similarity_threshold: 0.6, stages: "
            "[{after: 6, action: stop}]}}"
        )
    )
    async with inside.running():
        assert ((await inside.ask(script(*rounds(*"aababbabaa")))).code, len(runs)) == (
            "REPEATING",
            6,
        )


@pytest.mark.parametrize(
    ("gate", "code", "count"),
    [
        ("{type: iteration, params: {max_iterations: 3}}", "MAX_ITERATIONS", 3),
        ("{type: timeout, params: {max_seconds: 25}}", "TIME_LIMIT", 3),
        ("{type: tool_call_budget, params: {max_calls: 5}}", "TOOL_CALL_BUDGET", 5),
        ("{type: Tool-Call-Budget, params: {per_tool: {look: 2}}}", "TOOL_CALL_BUDGET", 2),
        ("{type: token_budget, params: {max_completion_tokens: 12}}", "TOKEN_BUDGET", 4),
        ("{type: token_budget, params: {max_total_tokens: 1}}", "TOKEN_BUDGET", 1),
        ("{type: timeout, enabled: no, params: {max_seconds: 1}}", None, 9),
    ],
)
async def test_a_limit_stops_only_once_the_calls_have_their_results(
    inside, runs, gate, code, count
):
    inside.configure(gates(gate))
    async with inside.running():
        told = await inside.ask(script(*rounds(*range(9), seconds=10)))
        assert (told.code, [r["state"] for r in told.results]) == (code, ["success"] * count)
        assert (await inside.ask("hello")).status == "completed"


async def test_a_restart_resets_no_count(inside, runs):
    async with inside.running():
        await inside.send(script(*rounds("a", seconds=10) * 20))
        await trio.sleep(35)
    async with inside.running():
        told = await Told().finish(await inside.rejoin())
        nudges = [r.event for r in await inside.records() if isinstance(r.event, Nudged)]
    assert (told.code, len(told.results), len(nudges)) == ("REPEATING", 4, 1)


async def test_a_rubric_has_the_work_checked_and_resets_its_peers(inside, runs):
    inside.configure(
        gates(
            "{type: qualitative_rubric, params: {rubric: Rhymes}}",
            "{type: tool_call_budget, params: {max_calls: 3}}",
        )
    )
    async with inside.running():
        told = await inside.ask(script(*rounds(*"ab"), "draft", *rounds(*"cd"), "final", "never"))
    assert (told.status, told.text, runs) == ("completed", "draft|final", [*"abcd"])
    assert [note.endswith("Rhymes") for note in notes(inside)] == [True]


async def test_a_stop_beats_a_gate_that_would_go_on(inside, runs):
    inside.configure(
        gates("{type: qualitative_rubric}", "{type: timeout, params: {max_seconds: 5}}")
    )
    async with inside.running():
        told = await inside.ask(script({"wait": 10, "text": "draft"}, "never"))
    assert (told.code, told.text) == ("TIME_LIMIT", "draft")


@pytest.mark.parametrize(
    ("replies", "shown", "code"),
    [
        (["draft", "✅ **DONE.**"], "draft", None),
        (["draft", "DONE deal, nearly", "done"], "draft|DONE deal, nearly", None),
        (["draft", "All good.\nDONE"], "draft|All good.\nDONE", None),
        (["a", "b", "c", "never"], "a|b|c", "UNCONFIRMED"),
    ],
)
async def test_a_completion_signal_ends_the_turn_and_is_not_shown(inside, replies, shown, code):
    inside.configure(
        gates("{type: completion_rubric, params: {completion_signal: DONE, max_evaluations: 2}}")
    )
    async with inside.running():
        told = await inside.ask(script(*({"text": text, "delay": 0.1} for text in replies)))
    assert (told.status, told.text, told.streamed, told.code) == (
        "completed",
        shown,
        shown.replace("|", ""),
        code,
    )


async def test_gates_are_asked_in_order_and_a_broken_one_is_passed_over(inside, caplog):
    def going(name):
        async def check(moment):
            if name == "broken":
                raise RuntimeError
            if moment.answer and moment.answer.text == "enough":
                return Stop(Closed("completed", name))
            return Continue(Nudged(name, name)) if moment.answer else None

        return check

    ordered = [
        Gate(name, at, going(name)) for name, at in (("late", 3), ("early", 2), ("broken", 1))
    ]
    inside.features.append(Feature(gates=(lambda _: ordered,)))
    async with inside.running():
        told = await inside.ask(script("one", "enough"))
    assert (told.code, notes(inside)) == ("early", ["[paw] early"])
    assert "The gate broken failed" in caplog.text


@pytest.mark.parametrize(
    "gate", ["timeout, params: {max_seconds: 50}", "token_budget, params: {max_total_tokens: 1000}"]
)
async def test_a_message_that_had_to_wait_starts_its_own_counts(inside, gate, monkeypatch):
    inside.configure(gates(f"{{type: {gate}}}"))
    async with inside.running():
        began = trio.current_time()
        monkeypatch.setattr("time.time", lambda: 1.8e9 + trio.current_time() - began)
        await inside.send(script({"wait": 100, "text": "first"}))
        assert (await inside.ask("second")).text == "echo: second"
        monkeypatch.undo()


async def test_a_wide_window_still_warns_before_it_stops(inside, runs):
    inside.configure(gates("{type: doom_loop, params: {window_size: 5}}"))
    async with inside.running():
        await inside.ask(script(*rounds("a") * 9))
    assert (len(runs), len(notes(inside))) == (6, 1)
