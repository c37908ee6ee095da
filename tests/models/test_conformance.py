"""One suite for all four protocols, against servers that are as strict as the vendors."""

import base64
import io
import itertools
import json
import wave
from contextlib import suppress

import httpx2
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paw.journal.records import Replied, Text, Usage
from paw.models.assembly import Assembly
from paw.models.choice import Model, Provider
from paw.models.connection import Connection
from paw.models.exchange import ModelFailure, Request
from paw.models.protocols import protocol as speaks
from tests.support.inside import Told
from tests.support.model import script, text_of
from tests.support.vendors import VENDORS

CONFIG = "providers:\n" + "".join(
    f"  {name}_:\n    protocol: {name}\n    base_url: "
    f"http://{name}.invalid/{'v1beta' if name == 'gemini' else 'v1'}\n"
    "    api_key: ${KEY}\n"
    for name in VENDORS
)
TWO_CALLS = [("read_file", {"file_path": "a"}), ("read_file", {"file_path": "ü"})]
every_protocol = pytest.mark.parametrize("protocol", VENDORS)


@pytest.fixture
def vendors(inside):
    """A server for each protocol. None of them may have had to refuse a request."""
    models = {name: make() for name, make in VENDORS.items()}
    transports = {f"{name}.invalid": model.transport() for name, model in models.items()}
    inside.model.transport = lambda: httpx2.MockTransport(
        lambda r: transports[r.url.host].handle_async_request(r)
    )
    inside.environment["KEY"] = "a-key"
    inside.configure(CONFIG, agent=None)
    (inside.files / "a").write_text("first")
    yield models
    assert [model.refused for model in models.values()] == [[]] * 4


@pytest.fixture
def vendor(inside, vendors, protocol):
    inside.environment["PAW_MODEL"] = f"{protocol}_:scripted"
    return vendors[protocol]


@every_protocol
async def test_text_streams_and_the_chat_goes_on(inside, vendor):
    async with inside.running():
        told = await inside.ask(script({"text": "one 二 three 🐾", "delay": 0.1}))
        assert (told.status, told.text, told.streamed) == ("completed", *["one 二 three 🐾"] * 2)
        assert sum(bool(frame.get("delta")) for frame in told) == 4
        assert (await inside.ask("again")).text == "echo: again"
    assert [m["role"] for m in vendor.seen[-1]] == ["system", "user", "assistant", "user"]


@every_protocol
@pytest.mark.parametrize("effort", ["high", "off", "null"])
async def test_p1_p2_signed_reasoning_returns_through_a_restart(inside, vendor, effort):
    inside.configure(f"reasoning_effort: {effort}")
    step = {"reasoning": "let me see", "text": "Looking.", "calls": TWO_CALLS, "redacted": True}
    async with inside.running():
        told = await inside.ask(script(step, {"reasoning": "so now", "text": "done"}))
    assert told.streamed == "let me seeLooking.so nowdone"
    assert vendor.returned[:1] == ["let me see"]
    async with inside.running():
        await inside.ask("again")
    assert {"let me see", "so now"} <= set(vendor.returned)


@every_protocol
async def test_parallel_calls_are_answered_in_order(inside, vendor):
    async with inside.running():
        told = await inside.ask(
            script({"calls": TWO_CALLS}, {"calls": [("get_current_time", {})]}, "ok")
        )
    assert sorted(result["state"] for result in told.results) == ["error", "success", "success"]
    first, second, _ = (text_of(m) for m in vendor.seen[-1] if m["role"] == "tool")
    assert ("first" in first, "No such file" in second, told.text) == (True, True, "ok")


