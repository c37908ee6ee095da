"""Running the calls of one step: each is validated, judged, recorded, run and recorded again."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import trio
from msgspec import Struct, structs

from actors import AskError, unwrap
from paw.errors import PawError
from paw.governance.effects import Effect, changes_nothing
from paw.governance.verdict import Grant
from paw.journal.records import STEP_MARK, Call, ModeSet, Returned, Started, Stepped
from paw.registry.turn import Turn
from paw.sandbox.invocation import Pause
from paw.text import BYTES_PER_TOKEN, brief, tokens_in
from paw.tools import spill
from paw.tools.tool import OUTPUT_BYTES_MAX, Output, Scope, Tool, ToolError
from paw.turn.gate import Denied, Gate
from paw.turn.services import Progress, Services, Session
from paw.turn.toolbox import Toolbox

log = logging.getLogger(__name__)

AT_ONCE_MAX = 8
CUT_OFF = (
    "Not run: your answer reached its length limit inside this call. Do it in smaller pieces, "
    "such as write_file for the start of a file and append_file for the rest."
)
NOT_RUN = "Not run: the user sent a new message first."


class Valid(Struct, frozen=True):
    tool: Tool[Any]
    arguments: Struct
    effects: tuple[Effect, ...]


class Calls:
    def __init__(
        self,
        turn: Turn,
        toolbox: Toolbox,
        services: Services,
        session: Session,
    ) -> None:
        self._turn, self._toolbox, self._services, self._session = turn, toolbox, services, session
        self._earlier: Progress | None = None
        self._withdrawn = False
        self._room = 0

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self._toolbox.tools

    async def run(self, calls: Sequence[Call], earlier: Progress | None = None) -> list[Returned]:
        """Neighbours that only read run together. Any other call runs alone, in its place."""
        results: dict[str, Returned] = {}
        self._earlier, self._withdrawn = earlier, False
        self._room = spill.room_for(self._turn.window, len(calls))
        calls = [call.unwrapped() for call in calls]
        await self._toolbox.refresh()

        async def settle(call: Call, checked: Valid | ToolError) -> None:
            results[call.id] = await self._result(call, checked)
            await self._session.write([results[call.id]])

        async def together(jobs: list[Callable[[], Awaitable[None]]]) -> None:
            if jobs:
                await self._session.write()  # a call is on record before it runs
                await _together(jobs)

        readers: list[Callable[[], Awaitable[None]]] = []
        for call in calls:
            checked = self._check(call)
            if isinstance(checked, ToolError) or (
                changes_nothing(checked.effects) and not checked.tool.has_steps
            ):
                readers.append(partial(settle, call, checked))
            else:
                await together(readers)
                await settle(call, checked)
                readers = []
        await together(readers)
        return [results[call.id] for call in calls]

    async def step(self, parent: Call, index: int, tool: str, arguments: str) -> Returned:
        call = Call(f"{parent.id}{STEP_MARK}{index}", tool, arguments)
        if self._earlier is not None and call.id in self._earlier.stepped:
            return self._earlier.stepped[call.id]
        checked = self._check(call)
        if isinstance(checked, Valid) and checked.tool.has_steps:
            checked = ToolError("A batch cannot hold another.")
        returned = await self._result(call, checked)
        await self._session.write([Stepped(returned)])
        return returned

    def _check(self, call: Call) -> Valid | ToolError:
        if (tool := self.tools.get(call.name)) is None:
            return ToolError(
                f"There is no tool {call.name}. Tools: {brief(', '.join(self.tools), 600)}."
            )
        if call.cut:
            return ToolError(CUT_OFF)
        try:
            arguments = tool.parse(call.arguments)
            effects = tuple(tool.effects(arguments))
        except ToolError as error:
            return error
        label = self._turn.settings.mask.label_in(call.arguments)
        if label and not (changes_nothing(effects) or tool.has_steps):
            why = "only stands for a value that you cannot see, and writing it would destroy that"
            return ToolError(f"{label} {why}. Leave that text as it is, and edit around it.")
        return Valid(tool, arguments, effects)

    async def _result(self, call: Call, checked: Valid | ToolError) -> Returned:
        gate = Gate(self._turn, call, self._services, self._session)
        if call.name not in self.tools:
            await gate.refuse("builtin:unknown-tool", "There is no such tool.")
            return Returned(call.id, str(checked), "denied")
        if isinstance(checked, ToolError):
            await gate.refuse("builtin:invalid-call", str(checked))
            return Returned(call.id, str(checked), "error")
        if self._withdrawn:
            await gate.refuse("builtin:withdrawn", NOT_RUN)
            return Returned(call.id, NOT_RUN, "interrupted")
        if self._earlier is not None and (asked := self._earlier.reruns.get(call.id)):
            return await self._rerun(call, gate, Returned(call.id, asked.detail), asked.rerun)
        try:
            grant = await gate.clear(checked.effects, partial(_preview, checked))
        except Denied as denied:
            self._withdrawn |= denied.withdrawn
            return Returned(call.id, str(denied), "denied")
        return await self._run(call, checked, gate, grant)

    async def _run(self, call: Call, valid: Valid, gate: Gate, grant: Grant) -> Returned:
        await self._session.write([] if changes_nothing(valid.effects) else [Started(call.id)])
        services, wider = self._services, list[Struct]()
        caller = ToolCaller(self._turn, call, gate, self, self._session)
        # The result of a batch's step goes to further steps, and not to the model.
        turn, room = (
            self._turn,
            OUTPUT_BYTES_MAX // BYTES_PER_TOKEN if STEP_MARK in call.id else self._room,
        )
        scope = Scope(
            turn.settings,
            grant,
            services.scribe,
            services.sandboxes,
            caller,
            turn.models,
            services.journal,
            turn.services,
            turn.chat,
            turn.number,
            turn.audience,
            room,
        )
        diff = await _preview(valid, grant) if self._turn.show_diffs else ""
        run: Callable[[], Awaitable[Returned]] = partial(_execute, call, valid, scope, wider)
        for middleware in reversed(services.registry.tool_middlewares):
            run = partial(middleware, self._turn, call, run)
        returned = await run()
        returned = structs.replace(returned, output=await self.fitted(returned.output, room))
        if diff and returned.state == "success":
            returned = structs.replace(
                returned, diff=self._turn.settings.mask(diff)[:OUTPUT_BYTES_MAX]
            )
        if not wider:
            return returned
        return await self._rerun(call, gate, returned, msgspec.json.encode(wider[0]).decode())

    async def fitted(self, text: str, room: int | None = None) -> str:
        """Masked, as valid text, and with a file in the place of what is too much."""
        settings, room = self._turn.settings, room or self._room
        text = settings.mask(text).encode(errors="replace").decode()
        if tokens_in(text) <= room:
            return text
        return await trio.to_thread.run_sync(
            spill.excerpt, text, room, settings, self._turn.chat.id, self._turn.audience
        )

    async def _rerun(self, call: Call, gate: Gate, blocked: Returned, arguments: str) -> Returned:
        """Offer the owner one more run with wider access. It never happens unasked."""

        async def first_output(_: Grant) -> str:
            return blocked.output

        try:
            if isinstance(valid := self._check(Call(call.id, call.name, arguments)), ToolError):
                raise Denied(str(valid))
            grant = await gate.clear(valid.effects, first_output, rerun=arguments)
        except Denied as denied:
            self._withdrawn |= denied.withdrawn
            return Returned(call.id, f"{blocked.output}\n[paw] Not run again. {denied}", "denied")
        return await self._run(call, valid, gate, grant)


class ToolCaller:
    def __init__(self, turn: Turn, call: Call, gate: Gate, calls: Calls, session: Session) -> None:
        self._turn = turn
        self._call, self._gate, self._calls, self._session = call, gate, calls, session

    async def reach(
        self, host: str, port: int, pause: Pause | None = None, *, may_ask: bool = False
    ) -> Sequence[str]:
        return await self._gate.reach(host, port, pause, may_ask=may_ask)

    async def follow(self, host: str, port: int) -> Sequence[str]:
        return await self._gate.follow(host, port)

    async def inquire(self, source: str, message: str, form: str) -> str | None:
        return await self._gate.inquire(source, message, form)

    async def show(self, text: str) -> None:
        await self._session.show(self._call.id, text)

    async def detach(self, command: str, work: Callable[[], Awaitable[Output]]) -> None:
        async def fitted() -> Output:
            output = await work()
            return structs.replace(output, text=await self._calls.fitted(output.text))

        await self._session.detach(self._call, command, fitted)

    async def step(self, index: int, tool: str, arguments: str) -> Returned:
        return await self._calls.step(self._call, index, tool, arguments)

    @property
    def tools(self) -> Mapping[str, Tool[Any]]:
        return self._calls.tools

    def mode(self, name: str) -> str | None:
        return self._turn.states.get(name)

    async def set_mode(self, name: str, state: str) -> None:
        await self._session.write([ModeSet(name, state)])
        self._turn.states[name] = state


async def _together(jobs: list[Callable[[], Awaitable[None]]]) -> None:
    if len(jobs) == 1:
        await jobs[0]()
    else:
        queue = iter(jobs)

        async def work() -> None:
            for job in queue:
                await job()

        try:
            async with trio.open_nursery() as nursery:
                for _ in jobs[:AT_ONCE_MAX]:
                    nursery.start_soon(work)
        except ExceptionGroup as errors:
            raise unwrap(errors) from None


async def _preview(valid: Valid, grant: Grant) -> str:
    if valid.tool.preview is None:
        return ""
    try:
        return await trio.to_thread.run_sync(valid.tool.preview, valid.arguments, grant)
    except OSError as error:
        return f"[The file as it is cannot be shown: {error.strerror}]"


async def _execute(call: Call, valid: Valid, scope: Scope, wider: list[Struct]) -> Returned:
    try:
        result = await valid.tool.run(valid.arguments, scope)
    except Denied as denied:
        return Returned(call.id, str(denied), "denied")
    except (ToolError, PawError) as error:
        return Returned(call.id, str(error), "error")
    except AskError as error:
        if valid.tool.has_steps:  # its session has gone, and the next one goes on with the batch
            raise
        return Returned(call.id, str(error), "error")
    except OSError as error:
        paths = ", ".join(scope.grant.paths)
        return Returned(call.id, f"{paths or call.name}: {error.strerror or error}", "error")
    except Exception as error:
        log.exception("The tool %s failed", call.name)
        bug = f"{call.name} failed unexpectedly ({type(error).__name__}), perhaps halfway."
        return Returned(call.id, bug, "error")
    out = result if isinstance(result, Output) else Output(result)
    wider += [out.rerun] if out.rerun is not None else []
    return Returned(call.id, out.text, "success", out.images, out.files, out.vouches, out.failed)
