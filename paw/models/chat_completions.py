"""The OpenAI Chat Completions protocol: building a request, and decoding its stream."""

import secrets
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from paw.journal.records import Call, File, Image, Part, Replied, Returned, Text, Usage
from paw.models.exchange import Completion, ModelFailure, Request

PATH = "/chat/completions"
DONE = "[DONE]"
ANSWER_CHARS_MAX = 8_000_000
CALLS_MAX = 128

_encode = msgspec.json.encode


def user_message(parts: tuple[Part, ...]) -> bytes:
    texts = [_text(part) for part in parts if not isinstance(part, Image)]
    content: Any = "\n".join(texts)  # plain text is the form that every server takes
    if images := [part for part in parts if isinstance(part, Image)]:
        content = [{"type": "text", "text": content}]
        content += [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return _encode({"role": "user", "content": content})


def assistant_message(replied: Replied, model: str) -> bytes:
    """Reasoning and opaque fields go back only to the model that issued them."""
    own = replied.model == model
    message: dict[str, Any] = {"role": "assistant", "content": replied.text}
    if own and replied.reasoning is not None:
        message[replied.reasoning_field] = replied.reasoning
    if replied.calls:
        message["content"] = replied.text or None
        message["tool_calls"] = [_call(call, own) for call in replied.calls]
    return _encode(message)


def tool_message(returned: Returned) -> bytes:
    return _encode({"role": "tool", "tool_call_id": returned.call, "content": returned.output})


def body(request: Request) -> bytes:
    system = _encode({"role": "system", "content": request.system})
    fields: dict[str, Any] = {
        "model": request.model,
        "messages": Raw(b"[%b]" % b",".join((system, *request.messages))),
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        fields["tools"] = request.tools
        if not request.may_call:
            fields["tool_choice"] = "none"
    return _encode(fields)


def error_text(data: bytes) -> str:
    """The message in the body of a refusal."""
    try:
        found = msgspec.json.decode(data)
        found = found[0] if isinstance(found, list) and found else found
        for key in ("error", "detail", "message"):
            found = found.get(key, found) if isinstance(found, dict) else found
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        found = data.decode(errors="replace")
    return " ".join(str(found).split())


def _text(part: Text | File) -> str:
    return part.text if isinstance(part, Text) else f"[Attached file: {part.path}]"


def _call(call: Call, own: bool) -> dict[str, Any]:
    try:
        msgspec.json.decode(call.arguments, type=dict[str, Raw])
        arguments = call.arguments
    except (msgspec.DecodeError, RecursionError):
        arguments = "{}"  # servers parse these again, and would refuse the whole chat
    opaque = msgspec.json.decode(call.opaque) if own and call.opaque else {}
    function = {"name": call.name, "arguments": arguments}
    return {**opaque, "id": call.id, "type": "function", "function": function}


class _Delta(Struct, gc=False):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None  # some servers send the object itself


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: _Function | None = None


class _OpenCall:
    def __init__(self, call_id: str | None) -> None:
        self.id, self.name = call_id, ""
        self.arguments: list[str] = []
        self.opaque: dict[str, Any] = {}


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class Decoder:
    """Takes the data of each server-sent event, and passes text on as it comes."""

    def __init__(self, emit: Callable[[str, bool], None]) -> None:
        self._emit = emit
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = "reasoning_content"
        self._calls: list[_OpenCall] = []
        self._call_at: dict[int | None, _OpenCall] = {}
        self._usage = Usage()
        self._chars = 0
        self.finish: str | None = None

    def feed(self, data: str) -> None:
        if data in (DONE, ""):
            return
        try:
            chunk = _decode_chunk(data)
            if chunk.error:
                raise ModelFailure(error_text(data.encode()))
            if chunk.choices:
                choice = chunk.choices[0]
                self.finish = choice.finish_reason or self.finish
                if choice.delta is not None:
                    self._add(choice.delta)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ModelFailure(f"it sent an event that cannot be read ({error})") from None
        if (usage := chunk.usage) is not None:
            cached = (usage.prompt_tokens_details or _Details()).cached_tokens
            self._usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached or 0)
        if self._chars > ANSWER_CHARS_MAX or len(self._calls) > CALLS_MAX:
            limits = f"{ANSWER_CHARS_MAX:,} characters or {CALLS_MAX} tool calls"
            raise ModelFailure(f"its answer went past {limits}", retry=False)

    def result(self) -> Completion:
        if self.finish is None:
            raise ModelFailure("its stream ended before the answer did")
        if self.finish == "error":
            raise ModelFailure("it reported an error in the middle of its answer")
        calls: dict[str, Call] = {}
        for call in self._calls:
            unique = (
                call.id
                if call.id and call.id.isprintable() and call.id not in calls
                else f"call_{secrets.token_hex(8)}"
            )
            opaque = _encode(call.opaque).decode() if call.opaque else ""
            calls[unique] = Call(unique, call.name or "unnamed", "".join(call.arguments), opaque)
        replied = Replied(
            text="".join(self._text),
            reasoning="".join(self._reasoning) if self._reasoning else None,
            reasoning_field=self._reasoning_field,
            calls=tuple(calls.values()),
            usage=self._usage,
        )
        return Completion(replied, self.finish)

    def _add(self, delta: _Delta) -> None:
        thought = delta.reasoning_content
        field = "reasoning_content"
        if thought is None or (delta.reasoning and not thought):
            thought, field = delta.reasoning, "reasoning"
        if thought is not None:
            if thought or not self._reasoning:
                self._reasoning_field = field
            self._reasoning.append(thought)
            self._chars += len(thought)
            if thought:
                self._emit(thought, True)
        if text := delta.content or delta.refusal:
            self._text.append(text)
            self._chars += len(text)
            self._emit(text, False)
        for fields in delta.tool_calls or ():
            self._add_call(fields)

    def _add_call(self, fields: dict[str, Any]) -> None:
        delta = msgspec.convert(fields, _CallDelta)
        function, call = delta.function or _Function(), self._call_at.get(delta.index)
        # Some servers give every call the same index or none, so there a name starts a new one.
        is_other = (call and call.id not in (None, delta.id)) if delta.id else delta.index is None
        if call is None or (function.name and call.name and is_other):
            call = self._call_at[delta.index] = _OpenCall(delta.id)
            self._calls.append(call)
        call.id, call.name = call.id or delta.id, call.name or function.name or ""
        given = function.arguments
        call.arguments.append(_encode(given).decode() if isinstance(given, dict) else given or "")
        self._chars += len(call.arguments[-1])
        known = _CallDelta.__struct_fields__
        call.opaque |= {k: v for k, v in fields.items() if k not in known and v is not None}
