"""The course of a turn: eight phases of hooks around command dispatch and the agent."""

import inspect
import logging
from itertools import starmap

import trio
from msgspec import UNSET
from msgspec.structs import replace

from paw.errors import Invalid
from paw.journal.records import Answered, Closed, Epoch, Event, ModelChosen, ModeSet, Notice
from paw.models.exchange import ModelFailure
from paw.reasoning import port
from paw.registry import Registry
from paw.registry.hooks import Flow, Phase
from paw.registry.turn import Answer, Turn
from paw.tools import finder
from paw.turn.calls import Calls
from paw.turn.services import Progress, Services, Session
from paw.turn.steps import Steps
from paw.turn.toolbox import Toolbox

log = logging.getLogger(__name__)

FINALLY_S = 5


class ShortCircuit(Exception):
    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Run:
    def __init__(self, turn: Turn, progress: Progress, services: Services, session: Session):
        self._turn, self._progress = turn, progress
        self._services, self._session = services, session
        self._skip_agent = False

    async def turn(self) -> None:
        """Writes the outcome, unless it is cancelled or crashes: then the session does."""
        try:
            await self._conclude()
        except Exception as error:
            self._turn.outcome = outcome_of(error)
            await self._notify(Phase.ON_ERROR)
            if not isinstance(error, ModelFailure | Invalid):
                raise
            await self._session.write([self._turn.outcome])
        finally:
            if self._services.registry.hooks[Phase.FINALLY]:
                with trio.move_on_after(FINALLY_S, shield=True):
                    await self._notify(Phase.FINALLY)

    async def _conclude(self) -> None:
        try:
            outcome = await self._respond()
        except ShortCircuit as short:
            self._turn.outcome = Closed()
            await self._session.write(events_of(short.answer, self._progress.number))
        else:
            self._turn.outcome = outcome
            await self._session.write([outcome])
            await self._notify(Phase.POST_RESPONSE)

    async def _respond(self) -> Closed:
        turn, registry = self._turn, self._services.registry
        turn.modes |= registry.modes_of(turn)
        await self._phase(Phase.PRE_DISPATCH)
        if turn.message.command or turn.message.alone:
            await self._dispatch()
        await self._phase(Phase.POST_DISPATCH)
        await self._phase(Phase.PRE_AGENT_BUILD)
        built = None if self._skip_agent else await self._build()
        await self._phase(Phase.POST_AGENT_BUILD)
        await self._phase(Phase.PRE_EXECUTE)
        if built is None or self._skip_agent:
            return Closed("completed", "SKIPPED", "No answer was needed.")
        reason, steps = built
        if self._progress.unanswered:
            await steps.act(self._progress.unanswered, self._progress)
        await reason(steps)
        return steps.outcome

    async def _dispatch(self) -> None:
        turn, registry = self._turn, self._services.registry
        if any(isinstance(record.event, Notice) for record in self._progress.records):
            return  # it had gone on to the model before the restart
        if (found := registry.command_in(turn.message.text, turn.settings)) is None:
            raise ShortCircuit(Answer("That command is no longer there."))
        answer = found[0].run(turn, found[1])
        answer = await answer if inspect.isawaitable(answer) else answer
        answer = replace(answer, modes=registry.entering(turn, answer.modes))
        if not answer.for_model:
            raise ShortCircuit(answer)
        await self._session.write([*starmap(ModeSet, answer.modes.items()), Notice(answer.text)])
        states = {**turn.states, **answer.modes}
        turn.modes -= answer.modes.keys()
        turn.states = {name: state for name, state in states.items() if state is not None}
        turn.modes |= registry.modes_of(turn)

    async def _build(self) -> tuple[port.Reason, Steps]:
        turn, registry = self._turn, self._services.registry
        model = await turn.models.model(turn.model)
        toolbox = Toolbox(turn, registry if model.calls_tools else Registry())
        await toolbox.refresh()
        tools = toolbox.tools
        turn.tools, turn.window = tuple(tools), model.window
        brief = port.Brief(
            name=self._services.agent,
            system="\n\n".join(filter(None, (p.render(turn) for p in registry.prompt_parts))),
            question=turn.message.text,
            tools=finder.offer(tools, turn.settings, model.window),
            middlewares=[make(turn) for make in registry.agent_middlewares],
        )
        calls = Calls(turn, toolbox, self._services, self._session)
        steps = Steps(turn, self._progress, registry.gates_of(turn), calls, self._session)
        return port.build(brief), steps

    async def _phase(self, phase: Phase) -> None:
        for hook in self._services.registry.hooks[phase]:
            result = await hook.run(self._turn)
            if isinstance(result, Answer):
                raise ShortCircuit(result)
            self._skip_agent |= result is Flow.SKIP_AGENT

    async def _notify(self, phase: Phase) -> None:
        """The outcome is settled by now, so these hooks can neither change nor fail it."""
        for hook in self._services.registry.hooks[phase]:
            try:
                await hook.run(self._turn)
            except Exception:
                log.exception("The hook %s failed", hook.name)


def events_of(answer: Answer, turn: int) -> list[Event]:
    events: list[Event] = [
        Answered(answer.text),
        *answer.events,
        *starmap(ModeSet, answer.modes.items()),
    ]
    if answer.forget:
        events.append(Epoch(since=turn))
    if answer.model is not UNSET:
        events.append(ModelChosen(answer.model))
    return [*events, Closed()]


def outcome_of(error: Exception) -> Closed:
    if isinstance(error, ModelFailure):
        return Closed("failed", error.code, str(error))
    if isinstance(error, Invalid):
        return Closed("failed", "MODEL_NOT_CONFIGURED", str(error))
    return Closed("failed", "INTERNAL_ERROR", f"paw failed ({type(error).__name__}); see its log.")
