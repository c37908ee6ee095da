"""Fallbacks, and how many requests a provider is sent."""

import json
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest
import trio

from paw.models.throttle import Throttle
from tests.models.helpers import answer_first
from tests.support.model import script

QUOTA = json.dumps({"error": {"code": "insufficient_quota", "message": "No credit"}}).encode()
STEP = {"calls": [("get_current_time", {})]}


def models_asked(inside):
    return [request["model"] for request in inside.model.requests]


def timed(inside):
    """When each request arrives, in seconds from the first."""
    respond, times = inside.model.respond, []

    def noting(*request):
        times.append(trio.current_time())
        return respond(*request)

    inside.model.respond = noting
    return lambda: [round(at - times[0]) for at in times]


async def all_at_once(inside, count, text):
    async def ask(number):
        assert (await inside.ask(text, f"s{number}")).status == "completed"

    async with trio.open_nursery() as nursery:
        for number in range(count):
            nursery.start_soon(ask, number)


async def test_p11_exhausted_quota_moves_to_the_fallback_at_once_and_says_so(inside):
    inside.configure("fallback_models: [deepseek:no-key, openai:spare]", None)
    answer_first(inside, QUOTA, status=429, headers={"Retry-After": "20"})
    async with inside.running():
        began = trio.current_time()
        told = await inside.ask(script(STEP, "done"))
        assert trio.current_time() - began < 1
        await inside.ask("next turn")
    assert models_asked(inside) == ["scripted", "spare", "spare", "scripted"]
    assert "No credit" in told.notices[0]
    assert "DEEPSEEK_API_KEY is not set" in told.notices[1]
    assert told.notices[1].endswith("openai:spare answers in its place.")


async def test_p11_a_rate_limit_is_waited_out_before_any_fallback(inside):
    inside.configure("fallback_models: openai:spare", None)
    answer_first(inside, b"slow down", status=429, headers={}, times=5)
    async with inside.running():
        assert (await inside.ask("hello")).status == "completed"
    assert models_asked(inside) == ["scripted"] * 4 + ["spare"] * 2


async def test_an_agent_can_go_without_the_shared_fallbacks(inside):
    inside.configure("fallback_models: openai:spare", None)
    inside.configure("fallback_models: []")
    answer_first(inside, QUOTA, status=429, headers={})
    async with inside.running():
        assert (await inside.ask("hello")).code == "MODEL_QUOTA_EXCEEDED"


@pytest.mark.parametrize("form", ["date", "ms", "body"])
async def test_each_form_of_retry_after_is_obeyed(inside, form):
    headers = {
        "date": {"Retry-After": formatdate(time.time() + 31, usegmt=True)},
        "ms": {"retry-after-ms": "30000"},
    }
    body = b'{"error": {"details": [{"retryDelay": "30s"}]}}' * (form == "body")
    answer_first(inside, body, status=429, headers=headers.get(form, {}))
    times = timed(inside)
    async with inside.running():
        await inside.ask("hello")
    assert times()[1] == pytest.approx(30, abs=5)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("enabled: true", [0] * 5),
        ("max_concurrent: 2", [0, 0, 400, 400, 800]),  # the wait for a place is no silence
        ("requests_per_minute: 2", [0, 0, 60, 60, 120]),
    ],
)
async def test_there_is_no_limit_until_one_is_configured(inside, limit, expected):
    inside.configure(f"providers: {{openai: {{{limit}, timeout_s: 500}}}}", None)
    times = timed(inside)
    async with inside.running():
        await all_at_once(inside, 5, script({"wait": 400, "text": "ok"}))
    assert times()[:5] == expected


async def test_a_429_holds_back_other_chats_for_a_while(inside):
    answer_first(inside, b"slow down", status=429, headers={"Retry-After": "30"})
    times, slow = timed(inside), script({"wait": 10, "text": "ok"})
    async with inside.running():
        await inside.send(slow, "first")
        await trio.sleep(1)
        await all_at_once(inside, 5, slow)
        assert times() == [0, 30, 40, 40, 50, 50, 50]
        await trio.sleep(600)
        await inside.ask("hello")
        await all_at_once(inside, 20, slow)
    assert len(set(times()[-20:])) == 1


async def test_requests_that_waited_for_a_place_obey_retry_after_too(inside):
    inside.configure("providers: {openai: {max_concurrent: 1}}", None)
    answer_first(inside, (1, b"slow down"), status=429, headers={"Retry-After": "30"})
    times = timed(inside)
    async with inside.running():
        await all_at_once(inside, 3, "hello")
    assert times() == [0, 31, 31, 31]


async def test_a_fallbacks_small_window_costs_the_chats_own_model_nothing(inside):
    small = "providers: {openai: {models: [{id: spare, context_tokens: 4096}]}}"
    inside.configure(f"fallback_models: openai:spare\n{small}", None)
    async with inside.running():
        for number in range(9):
            await inside.ask(f"fact-{number} " + "word " * 200)
        answer_first(inside, QUOTA, status=429)
        await inside.ask(script(STEP, "done"))
        assert len(inside.model.bodies[-1]) < 4096 * 4
    async with inside.running():
        await inside.ask("and now?")
    assert inside.model.bodies[-1].count(b"word " * 199) == 18


async def test_a_request_for_a_paused_model_holds_no_place(autojump_clock):
    throttle, began = Throttle(SimpleNamespace(max_concurrent=0, requests_per_minute=0)), {}

    async def request(model):
        async with throttle.turn(model):
            began[model] = trio.current_time()

    async with trio.open_nursery() as nursery:
        async with throttle.turn("a"):
            throttle.refused("a", 30)
        nursery.start_soon(request, "a")
        await trio.sleep(1)
        nursery.start_soon(request, "b")
    assert began == {"a": 30, "b": 1}
