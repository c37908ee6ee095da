"""What real servers and models do in place of what the protocol says."""

import itertools
import json

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from paw import builtin
from paw.journal.records import Image, Text
from paw.models import failures
from paw.models.assembly import Assembly
from paw.models.choice import Model, Provider
from paw.models.exchange import Request
from tests.models.helpers import DONE, answer_first, chunk, event
from tests.support.model import script, text_of

SERVER = "providers:\n  server:\n    base_url: http://model.invalid/v1\n"
WRITTEN = '{"name": "write_file", "arguments": {"file_path": "a", "content": "b"}}'


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("<think>plan</think>Hi", "plan", "Hi"),
        ("\n<think>\nplan a < b</think>\n\nHi\n", "plan a < b", "Hi\n"),
        ("<think>plan<final>Hi</final>", "plan", "Hi"),
        ("<thinking>plan</thinking> <final>Hi <b></final>", "plan", "Hi <b>"),
        ("<think>a</think><think>b</think>Hi", "ab", "Hi"),
        ("<think>never closed </th", "never closed </th", ""),
        ("<think>\n\n</think>\n\nHi", "", "Hi"),
        ("Write <think>x</think>\n\nso", "", "Write <think>x</think>\n\nso"),
        ("It ends with `</think>` or </think>.", "", "It ends with `</think>` or </think>."),
        ("<th>a</th>", "", "<th>a</th>"),
        ("  <thi", "", "  <thi"),
        ("```\n</think>\n```", "", "```\n</think>\n```"),
    ],
)
@given(points=st.lists(st.integers(0, 50), max_size=8))
def test_p3_reasoning_in_tags_is_separated_wherever_the_text_is_cut(
    content, reasoning, text, points
):
    heard = {False: "", True: ""}
    answer = Assembly(
        Request(Model(Provider("p"), "m"), "", ()),
        lambda x, kind: heard.update({kind: heard[kind] + x}),
    )
    for start, end in itertools.pairwise([0, *sorted(points), None]):
        answer.text(content[start:end])
    answer.finish = "stop"
    replied = answer.result().replied
    assert (
        (replied.reasoning or "", replied.text) == (heard[True], heard[False]) == (reasoning, text)
    )


@pytest.mark.parametrize(
    "pieces", [["<thi", "nk>plan</think>Hi"], ["plan\n", "</think>\n\n", "Hi"], ["plan</think>Hi"]]
)
async def test_p3_the_user_is_left_with_the_answer_alone(inside, pieces):
    answer_first(inside, *((0.1, chunk(content=piece)) for piece in pieces), (0.1, chunk("stop")))
    async with inside.running():
        told = await inside.ask("hello")
        assert (told.text, told.streamed) == ("Hi", "planHi")
        await inside.ask("again")
    assert inside.model.requests[-1]["messages"][2] == {"role": "assistant", "content": "Hi"}


@pytest.mark.parametrize(
    "form", ["{}", "```json\n{}\n```", "<tool_call>\n{}\n</tool_call>", "[{}]", "[TOOL_CALLS][{}]"]
)
async def test_p6_a_call_written_as_text_runs_only_for_a_model_that_is_allowed_that(inside, form):
    message = script({"text": form.format(WRITTEN), "delay": 0.1}, "done")
    async with inside.running():
        told = await inside.ask(message)
        assert (told.code, told.streamed) == ("TOOL_CALLING_BROKEN", "")
        assert "paw models add openai:scripted --text-calls" in told.why
        assert not (inside.files / "a").exists()
        inside.configure("providers: {openai: {models: [{id: scripted, text_calls: true}]}}", None)
        assert (await inside.ask(message)).streamed == "done"
    assert (inside.files / "a").read_text() == "b"


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "Ada", "arguments": {}}',
        f"Send this: {WRITTEN}",
        f"{WRITTEN} would do it",
        '{"name": "read_file"}',
    ],
)
async def test_p6_json_that_is_no_call_is_an_answer(inside, text):
    inside.configure("providers: {openai: {models: [{id: scripted, text_calls: true}]}}", None)
    async with inside.running():
        told = await inside.ask(script({"text": text, "delay": 0.1}))
    assert (told.text, told.streamed, told.results) == (text, text, [])


async def test_p6_a_recovered_call_passes_the_gate(inside):
    inside.configure("providers: {openai: {models: [{id: scripted, text_calls: true}]}}", None)
    async with inside.running():
        told = await inside.ask(script(WRITTEN.replace('"a"', '"../agent.yaml"'), "done"))
    assert [result["state"] for result in told.results] == ["denied"]


async def test_p7_a_call_that_was_cut_off_does_not_run_and_is_not_tried_for_ever(inside):
    def step(number):
        calls = [
            ("write_file", {"file_path": "whole", "content": "x"}),
            ("write_file", f'{{"file_path": "cut", "content": "{number}'),
        ]
        return {"calls": calls, "finish": "length"}

    async with inside.running():
        told = await inside.ask(script(*map(step, range(9))))
    assert [path.name for path in inside.files.iterdir()] == ["whole"]
    assert "smaller pieces" in inside.model.requests[1]["messages"][-1]["content"]
    assert (told.code, len(inside.model.requests)) == ("CALL_CUT_OFF", 3)


