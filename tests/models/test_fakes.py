"""The strict fakes, proved with the vendors' own clients."""

import json
from functools import reduce
from operator import getitem

import anthropic
import openai
import pytest
from google import genai
from pydantic import TypeAdapter

from tests.support.model import CUT, script
from tests.support.vendors import VENDORS
from tests.support.vendors.base import sign

CALLS = [("read", {"path": "é"}), ("look", {})]
STEP = {"reasoning": "let me see", "text": "on it", "calls": CALLS, "redacted": True}
ASK = script(STEP, {"reasoning": "so then", "text": "all done"})
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/scripted:streamGenerateContent?alt=sse",
}
EVENTS = {
    "chat": openai.types.chat.ChatCompletionChunk,
    "responses": openai.types.responses.ResponseStreamEvent,
    "anthropic": anthropic.types.RawMessageStreamEvent,
    "gemini": genai.types.GenerateContentResponse,
}


def chat(url, text):
    history = [{"role": "user", "content": text}]
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0) as client:
        while True:
            with client.chat.completions.stream(
                model="scripted", messages=history, stream_options={"include_usage": True}
            ) as stream:
                final = stream.get_final_completion()
            said, used = final.choices[0].message, final.usage
            calls = said.tool_calls or []
            yield (
                said.reasoning_content,
                said.content,
                [(x.function.name, json.loads(x.function.arguments)) for x in calls],
                (used.prompt_tokens, used.prompt_tokens_details.cached_tokens),
                (used.completion_tokens, used.completion_tokens_details.reasoning_tokens),
            )
            own = {
                "parsed": True,
                "tool_calls": {"__all__": {"index": True, "function": {"parsed_arguments"}}},
            }
            history.append(said.model_dump(exclude_none=True, exclude=own))
            history += [{"role": "tool", "tool_call_id": x.id, "content": "ok"} for x in calls]


def responses(url, text):
    history = [{"role": "user", "content": text}]
    options = {"model": "scripted", "store": False, "include": ["reasoning.encrypted_content"]}
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0) as client:
        while True:
            with client.responses.stream(input=history, **options) as stream:
                final = stream.get_final_response()
            calls, used = [x for x in final.output if x.type == "function_call"], final.usage
            yield (
                final.output[0].summary[0].text,
                final.output_text,
                [(x.name, json.loads(x.arguments)) for x in calls],
                (used.input_tokens, used.input_tokens_details.cached_tokens),
                (used.output_tokens, used.output_tokens_details.reasoning_tokens),
            )
            own = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}
            history += [x.model_dump(exclude_none=True, exclude=own) for x in final.output]
            history += [
                {"type": "function_call_output", "call_id": x.call_id, "output": "ok"}
                for x in calls
            ]


def messages(url, text):
    history = [{"role": "user", "content": text}]
    with anthropic.Anthropic(
        base_url=url.removesuffix("/v1"), api_key="k", max_retries=0
    ) as client:
        while True:
            with client.messages.stream(
                model="scripted", max_tokens=99, messages=history
            ) as stream:
                final, said = stream.get_final_message(), stream.get_final_text()
            calls, used = [x for x in final.content if x.type == "tool_use"], final.usage
            cached = used.cache_read_input_tokens
            yield (
                final.content[0].thinking,
                said,
                [(x.name, x.input) for x in calls],
                (used.input_tokens + cached + used.cache_creation_input_tokens, cached),
                (used.output_tokens, used.output_tokens_details.thinking_tokens),
            )
            results = [{"type": "tool_result", "tool_use_id": x.id, "content": "ok"} for x in calls]
            history += [
                {"role": "assistant", "content": final.content},
                {"role": "user", "content": results},
            ]


def gemini(url, text):
    history = [{"role": "user", "parts": [{"text": text}]}]
    with genai.Client(
        api_key="k",
        vertexai=False,
        http_options={"base_url": url.removesuffix("/v1beta"), "api_version": "v1beta"},
    ) as client:
        while True:
            chunks = list(client.models.generate_content_stream(model="scripted", contents=history))
            parts, used = [x for chunk in chunks for x in chunk.parts], chunks[-1].usage_metadata
            calls = [x.function_call for x in parts if x.function_call]
            yield (
                "".join(x.text for x in parts if x.thought),
                "".join(x.text or "" for x in parts if not x.thought),
                [(x.name, x.args) for x in calls],
                (used.prompt_token_count, used.cached_content_token_count),
                (
                    used.candidates_token_count + used.thoughts_token_count,
                    used.thoughts_token_count,
                ),
            )
            results = [
                {"function_response": {"name": x.name, "response": {"output": "ok"}}} for x in calls
            ]
            history += [
                genai.types.Content(role="model", parts=parts),
                {"role": "user", "parts": results},
            ]


