"""One step's request: made from the chat, streamed to its readers, and changed if it is refused."""

import zlib

from msgspec.structs import replace

from paw.context.transcript import Window
from paw.errors import Invalid
from paw.journal.records import Epoch, Event, Heard, Piece, Replied, Told, Withheld
from paw.models import speech
from paw.models.choice import Model
from paw.models.exchange import REJECTED, TOO_LONG, ModelFailure, Request
from paw.reasoning.port import Prompt
from paw.registry.turn import Turn
from paw.turn.services import Session

MEDIA = ("image", "audio", "video")


class Asking:
    def __init__(
        self, turn: Turn, prompt: Prompt, may_call: bool, signal: str, session: Session
    ) -> None:
        self._turn, self._prompt, self._may_call, self._signal = turn, prompt, may_call, signal
        self._session = session
        self._window: Window | None = None
        self._without: dict[str, tuple[str, ...]] = {}  # by model
        self._refusal = ""
        self._held = {True: "", False: ""}  # reasoning and text that cannot be shown yet
        self._began = False

    async def ask(self, chain: list[str | None]) -> tuple[Replied, str]:
        try:
            model, completion = await self._turn.models.complete(chain, self)
        except ModelFailure as failure:
            if failure.code == REJECTED and self._window and self._window.overflows:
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
            quiet=bool(self._signal)
            and not self._began
            and _word(given.text) == self._signal.lower(),
        )
        return replied, completion.finish

    async def request(self, model: Model) -> Request:
        without, prompt = self._without.get(model.name, ()), self._prompt
        window = await self._session.window(model, without)
        while window.unheard is not None and self._turn.settings.config.transcription_model:
            await self._session.write(await self._transcribe(window))
            window = await self._session.window(model, without)
        self._window, self._held, self._began = window, {True: "", False: ""}, False
        tools = prompt.tools if model.calls_tools else ()
        return Request(model, prompt.system, window.messages, tools, self._may_call, window.tokens)

    async def hear(self, piece: Piece) -> None:
        """Holds back what could be the start of a secret, or a word that is meant for a gate."""
        kind = piece.reasoning
        text = self._held[kind] + piece.text
        if (
            self._signal
            and not (kind or self._began)
            and self._signal.lower().startswith(_word(text))
        ):
            self._held[kind] = text
            return
        self._began |= not kind
        text, self._held[kind] = self._turn.settings.mask.split(text)
        if text:
            await self._session.stream(Piece(text, kind))

    async def abandon(self, why: str) -> None:
        await self._session.write([Replied(status="retried"), Told(self._turn.settings.mask(why))])

    async def adapt(self, request: Request, failure: ModelFailure) -> bool:
        """Leaves out what the refusal names, or else all media. Few servers say it clearly."""
        model, blamed = request.model, failure.blames
        before = self._without.get(model.name, ())
        for kinds in ((blamed,), MEDIA):
            without = tuple(dict.fromkeys((*before, *kinds)))
            if (await self._session.window(model, without)).messages != request.messages:
                self._without[model.name] = without
                self._refusal = self._refusal if kinds == ("signatures",) else str(failure)
                return True
        return False

    def _changes(self, model: Model) -> list[Event]:
        window, prompt, events = self._window, self._prompt, list[Event]()
        assert window is not None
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
        epoch = Epoch(window.since, model.name, f"{zlib.crc32((prompt.system + names).encode()):x}")
        return events if epoch == window.epoch else [*events, epoch]

    async def _transcribe(self, window: Window) -> list[Event]:
        assert window.unheard is not None
        settings = self._turn.settings
        try:
            words = await speech.transcribe(self._turn.models, settings, window.unheard)
        except (ModelFailure, Invalid) as failure:
            why = settings.mask(f"The audio could not be transcribed. {failure}")
            return [Heard(f"[paw] {why}"), Told(why)]
        return [Heard(f"[Audio, transcribed] {settings.mask(words)}")]


def _word(text: str) -> str:
    return text.strip(" \n\t*`.!").lower()
