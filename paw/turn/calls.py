"""Running the calls of one step: each is validated, judged, recorded, run and recorded again."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

import trio
from msgspec import Struct, structs

from actors import AskError, unwrap
from paw.errors import PawError
from paw.governance.effects import Effect, Reads
from paw.governance.governor import Denial, Judge
from paw.journal.records import Call, Returned, Started
from paw.registry.turn import Turn
from paw.tools.tool import OUTPUT_BYTES_MAX, TRUNCATED, Output, Scope, Tool, ToolError
from paw.turn.services import Services, Session

log = logging.getLogger(__name__)

AT_ONCE_MAX = 8


class Valid(Struct, frozen=True):
    tool: Tool[Any]
    arguments: Struct
    effects: tuple[Effect, ...]

    @property
    def read_only(self) -> bool:
        return all(isinstance(effect, Reads) for effect in self.effects)


class Calls:
    def __init__(
        self, turn: Turn, tools: Mapping[str, Tool[Any]], services: Services, session: Session
    ) -> None:
        self._turn, self._tools, self._services, self._session = turn, tools, services, session

    async def run(self, calls: Sequence[Call]) -> list[Returned]:
        """Neighbours that only read run together. Any other call runs alone, in its place."""
        results: dict[str, Returned] = {}

        async def settle(call: Call, checked: Valid | ToolError) -> None:
            if isinstance(checked, Valid):
                results[call.id] = await self._run(call, checked)
            else:
                results[call.id] = Returned(call.id, str(checked), "error")
            await self._session.write([results[call.id]])

        readers: list[Callable[[], Awaitable[None]]] = []
        for call in calls:
            checked = self._check(call)
            if isinstance(checked, Valid) and not checked.read_only:
                await _together(readers)
                await settle(call, checked)
                readers = []
            else:
                readers.append(partial(settle, call, checked))
        await _together(readers)
        return [results[call.id] for call in calls]

    def _check(self, call: Call) -> Valid | ToolError:
        if (tool := self._tools.get(call.name)) is None:
            return ToolError(f"There is no tool {call.name}. Tools: {', '.join(self._tools)}.")
        try:
            arguments = tool.parse(call.arguments)
        except ToolError as error:
            return error
        return Valid(tool, arguments, tuple(tool.effects(arguments)))

    async def _run(self, call: Call, valid: Valid) -> Returned:
        try:
            verdict = await self._services.governor.ask(Judge, valid.effects, within=30)
        except AskError:
            verdict = Denial("The call could not be checked.")
        if isinstance(verdict, Denial):
            return Returned(call.id, f"Denied. {verdict.reason}", "denied")
        if not valid.read_only:
            await self._session.write([Started(call.id)])
        scope = Scope(self._turn.settings, verdict, self._services.scribe)
        run: Callable[[], Awaitable[Returned]] = partial(_execute, call, valid, scope)
        for middleware in reversed(self._services.registry.tool_middlewares):
            run = partial(middleware, self._turn, call, run)
        return await run()


async def _together(jobs: list[Callable[[], Awaitable[None]]]) -> None:
    if len(jobs) == 1:
        await jobs[0]()
    elif jobs:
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


async def _execute(call: Call, valid: Valid, scope: Scope) -> Returned:
    try:
        result = await valid.tool.run(valid.arguments, scope)
    except (ToolError, PawError) as error:
        return Returned(call.id, str(error), "error")
    except OSError as error:
        paths = ", ".join(scope.grant.paths)
        return Returned(call.id, f"{paths or call.name}: {error.strerror or error}", "error")
    except Exception as error:
        log.exception("The tool %s failed", call.name)
        bug = f"{call.name} failed unexpectedly ({type(error).__name__}), perhaps halfway."
        return Returned(call.id, bug, "error")
    output = result if isinstance(result, Output) else Output(result)
    return Returned(call.id, output.text, "success", output.images, output.files)


async def limit_output(_: Turn, __: Call, run: Callable[[], Awaitable[Returned]]) -> Returned:
    """A tool middleware. It also replaces what cannot be stored as UTF-8."""
    returned = await run()
    data = returned.output.encode(errors="replace")
    text = data[:OUTPUT_BYTES_MAX].decode(errors="ignore")
    if len(data) > OUTPUT_BYTES_MAX:
        text += f"\n{TRUNCATED} The output had {len(data):,} bytes."
    return structs.replace(returned, output=text)