CLIENTS = {"chat": chat, "responses": responses, "anthropic": messages, "gemini": gemini}
each_vendor = pytest.mark.parametrize("vendor", VENDORS)


@pytest.fixture(scope="module")
def talks():
    """For each vendor, the fake after two requests from the SDK, and what the SDK made of it."""
    found = {}
    for vendor, kind in VENDORS.items():
        with kind().served() as model:
            talk = CLIENTS[vendor](model.url, ASK)
            found[vendor] = model, [next(talk), next(talk)]
            talk.close()
    return found


def send(talks, vendor, body, without=None):
    model = VENDORS[vendor]()
    headers = {k: v for k, v in talks[vendor][0].headers[0].items() if k != without}
    return model, *model.respond(PATHS[vendor], headers, json.dumps(body).encode())


def first_request(talks, vendor, step):
    text = json.dumps(talks[vendor][0].requests[0])
    return json.loads(text.replace(json.dumps(ASK), json.dumps(script(step))))


@each_vendor
def test_the_sdk_gets_the_script_and_may_send_it_back(talks, vendor):
    model, answers = talks[vendor]
    assert answers == [
        ("let me see", "on it", CALLS, (100, 30), (20, 5)),
        ("so then", "all done", [], (100, 30), (20, 5)),
    ]
    assert (model.refused, model.returned) == ([], ["let me see"])
    said = [("system", ""), ("user", ASK), ("assistant", "on it"), ("tool", "ok"), ("tool", "ok")]
    assert [(x["role"], x["content"]) for x in model.seen[-1]] == said


@each_vendor
@pytest.mark.parametrize(
    "step", [STEP, {}, {"text": "a b", "finish": "length"}, {"finish": "content_filter"}]
)
def test_events_fit_the_sdk_types(talks, vendor, step):
    *_, blocks = send(talks, vendor, first_request(talks, vendor, step))
    official = TypeAdapter(EVENTS[vendor])
    for _, block in blocks:
        data = block.partition(b"data: ")[2].strip()
        if data not in (b"[DONE]", b'{"type": "ping"}'):
            extra = "allow" if vendor == "chat" and b'{"reasoning_' in data else "forbid"
            official.validate_json(data, strict=True, extra=extra)


@each_vendor
@pytest.mark.parametrize("fault", [429, "error"])
def test_the_sdk_raises_on_a_fault(vendor, fault):
    errors = (openai.APIError, anthropic.APIError, genai.errors.APIError, RuntimeError)
    reason = "scripted 429" if fault == 429 else "(?i)overloaded|response.completed"
    with VENDORS[vendor]().served() as model, pytest.raises(errors, match=reason):
        next(CLIENTS[vendor](model.url, script(STEP | {"fault": fault})))


@each_vendor
def test_a_fault_spoils_only_so_many_attempts(talks, vendor):
    body = first_request(talks, vendor, STEP | {"fault": "cut", "times": 1})
    model, *_, blocks = send(talks, vendor, body)
    *_, again = model.respond(PATHS[vendor], model.headers[0], model.bodies[0])
    assert (blocks[-1][1] is CUT, again[-1][1] is CUT) == (True, False)


@pytest.mark.parametrize(
    ("vendor", "header", "status"),
    [
        ("chat", "authorization", 401),
        ("responses", "authorization", 401),
        ("anthropic", "authorization", 401),
        ("anthropic", "anthropic-version", 400),
        ("gemini", "x-goog-api-key", 403),
    ],
)
def test_headers_are_required(talks, vendor, header, status):
    assert send(talks, vendor, talks[vendor][0].requests[0], header)[1] == status


