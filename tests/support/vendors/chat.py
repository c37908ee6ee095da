"""Chat Completions, with the extensions that compatible servers commonly take."""

import copy

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from tests.support.model import _malformed
from tests.support.vendors.base import (
    OpenAIModel,
    Paced,
    Refusal,
    calls_of,
    halves,
    media_part,
    need,
    need_match,
    need_type,
    need_unique,
    sign,
    tool_call,
    unsign,
    words,
)

REASONING = ("reasoning_content", "reasoning", "reasoning_details")


def _dicts(value):
    return [x for x in value if isinstance(x, dict)] if isinstance(value, list) else []


def _drop(values, *keys):
    for value in values:
        for key in keys:
            value.pop(key, None)


def _official(request):
    """The request without its extensions."""
    request = copy.deepcopy(request)
    _drop([request], "reasoning", "cache_control")
    _drop(_dicts(request.get("tools")), "cache_control")
    for message in _dicts(request.get("messages")):
        parts = _dicts(message.get("content"))
        _drop(
            [message, *parts, *_dicts(message.get("tool_calls"))], "cache_control", "extra_content"
        )
        if message.get("role") == "assistant":
            _drop([message], *REASONING)
        for part in parts:
            if part.get("type") == "video_url" and "video_url" in part:
                part.update(type="image_url", image_url=part.pop("video_url"))
    return request


def _part(part):
    if part["type"] == "video_url":
        return media_part("video", part["video_url"]["url"])
    if audio := part.get("input_audio"):
        return media_part("audio", f"data:audio/{audio['format']};base64,{audio['data']}")
    need(part.get("text") != "", "text parts must be non-empty")
    return part


class ChatModel(OpenAIModel):
    path = "/chat/completions"

    def read(self, request, model, returned):
        need_type(_official(request), CompletionCreateParamsStreaming)
        need(request["messages"], "messages: empty array")
        need(request.get("tools") != [], "tools: empty array")
        need("tools" in request or "tool_choice" not in request, "tool_choice needs tools")
        for tool in request.get("tools", ()):
            need_match("[a-zA-Z0-9_-]{1,64}", tool[tool["type"]]["name"], "tool name")
        messages, ids = copy.deepcopy(request["messages"]), []
        for message in messages:
            calls, content = message.get("tool_calls"), message.get("content")
            need(calls != [], "tool_calls: empty array")
            may_be_empty = calls or message["role"] in ("tool", "system")
            need(content != [] and (content or may_be_empty), "content must be non-empty")
            if isinstance(content, list):
                message["content"] = [_part(part) for part in content]
            if message["role"] == "developer":
                message["role"] = "system"
            for call in calls or ():
                need_match(".{1,40}", call["id"], "tool call id")
                need_match("[a-zA-Z0-9_-]+", call[call["type"]]["name"], "function name")
                ids.append(call["id"])
            returned += [
                unsign(detail.get("data", ""), model, "reasoning_details could not be verified")
                for detail in _dicts(message.get("reasoning_details"))
                if detail.get("type") == "reasoning.encrypted"
            ]
        need_unique(ids, "tool call ids")
        if messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": ""})
        try:
            problem = _malformed(messages)
        except ValueError:
            raise Refusal("arguments are not JSON") from None
        need(not problem, problem)
        return messages

    def events(self, step, request, model, number):
        head = {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": model,
        }

        def chunk(finish=None, **delta):
            return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk(role="assistant", content="")
        yield from (Paced(chunk(reasoning_content=word)) for word in words(step, "reasoning"))
        if text := step.get("reasoning"):
            yield chunk(
                reasoning_details=[
                    {"type": "reasoning.encrypted", "data": sign(text, model), "index": 0}
                ]
            )
        yield from (Paced(chunk(content=word)) for word in words(step, "text"))
        for index, (name, arguments) in enumerate(calls_of(step)):
            pieces = [{"function": {"arguments": piece}} for piece in halves(arguments)]
            for piece in (tool_call(f"call_{number}_{index}", name, ""), *pieces):
                yield Paced(chunk(tool_calls=[{"index": index, **piece}]))
        yield chunk(step.get("finish", "tool_calls" if step.get("calls") else "stop"))
        if (request.get("stream_options") or {}).get("include_usage"):
            usage = {
                "prompt_tokens": 100,
                "prompt_tokens_details": {"cached_tokens": 30},
                "completion_tokens": 20,
                "completion_tokens_details": {"reasoning_tokens": 5},
                "total_tokens": 120,
            }
            yield head | {"choices": [], "usage": usage}
        yield "[DONE]"

    def overloaded(self, sent):
        return [self.error(503, "The server is overloaded. Please try again later.")]
