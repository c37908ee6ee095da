"""The steps that an agent asks its turn to take: calling the model, and running tools."""

import math
import zlib
from collections.abc import Sequence

import trio
from msgspec import structs

from actors import AskError
from paw.journal.records import Call, Closed, Epoch, Notice, Piece, Replied, Returned
from paw.models.choice import Model
from paw.models.exchange import REJECTED, TOO_LONG, Completion, ModelFailure, Request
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
    ) -> None:
        self._turn, self._model, self._calls = turn, model, calls
        self._services, self._session = services, session
        self.outcome = Closed()

    async def think(self, prompt: Prompt) -> Replied:
        self._session.defer(map(Notice, (*self._turn.notices, *prompt.hints)))
        self._turn.notices.clear()
        model, window = self._model, await self._session.window(self._model)
        request = Request(model.id, prompt.system, window.messages, prompt.tools, prompt.may_call)
        completion = await self._complete(request, overflows=window.overflows)
        names = "".join(tool["function"]["name"] for tool in prompt.tools)
        epoch = Epoch(window.since, model.name, f"{zlib.crc32((prompt.system + names).encode()):x}")
        given, mask = completion.replied, self._turn.settings.mask
        replied = structs.replace(
            given,
            text=mask(given.text),
            reasoning=given.reasoning and mask(given.reasoning),
            calls=given.calls if prompt.may_call else (),
            model=model.name,
            window=model.window,
        )
        # Only now, so that a request which failed has cost the context nothing.
        self._session.defer([replied] if epoch == window.epoch else [epoch, replied])
        self._turn.reply, self.outcome = replied.text, self._outcome(completion, prompt)
        return replied

    async def act(
        self, calls: Sequence[Call], earlier: Progress | None = None
    ) -> Sequence[Returned]:
        return await self._calls.run(calls, earlier)

    async def _complete(self, request: Request, *, overflows: bool) -> Completion:
        waits = iter(RETRY_WAITS_S)
        while isinstance(result := await self._attempt(request), ModelFailure):
            wait = max(next(waits, math.inf), result.wait_s or 0)
            if not result.retry or wait > RETRY_WAIT_MAX_S:
                code = TOO_LONG if overflows and result.code == REJECTED else result.code
                raise ModelFailure(f"{self._model.name} failed: {result}", code)
            await self._session.write([Replied(status="retried")])
            await trio.sleep(wait)
        return result

    async def _attempt(self, request: Request) -> Completion | ModelFailure:
        gateway, held = self._services.gateway(self._model.provider), {True: "", False: ""}

        async def stream(piece: Piece) -> None:
            """Holds back what could be the start of a secret, which comes in several tokens."""
            kind = piece.reasoning
            text, held[kind] = self._turn.settings.mask.split(held[kind] + piece.text)
            if text:
                await self._session.stream(Piece(text, kind))

        try:
            return await gateway.ask(Complete, request, stream, within=86_400)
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
