"""Goal mode: the agent goes on by itself until it says that the goal is reached."""

import time
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from paw.journal.records import Closed, ModeSet, Nudged, Told
from paw.loops.modes import OFF, safety_gates
from paw.models.desk import Desk
from paw.registry import Command, Mode, PromptPart
from paw.registry.gates import Continue, Gate, Moment, Stop
from paw.registry.turn import Answer, Turn
from paw.tools.tool import Arguments, Scope, ToolError, tool

GOAL = "goal"
OBJECTIVE_CHARS_MAX = 20_000
PROMPT = """\
You are in goal mode, and work on by yourself. Once you have checked that the goal is reached, \
call update_goal with complete and report. If only the user can unblock you, call it with blocked \
and ask."""


class Goal(Struct, frozen=True):
    """The state of the mode, which is stored."""

    objective: str  # empty until there is one
    began: float
    token_budget: int
    status: Literal["active", "complete", "blocked"] = "active"
    turn: int = 0  # that set the status. Any later one takes a blocked goal up again

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class Get(Arguments, frozen=True):
    """Get the goal, and what is left of its budget."""


class Create(Arguments, frozen=True):
    """Set the goal that the user has asked for, if there is none."""

    objective: Annotated[str, Meta(min_length=1, max_length=OBJECTIVE_CHARS_MAX)]
    token_budget: Annotated[int, Meta(ge=0)] = 0


class Update(Arguments, frozen=True):
    """Mark the goal as complete, or as blocked until the user answers."""

    status: Literal["complete", "blocked"]


@tool(Get, effects=lambda _: [], modes={GOAL})
async def get_goal(_: Get, scope: Scope) -> str:
    return await _report(_goal(scope.caller.mode(GOAL)), scope.models)


@tool(Create, effects=lambda _: [], modes={GOAL})
async def create_goal(call: Create, scope: Scope) -> str:
    """The model can lower the budget, but neither raise it nor start it again."""
    if (old := _goal(scope.caller.mode(GOAL))).objective and old.status != "complete":
        raise ToolError("There is a goal already.")
    budget = min(call.token_budget or old.token_budget, old.token_budget)
    await scope.caller.set_mode(GOAL, str(Goal(call.objective, old.began, budget)))
    return "The goal is set."


@tool(Update, effects=lambda _: [], modes={GOAL}, rank="essential")
async def update_goal(call: Update, scope: Scope) -> str:
    if not (goal := _goal(scope.caller.mode(GOAL))).objective:
        raise ToolError("There is no goal yet.")
    await scope.caller.set_mode(GOAL, str(replace(goal, status=call.status, turn=scope.turn)))
    return f"The goal is {call.status}. Tell the user."


async def command(turn: Turn, argument: str) -> Answer:
    if argument.lower() in OFF:
        return Answer(
            "The goal is dropped." if GOAL in turn.states else "There is no goal.",
            modes={GOAL: None},
        )
    if len(argument) > OBJECTIVE_CHARS_MAX:
        return Answer(
            f"A goal has at most {OBJECTIVE_CHARS_MAX:,} characters. Put the rest in a file."
        )
    if argument.lower() == "status" or (not argument and GOAL in turn.states):
        return Answer(await _report(_goal(turn.states.get(GOAL)), turn.models))
    state = {GOAL: str(Goal(argument, time.time(), turn.settings.agent.loop.goal_tokens))}
    if not argument:
        return Answer("Say what you want achieved. `/goal off` leaves this mode.", modes=state)
    return Answer("What follows /goal is your goal. Begin.", modes=state, for_model=True)


async def _rounds(moment: Moment) -> Stop | None:
    most = moment.turn.settings.agent.loop.goal_rounds
    if moment.answer is None or len(moment.course.nudged_by(GOAL)) + 1 < most:
        return None
    why = (
        f"The goal is not reached after {most} rounds (loop.goal_rounds). "
        "Any message goes on with it; `/goal off` drops it."
    )
    return Stop(Closed("failed", "GOAL_ROUNDS", why), limit=True)


async def _budget(moment: Moment) -> Stop | None:
    goal = _current(moment.turn)
    if (
        goal.status != "active"
        or (used := await _used(goal, moment.turn.models)) < goal.token_budget
    ):
        return None
    why = (
        f"The goal is dropped after {used:,} of its {goal.token_budget:,} tokens "
        "(loop.goal_tokens)."
    )
    return Stop(Closed("failed", "GOAL_BUDGET", why), (ModeSet(GOAL),), limit=True)


async def _reached(moment: Moment) -> Stop | Continue | None:
    goal = _current(moment.turn)
    if not (moment.answer and moment.answer.text.strip() and goal.objective):
        return None
    if goal.status == "complete":
        return Stop(Closed(), (ModeSet(GOAL), Told("The goal is complete.")))
    if goal.status == "blocked":
        return Stop(Closed(), (Told("The goal waits for your answer."),))
    text = f"The goal is still open. Go on, or call update_goal.\nGoal: {goal.objective}"
    return Continue(Nudged(GOAL, text, reset=True))


def _gates(turn: Turn) -> list[Gate]:
    return [
        *safety_gates(turn),
        Gate("goal_rounds", 10, _rounds),
        Gate("goal_budget", 20, _budget),
        Gate(GOAL, 30, _reached),
    ]


def _goal(state: str | None) -> Goal:
    return msgspec.json.decode(state, type=Goal) if state else Goal("", 0, 0)


def _current(turn: Turn) -> Goal:
    goal = _goal(turn.states.get(GOAL))
    return (
        replace(goal, status="active")
        if goal.status == "blocked" and goal.turn != turn.number
        else goal
    )


async def _used(goal: Goal, desk: Desk) -> int:
    """Without what the cache had, or a long chat would use a budget up in a few steps."""
    spent = await desk.spent(goal.began)
    return spent.tokens - spent.cache_read_tokens


async def _report(goal: Goal, desk: Desk) -> str:
    if not goal.objective:
        return "There is no goal yet."
    return (
        f"Goal ({goal.status}, {await _used(goal, desk):,} of {goal.token_budget:,} tokens used): "
        f"{goal.objective}"
    )


MODE = Mode(
    name=GOAL,
    commands=(
        Command(
            GOAL, "work until a goal is reached; also `status` and `off`", command, converses=True
        ),
    ),
    tools=(get_goal, create_goal, update_goal),
    prompt_parts=(PromptPart(86, lambda _: PROMPT),),
    gates=_gates,
)
