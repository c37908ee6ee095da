"""Google's Gemini API. It caches a repeated prefix unasked."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from paw.journal.records import Call, Clip, Image, Media, Part, Usage
from paw.models import failures
from paw.models.assembly import Assembly
from paw.models.choice import Model
from paw.models.exchange import Request, Step, Wire
from paw.models.protocols.shared import (
    THINKING_TOKENS,
    by_role,
    data_of,
    encode,
    laid_out,
    paired,
    text_in,
)

UNSIGNED = "skip_thought_signature_validator"  # Google's placeholder, for another model's calls
FINISHES = {
    **dict.fromkeys(("STOP", "CONTINUATION"), "stop"),
    "MAX_TOKENS": "length",
    **dict.fromkeys(
        ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "OTHER"), "error"
    ),
}


def headers(key: str) -> dict[str, str]:
    return {"x-goog-api-key": key} if key else {}


def user(parts: tuple[Part, ...]) -> Iterator[Wire]:
    if (text := text_in(parts, (Image, Clip))).strip():
        yield "user", encode({"text": text})
    for media in (part for part in parts if isinstance(part, Media)):
        if found := data_of(media.url):
            yield "user", encode({"inlineData": {"mimeType": found[0], "data": found[1]}})
        else:
            yield "user", encode({"fileData": {"fileUri": media.url}})


def assistant(step: Step, model: Model) -> Iterator[Wire]:
    ids: list[dict[str, str]] = []
    for fields, held in laid_out(step, model, keep_ids=True):
        part = fields
        if isinstance(held, Call):
            ids.append({"id": part.pop("id")} if "id" in part else {})
            part["functionCall"] = {**ids[-1], "name": held.name, "args": Raw(held.arguments)}
            if len(ids) == 1:
                part.setdefault("thoughtSignature", UNSIGNED)
        else:
            part["text"] = held
        yield "model", encode(part)
    for given, (call, result) in zip(ids, paired(step, keep_ids=True), strict=True):
        response = {"output" if result.state == "success" else "error": result.output}
        yield (
            "results",
            encode({"functionResponse": {**given, "name": call.name, "response": response}}),
        )


def request(request: Request) -> tuple[str, dict[str, Any]]:
    model, config = request.model, dict[str, Any]()
    fields: dict[str, Any] = {
        "systemInstruction": {"parts": [{"text": request.system}]},
        "contents": by_role(request.messages, b"parts", {"results": "user"}),
    }
    if request.tools:
        fields["tools"] = [
            {"functionDeclarations": [_tool(**t["function"]) for t in request.tools]}
        ]
        if not request.may_call:
            fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
    if model.config.max_output_tokens:
        config["maxOutputTokens"] = model.config.max_output_tokens
    if model.effort or model.facts.thinking:
        budget = {"thinkingBudget": THINKING_TOKENS[model.effort]} if model.effort else {}
        config["thinkingConfig"] = {"includeThoughts": model.effort != "off", **budget}
    name = quote(model.id.removeprefix("models/"), safe="")
    return f"/models/{name}:streamGenerateContent?alt=sse", fields | {"generationConfig": config}


def _tool(name: str, description: str, parameters: object) -> dict[str, object]:
    return {"name": name, "description": description, "parametersJsonSchema": parameters}


class _Camel(Struct, rename="camel", gc=False):
    pass


class _Call(_Camel):
    name: str = ""
    id: str | None = None
    args: dict[str, Any] = {}


class _Part(_Camel):
    text: str | None = None
    thought: bool = False
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(_Camel):
    parts: list[_Part] = []


class _Candidate(_Camel):
    content: _Content | None = None
    finish_reason: str | None = None


class _Usage(_Camel):
    prompt_token_count: int = 0
    candidates_token_count: int = 0  # without the thoughts
    thoughts_token_count: int = 0
    cached_content_token_count: int = 0


class _Feedback(_Camel):
    block_reason: str | None = None


class _Chunk(_Camel):
    candidates: list[_Candidate] = []
    usage_metadata: _Usage | None = None
    prompt_feedback: _Feedback | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


def decoder(answer: Assembly) -> Callable[[str], None]:
    numbers, of_text = itertools.count(), dict[str, str]()
    answer.slot(of_text, "text")

    def feed(data: str) -> None:
        chunk = _decode(data)
        if chunk.error:
            raise failures.within_stream(data)
        for candidate in chunk.candidates[:1]:
            for part in candidate.content.parts if candidate.content else ():
                signed = (
                    {"thoughtSignature": part.thought_signature} if part.thought_signature else {}
                )
                if (call := part.function_call) is not None:
                    made = answer.call(next(numbers), call.id, call.name, call.args)
                    answer.slot(signed | ({"id": call.id} if call.id else {}), made)
                    continue
                of_text.update(signed)
                if part.text:
                    (answer.thought if part.thought else answer.text)(part.text)
            if candidate.finish_reason:
                answer.finish = FINISHES.get(candidate.finish_reason, "content_filter")
        if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
            answer.finish = "content_filter"
        if (usage := chunk.usage_metadata) is not None:
            output = usage.candidates_token_count + usage.thoughts_token_count
            answer.usage = Usage(usage.prompt_token_count, output, usage.cached_content_token_count)

    return feed
