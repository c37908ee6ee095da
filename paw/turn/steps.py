"""The steps that an agent asks its turn to take: calling the model, and running tools."""

import math
import zlib
from collections.abc import Sequence

import trio
from msgspec import structs

from actors import AskError
from paw.journal.records import Call, Closed, Epoch, Event, Notice, Replied, Returned
from paw.models.choice import Model
from paw.models.exchange import Completion, ModelFailure, Request
from paw.models.gateway import Complete
from paw.reasoning.port import Prompt
from paw.registry.turn import Turn
from paw.turn.calls import Calls
from paw.turn.services import Progress, Services, Session

RETRY_WAITS_S = (0.5, 2, 6)
RETRY_WAIT_MAX_S = 60
CUT_SHORT = {
    "length": "The answer was cut off at the model's length limit.",
    "content_filter": "The answer was cut off by the provider's content filter.",
}


class Steps:
    def __init__(
        self,
        turn: Turn,
        model: Model,
        calls: Calls,
        services: Services,
        session: Session,
        unwritten: list[Event],
    ) -> None:
        self._turn, self._model, self._calls = turn, model, calls
        self._services, self._session = services, session
        self._unwritten = unwritten  # goes with the next commit, so a plain turn needs only two
        self.outcome = Closed()

    async def think(self, prompt: Prompt) -> Replied:
        self._unwritten += map(Notice, (*self._turn.notices, *prompt.hints))
        self._turn.notices.clear()
        await self._flush()
        model, window = self._model, await self._session.window(self._model)
        names = "".join(tool["function"]["name"] for tool in prompt.tools)
        epoch = Epoch(window.since, model.name, f"{zlib.crc32((prompt.system + names).encode()):x}")
        if epoch != window.epoch:
            self._unwritten.append(epoch)
        request = Request(model.id, prompt.system, window.messages, prompt.tools, prompt.may_call)
        completion = await self._complete(request)
        calls = completion.replied.calls if prompt.may_call else ()
        replied = structs.replace(
            completion.replied, calls=calls, model=model.name, window=model.window
        )
        self._unwritten.append(replied)
        self._turn.reply, self.outcome = replied.text, self._outcome(completion, prompt)
        return replied

    async def act(
        self, calls: Sequence[Call], earlier: Progress | None = None
    ) -> Sequence[Returned]:
        await self._flush()
        return await self._calls.run(calls, earlier)

    async def _flush(self) -> None:
        if self._unwritten:
            await self._session.write(self._unwritten)
            self._unwritten.clear()

    async def _complete(self, request: Request) -> Completion:
        waits = iter(RETRY_WAITS_S)
        while isinstance(result := await self._attempt(request), ModelFailure):
            wait = max(next(waits, math.inf), result.wait_s or 0)
            if not result.retry or wait > RETRY_WAIT_MAX_S:
                raise ModelFailure(f"{self._model.name} failed: {result}", result.code)
            await self._session.write([Replied(status="retried")])
            await trio.sleep(wait)
        return result

    async def _attempt(self, request: Request) -> Completion | ModelFailure:
        gateway = self._services.gateway(self._model.provider)
        try:
            return await gateway.ask(Complete, request, self._session.stream, within=86_400)
        except AskError as error:
            return ModelFailure(str(error))

    def _outcome(self, completion: Completion, prompt: Prompt) -> Closed:
        """How the turn ends if this step is its last."""
        if not prompt.may_call:
            limit = self._turn.settings.agent.max_iterations
            why = f"Stopped after {limit} rounds of tool calls (max_iterations)."
            return Closed("failed", "MAX_ITERATIONS", why)
        cut_short = CUT_SHORT.get(completion.finish, "")
        if not completion.replied.text.strip():
            return Closed("failed", "EMPTY_ANSWER", cut_short or "The model gave an empty answer.")
        return Closed("completed", completion.finish if cut_short else "", cut_short)
