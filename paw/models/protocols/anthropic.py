"""Anthropic's Messages."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from paw.journal.records import Call, Image, Part, Usage
from paw.models import failures
from paw.models.assembly import Assembly
from paw.models.choice import Model
from paw.models.exchange import Request, Step, Wire
from paw.models.protocols.shared import (
    CACHE_MARK,
    THINKING_TOKENS,
    by_role,
    data_of,
    encode,
    laid_out,
    paired,
    text_in,
)

OUTPUT_TOKENS, OUTPUT_TOKENS_MAX = 8192, 32_000  # a limit is required; these are for lack of one
FINISHES = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
    "tool_use": "tool_calls",
}


def headers(key: str) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def user(parts: tuple[Part, ...]) -> Iterator[Wire]:
    if (text := text_in(parts, (Image,))).strip():
        yield "user", encode({"type": "text", "text": text})
    for image in (part for part in parts if isinstance(part, Image)):
        source = {"type": "url", "url": image.url}
        if found := data_of(image.url):
            source = {"type": "base64", "media_type": found[0], "data": found[1]}
        yield "user", encode({"type": "image", "source": source})


def assistant(step: Step, model: Model) -> Iterator[Wire]:
    for fields, held in laid_out(step, model, keep_ids=False):
        block = fields
        if isinstance(held, Call):
            block = {
                "type": "tool_use",
                "id": held.id,
                "name": held.name,
                "input": Raw(held.arguments),
            }
        elif held is not None:
            block = {"type": "text", "text": held}
        yield "assistant", encode(block)
    for call, result in paired(step, keep_ids=False):
        block = {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": result.output or "(empty)",
        }
        yield "user", encode(block | ({} if result.state == "success" else {"is_error": True}))


def request(request: Request) -> tuple[str, dict[str, Any]]:
    model = request.model
    usual = min(model.facts.output_max or OUTPUT_TOKENS, OUTPUT_TOKENS_MAX)
    limit = model.config.max_output_tokens or usual
    fields: dict[str, Any] = {
        "model": model.id,
        "system": [{"type": "text", "text": request.system, **CACHE_MARK}],
        "messages": by_role(_marked(request.messages), b"content"),
        "stream": True,
        "max_tokens": limit,
    }
    if request.tools:
        fields["tools"] = [_tool(**tool["function"]) for tool in request.tools]
        if not request.may_call:
            fields["tool_choice"] = {"type": "none"}
    if model.effort == "off":
        fields["thinking"] = {"type": "disabled"}
    elif model.effort and model.facts.thinking == "adaptive":
        fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        fields["output_config"] = {"effort": model.effort}
    elif model.effort and limit > THINKING_TOKENS["low"]:
        budget = max(1024, min(THINKING_TOKENS[model.effort], limit * 3 // 4))
        fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
    return "/messages", fields


def _tool(name: str, description: str, parameters: object) -> dict[str, object]:
    return {"name": name, "description": description, "input_schema": parameters}


def _marked(messages: Sequence[Wire]) -> list[Wire]:
    """At the end, and where the last request ended: a hit is looked for only 20 blocks back."""
    marked, marks = list(messages), 0
    for at in reversed(range(len(marked))):
        role, block = marked[at]
        if role == "user" and (at == len(marked) - 1 or marked[at + 1][0] != role):
            marked[at], marks = (role, b"%b,%b" % (block[:-1], encode(CACHE_MARK)[1:])), marks + 1
            if marks == 2:
                break
    return marked


class _Delta(Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Usage(Struct):
    input_tokens: int | None = None  # only those that had nothing to do with the cache
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct):
    usage: _Usage | None = None


class _Block(Struct):
    type: str
    id: str | None = None
    name: str | None = None
    input: dict[str, Any] | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str = ""


class _Event(Struct, gc=False):
    type: str
    index: int = 0
    delta: _Delta | None = None
    content_block: _Block | None = None
    message: _Message | None = None
    usage: _Usage | None = None


_decode = msgspec.json.Decoder(_Event).decode


class _Decoder:
    def __init__(self, answer: Assembly) -> None:
        self._answer = answer
        self._thoughts: list[str] = []
        self._signature = self._open = ""

    def __call__(self, data: str) -> None:
        event, answer = _decode(data), self._answer
        if (delta := event.delta) is not None:
            if delta.text:
                answer.text(delta.text)
            elif delta.partial_json and self._open == "tool_use":
                answer.call(event.index, arguments=delta.partial_json)
            elif delta.stop_reason:
                answer.finish = FINISHES.get(delta.stop_reason, "stop")
            else:
                self._think(delta.thinking or "", delta.signature or "")
        elif event.content_block is not None:
            self._start(event.index, event.content_block)
        elif event.type == "content_block_stop" and self._signature:  # unsigned, it is refused
            thinking = "".join(self._thoughts)
            answer.slot({"type": "thinking", "thinking": thinking, "signature": self._signature})
        elif event.type == "error":
            raise failures.within_stream(data)
        answer.over = event.type == "message_stop"
        if usage := event.usage or (event.message and event.message.usage):
            self._count(usage)

    def _start(self, index: int, block: _Block) -> None:
        answer, self._open, self._thoughts, self._signature = self._answer, block.type, [], ""
        if block.type == "text":
            answer.slot({}, "text")
            answer.text(block.text or "")
        elif block.type == "tool_use":
            answer.slot({}, answer.call(index, block.id, block.name, block.input or None))
        elif block.type == "redacted_thinking":
            answer.slot({"type": block.type, "data": block.data})
        self._think(block.thinking or "", block.signature or "")

    def _think(self, text: str, signature: str) -> None:
        self._signature += signature
        self._answer.grow(len(signature))
        if text:
            self._thoughts.append(text)
            self._answer.thought(text)

    def _count(self, usage: _Usage) -> None:
        """The last event repeats some of the counts, and leaves out the rest."""
        old = self._answer.usage
        cached = usage.cache_read_input_tokens or old.cached
        written = usage.cache_creation_input_tokens or old.written
        fresh = usage.input_tokens or old.input - old.cached - old.written
        output = usage.output_tokens or old.output
        self._answer.usage = Usage(fresh + cached + written, output, cached, written)


def decoder(answer: Assembly) -> Callable[[str], None]:
    return _Decoder(answer)
