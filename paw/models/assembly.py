"""The one normaliser. Each protocol's decoder hands it pieces, and it makes an answer of them."""

import json
import secrets
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from paw.journal.records import Call, Replied, Slot, Usage
from paw.models import text_calls
from paw.models.exchange import Completion, ModelFailure, Request
from paw.models.thinking import Splitter, unopened

ANSWER_CHARS_MAX = 8_000_000
CALLS_MAX = 128
RESENDS_MAX = 16
SLOTS_MAX = 1024
NO_TOOL_CALLING = "TOOL_CALLING_BROKEN"


class OpenCall:
    def __init__(self, call_id: str | None) -> None:
        self.id, self.name = call_id, ""
        self.fragments: list[str] = []
        self.opaque: dict[str, Any] = {}

    def arguments(self) -> str:
        """Some servers send the whole object again, after its fragments or after an empty one."""
        if is_object(whole := "".join(self.fragments)):
            return whole
        kept, rest = dict[str, object](), whole.strip()
        with suppress(ValueError, RecursionError):
            for _ in range(RESENDS_MAX):
                value, end = json.JSONDecoder().raw_decode(rest)
                if kept not in ({}, value):
                    break
                if end == len(rest):
                    return rest
                kept, rest = value, rest[end:].lstrip()
        return whole


class Assembly:
    def __init__(
        self, request: Request, emit: Callable[[str, bool], None], *, thinking: bool = False
    ) -> None:
        self._model, self._emit = request.model, emit
        self._tools = (
            [tool["function"]["name"] for tool in request.tools] if request.may_call else []
        )
        self._texts: dict[bool, list[str]] = {False: [], True: []}
        self._splitter = Splitter(self._add, inside=thinking)
        self.opens_thinking = thinking  # its template opens the tag, and the model only closes it
        self._holding: bool | None = None if self._tools else False  # text that may be a call
        self._calls: list[OpenCall] = []
        self._call_at: dict[Hashable, OpenCall] = {}
        self._slots: list[tuple[dict[str, Any], int | Literal["text"] | None]] = []
        self.reasoning_field = ""  # in which the provider sent it, and wants it back
        self.progress = 0  # characters so far, or more: a stream is alive while this grows
        self.usage = Usage()
        self.finish: str | None = None
        self.over = False  # nothing is to follow

    def text(self, text: str) -> None:
        self.grow(len(text))
        if self._holding is False and self._splitter.plain:  # nearly every token
            self._texts[False].append(text)
            self._emit(text, False)
        else:
            self._splitter.feed(text)

    def thought(self, text: str) -> None:
        self.grow(len(text))
        self._add(text, True)

    def call(
        self,
        at: Hashable,
        call_id: str | None = None,
        name: str | None = None,
        arguments: object = None,
    ) -> OpenCall:
        """Part of a call. Some servers give all calls one index or none, or repeat the name."""
        call = self._call_at.get(at)
        if call is None or (name and call.name and _is_another(call, at, call_id, name, arguments)):
            call = self._call_at[at] = OpenCall(call_id)
            self._calls.append(call)
            if len(self._calls) > CALLS_MAX:
                raise _too_much()
        call.id, call.name = call.id or call_id, call.name or name or ""
        fragment = arguments if isinstance(arguments, str | None) else _json(arguments)
        call.fragments.append(fragment or "")
        self.grow(1 + len(fragment or ""))
        return call

    def slot(self, fields: dict[str, Any], holds: OpenCall | Literal["text"] | None = None) -> None:
        """Keep an item for the provider. Its fields may still grow."""
        self._slots.append(
            (fields, self._calls.index(holds) if isinstance(holds, OpenCall) else holds)
        )
        self.grow(bool(fields))
        if len(self._slots) > SLOTS_MAX:
            raise _too_much()

    def grow(self, chars: int) -> None:
        self.progress += chars
        if self.progress > ANSWER_CHARS_MAX:
            raise _too_much()

    def result(self) -> Completion:
        if self.finish is None:
            raise ModelFailure("its stream ended before the answer did")
        if self.finish == "error":
            raise ModelFailure("it reported an error in the middle of its answer")
        self._splitter.close()
        text, restated = "".join(self._texts[False]), False
        reasoning = "".join(self._texts[True]) if self._texts[True] else None
        if self._splitter.unclosed and self.finish != "length":  # this time it did not think first
            text, restated, self.opens_thinking = self._splitter.unclosed, True, False
            reasoning = (reasoning or "").removesuffix(text) or None
        elif not reasoning and (parts := unopened(text)):
            (reasoning, text), restated, self.opens_thinking = parts, True, True
        if not self._calls and (written := text_calls.calls_in(text, self._tools)):
            self._recover(written)
            text, restated = "", restated or self._holding is False
        kept = any(fields for fields, _ in self._slots)
        replied = Replied(
            text,
            reasoning,
            self.reasoning_field if reasoning is not None else "reasoning_content",
            tuple(self._finished_calls()),
            usage=self.usage,
            protocol=self._model.provider.protocol if kept else "",
            slots=tuple(Slot(_json(fields), holds) for fields, holds in self._slots if kept),
        )
        return Completion(replied, self.finish, restated)

    def _add(self, text: str, reasoning: bool) -> None:
        self._texts[reasoning].append(text)
        if not reasoning and self._holding is None:
            text = "".join(self._texts[False])
            self._holding = text_calls.begins_call(text, self._tools)
        if text and (reasoning or self._holding is False):
            self._emit(text, reasoning)

    def _recover(self, written: list[tuple[str, str]]) -> None:
        if not self._model.config.text_calls:
            raise ModelFailure(
                f"tool calling is not working: it wrote a call to {written[0][0]} as text. Fix the "
                f"server's chat template, or run `paw models add {self._model.name} --text-calls`.",
                NO_TOOL_CALLING,
                retries=0,
            )
        for index, (name, arguments) in enumerate(written):
            self.call(("written", index), None, name, arguments)

    def _finished_calls(self) -> Iterator[Call]:
        taken: set[str] = set()
        for call in self._calls:
            usable = (
                call.id and call.id.isprintable() and len(call.id) <= 256 and call.id not in taken
            )
            taken.add(unique := str(call.id) if usable else f"call_{secrets.token_hex(8)}")
            whole = Call(
                unique,
                call.name or "unnamed",
                call.arguments(),
                _json(call.opaque) if call.opaque else "",
            )
            is_last = call is self._calls[-1] and self.finish == "length"
            yield replace(whole, cut=True) if is_last and not is_object(whole.arguments) else whole


def is_object(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _is_another(
    call: OpenCall, at: Hashable, call_id: str | None, name: str, arguments: object
) -> bool:
    """Of a part that names a tool, where a call is open."""
    if call_id and call.id:
        return call_id != call.id
    if name != call.name:
        return True
    # With neither id nor index, only whole arguments tell where a call ends.
    ended = at is None and "".join(call.fragments[-2:]).rstrip().endswith("}")
    return ended and is_object(whole := call.arguments()) and arguments != whole


def _too_much() -> ModelFailure:
    limits = f"{ANSWER_CHARS_MAX:,} characters or {CALLS_MAX} tool calls"
    return ModelFailure(f"its answer went past {limits}", retries=0)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