@pytest.mark.parametrize(
    ("blocks", "limits", "outcome", "requests"),
    [
        ([(200, chunk(content="hi"))], "", ("completed", 200), 1),
        (
            [(30, chunk(reasoning_content="hm"))] * 20 + [chunk(content="hi")],
            "idle_timeout_s: 40",
            ("completed", 600),
            1,
        ),
        ([(10, b": ping\n\n" + chunk(content=""))] * 999, "", ("failed", 300), 1),
        (
            [(10, chunk(content="hi"))] + [(10, b": ping\n\n")] * 999,
            "idle_timeout_s: 20",
            ("failed", 61),
            2,
        ),
        (
            [(1000, chunk(content="hi"))],
            "timeout_s: 1200\n    idle_timeout_s: 5",
            ("completed", 1000),
            1,
        ),
    ],
    ids=["slow start", "long reasoning", "only pings", "stall", "separate limits"],
)
async def test_p9_the_first_token_and_later_ones_have_their_own_limits(
    inside, blocks, limits, outcome, requests
):
    inside.configure(f"{SERVER}    {limits}", None)
    answer_first(inside, *blocks, chunk("stop"), DONE, times=9)
    async with inside.running():
        began = trio.current_time()
        told = await inside.ask("hello", model="server:m")
        assert (told.status, round(trio.current_time() - began)) == outcome
    assert (len(inside.model.requests), len(told.notices)) == (requests, requests - 1)


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "Bad request"),
        (500, "image input is not supported"),
        (404, "No endpoints support image input"),
    ],
)
async def test_p10_refused_media_is_left_out_of_requests_and_kept_in_the_chat(inside, status, said):
    respond, image = inside.model.respond, Image("https://example.org/gone.png")

    def text_only(url, headers, body):
        usual = respond(url, headers, body)
        refusal = status, {}, [(0, json.dumps({"error": {"message": said}}).encode())]
        return refusal if b"image_url" in body and b'"model":"scripted"' in body else usual

    inside.model.respond = text_only
    async with inside.running():
        told = await inside.ask((Text("look"), image))
        assert (told.status, len(inside.model.requests)) == ("completed", 2)
        assert "refused the attached media" in told.notices[0]
        assert (
            "[image that this model cannot take]"
            in inside.model.requests[-1]["messages"][1]["content"]
        )
    async with inside.running():
        assert ((await inside.ask("next")).notices, len(inside.model.requests)) == ([], 3)
        assert image in (await inside.records())[0].event.parts
        await inside.ask("and you?", model="openai:other")
    assert image.url.encode() in inside.model.bodies[-1]


async def test_p12_an_empty_answer_is_asked_for_again_and_then_explained(inside):
    step = {"calls": [("get_current_time", {})]}
    async with inside.running():
        assert (await inside.ask(script(step, "", unused := "never"), "a")).code == "EMPTY_ANSWER"
        told = await inside.ask(script(step, ""), "b")
        assert "It had run: get_current_time ×1" in told.why
        assert "Answer the user now" in text_of(inside.model.requests[-1]["messages"][-1])
        assert (len(inside.model.requests), unused in told.text) == (6, False)
        answer_first(inside, chunk("stop", content=" "))
        assert (await inside.ask("hello", "c")).text.endswith("echo: hello")


async def test_deepseek_gets_a_reasoning_field_with_another_models_calls(inside):
    inside.environment["DEEPSEEK_API_KEY"] = "key"
    async with inside.running():
        await inside.ask(script({"reasoning": "mine", "calls": [("get_current_time", {})]}, "ok"))
        await inside.ask("again", model="deepseek:deepseek-chat")
    assert inside.model.requests[-1]["messages"][2]["reasoning_content"] == ""


async def test_openrouter_gets_cache_markers_and_its_own_cost_is_kept(inside):
    inside.environment["OPENROUTER_API_KEY"] = "key"
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}
    answer_first(inside, chunk("stop", content="hi"), event({"usage": usage}))
    async with inside.running():
        await inside.ask("hello", model="openrouter:anthropic/claude-sonnet-4.5")
        assert [totals.cost_usd for totals in (await inside.spent()).values()] == [0.25]
        await inside.ask("hello", model="openrouter:openai/gpt-5")
    assert [body.count(b"cache_control") for body in inside.model.bodies] == [2, 0]


def test_each_sign_of_a_refusal_tells_its_own_examples():
    for name, sign in builtin.load("model_errors", dict[str, failures.Sign]).items():
        assert {failures.meaning(example) for example in sign.examples} == {name}
    assert (
        failures.meaning(
            '{"error": {"message": "You exceeded your current quota", "quotaId": "PerMinute"}}'
        )
        is None
    )


async def test_p3_a_model_that_only_closes_the_tag_is_known_for_that_until_it_stops(inside):
    thinking = script({"text": "my plan</think> Hi", "delay": 0.1})
    async with inside.running():
        await inside.ask(thinking)
        told = await inside.ask(thinking)
        assert (told.text, told.streamed, any(f.get("superseded") for f in told)) == (
            "Hi",
            "my planHi",
            False,
        )
        for again in (True, False):
            told = await inside.ask(script({"text": "just this", "delay": 0.1}))
            assert (told.text, any(frame.get("superseded") for frame in told)) == (
                "just this",
                again,
            )
