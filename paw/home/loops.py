"""What `agent.yaml` may say of budgets, gates and modes."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from paw.home.fields import Count, Dollars, Lower, Name, Named, Section, lower_case, spelling

# A test holds this to the commands that there are.
TAKEN_COMMANDS = (
    "answer approve clear code compact context deny dream goal help history mcp mission mode "
    "model new "
    "proactive restart status stop"
)


def _unless_off(value: object) -> object:
    return 0 if value is False or lower_case(value) in ("off", "none", "unlimited") else value


Tokens = Annotated[Count, BeforeValidator(_unless_off)]
Money = Annotated[Dollars, BeforeValidator(_unless_off)]


class BudgetConfig(Section):
    turn_tokens: Tokens = Field(
        0, description="Tokens for any one turn. For each budget, 0 is none."
    )
    turn_usd: Money = Field(0, description="US dollars for any one turn.")
    daily_tokens: Tokens = Field(0, description="Tokens for all of a day's work.")
    daily_usd: Money = Field(0, description="US dollars for all of a day's work.")
    unattended_turn_tokens: Tokens = Field(2_000_000, description="Tokens for one unattended turn.")
    unattended_turn_usd: Money = Field(2, description="US dollars for one unattended turn.")
    unattended_daily_tokens: Tokens = Field(
        10_000_000, description="Tokens for a day's unattended work."
    )
    unattended_daily_usd: Money = Field(5, description="US dollars for a day's unattended work.")


class Stage(Section):
    after: Count = Field(ge=2, le=100)
    action: Annotated[Literal["modify_prompt", "stop"], BeforeValidator(spelling)]
    prompt: Annotated[str, Field(max_length=8192)] = ""


class DoomLoop(Section):
    window_size: Count = Field(3, ge=2, le=20)
    similarity_threshold: float = Field(1, ge=0, le=1)
    stages: tuple[Stage, ...] = Field(
        (Stage(after=3, action="modify_prompt"), Stage(after=4, action="stop")),
        min_length=1,
        max_length=10,
    )


class Iteration(Section):
    max_iterations: Count = Field(40, ge=1, le=10_000)


class TokenBudget(Section):
    max_total_tokens: Count = Field(120_000, ge=1)
    max_prompt_tokens: Count | None = Field(None, ge=1)
    max_completion_tokens: Count | None = Field(None, ge=1)


class Timeout(Section):
    max_seconds: Count = Field(1800, ge=1, le=86_400)


class ToolCallBudget(Section):
    max_calls: Count = Field(30, ge=1, le=10_000)
    per_tool: Annotated[dict[Name, Annotated[Count, Field(ge=1)]], Named] = Field({})


class QualitativeRubric(Section):
    rubric: str = Field("The request is fully met.", max_length=8192)
    max_evaluations: Count = Field(1, ge=1, le=10)


class CompletionRubric(Section):
    prompt: str = Field("The request is fully met.", max_length=8192)
    completion_signal: str = Field("COMPLETED", max_length=64, pattern=r"^\w(.*\w)?$")
    max_evaluations: Count = Field(3, ge=1, le=10)


PARAMS: dict[str, type[Section]] = {  # in the order in which they are asked
    "doom_loop": DoomLoop,
    "iteration": Iteration,
    "token_budget": TokenBudget,
    "timeout": Timeout,
    "tool_call_budget": ToolCallBudget,
    "qualitative_rubric": QualitativeRubric,
    "completion_rubric": CompletionRubric,
}


def _gate_type(name: str) -> str:
    if name not in PARAMS:
        raise ValueError(f"the gates are {', '.join(PARAMS)}")
    return name


class GateConfig(Section):
    type: Annotated[Name, AfterValidator(_gate_type)]
    id: str = Field("", max_length=64)
    enabled: bool = True
    params: Any = Field({}, validate_default=True)

    @field_validator("params")
    @classmethod
    def _fit_the_type(cls, params: object, info: ValidationInfo) -> object:
        return PARAMS[info.data["type"]].model_validate(params) if "type" in info.data else params

    @property
    def name(self) -> str:
        return self.id or self.type


def _once(what: str, names: list[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"the {what} {twice[0]} is given twice")


def _compatible(gates: tuple[GateConfig, ...]) -> tuple[GateConfig, ...]:
    _once("id", [gate.name for gate in gates])
    if sum(gate.enabled and gate.type.endswith("_rubric") for gate in gates) > 1:
        raise ValueError("only one rubric can say when the work is done")
    return gates


def _command(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,32}", name := text.removeprefix("/").lower()):
        raise ValueError("a command is one word")
    if name in TAKEN_COMMANDS.split():
        raise ValueError(f"/{name} is one of paw's own commands")
    return name


Gates = Annotated[tuple[GateConfig, ...], Field(max_length=32), AfterValidator(_compatible)]


class CustomMode(Section):
    id: Annotated[str, Lower] = Field(max_length=64)
    slash_command: Annotated[str, AfterValidator(_command)]
    name: str = Field("", max_length=200)
    description: str = Field("", max_length=1000)
    enabled: bool = True
    prompt: str = Field("", max_length=8192)
    gates: Gates = ()


class LoopConfig(Section):
    gates: Gates = Field((), description="Gates of the default mode, besides the two that it has.")
    custom_modes: tuple[CustomMode, ...] = Field((), max_length=64, description="Your own modes.")
    goal_rounds: Count = Field(20, ge=1, le=1000, description="Rounds that one turn gives a goal.")
    goal_tokens: Count = Field(300_000, ge=1, description="Tokens for a goal, less those cached.")
    mission_rounds: Count = Field(
        20, ge=1, le=1000, description="Rounds that one turn gives a mission."
    )
    story_retries: Count = Field(3, le=100, description="Further tries at a mission's story.")

    @model_validator(mode="after")
    def _modes_differ(self) -> Self:
        _once("id", [mode.id for mode in self.custom_modes])
        _once("slash_command", [mode.slash_command for mode in self.custom_modes])
        return self


class CodingConfig(Section):
    enabled: bool = Field(False, description="Whether all of its chats are in coding mode.")
    project: str = Field("", max_length=4096, description="The project folder, which it may write.")
