"""OpenAI's Chat Completions, which most other servers speak too."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from paw.journal.records import Call, Clip, Image, Media, Part, Usage, kind_of
from paw.models import failures
from paw.models.assembly import Assembly
from paw.models.choice import Model
from paw.models.exchange import Request, Step, Wire
from paw.models.protocols.shared import CACHE_MARK, data_of, encode, is_own, listed, paired, text_in


def headers(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def user(parts: tuple[Part, ...]) -> Iterator[Wire]:
    content: Any = text_in(parts, (Image, Clip))  # plain text is the form that every server takes
    if media := [_media(part) for part in parts if isinstance(part, Media)]:
        content = [{"type": "text", "text": content}, *media]
    yield "user", encode({"role": "user", "content": content})


def assistant(step: Step, model: Model) -> Iterator[Wire]:
    replied, own = step.replied, is_own(step, model)
    message: dict[str, Any] = {"role": "assistant", "content": replied.text}
    if own and replied.reasoning is not None and replied.reasoning_field:
        message[replied.reasoning_field] = replied.reasoning
    if own and replied.slots:
        message["reasoning_details"] = [msgspec.Raw(slot.fields) for slot in replied.slots]
    if pairs := paired(step, keep_ids=own):
        message["content"] = replied.text or None
        message["tool_calls"] = [_call(call, own) for call, _ in pairs]
        if model.provider.preset.needs_reasoning:
            message.setdefault("reasoning_content", "")
    yield "assistant", encode(message)
    for call, result in pairs:
        yield "tool", encode({"role": "tool", "tool_call_id": call.id, "content": result.output})


def request(request: Request) -> tuple[str, dict[str, Any]]:
    model = request.model
    messages = [
        ("system", encode({"role": "system", "content": request.system})),
        *request.messages,
    ]
    if model.id.startswith(model.provider.preset.cache_marks):
        messages[0], messages[-1] = _marked(messages[0]), _marked(messages[-1])
    fields: dict[str, Any] = {
        "model": model.id,
        "messages": listed(messages),
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        fields["tools"] = request.tools
        if not request.may_call:
            fields["tool_choice"] = "none"
    if model.config.max_output_tokens:
        fields[model.provider.preset.max_tokens_field] = model.config.max_output_tokens
    if model.effort:
        fields["reasoning_effort"] = "none" if model.effort == "off" else model.effort
    return "/chat/completions", fields


def _media(part: Media) -> dict[str, Any]:
    if (kind := kind_of(part)) == "audio" and (found := data_of(part.url)):
        form = {"audio/mpeg": "mp3"}.get(found[0], found[0].partition("/")[2])
        return {"type": "input_audio", "input_audio": {"data": found[1], "format": form}}
    return {"type": f"{kind}_url", f"{kind}_url": {"url": part.url}}


def _call(call: Call, own: bool) -> dict[str, Any]:
    opaque = msgspec.json.decode(call.opaque) if own and call.opaque else {}
    function = {"name": call.name, "arguments": call.arguments}
    return {**opaque, "id": call.id, "type": "function", "function": function}


def _marked(wire: Wire) -> Wire:
    message = msgspec.json.decode(wire[1])
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][0] |= CACHE_MARK
    return wire[0], encode(message)


class _Delta(Struct, gc=False):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's
    cached_tokens: int | None = None  # Kimi's
    cost: Any = None  # OpenRouter's


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None
    usage: _Usage | None = None  # where Kimi has it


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


_decode = msgspec.json.Decoder(_Chunk).decode


def decoder(answer: Assembly) -> Callable[[str], None]:
    details: list[dict[str, Any]] = []

    def feed(data: str) -> None:
        if data == "[DONE]":
            answer.over = True
            return
        chunk = _decode(data)
        if chunk.error:
            raise failures.within_stream(data)
        usage = chunk.usage
        if chunk.choices:
            choice = chunk.choices[0]
            answer.finish, usage = choice.finish_reason or answer.finish, usage or choice.usage
            if (delta := choice.delta) is not None:
                if delta.reasoning_content is not None or delta.reasoning is not None:
                    _think(answer, delta)
                if text := delta.content or delta.refusal:
                    answer.text(text)
                for detail in delta.reasoning_details or ():
                    _add_detail(answer, details, detail)
                for fields in delta.tool_calls or ():
                    _add_call(answer, fields)
        if usage is not None:
            answer.usage = _usage(usage)

    return feed


def _think(answer: Assembly, delta: _Delta) -> None:
    thought, field = delta.reasoning_content, "reasoning_content"
    if thought is None or (delta.reasoning and not thought):
        thought, field = delta.reasoning or "", "reasoning"
    if thought or not answer.reasoning_field:
        answer.reasoning_field = field
    answer.thought(thought)


def _add_detail(answer: Assembly, details: list[dict[str, Any]], detail: dict[str, Any]) -> None:
    """OpenRouter streams a signed block in fragments, and takes it back only whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
    last = details[-1] if details else {}
    answer.grow(
        sum(
            len(value)
            for name in ("text", "summary", "data")
            if isinstance(value := detail.get(name), str)
        )
    )
    if (
        key
        and all(last.get(name) == detail.get(name) for name in ("type", "index"))
        and not last.get("signature")
    ):
        text = f"{last.get(key) or ''}{detail.get(key) or ''}"
        last |= {name: value for name, value in detail.items() if value} | {key: text}
    else:
        details.append(detail)
        answer.slot(detail)


def _add_call(answer: Assembly, fields: dict[str, Any]) -> None:
    delta = msgspec.convert(fields, _CallDelta)
    function, known = delta.function or _Function(), _CallDelta.__struct_fields__
    call = answer.call(delta.index, delta.id, function.name, function.arguments)
    call.opaque |= {k: v for k, v in fields.items() if k not in known and v is not None}


def _usage(usage: _Usage) -> Usage:
    details = usage.prompt_tokens_details or _Details()
    return Usage(
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
        details.cached_tokens or usage.prompt_cache_hit_tokens or usage.cached_tokens or 0,
        details.cache_write_tokens or 0,
        usage.cost if isinstance(usage.cost, float) and usage.cost > 0 else None,
    )
