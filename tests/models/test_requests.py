"""What is sent to a Chat Completions server."""

from collections.abc import Iterable

import PIL.Image
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter

from paw.journal.records import Replied, Usage
from tests.models.helpers import answer_first, call, chunk, event
from tests.support.model import script


def drained(value):
    """pydantic checks an Iterable only as it is read, and drops the keys that it does not know."""
    if isinstance(value, dict):
        return {key: drained(inner) for key, inner in value.items()}
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    return [drained(inner) for inner in value] if is_many else value


def said_by_the_model(inside):
    return [m for m in inside.model.requests[-1]["messages"] if m["role"] == "assistant"]


async def test_requests_fit_the_official_types(inside):
    PIL.Image.new("RGB", (2, 2)).save(inside.files / "a.png")
    inside.configure("max_iterations: 1")
    calls = [("view_image", {"image_path": "a.png"}), ("read_file", "{not json")]
    async with inside.running():
        await inside.ask("hello")
        await inside.ask(script({"calls": calls}))
    official = TypeAdapter(CompletionCreateParamsStreaming)
    for request in inside.model.requests:
        assert drained(official.validate_python(request)) == request
    last = inside.model.requests[-1]
    roles = "system user assistant user assistant tool tool user"
    assert " ".join(message["role"] for message in last["messages"]) == roles
    assert last["messages"][-1]["content"][1]["image_url"]["url"].startswith("data:image/png")
    assert (last["tool_choice"], len(last["tools"])) == ("none", 14)
    assert set(inside.model.urls) == {"http://model.invalid/v1/chat/completions"}
    assert len(inside.model.bodies[0]) < 10_000


@pytest.mark.parametrize(
    ("deltas", "returned"),
    [
        ([{"reasoning_content": "a"}, {"reasoning_content": "b"}], {"reasoning_content": "ab"}),
        ([{"reasoning_content": ""}], {"reasoning_content": ""}),
        ([{"reasoning": ""}], {"reasoning": ""}),
        ([{"reasoning": "a", "reasoning_content": ""}, {"reasoning": None}], {"reasoning": "a"}),
        ([{"reasoning": "a", "reasoning_content": "a"}], {"reasoning_content": "a"}),
        ([{"reasoning_content": None}], {}),
    ],
)
async def test_reasoning_and_opaque_fields_return_to_their_own_model(inside, deltas, returned):
    opaque = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    calling = call("get_current_time", "{}", index=0, id="c", **opaque)
    answer_first(inside, *(chunk(**delta) for delta in deltas), calling, chunk("tool_calls"))
    function = {"name": "get_current_time", "arguments": "{}"}
    bare = {"id": "c", "type": "function", "function": function}
    plain = {"role": "assistant", "content": None, "tool_calls": [bare | {"id": "c00000400"}]}
    own = plain | returned | {"tool_calls": [bare | opaque]}
    async with inside.running():
        await inside.ask("hello")
        assert said_by_the_model(inside)[0] == own
    async with inside.running():
        for model, expected in (("scripted", own), ("other", plain), ("scripted", own)):
            inside.configure(f"model: openai:{model}")
            await inside.ask("again")
            assert said_by_the_model(inside)[0] == expected


async def test_usage_is_recorded(inside):
    details = {"prompt_tokens_details": {"cached_tokens": 8}}
    usage = event({"usage": {"prompt_tokens": 12, "completion_tokens": 3, **details}})
    answer_first(inside, chunk("stop", content="hi"), usage)
    async with inside.running():
        await inside.ask("hello")
        events = [record.event for record in await inside.records()]
    assert [e.usage for e in events if isinstance(e, Replied)] == [Usage(12, 3, 8)]


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        ({"PAW_MODEL": ""}, "paw setup"),
        ({"PAW_MODEL": "gpt-5"}, "provider:model"),
        ({"PAW_MODEL": "acme:x"}, "llamacpp, lmstudio, local, minimax"),
        ({"PAW_MODEL": "local:Qwen/Qwen3-4B-GGUF"}, "not downloaded"),
        ({"OPENAI_BASE_URL": " "}, "paw secrets set OPENAI_API_KEY"),
        ({"OPENAI_BASE_URL": "model.invalid:80"}, "OPENAI_BASE_URL: write a URL"),
        ({"OPENAI_BASE_URL": "http://me:hunter2@model.invalid"}, "must not hold a password"),
    ],
)
async def test_a_model_that_cannot_be_asked_comes_with_advice(inside, environment, advice):
    inside.environment |= environment
    async with inside.running():
        told = await inside.ask("hello")
    assert advice in told.response["error"]["message"]
    assert "hunter2" not in str(told)
    assert inside.model.requests == []
