"""The default mode, the owner's own modes, and `/mode`."""

from collections.abc import Iterator
from functools import partial

from paw.home.loops import CustomMode
from paw.home.settings import Settings
from paw.loops import mishaps
from paw.loops.gates import compile_gates
from paw.registry import Command, Feature, Mode, PromptPart
from paw.registry.gates import Gate
from paw.registry.turn import Answer, Turn

CUSTOM = "custom"  # one mode stands for all of the owner's; its state is the id
OFF = ("off", "stop", "exit", "cancel", "clear")


def default_gates(turn: Turn) -> list[Gate]:
    return compile_gates(turn.settings.agent.loop.gates, turn)


def safety_gates(turn: Turn) -> list[Gate]:
    """For a mode that has its own idea of when work is done. The owner's limits still hold."""
    return compile_gates(
        [g for g in turn.settings.agent.loop.gates if not g.type.endswith("_rubric")], turn
    )


def mode(turn: Turn, argument: str) -> Answer:
    if argument.lower() in OFF:
        return Answer("This chat is in the default mode.", modes=dict.fromkeys(turn.states))
    now = [
        turn.states[name] if name == CUSTOM else name for name in sorted(turn.modes - {"default"})
    ]
    others = ["code", "goal", "mission", *(command.name for command in _commands(turn.settings))]
    return Answer(
        f"Mode: {', '.join(now) or 'default'}. Enter one with "
        f"{', '.join(f'/{name}' for name in others)}, "
        "and leave with `/mode off`."
    )


def _own(turn: Turn) -> CustomMode | None:
    modes = turn.settings.agent.loop.custom_modes
    return next((m for m in modes if m.enabled and m.id == turn.states.get(CUSTOM)), None)


def _own_gates(turn: Turn) -> list[Gate]:
    return (
        compile_gates(own.gates, turn, in_order=True)
        if (own := _own(turn))
        else default_gates(turn)
    )


def _commands(settings: Settings) -> Iterator[Command]:
    for own in settings.agent.loop.custom_modes:
        if own.enabled:
            summary = own.description or f"enter the mode {own.name or own.id}"
            yield Command(own.slash_command, summary, partial(_enter, own), converses=True)


def _enter(own: CustomMode, turn: Turn, task: str) -> Answer:
    if task.lower() in OFF:
        return Answer("This chat has left that mode.", modes={CUSTOM: None})
    if task:
        return Answer(
            "What follows the command is the user's request.",
            modes={CUSTOM: own.id},
            for_model=True,
        )
    return Answer(
        f"This chat is in the mode {own.name or own.id}, until `/mode off`.", modes={CUSTOM: own.id}
    )


FEATURE = Feature(
    modes=(
        Mode(name="default", gates=default_gates, always=lambda _: True),
        Mode(
            name=CUSTOM,
            gates=_own_gates,
            prompt_parts=(PromptPart(85, lambda turn: own.prompt if (own := _own(turn)) else ""),),
        ),
    ),
    gates=(lambda _: mishaps.GATES,),
    commands=(Command("mode", "show this chat's modes, or leave them with `off`", mode),),
    configured_commands=(_commands,),
)
