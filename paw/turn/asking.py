"""One step's request: made to fit, streamed to its readers, and changed if it is refused."""

import zlib

import msgspec
from msgspec.structs import replace

from paw.context import plan
from paw.context.outline import FULL, cut
from paw.context.transcript import View, Window
from paw.errors import Invalid
from paw.journal.records import (
    Clip,
    Compacted,
    Epoch,
    Event,
    Heard,
    Notice,
    Piece,
    Replied,
    Told,
    Withheld,
)
from paw.models import speech
from paw.models.choice import Model
from paw.models.exchange import REJECTED, TOO_LONG, ModelFailure, Request
from paw.reasoning.port import Prompt
from paw.registry.gates import bare
from paw.registry.turn import Turn
from paw.text import BYTES_PER_TOKEN, tokens_in
from paw.turn import compaction
from paw.turn.services import Session

MEDIA = ("image", "audio", "video")


class Asking:
    """For the steps of one turn."""

    def __init__(self, turn: Turn, session: Session) -> None:
        self._turn, self._session = turn, session
        self._chain = turn.models.chain(turn.model)
        self._first = self._chain[0]
        self._trial: Compacted | None = None  # which is not on record
        self._deaf = False  # transcription has failed
        self._window: Window
        self._held = {True: "", False: ""}  # reasoning and text that cannot be shown yet
        self._began = False

    @property
    def _stands_in(self) -> bool:
        """A fallback's smaller window must not cost the chat's own model its context."""
        return self._chain[0] != self._first

    async def ask(self, prompt: Prompt, signal: str, *, may_call: bool) -> tuple[Replied, str]:
        self._prompt, self._signal, self._may_call = prompt, signal, may_call
        self._overhead = (
            tokens_in(prompt.system) + len(msgspec.json.encode(prompt.tools)) // BYTES_PER_TOKEN
        )
        self._without: dict[str, tuple[str, ...]] = {}  # by model
        self._squeezed = False  # after the provider's own word that it is too long
        self._overflows, self._refusal = False, ""
        try:
            model, completion = await self._turn.models.complete(self._chain, self)
        except ModelFailure as failure:
            if failure.code == REJECTED and self._overflows:
                failure.code = TOO_LONG
            raise
        given, mask = completion.replied, self._turn.settings.mask
        if completion.restated:
            await self._session.write([Replied(status="retried")])
        # Only now, so that a request which failed has cost the context nothing.
        self._session.defer(self._changes(model))
        replied = replace(
            given,
            text=mask(given.text),
            reasoning=given.reasoning and mask(given.reasoning),
            calls=given.calls if self._may_call else (),
            model=model.name,
            window=model.window,
            overhead=self._overhead,
            estimate=self._overhead + self._window.outline.estimate,
            quiet=bool(self._signal) and not self._began and bare(given.text) == bare(self._signal),
        )
        return replied, completion.finish

    async def request(self, model: Model) -> Request:
        prompt = self._prompt
        await self._look(model)
        hears = self._turn.settings.config.transcription_model
        while hears and not self._deaf and self._window.unheard is not None:
            await self._session.write(await self._transcribe(*self._window.unheard))
            await self._look(model)
        outline = self._window.outline
        if not self._overflows and self._tokens(model) > FULL * model.window:
            await self._compact(model, compaction.room_in(model.window, self._overhead, outline))
        elif plan.has_too_much(self._window.media) and self._trial is None:
            aged = plan.age_media(outline)
            await self._session.write([aged] if aged != outline.compacted else [])
            await self._look(model)
        self._held, self._began = {True: "", False: ""}, False
        tools = prompt.tools if model.calls_tools else ()
        return Request(
            model, prompt.system, self._window.messages, tools, self._may_call, self._tokens(model)
        )

    async def hear(self, piece: Piece) -> None:
        """Holds back what could be the start of a secret, or a word that is meant for a gate."""
        kind = piece.reasoning
        text = self._held[kind] + piece.text
        if self._signal and not (kind or self._began) and bare(self._signal).startswith(bare(text)):
            self._held[kind] = text
            return
        self._began |= not kind
        text, self._held[kind] = self._turn.settings.mask.split(text)
        if text:
            await self._session.stream(Piece(text, kind))

    async def abandon(self, why: str) -> None:
        await self._session.write([Replied(status="retried"), Told(self._turn.settings.mask(why))])

    async def adapt(self, request: Request, failure: ModelFailure) -> bool:
        if failure.code == TOO_LONG and not (self._squeezed or self._overflows):
            self._squeezed, outline = True, self._window.outline
            room = compaction.room_in(
                failure.window or request.model.window, self._overhead, outline
            )
            await self._compact(request.model, min(room, outline.estimate * 2 // 3), on_trial=True)
            if self._window.messages != request.messages:
                return True
        return await self._shed(request, failure)

    async def _look(self, model: Model) -> None:
        self._window = await self._session.window(
            self._view(model, self._without.get(model.name, ()))
        )

    def _view(self, model: Model, without: tuple[str, ...]) -> View:
        return View(model, (*without, *["audio"] * self._deaf), self._trial, self._turn.audience)

    def _tokens(self, model: Model) -> int:
        outline = self._window.outline
        return outline.gauge.tokens(outline.estimate + self._overhead, model.name)

    async def _compact(self, model: Model, room: int, *, on_trial: bool = False) -> None:
        outline, turn = self._window.outline, self._turn
        chosen = plan.shrink(outline, turn.number, room)
        *told, compacted = await compaction.digested(turn, outline, chosen, room)
        assert isinstance(compacted, Compacted)
        left = sum(entry.tokens for entry in cut(outline.entries, compacted))
        if (
            self._overhead + left > model.window * 1.3 and not on_trial
        ):  # some servers cut it unasked
            told.append(
                Told(
                    f"This request is about {self._overhead + left:,} tokens, "
                    f"and the window of {model.name} is {model.window:,}. Put long text in a file."
                )
            )
        self._overflows = left > room  # then it counts only if the provider takes the request
        self._trial = compacted if on_trial or self._overflows or self._stands_in else None
        await self._session.write(told if self._trial else [*told, compacted])
        await self._look(model)

    async def _shed(self, request: Request, failure: ModelFailure) -> bool:
        """Leaves out what the refusal names, or else all media. Few servers say it clearly."""
        model = request.model
        before = self._without.get(model.name, ())
        for kinds in ((failure.blames,), MEDIA):
            without = tuple(dict.fromkeys((*before, *kinds)))
            if (
                await self._session.window(self._view(model, without))
            ).messages != request.messages:
                self._without[model.name] = without
                self._refusal = self._refusal if kinds == ("signatures",) else str(failure)
                return True
        return False

    def _changes(self, model: Model) -> list[Event]:
        window, prompt = self._window, self._prompt
        events: list[Event] = []
        since = window.since
        if self._trial is not None and not self._stands_in:
            events, since, self._trial = [self._trial], self._trial.since, None
        if without := self._without.get(model.name):
            events.append(Withheld(model.name, without))
            if self._refusal:
                why = self._turn.settings.mask(self._refusal)
                events.append(
                    Told(
                        f"{model.name} refused the attached media, and answered without it ({why})."
                    )
                )
        names = "".join(tool["function"]["name"] for tool in prompt.tools)
        epoch = Epoch(since, model.name, f"{zlib.crc32((prompt.system + names).encode()):x}")
        return events if epoch == window.epoch else [*events, epoch]

    async def _transcribe(self, seq: int, clip: Clip) -> list[Event]:
        """Unless the audio itself is refused, the next turn tries again."""
        settings = self._turn.settings
        try:
            words = await speech.transcribe(self._turn.models, settings, clip)
        except (ModelFailure, Invalid) as failure:
            why = settings.mask(f"The audio could not be transcribed. {failure}")
            self._deaf = getattr(failure, "code", "") not in (REJECTED, TOO_LONG)
            return [Notice(why) if self._deaf else Heard(seq, f"[paw] {why}"), Told(why)]
        return [Heard(seq, f"[Audio, transcribed] {settings.mask(words)}")]
