"""The Gemini API's streamGenerateContent, with the rules of Gemini 3."""

import base64
import json
from contextlib import contextmanager
from enum import Enum
from urllib.parse import parse_qs

import pydantic
from google.genai import _common, types

from tests.support.vendors.base import (
    MODELS,
    Paced,
    Refusal,
    StrictModel,
    calls_of,
    media_part,
    message,
    need,
    need_match,
    need_unique,
    sign,
    text_part,
    tool_call,
    unsign,
    words,
)

STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
FINISHES = {
    "stop": "STOP",
    "tool_calls": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
}
PLACEHOLDERS = [
    form
    for word in (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
    for form in (word, base64.urlsafe_b64decode(word))
]
DATA = ("text", "inline_data", "file_data", "function_call", "function_response")
UNANSWERED = "the number of function response parts must equal the number of function call parts"


class Request(_common.BaseModel):
    contents: list[types.Content]
    system_instruction: types.Content | None = None
    tools: list[types.Tool] | None = None
    tool_config: types.ToolConfig | None = None
    safety_settings: list[types.SafetySetting] | None = None
    generation_config: types.GenerationConfig | None = None
    cached_content: str | None = None


def _check_values(value):
    """What the SDK's types let through and the service does not."""
    if isinstance(value, Enum):
        need(value.name in type(value).__members__, f"Invalid value {value.value!r}")
    elif isinstance(value, types.Schema):
        need(value.additional_properties is None, 'Unknown name "additionalProperties"')
    elif isinstance(value, types.ThinkingConfig):
        need(None in (value.thinking_budget, value.thinking_level), "set a budget or a level")
    elif isinstance(value, types.FunctionDeclaration):
        need_match("[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", value.name or "", "function name")
        need(None in (value.parameters, value.parameters_json_schema), "parameters are set twice")
    if isinstance(value, pydantic.BaseModel | dict):
        value = list(dict(value).values())
    for inner in value if isinstance(value, list) else ():
        _check_values(inner)


def _media(part):
    need(
        kind := (part.inline_data or part.file_data).mime_type or (part.file_data and "video/"),
        "no mimeType",
    )
    if part.inline_data:
        need(part.inline_data.data, "inlineData has no data")
        url = f"data:{kind};base64,{base64.b64encode(part.inline_data.data).decode()}"
    else:
        need(url := part.file_data.file_uri, "fileData has no fileUri")
    return media_part(kind.partition("/")[0].replace("application", "document"), url)


def _parts(content):
    need(content.parts, "contents.parts must not be empty")
    parts = []
    for part in content.parts:
        count = sum(getattr(part, name) is not None for name in DATA)
        need(count == 1, "required oneof field 'data' must have one initialized field")
        is_closing = content.role == "model" and any(
            x.function_call or x.text for x in content.parts
        )
        need(part.text != "" or part.thought_signature or is_closing, "text must be non-empty")
        if part.inline_data or part.file_data:
            parts.append(_media(part))
        elif part.text and not part.thought:
            parts.append(text_part(part.text))
    return parts


def _result(result, call, call_id):
    need(result.name == call.name, f"function response {result.name!r} answers {call.name!r}")
    need(result.id == call.id, "a function response must have the id of its call")
    need(result.response is not None, "functionResponse.response is required")
    values = list(result.response.values())
    is_plain = len(values) == 1 and isinstance(values[0], str)
    text = text_part(values[0] if is_plain else json.dumps(result.response))
    return message("tool", [text, *map(_media, result.parts or ())], tool_call_id=call_id)


class GeminiModel(StrictModel):
    path = "/v1beta/models/(?P<model>[^/:]+):streamGenerateContent"
    ending = "\r\n\r\n"

    @contextmanager
    def served(self):
        with super().served():
            self.url = self.url.removesuffix("/v1") + "/v1beta"
            yield self

    def admit(self, url, headers):
        query = parse_qs(url.query)
        need(headers.get("x-goog-api-key") or query.get("key"), "Please use an API key.", 403)
        need(query.get("alt") == ["sse"], "only alt=sse is served")

    def read(self, request, model, returned):
        try:
            request = Request.model_validate_json(json.dumps(request))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise Refusal(
                f"Invalid JSON payload received. {first['loc']}: {first['msg']}"
            ) from None
        _check_values(request)
        need(request.contents, "contents is not specified")
        declared = [
            x.name for tool in request.tools or () for x in tool.function_declarations or ()
        ]
        need_unique(declared, "function declarations")
        system = request.system_instruction
        seen = [message("system", _parts(system) if system else [])]
        owed, ids, unsigned, previous = [], [], False, None
        for index, content in enumerate(request.contents):
            role = content.role or "user"
            need(role in ("user", "model"), "Please use a valid role: user, model.")
            parts = _parts(content)
            calls = [part for part in content.parts if part.function_call]
            results = [part.function_response for part in content.parts if part.function_response]
            need(not (calls if role == "user" else results), f"a function part has role {role}")
            need(len(results) == len(owed), UNANSWERED)
            seen += [_result(result, *call) for result, call in zip(results, owed, strict=True)]
            for part in content.parts:
                if part.thought_signature and part.thought_signature not in PLACEHOLDERS:
                    signature = base64.b64encode(part.thought_signature).decode()
                    if text := unsign(signature, model, "Corrupted thought signature."):
                        returned.append(text)
            if calls:
                need(previous == "user", "a function call turn must come after a user turn")
                need(all(part.function_call.name for part in calls), "a function call has no name")
                unsigned |= not calls[0].thought_signature
            elif role == "user" and not results:
                unsigned = False  # a new turn begins
            owed = [
                (x.function_call, x.function_call.id or f"call_{index}_{n}")
                for n, x in enumerate(calls)
            ]
            made = [tool_call(key, call.name, json.dumps(call.args or {})) for call, key in owed]
            ids += [key for _, key in owed]
            if parts or not results:
                seen.append(message(role.replace("model", "assistant"), parts, tool_calls=made))
            previous = role
        need(not owed, UNANSWERED)
        need_unique(ids, "function call ids")
        need(not unsigned, "Function call is missing a thought_signature in functionCall parts.")
        return seen

    def events(self, step, request, model, number):
        def chunk(part, usage=None, **more):
            candidate = {"content": {"parts": [part], "role": "model"}, "index": 0, **more}
            usage = {"promptTokenCount": 100, "totalTokenCount": 100} | (usage or {})
            return {
                "candidates": [candidate],
                "usageMetadata": usage,
                "modelVersion": model,
                "responseId": f"r{number}",
            }

        finish = FINISHES.get(step.get("finish", "stop"), step.get("finish"))
        try:
            calls = [
                {"functionCall": {"name": name, "args": {**json.loads(x)}}}
                for name, x in calls_of(step)
            ]
        except (ValueError, TypeError):
            calls, finish = [], finish if "finish" in step else "MALFORMED_FUNCTION_CALL"
        last = {"text": ""}
        if calls or step.get("reasoning"):
            [*calls, last][0]["thoughtSignature"] = sign(step.get("reasoning", ""), model)
        yield from (Paced(chunk({"text": x, "thought": True})) for x in words(step, "reasoning"))
        yield from (Paced(chunk({"text": word})) for word in words(step, "text"))
        usage = {"cachedContentTokenCount": 30, "candidatesTokenCount": 15}
        usage |= {"thoughtsTokenCount": 5, "totalTokenCount": 120}
        yield from (Paced(chunk(call)) for call in calls)
        yield chunk(last, usage, finishReason=finish)

    def overloaded(self, sent):
        return [self.error(503, "The model is overloaded. Please try again later.")]

    def error(self, status, reason):
        name = STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": reason, "status": name}}

    def listing(self, url):
        facts = {"version": "001", "inputTokenLimit": 50_000, "outputTokenLimit": 4_000}
        facts |= {
            "supportedGenerationMethods": ["generateContent", "countTokens"],
            "thinking": True,
        }
        return {
            "models": [{"name": f"models/{x}", "displayName": x.title(), **facts} for x in MODELS]
        }
