"""OpenAI's Responses, with nothing stored at the provider."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from paw.journal.records import Call, Image, Part, Usage
from paw.models import failures
from paw.models.assembly import Assembly
from paw.models.choice import Model
from paw.models.exchange import Request, Step, Wire
from paw.models.protocols.chat import headers as headers
from paw.models.protocols.shared import encode, is_own, laid_out, listed, paired, text_in


def user(parts: tuple[Part, ...]) -> Iterator[Wire]:
    content = [{"type": "input_text", "text": text_in(parts, (Image,))}]
    images = (part for part in parts if isinstance(part, Image))
    content += [{"type": "input_image", "image_url": i.url, "detail": "auto"} for i in images]
    yield "user", encode({"role": "user", "content": content})


def assistant(step: Step, model: Model) -> Iterator[Wire]:
    own = is_own(step, model)
    items = list(laid_out(step, model, keep_ids=own))
    while items and items[-1][1] is None:  # reasoning is refused without what it led to
        items.pop()
    for fields, held in items:
        item = fields
        if isinstance(held, Call):
            item |= {
                "type": "function_call",
                "call_id": held.id,
                "name": held.name,
                "arguments": held.arguments,
            }
        elif held is not None and "id" in fields:
            content = [{"type": "output_text", "text": held, "annotations": []}]
            item |= {
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "content": content,
            }
        elif held is not None:
            item |= {"role": "assistant", "content": held}
        yield "assistant", encode(item)
    for call, result in paired(step, keep_ids=own):
        yield (
            "tool",
            encode({"type": "function_call_output", "call_id": call.id, "output": result.output}),
        )


def request(request: Request) -> tuple[str, dict[str, Any]]:
    model = request.model
    fields: dict[str, Any] = {
        "model": model.id,
        "instructions": request.system,
        "input": listed(request.messages),
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.tools:  # strict is the default, and would make every parameter required
        fields["tools"] = [
            {"type": "function", **t["function"], "strict": False} for t in request.tools
        ]
        if not request.may_call:
            fields["tool_choice"] = "none"
    if model.config.max_output_tokens:
        fields["max_output_tokens"] = model.config.max_output_tokens
    if model.effort == "off":
        fields["reasoning"] = {"effort": "none"}
    elif model.effort:
        fields["reasoning"] = {"effort": model.effort, "summary": "auto"}
    return "/responses", fields


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: _Details | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Item(Struct):
    type: str
    id: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    phase: str | None = None
    summary: list[Any] | None = None
    encrypted_content: str | None = None


class _Event(Struct, gc=False):
    type: str = "error"
    output_index: int = 0
    summary_index: int = 0
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None


_decode = msgspec.json.Decoder(_Event).decode


class _Decoder:
    def __init__(self, answer: Assembly) -> None:
        self._answer = answer
        self._linked = False  # ids tie items to reasoning, and are refused without it
        self._has_text = self._has_thought = False

    def __call__(self, data: str) -> None:
        if data == "[DONE]":  # some gateways add it
            return
        event, answer = _decode(data), self._answer
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                answer.text(str(event.delta or ""))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                answer.thought(str(event.delta or ""))
                self._has_thought = True
            case "response.reasoning_summary_part.added" if self._has_thought:
                answer.thought("\n\n")
            case "response.function_call_arguments.delta":
                answer.call(event.output_index, arguments=event.delta)
            case "response.output_item.added" if event.item is not None:
                self._open(event.output_index, event.item)
            case "response.output_item.done" if event.item is not None:
                self._close(event.output_index, event.item)
            case "response.completed" | "response.incomplete" if event.response is not None:
                self._finish(event.response)
            case "response.failed" if event.response is not None:
                raise failures.within_stream(
                    encode({"error": event.response.error or "it failed"}).decode()
                )
            case "error":
                raise failures.within_stream(data)

    def _open(self, index: int, item: _Item) -> None:
        if item.type == "function_call":
            self._answer.call(index, item.call_id, item.name)
        elif item.type == "message" and self._has_text:
            self._answer.text("\n\n")
        self._has_text |= item.type == "message"

    def _close(self, index: int, item: _Item) -> None:
        answer, fields = self._answer, {"id": item.id} if self._linked and item.id else {}
        if item.type == "function_call":
            call = answer.call(index, item.call_id, item.name)
            call.fragments = [item.arguments] if item.arguments else call.fragments
            answer.slot(fields, call)
        elif item.type == "message":
            answer.slot(fields | ({"phase": item.phase} if item.phase else {}), "text")
        elif item.type == "reasoning" and item.encrypted_content:
            self._linked = True
            kept = {"summary": item.summary or [], "encrypted_content": item.encrypted_content}
            answer.slot({"type": "reasoning", "id": item.id, **kept})

    def _finish(self, response: _Response) -> None:
        answer, reason = self._answer, (response.incomplete_details or _Incomplete()).reason
        answer.finish = {None: "stop", "content_filter": "content_filter"}.get(reason, "length")
        answer.over = True
        if (usage := response.usage) is not None:
            details = usage.input_tokens_details or _Details()
            cache = details.cached_tokens or 0, details.cache_write_tokens or 0
            answer.usage = Usage(usage.input_tokens, usage.output_tokens, *cache)


def decoder(answer: Assembly) -> Callable[[str], None]:
    return _Decoder(answer)
