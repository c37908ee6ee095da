"""What comes back from a Chat Completions server, well formed or not."""

import httpx2
import pytest
import trio

from paw.journal.records import Call, Piece, Replied, Usage
from paw.models import assembly
from paw.models.choice import Model, Provider
from paw.models.exchange import Completion, ModelFailure, Request
from paw.models.gateway import Complete, gateway
from paw.models.pacing import Pacer, Trickle
from supervisors import Child, supervised
from tests.models.helpers import DONE, STREAM, answer_first, call, chunk, event

ANSWER = [
    b": waiting\n\n",
    chunk(role="assistant", reasoning_content="嗯"),
    chunk(content="🐾\u2028é"),
    call("a", '{"x":', index=0, id="1"),
    call(None, '"ü"}', index=0),
    chunk("tool_calls"),
]
USAGE = event({"choices": [], "usage": {"prompt_tokens": 2, "completion_tokens": 1}})


async def outcomes(streams):
    """What a gateway makes of each stream, which is a list of blocks."""

    async def body():
        for block in stream:
            yield block

    async def ignore(*_):
        pass

    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=STREAM, content=body()))
    child, found = Child(gateway, Provider("p", "http://model.invalid"), lambda: transport), []
    async with supervised(child):
        for stream in streams:  # noqa: B007
            request = Request(Model(Provider("p"), "m"), "", ())
            found.append(await child.ref.ask(Complete, request, ignore, ignore, within=60))
    return found


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
async def test_a_stream_decodes_the_same_wherever_it_is_split(ending):
    data = b"".join([*ANSWER, USAGE, DONE]).replace(b"\n", ending)
    splits = [[data[:at], data[at:]] for at in range(len(data))]
    replied = Replied("🐾\u2028é", "嗯", calls=(Call("1", "a", '{"x":"ü"}'),), usage=Usage(2, 1))
    found = await outcomes([*splits, [bytes([byte]) for byte in data]])
    assert set(found) == {Completion(replied, "tool_calls")}


async def test_a_stream_that_ends_before_its_finish_reason_is_a_failure():
    data = b"".join(ANSWER)
    cuts = [[data[:at]] for at in range(len(data))]
    *early, whole = await outcomes([*cuts, [*ANSWER[:-1], USAGE, DONE], [data]])
    assert {(type(failure), failure.retries) for failure in early} == {(ModelFailure, 3)}
    assert whole.finish == "tool_calls"


@pytest.mark.parametrize(
    "deltas",
    [
        [
            *(call("a", index=0, id="1"), call("b", "{", index=1, id="2")),
            *(call(None, '{"x":1}', index=0), call(None, "}", index=1)),
        ],
        [call("a", '{"x":1}', index=0, id="1"), call("b", "{}", index=0, id="2")],
        [call("a", '{"x":1}', index=0, id="1"), call("b", "{}", index=1, id="1")],
        [call("a", '{"x"'), call(None, ":1}"), call("b", "{}", id="")],
        [call("a", '{"x"', index=0, id="1"), call("a", ":1}", index=0), call("b", "{}", index=1)],
        [call("a", {"x": 1}, index=0), call("b", {}, index=1)],
        [
            call("a", '{"x":1}', index=0, id="1"),
            call("a", '{"x":1}', index=0, id="1"),
            call("b", "{}", index=1),
        ],
        [
            call("a", '{"x":', index=0),
            call(None, "1}", index=0),
            call(None, '{"x":1}', index=0),
            call("b", "{}", index=1),
        ],
        [call("a", "{}", index=0), call(None, '{"x":1}', index=0), call("b", "{}", index=0)],
        [call("a", '{"x"'), call("a", ":1}"), call("b", "{}")],
        [*[call("a", '{"x":1}', index=0, id="1")] * 3, call("b", "{}", index=1)],
        [*[call("a", '{"x":1}')] * 2, call("b", "{}")],
    ],
    ids=[
        "interleaved",
        "one index",
        "one id",
        "neither",
        "name repeated",
        "objects",
        "resent",
        "resent after fragments",
        "empty first",
        "only names",
        "thrice",
        "resent with no id",
    ],
)
async def test_p4_p5_calls_are_put_together_as_servers_send_them(deltas):
    [completion] = await outcomes([[*deltas, chunk("tool_calls")]])
    calls = completion.replied.calls
    assert [(c.name, c.arguments) for c in calls] == [("a", '{"x":1}'), ("b", "{}")]
    assert len({c.id for c in calls if c.id}) == 2


