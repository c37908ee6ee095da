"""Servers whose messages are flawed, or too many."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paw.drivers.mcp import mending
from tests.support.driven import over_http
from tests.support.inside import Told


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture(params=["stdio", "http"])
def server(request, driven):
    folder = driven.server("one", tools=[{"name": "cut", "description": "Smile \ud83d"}])
    with over_http(folder) as http:
        card = {"url": http.url} if request.param == "http" else folder.card
        driven.cards(one=card | {"connect_s": 5, "timeout_s": 5})
        yield folder


async def test_a_flaw_costs_neither_the_list_nor_the_result(driven, server):
    async def given_back(result):
        return await driven.call("one__give", json=json.dumps(result))

    async with driven.running():
        assert await given_back({"content": [text("😀 \ud83d")]}) == "😀 \ufffd"
        assert await given_back({"structuredContent": {"a": 1}}) == '{"a": 1}'
        odd = {"content": [text("kept"), {"type": "video"}]}
        assert await given_back(odd) == 'kept\n{"type": "video"}'
        deep = {"content": [], "structuredContent": {"a": json.loads("[" * 300 + "]" * 300)}}
        assert (await given_back(deep)).startswith("Error -32700")
        assert await driven.call("one__cut") == '{"cut": {}}'


async def test_a_body_that_is_too_long_is_not_read_to_its_end(driven, monkeypatch):
    monkeypatch.setattr(mending, "MESSAGE_BYTES_MAX", 5000)
    with over_http(driven.server("one")) as http:
        driven.cards(one={"url": http.url})
        async with driven.running():
            said = await driven.call("one__give", content=[text("x" * 5000)])
    assert said.startswith("Outcome unknown")
    assert "more than" in said


@given(st.text(st.sampled_from("\\ud83é😀\ud83d\ude00")))
def test_only_a_lone_surrogate_is_replaced(words):
    meant = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(mending.unicode(json.dumps(words).encode())) == meant


def test_a_line_in_another_encoding_is_read():
    line = '{"jsonrpc": "2.0", "id": 1, "result": {"a": "café"}}'.encode("latin-1")
    assert mending.message(line).result == {"a": "caf\ufffd"}


async def test_a_flood_of_progress_is_thinned(driven):
    driven.cards(one=driven.server("one").card)
    async with driven.running():
        told = await Told().finish(await driven.begin("one__sleep", s=0, steps=3000))
    assert told.results[0]["output"].isdigit()
    assert 100 < len(told) < 1000