@every_protocol
async def test_media_reaches_a_model_that_can_take_it(inside, vendor, protocol):
    PIL.Image.new("RGB", (2, 2)).save(inside.files / "a.png")
    with wave.open(str(inside.files / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
    (inside.files / "a.mp4").write_bytes(b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(64))
    files = {"image": "a.png", "audio": "a.wav", "video": "a.mp4"}
    async with inside.running():
        await inside.ask(
            script({"calls": [(f"view_{k}", {f"{k}_path": v}) for k, v in files.items()]})
        )
    text, image, *clips = vendor.seen[-1][-1]["content"]
    data = base64.b64decode(image["image_url"]["url"].removeprefix("data:image/png;base64,"))
    assert PIL.Image.open(io.BytesIO(data)).size == (2, 2)
    takes_clips = protocol in ("chat", "gemini")
    assert (len(clips), text["text"].count("cannot take")) == ((2, 0) if takes_clips else (0, 2))


@every_protocol
async def test_usage_means_the_same(inside, vendor, protocol):
    async with inside.running():
        await inside.ask(script({"reasoning": "hm", "text": "hi"}))
        [replied] = [r.event for r in await inside.records() if isinstance(r.event, Replied)]
    assert replied.usage == Usage(100, 20, 30, 10 * (protocol == "anthropic"))
    assert replied.window == (50_000 if protocol in ("anthropic", "gemini") else 128_000)


@every_protocol
@pytest.mark.parametrize("fault", ["cut", "eof", "garbage", "error", 429, 500])
async def test_a_passing_fault_is_retried_and_supersedes_its_text(inside, vendor, fault):
    async with inside.running():
        told = await inside.ask(
            script({"text": "a b c d e f", "delay": 0.1, "fault": fault, "times": 1})
        )
    assert (told.text, told.streamed, len(vendor.requests)) == ("a b c d e f", "a b c d e f", 2)
    assert "Trying again" in told.notices[0]


@every_protocol
@pytest.mark.parametrize(
    ("step", "status", "code"),
    [
        ({"fault": 401}, "failed", "UNAUTHORIZED_MODEL_ACCESS"),
        ({"fault": 400}, "failed", "MODEL_REJECTED_REQUEST"),
        ({"text": "so", "finish": "length"}, "completed", "length"),
        ({"text": "so", "finish": "content_filter"}, "completed", "content_filter"),
        ({"reasoning": "so", "finish": "length"}, "failed", "EMPTY_ANSWER"),
    ],
)
async def test_a_lasting_fault_is_named_and_spoils_no_later_turn(
    inside, vendor, step, status, code
):
    async with inside.running():
        told = await inside.ask(script(step))
        assert (told.status, told.code, len(vendor.requests)) == (status, code, 1)
        assert (await inside.ask("again")).text == "echo: again"


@every_protocol
async def test_a_stop_keeps_the_text_and_is_paid_for(inside, vendor):
    async with inside.running():
        follower = await inside.send(script({"reasoning": "hm", "text": "a b c d e", "delay": 1}))
        told = await Told().until(follower, lambda told: "a" in told.streamed)
        await inside.ask("/stop")
        assert (await told.finish(follower)).status == "cancelled"
        assert [t.estimated_calls for t in (await inside.spent()).values()] == [1]
        assert (await inside.ask("again")).text == "echo: again"
    assert text_of(vendor.seen[-1][2]) == "a "


@every_protocol
async def test_the_last_words_at_the_iteration_limit_forbid_calls(inside, vendor):
    inside.configure("max_iterations: 1")
    async with inside.running():
        told = await inside.ask(
            script(
                {"reasoning": "hm", "calls": TWO_CALLS},
                {"reasoning": "so", "text": "late", "calls": TWO_CALLS},
            )
        )
        assert (told.code, told.text, len(told.results)) == ("MAX_ITERATIONS", "late", 2)
        assert b'"none"' in vendor.bodies[-1].lower()
        assert (await inside.ask("again")).status == "completed"


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(VENDORS, 2)))
async def test_p8_a_chat_survives_a_change_of_provider_in_the_middle_of_a_turn(
    inside, vendors, first, second
):
    inside.configure(f"model: {first}_:scripted\nfallback_models: {second}_:other")
    odd = ("no such.tool", "{}" if first == "gemini" else "{broken")
    step = {"reasoning": "hm", "text": "Looking.", "calls": [*TWO_CALLS, odd]}
    respond = vendors[first].respond
    vendors[first].respond = lambda *r: (
        (402, {}, []) if len(vendors[first].requests) == 1 else respond(*r)
    )
    async with inside.running():
        told = await inside.ask(script(step, step | {"calls": TWO_CALLS}, "done"))
    assert (told.status, len(told.results), len(vendors[second].requests)) == ("completed", 5, 2)
    vendors[first].respond = respond
    async with inside.running():
        assert (await inside.ask("back")).text == "echo: back"
    assert [m["role"] for m in vendors[first].seen[-1]].count("tool") == 5