async def test_errors_and_floods_within_a_stream_are_failures(monkeypatch):
    monkeypatch.setattr(assembly, "ANSWER_CHARS_MAX", 200)
    streams = {
        "overloaded": [event({"error": {"message": "overloaded"}})],
        "cannot be read": [b'data: {"choices": 5}\n\n'],
        "reported an error": [chunk("error")],
        "200 characters": [chunk(content="x" * 201), chunk("stop")],
        "128 tool calls": [*(call("a", index=n) for n in range(129)), chunk("stop")],
    }
    for cause, failure in zip(streams, await outcomes(streams.values()), strict=True):
        assert isinstance(failure, ModelFailure)
        assert cause in str(failure)


@pytest.mark.parametrize(
    ("status", "body", "said", "attempts"),
    [
        (400, b'{"error": {"message": "too\\n long"}}', "HTTP 400: too long", 1),
        (400, b'[{"error": {"message": "no such field"}}]', "HTTP 400: no such field", 1),
        (401, b'{"error": "who?"}', "HTTP 401: who?", 1),
        (404, b'{"detail": "Not Found"}', "HTTP 404: Not Found", 1),
        (422, b'{"message": "caf\xe9"}', 'caf\ufffd"}', 1),
        (200, b"<html>Log in</html>", "check its URL (HTTP 200: <html>Log in</html>)", 1),
        (429, b"slow down", "HTTP 429: slow down", 4),
        (502, b"", "HTTP 502: Bad Gateway", 4),
        (500, b"[" * 100_000, "HTTP 500: " + "[" * 590, 4),
    ],
    ids=lambda value: str(value)[:12],
)
async def test_a_refusal_is_shown_in_the_servers_words(inside, status, body, said, attempts):
    answer_first(inside, body, status=status, headers={}, times=9)
    async with inside.running():
        assert (await inside.ask("hello")).response["error"]["message"].endswith(said)
    assert len(inside.model.requests) == attempts


@pytest.mark.parametrize(
    ("header", "waited"),
    [("7", 7), ("1.5", 1.5), ("soon", 0.5), ("nan", 0.5), ("61", None), ("9" * 400, None)],
    ids=lambda value: str(value)[:4],
)
async def test_retry_after_is_obeyed_for_up_to_a_minute(inside, header, waited):
    answer_first(inside, status=429, headers={"Retry-After": header})
    async with inside.running():
        began = trio.current_time()
        assert (await inside.ask("hello")).status == ("completed" if waited else "failed")
        assert trio.current_time() - began == pytest.approx(waited or 0, abs=0.1)


async def test_an_answer_does_not_wait_for_a_server_that_never_closes(inside):
    answer_first(inside, chunk("stop", content="hi"), DONE, *[(10, b": ping\n\n")] * 100)
    async with inside.running():
        began = trio.current_time()
        assert (await inside.ask("hello")).text == "hi"
        assert trio.current_time() - began < 10


async def test_the_first_token_goes_at_once_and_later_ones_are_merged(autojump_clock):
    sent = []

    async def sink(piece):
        sent.append((round(trio.current_time() * 1000), piece))

    pacer = Pacer(sink)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pacer.run)
        for text, pause_ms in zip("ABCdef", (3, 3, 3, 3, 88, 1), strict=True):
            pacer.add(text, text.isupper())
            await trio.sleep(pause_ms / 1000)
        nursery.cancel_scope.cancel()
    assert sent == [
        (0, Piece("A", True)),
        (20, Piece("BC", True)),
        (20, Piece("de", False)),
        (100, Piece("f", False)),
    ]


@pytest.mark.parametrize(("gap_ms", "rests"), [(0, False), (5, True), (100, False)])
async def test_a_reader_rests_only_in_a_long_answer_of_quick_tokens(autojump_clock, gap_ms, rests):
    trickle, said = Trickle(), []
    for _ in range(100):
        await trio.sleep(gap_ms / 1000)
        said.append(trickle.calls_for_rest())
    assert (any(said[:40]), said[-1]) == (False, rests)
