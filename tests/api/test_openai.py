"""Each agent as a model, for the official client."""

import httpx2
import openai
import pytest

from tests.api.scripts import NOW, WORDS, file_task
from tests.support.model import script, words_of
from tests.support.outside import TOKEN, texts_of

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def client(served):
    http = httpx2.Client(trust_env=False)
    with openai.OpenAI(base_url=f"{served.url}/v1", api_key=TOKEN, http_client=http) as client:
        yield client


def user(text):
    return {"role": "user", "content": text}


def complete(client, stream, *messages, **more):
    """The completion, as the client puts it together."""
    request = {"model": "default", "messages": messages, **more}
    if not stream:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as events:
        return events.get_final_completion()


def say(client, stream, text, **more):
    return complete(client, stream, user(text), **more).choices[0].message.content


def test_the_models_are_the_enabled_agents(served, client):
    for agent in ("on", "off"):
        served.http.post("/api/agents", json={"id": agent})
    served.http.patch("/api/agents/off/toggle", json={"enabled": False})
    assert [model.id for model in client.models.list()] == ["default", "on"]
    assert client.models.retrieve("on").owned_by == "paw"
    with pytest.raises(openai.PermissionDeniedError, match="disabled"):
        say(client, False, "hello", model="off")


@both_ways
def test_a_completion_has_text_reasoning_and_usage(client, stream):
    steps = NOW | {"text": "Looking."}, {"reasoning": "hm hm", "text": WORDS}
    completion = complete(client, stream, user(script(*steps)), temperature=0.5)
    (choice,), usage = completion.choices, completion.usage
    assert (choice.message.role, choice.finish_reason) == ("assistant", "stop")
    assert choice.message.content == f"Looking.\n\n{WORDS}"
    assert (choice.message.reasoning_content, choice.message.tool_calls) == ("hm hm", None)
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens > 0


@both_ways
def test_a_file_task_of_several_steps(served, client, stream):
    assert say(client, stream, script(*file_task(f"{stream}.txt"))) == "Saved."
    assert (served.files / f"{stream}.txt").read_text() == "milk, rye"


@both_ways
def test_the_clients_messages_are_the_whole_history(served, client, stream):
    say(client, stream, "forgotten")
    earlier = {"role": "system", "content": "Be terse."}, user("a")
    last = user([{"type": "text", "text": "c"}])
    complete(client, stream, *earlier, {"role": "assistant", "content": "b"}, last)
    messages = served.model.requests[-1]["messages"]
    assert [words_of(message) for message in messages[-2:]] == ["b", "c"]
    assert ("Be terse." in str(messages), "forgotten" in str(messages)) == (True, False)


def test_a_session_header_makes_paw_keep_the_history(served, client):
    served.ask("first", "kept")
    complete(client, False, user("ignored"), user("second"), extra_headers={"X-Session-Id": "kept"})
    assert texts_of(served.history("kept")["messages"])[::2] == ["first", "second"]
    asked = [words_of(m) for m in served.model.requests[-1]["messages"] if m["role"] == "user"]
    assert asked == ["first", "second"]


def test_an_idempotency_key_makes_one_turn(served, client):
    before, key = len(served.model.requests), {"extra_headers": {"Idempotency-Key": "once"}}
    assert [say(client, stream, "a", **key) for stream in (False, True)] == ["echo: a"] * 2
    assert len(served.model.requests) == before + 1


def test_a_cut_off_answer_says_so(client):
    messages = [user(script({"text": "and th", "finish": "length"}))]
    chunks = client.chat.completions.create(model="default", messages=messages, stream=True)
    assert list(chunks)[-1].choices[0].finish_reason == "length"
    assert complete(client, False, *messages).choices[0].finish_reason == "length"


@pytest.mark.parametrize(
    ("error", "change"),
    [
        (openai.NotFoundError, {"model": "nobody"}),
        (openai.AuthenticationError, {"extra_headers": {"Authorization": "Bearer wrong"}}),
        (openai.BadRequestError, {"messages": []}),
        (openai.BadRequestError, {"messages": [user("")]}),
        (openai.BadRequestError, {"messages": [{"role": "assistant", "content": "a"}]}),
        (openai.BadRequestError, {"n": 2}),
        (openai.BadRequestError, {"tool_choice": "required"}),
        (openai.BadRequestError, {"response_format": {"type": "json_object"}}),
    ],
)
def test_refusals_are_in_the_clients_form(client, error, change):
    with pytest.raises(error) as caught:
        say(client, False, "hello", **change)
    assert caught.value.type == "invalid_request_error"


@both_ways
def test_a_failed_turn_is_an_error_that_the_client_does_not_retry(served, client, stream):
    before = len(served.model.requests)
    with pytest.raises(openai.APIError, match="scripted 400"):
        say(client, stream, script({"fault": 400}))
    assert len(served.model.requests) == before + 1


def test_a_failure_after_the_first_text_is_an_error_only_in_a_stream(client):
    step = {"text": WORDS, "fault": "cut", "times": 1}
    with pytest.raises(openai.APIError, match="broke off"):
        say(client, True, script(step, say="streamed"))
    assert say(client, False, script(step, say="whole")) == WORDS