@pytest.mark.parametrize("protocol", ["anthropic"])
async def test_cache_markers_stand_where_this_request_and_the_last_one_end(inside, vendor):
    async with inside.running():
        await inside.ask("one")
        await inside.ask(script({"calls": TWO_CALLS}, "ok"))
    last = vendor.requests[-1]
    marked = [["cache_control" in block for block in m["content"]] for m in last["messages"]]
    assert marked == [[False], [False], [True], [False, False], [False, True]]
    assert ("cache_control" in last["system"][0], last["max_tokens"]) == (True, 4000)


@every_protocol
async def test_reasoning_that_is_no_longer_taken_is_left_out_from_then_on(inside, vendor):
    respond, refusal = vendor.respond, b'{"error": {"message": "Invalid `signature` in block"}}'

    def picky(*request):
        usual = respond(*request)
        return (400, {}, [(0, refusal)]) if "stale" in vendor.returned else usual

    async with inside.running():
        await inside.ask(script({"reasoning": "stale", "calls": TWO_CALLS}, "ok"))
        vendor.respond = picky
        told = await inside.ask(script({"reasoning": "fresh", "calls": TWO_CALLS}, "fine"))
    assert (told.text, told.notices, len(vendor.requests)) == ("fine", [], 5)
    assert "fresh" in vendor.returned


WORDS = st.lists(st.text('aé🐾"\\\u2028<{', min_size=1, max_size=4), min_size=1, max_size=4).map(
    lambda words: "a" + " ".join(words)
)


@every_protocol
@settings(max_examples=40)
@given(text=WORDS, reasoning=WORDS, argument=WORDS, data=st.data())
async def test_a_stream_means_the_same_wherever_it_is_cut(
    protocol, text, reasoning, argument, data
):
    step = {"text": text, "reasoning": reasoning, "calls": [("a", {"x": argument}), ("b", {})]}
    provider = Provider("p", protocol=protocol)
    request = Request(
        Model(provider, "scripted"), "s", tuple(speaks(protocol).user((Text(script(step)),)))
    )

    async def decoded(cut):
        async def handle(sent):
            _, headers, blocks = VENDORS[protocol]().respond(sent.url, sent.headers, sent.content)

            async def body():
                for block in cut(b"".join(block for _, block in blocks)):
                    yield block

            return httpx2.Response(200, headers=headers, content=body())

        heard = {False: "", True: ""}
        answer = Assembly(request, lambda piece, kind: heard.update({kind: heard[kind] + piece}))
        async with httpx2.AsyncClient(transport=httpx2.MockTransport(handle)) as client:
            url = "http://model.invalid/v1" + "beta" * (protocol == "gemini")
            await Connection(client, provider, url, "key").stream(request, answer)
        replied = answer.result().replied
        assert heard == {False: replied.text, True: replied.reasoning}
        return (
            replied.text,
            replied.reasoning,
            [(c.name, json.loads(c.arguments or "{}")) for c in replied.calls],
        )

    def anywhere(whole):
        points = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=12)))
        return [whole[a:b] for a, b in itertools.pairwise([0, *points, None])]

    expected = (text, reasoning, step["calls"])
    assert await decoded(anywhere) == expected
    with suppress(ModelFailure):  # a stream that ends early is a failure, or has the whole answer
        assert (
            await decoded(lambda whole: [whole[: data.draw(st.integers(0, len(whole)))]])
            == expected
        )
