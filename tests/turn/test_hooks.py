import pytest
import trio
from agentscope.message import HintBlock
from agentscope.middleware import MiddlewareBase
from msgspec.structs import replace

from paw.features import BUILT_IN
from paw.registry import Feature, Registry
from paw.registry.hooks import Flow, Hook, Phase
from paw.registry.turn import Answer
from tests.support.model import script, text_of

BEFORE = ["PRE_DISPATCH", "POST_DISPATCH", "PRE_AGENT_BUILD", "POST_AGENT_BUILD", "PRE_EXECUTE"]


def hook(name, phase=Phase.PRE_EXECUTE, log=None, result=None, **order):
    async def run(turn):
        await trio.lowlevel.checkpoint()
        if log is not None:
            log.append(name)
        if isinstance(result, Exception):
            raise result
        return result

    return Hook(name, phase, run, **order)


def watch(inside, **results):
    log = []
    hooks = (hook(phase.name, phase, log, results.get(phase.name)) for phase in Phase)
    inside.features.append(Feature(hooks=tuple(hooks)))
    return log


@pytest.mark.parametrize(
    ("message", "results", "phases", "text"),
    [
        ("hi", {}, [*BEFORE, "POST_RESPONSE"], "echo: hi"),
        ("/clear", {}, BEFORE[:1], "The model's context is empty. The history is kept."),
        ("hi", {"POST_DISPATCH": Answer("no")}, BEFORE[:2], "no"),
        ("hi", {"PRE_DISPATCH": Flow.SKIP_AGENT}, [*BEFORE, "POST_RESPONSE"], ""),
        ("hi", {"PRE_EXECUTE": Flow.CONTINUE}, [*BEFORE, "POST_RESPONSE"], "echo: hi"),
        ("hi", {"POST_RESPONSE": KeyError()}, [*BEFORE, "POST_RESPONSE"], "echo: hi"),
        (script({"fault": 401}), {}, [*BEFORE, "ON_ERROR"], ""),
    ],
)
async def test_the_phases_that_run(inside, message, results, phases, text):
    log = watch(inside, **results)
    async with inside.running():
        assert (await inside.ask(message)).text == text
        await trio.sleep(1)
    assert log == [*phases, "FINALLY"]
    assert len(inside.model.requests) == ("echo" in text or "ON_ERROR" in phases)


async def test_finally_runs_after_a_stop(inside):
    log = watch(inside)
    async with inside.running():
        await inside.send(script({"text": "late", "wait": 60}))
        await trio.sleep(1)
        await inside.ask("/stop")
        assert log == [*BEFORE, "FINALLY"]


async def test_a_hook_that_crashes_fails_its_turn_and_no_more(inside):
    log = watch(inside, PRE_EXECUTE=KeyError("private"))
    async with inside.running():
        error = (await inside.ask("hi")).response["error"]
        assert (await inside.ask("/status")).status == "completed"
    assert error["code"] == "INTERNAL_ERROR"
    assert "private" not in error["message"]
    assert log[-2:] == ["ON_ERROR", "FINALLY"]
    assert inside.crashes.pop()[0].endswith("/turn")


async def test_a_message_that_a_hook_answered_never_reaches_the_model(inside):
    async def filter_(turn):
        return Answer("refused") if "bad" in turn.message.text else None

    inside.features.append(Feature(hooks=(Hook("filter", Phase.PRE_DISPATCH, filter_),)))
    async with inside.running():
        await inside.ask("bad words")
        await inside.ask("good words")
    assert ["bad" in str(request) for request in inside.model.requests] == [False]


def test_hooks_are_ordered_by_before_and_after():
    hooks = (hook("c", after=("b", "absent")), hook("b"), hook("a", before=("b",)))
    assert [h.name for h in Registry(Feature(hooks=hooks)).hooks[Phase.PRE_EXECUTE]] == list("abc")


def test_a_cycle_of_hooks_is_refused_at_start():
    hooks = (hook("a", before=("b",)), hook("b", before=("c",)), hook("c", before=("a",)))
    with pytest.raises(ValueError, match="a -> b -> c -> a"):
        Registry(Feature(hooks=hooks))


def test_a_name_that_is_taken_is_refused_at_start():
    stop = Registry(*BUILT_IN).commands["stop"]
    with pytest.raises(ValueError, match="command stop"):
        Registry(*BUILT_IN, Feature(commands=(replace(stop, summary="mine"),)))


async def test_middlewares_wrap_the_agent_and_its_tools(inside):
    class Nudge(MiddlewareBase):
        async def on_system_prompt(self, agent, current_prompt):
            return current_prompt + " Rhyme."

        async def on_reasoning(self, agent, input_kwargs, next_handler):
            if agent.state.cur_iter == 1:
                agent.state.append_context(agent.name, [HintBlock(hint="Wrap up.")])
            async for event in next_handler():
                yield event

    async def shout(turn, call, run):
        returned = await run()
        return replace(returned, output=returned.output.upper())

    feature = Feature(agent_middlewares=(lambda turn: Nudge(),), tool_middlewares=(shout,))
    inside.features.append(feature)
    async with inside.running():
        await inside.ask(script({"calls": [("glob_search", {"pattern": "*"})]}, "end"))
        await inside.ask("next")
    system, *_, result, hint, _, _ = map(text_of, inside.model.requests[-1]["messages"])
    assert system.endswith(" Rhyme.")
    assert (result, hint) == ("NOTHING MATCHES.", "[paw] Wrap up.")
