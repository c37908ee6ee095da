"""Anthropic's Messages API."""

import json
from itertools import groupby

from anthropic._constants import ANTHROPIC_API_VERSION
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from tests.support.vendors.base import (
    MODELS,
    Paced,
    StrictModel,
    calls_of,
    halves,
    media_part,
    message,
    need,
    need_match,
    need_type,
    need_unique,
    sign,
    text_part,
    tool_call,
    unsign,
    words,
)

VERSIONS = ("2023-06-01", ANTHROPIC_API_VERSION)
ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
STOPS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
OWNERS = {
    "tool_use": "assistant",
    "thinking": "assistant",
    "redacted_thinking": "assistant",
    "tool_result": "user",
    "image": "user",
}


def _blocks(content):
    return [text_part(content)] if content and isinstance(content, str) else list(content or ())


def _parts(blocks):
    parts = []
    for block in blocks:
        if block["type"] == "text":
            need(block["text"].strip(), "text content blocks must be non-empty")
            parts.append(text_part(block["text"]))
        elif block["type"] in ("image", "document"):
            source = block["source"]
            url = (
                source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
            )
            parts.append(media_part(block["type"], url))
    return parts


def _check_settings(request):
    need(request["max_tokens"] >= 1, "max_tokens: must be at least 1")
    names = [tool["name"] for tool in request.get("tools", ()) if "name" in tool]
    need_unique(names, "tool names")
    for name in names:
        need_match("[a-zA-Z0-9_-]{1,128}", name, "tool name")
    for tool in request.get("tools", ()):
        kind = tool.get("input_schema", {"type": "object"}).get("type")
        need(kind == "object", "input_schema.type: must be 'object'")
    if (budget := request.get("thinking", {}).get("budget_tokens")) is not None:
        need(1024 <= budget < request["max_tokens"], "budget_tokens: from 1024, below max_tokens")
        forced = request.get("tool_choice", {}).get("type") in ("any", "tool")
        need(not forced, "Thinking may not be enabled when tool_choice forces tool use.")
    blocks = [block for x in request["messages"] for block in _blocks(x["content"])]
    inner = [x for b in blocks if b["type"] == "tool_result" for x in _blocks(b.get("content"))]
    places = [request, *request.get("tools", ()), *_blocks(request.get("system")), *blocks, *inner]
    marks = sum(bool(place.get("cache_control")) for place in places)
    need(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    need_unique([b["id"] for b in blocks if b["type"] == "tool_use"], "`tool_use` ids")


class AnthropicModel(StrictModel):
    path = "/v1/messages"

    def admit(self, url, headers):
        key = headers.get("x-api-key") or headers.get("authorization", "").partition("Bearer ")[2]
        need(key, "x-api-key header is required", 401)
        need(
            headers.get("anthropic-version") in VERSIONS,
            "anthropic-version: missing or unknown",
        )

    def read(self, request, model, returned):
        need_type(request, MessageCreateParamsStreaming)
        _check_settings(request)
        need(given := request["messages"], "messages: at least one message is required")
        for index, item in enumerate(given):
            is_prefill = index == len(given) - 1 and item["role"] == "assistant"
            need(item["content"] or is_prefill, f"messages.{index}: must have non-empty content")
        seen, owed = [message("system", _parts(_blocks(request.get("system"))))], []
        for role, group in groupby(given, lambda item: item["role"]):
            blocks = [block for item in group for block in _blocks(item["content"])]
            results = [block for block in blocks if block["type"] == "tool_result"]
            need(blocks[: len(results)] == results, "`tool_result` blocks must come first")
            for result in results:
                need(result["tool_use_id"] in owed, "unexpected `tool_use_id` in `tool_result`")
                owed.remove(result["tool_use_id"])
                parts = _parts(_blocks(result.get("content")))
                need(parts or not result.get("is_error"), "content cannot be empty if is_error")
                seen.append(message("tool", parts, tool_call_id=result["tool_use_id"]))
            need(not owed, f"`tool_use` ids without `tool_result` blocks immediately after: {owed}")
            calls = []
            for block in blocks:
                kind = block["type"]
                need(OWNERS.get(kind, role) == role, f"`{kind}` is not allowed in {role} messages")
                if kind == "tool_use":
                    need_match("[a-zA-Z0-9_-]+", block["id"], "tool_use.id")
                    calls.append(tool_call(block["id"], block["name"], json.dumps(block["input"])))
                    owed.append(block["id"])
                elif kind == "thinking":
                    valid = block["signature"] == sign(block["thinking"], model)
                    need(valid, "Invalid `signature` in `thinking` block")
                    returned.append(block["thinking"])
                elif kind == "redacted_thinking":
                    unsign(block["data"], model, "Invalid `data` in `redacted_thinking` block")
            kinds = [block["type"].removeprefix("redacted_") for block in blocks]
            if "thinking" in kinds:
                need(kinds[0] == "thinking", "the first block must be `thinking` if any is")
                need(kinds[-1] != "thinking", "the final block cannot be `thinking`")
            if (parts := _parts(blocks)) or not results:
                seen.append(message(role, parts, tool_calls=calls))
        need(not owed, f"`tool_use` ids without `tool_result` blocks immediately after: {owed}")
        return seen

    def events(self, step, request, model, number):
        blocks = []
        if text := step.get("reasoning"):
            deltas = [{"type": "thinking_delta", "thinking": x} for x in words(step, "reasoning")]
            deltas.append({"type": "signature_delta", "signature": sign(text, model)})
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if step.get("redacted"):
            blocks.append(({"type": "redacted_thinking", "data": sign("redacted", model)}, []))
        if deltas := [{"type": "text_delta", "text": word} for word in words(step, "text")]:
            blocks.append((text_part(""), deltas))
        for index, (name, arguments) in enumerate(calls_of(step)):
            call = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}}
            pieces = ("",) if arguments == "{}" else ("", *halves(arguments))
            blocks.append((call, [{"type": "input_json_delta", "partial_json": x} for x in pieces]))
        usage = {
            "input_tokens": 60,
            "cache_read_input_tokens": 30,
            "cache_creation_input_tokens": 10,
        }
        stop = {"stop_reason": None, "stop_sequence": None}
        start = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
        start |= {"content": [], **stop, "usage": usage | {"output_tokens": 1}}
        yield {"type": "message_start", "message": start}
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            if index == 0:
                yield {"type": "ping"}
            yield from (Paced(type="content_block_delta", index=index, delta=x) for x in deltas)
            yield {"type": "content_block_stop", "index": index}
        finish = step.get("finish", "tool_calls" if step.get("calls") else "stop")
        usage |= {"output_tokens": 20, "output_tokens_details": {"thinking_tokens": 5}}
        stop["stop_reason"] = STOPS.get(finish, finish)
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}

    def overloaded(self, sent):
        return [self.error(529, "Overloaded")]

    def error(self, status, reason):
        kind = ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": reason}, "request_id": "req_1"}

    def listing(self, url):
        facts = {"type": "model", "created_at": "2026-01-01T00:00:00Z", "lifecycle": "active"}
        facts |= {"max_input_tokens": 50_000, "max_tokens": 4_000}
        data = [{"id": name, "display_name": name.title(), **facts} for name in MODELS]
        return {"data": data, "has_more": False, "first_id": MODELS[0], "last_id": MODELS[-1]}
