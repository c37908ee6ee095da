"""The seven gates that config can name."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from paw.home import loops
from paw.home.loops import GateConfig
from paw.journal.records import Closed, Nudged
from paw.journal.usage import Totals
from paw.registry.gates import Continue, Gate, Moment, Stop, bare
from paw.registry.turn import Turn

PERIOD_MAX = 64
WARNING = (
    "You have repeated the same calls with the same results. Change your approach, "
    "or say what is in the way."
)

Verdict = Stop | Continue | None


def compile_gates(
    configs: Sequence[GateConfig], turn: Turn, *, in_order: bool = False
) -> list[Gate]:
    """Repetition and iteration are always among them, unless `configs` says otherwise of those."""
    named = {config.type for config in configs}
    kinds = list(loops.PARAMS)
    gates = [
        Gate(
            c.name,
            10 * (2 + at if in_order else kinds.index(c.type)),
            partial(CHECKS[c.type], c.name, c.params),
        )
        for at, c in enumerate(configs)
        if c.enabled
    ]
    if "doom_loop" not in named:
        gates.append(Gate("doom_loop", 5, partial(doom_loop, "doom_loop", USUAL_REPETITION)))
    if "iteration" not in named:
        limit = loops.Iteration.model_construct(max_iterations=turn.settings.agent.max_iterations)
        gates.append(Gate("iteration", 10, partial(iteration, "max_iterations", limit)))
    return gates


async def doom_loop(name: str, params: loops.DoomLoop, moment: Moment) -> Verdict:
    rounds = moment.course.rounds
    if moment.answer is not None or len(rounds) < params.window_size:
        return None
    count, period = max(_cycles(rounds, params.window_size), _alike(rounds, params))
    late = max(0, params.window_size - min(stage.after for stage in params.stages))
    if not (reached := [stage for stage in params.stages if stage.after + late <= count]):
        return None
    if (stage := max(reached, key=lambda stage: stage.after)).action == "stop":
        what = "the same calls" if period == 1 else f"a cycle of {period} rounds of calls"
        return _stop(
            "REPEATING",
            f"Stopped, since the model repeated {what} {count} times with the same results "
            f"({name}).",
        )
    about = f"{stage.after} {min(rounds[-period:]).hex()}"  # each loop is warned of once
    if any(nudge.about == about for nudge in moment.course.nudged_by(name)[-1:]):
        return None
    return Continue(Nudged(name, stage.prompt or WARNING, about=about))


def _cycles(rounds: Sequence[bytes], least: int) -> tuple[int, int]:
    """How often the last few rounds have come in a row, and how many they are."""
    best = (0, 1)
    for period in range(1, min(PERIOD_MAX, len(rounds) // least) + 1):
        matched = 0
        while (
            matched + period < len(rounds) and rounds[-1 - matched] == rounds[-1 - matched - period]
        ):
            matched += 1
        if (count := 1 + matched // period) >= least and count > best[0]:
            best = count, period
    return best


def _alike(rounds: Sequence[bytes], params: loops.DoomLoop) -> tuple[int, int]:
    """For how many rounds each window has had few enough different ones."""
    size, end = params.window_size, len(rounds)
    while (
        end >= size
        and 1 - (len(set(rounds[end - size : end])) - 1) / (size - 1) >= params.similarity_threshold
    ):
        end -= 1
    return (len(rounds) - end + size - 1 if end < len(rounds) else 0), 1


async def iteration(name: str, params: loops.Iteration, moment: Moment) -> Verdict:
    if len(moment.course.rounds) < params.max_iterations:
        return None
    why = f"Stopped after {params.max_iterations} rounds of tool calls ({name})."
    last_words = "You are out of tool calls. Say what you have done, and what is left."
    return Stop(Closed("failed", "MAX_ITERATIONS", why), limit=True, last_words=last_words)


async def token_budget(name: str, params: loops.TokenBudget, moment: Moment) -> Verdict:
    spent = await moment.turn.models.spent(moment.course.since, this_turn=True)
    if moment.answer is not None:  # which is not on record yet
        spent += Totals(1, moment.answer.usage.input, moment.answer.usage.output)
    for kind, used, most in (
        ("", spent.tokens, params.max_total_tokens),
        ("prompt ", spent.prompt_tokens, params.max_prompt_tokens),
        ("completion ", spent.completion_tokens, params.max_completion_tokens),
    ):
        if most and used >= most:
            return _stop(
                "TOKEN_BUDGET", f"Stopped after {used:,} of {most:,} {kind}tokens ({name})."
            )
    return None


async def timeout(name: str, params: loops.Timeout, moment: Moment) -> Verdict:
    if moment.course.elapsed_s < params.max_seconds:
        return None
    return _stop("TIME_LIMIT", f"Stopped after {params.max_seconds:,} seconds ({name}).")


async def tool_call_budget(name: str, params: loops.ToolCallBudget, moment: Moment) -> Verdict:
    calls = moment.course.calls
    counts = [("tools", calls.total(), params.max_calls)]
    counts += [
        (tool, count, params.per_tool.get(tool.lower().replace("-", "_"), 0))
        for tool, count in calls.items()
    ]
    for what, count, most in counts:
        if most and count >= most:
            return _stop("TOOL_CALL_BUDGET", f"Stopped after {count} calls of {what} ({name}).")
    return None


async def qualitative_rubric(name: str, params: loops.QualitativeRubric, moment: Moment) -> Verdict:
    if moment.answer is None or len(moment.course.nudged_by(name)) >= params.max_evaluations:
        return None
    text = (
        "Check your work against this, mend what falls short, "
        f"and give your final answer.\n{params.rubric}"
    )
    return Continue(Nudged(name, text, reset=True))


async def completion_rubric(name: str, params: loops.CompletionRubric, moment: Moment) -> Verdict:
    """The answer that the model confirms stays the last that is shown."""
    if moment.answer is None:
        return None
    asked, signal = len(moment.course.nudged_by(name)), params.completion_signal
    last_line = moment.answer.text.strip().rpartition("\n")[2]
    if asked and bare(last_line) == bare(signal):
        return Stop(Closed())
    if asked >= params.max_evaluations:
        return Stop(
            Closed(
                "completed",
                "UNCONFIRMED",
                f"The work was not confirmed as complete in {asked} checks ({name}).",
            )
        )
    text = (
        f"Is this so?\n{params.prompt}\nIf it is, answer with just {signal}. If not, go on working."
    )
    return Continue(Nudged(name, text, signal=signal))


def _stop(code: str, why: str) -> Stop:
    return Stop(Closed("failed", code, why), limit=True)


USUAL_REPETITION = loops.DoomLoop.model_validate({})
CHECKS: Mapping[str, Callable[[str, Any, Moment], Awaitable[Verdict]]] = {
    "doom_loop": doom_loop,
    "iteration": iteration,
    "token_budget": token_budget,
    "timeout": timeout,
    "tool_call_budget": tool_call_budget,
    "qualitative_rubric": qualitative_rubric,
    "completion_rubric": completion_rubric,
}