GONE = object()
FOREIGN = sign("let me see", "other")
MARK = {"type": "ephemeral"}
BREAKS = {
    "chat": [
        ("max_token", 1, "max_token"),
        ("messages.1.tool_calls.0.function.args", "", "args"),
        ("messages.0.content", "", "non-empty"),
        ("messages.3", GONE, "no result"),
        ("messages.3.tool_call_id", "x", "answers no call"),
        ("messages.1.tool_calls.0.id", "x" * 41, "pattern"),
        ("messages.1.tool_calls.0.id", "call_1_1", "unique"),
        ("messages.1.reasoning_details.0.data", FOREIGN, "verified"),
    ],
    "responses": [
        ("max_tokens", 99, "max_tokens"),
        ("input.3.argument", "", "argument"),
        ("input.0.content", "", "non-empty"),
        ("input.6", GONE, "No tool output"),
        ("input.6.call_id", "x", "No tool call"),
        ("input.3.call_id", "x" * 65, "pattern"),
        ("input.3.call_id", "call_1_1", "unique"),
        ("input.3.id", "call_1", "pattern"),
        ("input.1.encrypted_content", GONE, "not persisted"),
        ("input.1.encrypted_content", FOREIGN, "verified"),
        ("input.2", {"role": "user", "content": "x"}, "following item"),
    ],
    "anthropic": [
        ("max_tokens", GONE, "max_tokens"),
        ("messages.1.content.2.txt", "", "txt"),
        ("messages.1.content.2.text", " ", "non-empty"),
        ("messages.0.content", [], "non-empty"),
        ("messages.2.content.1", GONE, "without `tool_result`"),
        ("messages.2.content.1.tool_use_id", "x", "unexpected"),
        ("messages.2.content.0", {"type": "text", "text": "x"}, "come first"),
        ("messages.1.content.3.id", "a.b", "pattern"),
        ("messages.1.content.3.id", "toolu_1_1", "unique"),
        ("system", [{"type": "text", "text": "x", "cache_control": MARK}] * 5, "maximum of 4"),
        ("messages.1.content.0.cache_control", MARK, "cache_control"),
        ("messages.1.content.0.thinking", "altered", "signature"),
        ("messages.1.content.1.data", "altered", "redacted"),
        ("model", "other", "signature"),
        ("thinking", {"type": "enabled", "budget_tokens": 1024}, "budget_tokens"),
    ],
    "gemini": [
        ("generationConfig", {"maxTokens": 1}, "maxTokens"),
        ("contents.0.parts", [], "empty"),
        ("contents.0.parts.0.text", "", "non-empty"),
        ("contents.1.role", "assistant", "valid role"),
        ("contents.2.parts.1", GONE, "number of function response"),
        ("contents.2.parts.1.functionResponse.name", "x", "answers"),
        ("contents.0", GONE, "after a user turn"),
        ("contents.1.parts.5.thoughtSignature", GONE, "missing a thought_signature"),
        ("contents.1.parts.5.thoughtSignature", FOREIGN, "Corrupted"),
    ],
}


def changed(talks, vendor, path, value):
    body = json.loads(talks[vendor][0].bodies[1])
    *way, last = (int(key) if key.isdigit() else key for key in path.split("."))
    if value is GONE:
        del reduce(getitem, way, body)[last]
    else:
        reduce(getitem, way, body)[last] = value
    return body


@pytest.mark.parametrize(
    ("vendor", "path", "value", "reason"), [(v, *case) for v in BREAKS for case in BREAKS[v]]
)
def test_a_broken_rule_is_refused(talks, vendor, path, value, reason):
    model, status, _, blocks = send(talks, vendor, changed(talks, vendor, path, value))
    assert (status, model.refused) == (400, [json.loads(blocks[0][1])["error"]["message"]])
    assert reason in model.refused[0]


def test_gemini_needs_no_signature_in_an_old_turn_or_with_the_placeholder(talks):
    path = "contents.1.parts.5.thoughtSignature"
    old = changed(talks, "gemini", path, GONE)
    old["contents"].append({"role": "user", "parts": [{"text": "next"}]})
    for body in (old, changed(talks, "gemini", path, "skip_thought_signature_validator")):
        model, status, *_ = send(talks, "gemini", body)
        assert (status, model.returned) == (200, [])


PNG = "data:image/png;base64,AAAA"


@pytest.mark.parametrize(
    ("vendor", "path", "part", "kind"),
    [
        ("chat", "messages.0.content", {"type": "video_url", "video_url": {"url": PNG}}, "video"),
        (
            "responses",
            "input.0.content",
            {"type": "input_image", "image_url": PNG, "detail": "auto"},
            "image_url",
        ),
        (
            "anthropic",
            "messages.0.content",
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"},
            },
            "image_url",
        ),
        (
            "gemini",
            "contents.0.parts",
            {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
            "image_url",
        ),
    ],
)
def test_media_is_seen(talks, vendor, path, part, kind):
    model, *_ = send(talks, vendor, changed(talks, vendor, path, [part]))
    assert model.seen[0][1]["content"] == [{"type": kind, kind: {"url": PNG}}]


SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "additionalProperties": False}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "read", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "read", "parameters": SCHEMA, "strict": False},
    "anthropic": {"name": "read", "input_schema": SCHEMA, "cache_control": MARK},
    "gemini": {"functionDeclarations": [{"name": "read", "parametersJsonSchema": SCHEMA}]},
}


@each_vendor
def test_tools_are_accepted(talks, vendor):
    assert send(talks, vendor, changed(talks, vendor, "tools", [TOOLS[vendor]]))[0].refused == []


@each_vendor
def test_listings_fit_the_sdk_types(vendor):
    kind = {"anthropic": anthropic.types.ModelInfo, "gemini": genai.types.Model}.get(
        vendor, openai.types.Model
    )
    listing = VENDORS[vendor]().listing("")
    for entry in listing.get("data") or listing["models"]:
        entry.pop("supportedGenerationMethods", None)  # the SDK renames it
        kind.model_validate(entry, extra="forbid")
