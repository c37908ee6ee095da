"""Streams and sockets that last long, stall, vanish or outlive the daemon."""

import json
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import pytest
import trio
import trio.testing

from paw.daemon import Listening
from tests.api.scripts import ENDLESS, SLOW, WORDS
from tests.support.inside import Inside
from tests.support.model import script
from tests.support.outside import (
    TOKEN,
    answer_of,
    frames_of,
    response_of,
    texts_of,
    until,
    up_to_text,
)

HEAD = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"


def chat_request(text, session):
    body = json.dumps({"input": text, "session_id": session})
    return f"POST /api/console/chat {HEAD}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def shown(frames):
    """The text that a client has on its screen."""
    gone = {frame["id"] for frame in frames if frame.get("superseded")}
    return "".join(f["text"] for f in frames if f.get("delta") and f["msg_id"] not in gone)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "term"])
def test_t6_a_stream_resumes_across_a_restart(stopped, number):
    with stopped.start().stream(script({"text": WORDS, "delay": 0.2})) as response:
        frames = up_to_text(rest := frames_of(response))
        status = stopped.kill(number)
        with suppress(httpx2.TransportError):
            frames += rest
    if number == signal.SIGTERM:
        assert (status, frames[-1]["resumable"]) == (0, True)
        assert "is stopping" in frames[-1]["error"]
    last_id = [frame["event_id"] for frame in frames if frame["event_id"]][-1]
    frames += stopped.start().ask(headers={"Last-Event-ID": last_id})
    ids = [tuple(map(int, f["event_id"].split("."))) for f in frames if f["event_id"]]
    assert ids == sorted(set(ids))
    assert (response_of(frames)["status"], shown(frames)) == ("completed", WORDS)
    assert texts_of(stopped.history()["messages"]) == ["do", WORDS]
    assert stopped.complaints() == []


@pytest.mark.parametrize("path", ["paw/http", "paw"])
def test_a_stream_resumes_after_the_server_is_restarted(served, path):
    with served.stream(script({"text": WORDS, "delay": 0.2}), path) as response:
        frames = up_to_text(rest := frames_of(response))
        served.http.post("/api/tree/restart", json={"path": path}).raise_for_status()
        with suppress(httpx2.TransportError):
            frames += rest
    last_id = [frame["event_id"] for frame in frames if frame["event_id"]][-1]
    with httpx2.Client(headers=served.http.headers, trust_env=False, timeout=60) as fresh:
        body, headers = {"session_id": path}, {"Last-Event-ID": last_id}
        frames += frames_of(
            fresh.post(f"{served.url}/api/console/chat", json=body, headers=headers)
        )
    assert (response_of(frames)["status"], shown(frames)) == ("completed", WORDS)


def test_a_quiet_stream_outlives_a_minute_and_an_idle_connection_does_not(tmp_path):
    inside, clock = Inside(tmp_path), trio.testing.MockClock(rate=1)

    async def main(listening):
        async with inside.running(Listening(listening, "127.0.0.1", TOKEN)):
            await inside.ask("so that nothing slow is left to import")
            stream, received = await trio.open_tcp_stream(*listening.getsockname()), b""
            await stream.send_all(chat_request(script({"text": "late", "wait": 70}), "long"))
            received += await stream.receive_some()
            clock.rate = 25
            with trio.fail_after(1500):
                return received + b"".join([block async for block in stream])

    with socket.create_server(("127.0.0.1", 0)) as listening:
        received = trio.run(main, listening, clock=clock)
    frames = [json.loads(line[6:]) for line in received.splitlines() if line[:6] == b"data: "]
    assert (response_of(frames)["status"], answer_of(frames)) == ("completed", "late")
    assert "heartbeat" in [frame.get("type") for frame in frames]
    assert inside.crashes == []


def test_a_stalled_reader_harms_neither_its_turn_nor_other_chats_nor_a_stop(stopped):
    huge = "🐾" * 900_000  # the stream has its echo four times, which no socket's buffer holds
    stopped.home.prepare()
    stopped.home.agent("default").config.write_text("context_tokens: 100000000")
    with stopped.start().connect() as stalled, stopped.connect() as stalled_download:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.sendall(chat_request(huge, "a"))
        (stopped.files / "big").write_bytes(bytes(30_000_000))
        stalled_download.sendall(f"GET /api/files/preview/big {HEAD}\r\n".encode())
        assert stalled.recv(12) == stalled_download.recv(12) == b"HTTP/1.1 200"
        until(lambda: stopped.chat("a")["status"] == "idle")
        assert texts_of(stopped.history("a")["messages"]) == [huge, f"echo: {huge}"]
        assert answer_of(stopped.ask("hello", "b")) == "echo: hello"
        assert stopped.kill(signal.SIGTERM) == 0
    assert stopped.complaints() == []


def test_connections_that_end_badly_leave_no_descriptor(stopped):
    stopped.start().files.joinpath("big").write_bytes(bytes(30_000_000))
    with stopped.stream(script(ENDLESS)) as response:
        up_to_text(frames_of(response))
        baseline = stopped.descriptors()
        upload = b"POST /api/console/upload HTTP/1.1\r\nHost: localhost\r\n"
        refused = upload + b"Content-Length: 9000000\r\n\r\n" + bytes(2_000_000)
        watch = f"POST /api/console/chat {HEAD}Content-Length: 35\r\n\r\n"
        watch = (watch + '{"session_id":"s","reconnect":true}').encode()
        download = f"GET /api/files/preview/big {HEAD}\r\n".encode()
        version = f"GET /api/version {HEAD}\r\n".encode()
        for request in (refused, watch, watch + version, download, version, version * 3):
            for abruptly in (0, 1) * 5:
                with stopped.connect() as client, suppress(ConnectionError):
                    client.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", abruptly, 0)
                    )
                    client.sendall(request)
                    assert client.recv(10) == b"HTTP/1.1 " + (b"4" if request is refused else b"2")
        until(lambda: stopped.descriptors() <= baseline, 20)  # less than the idle timeout
    assert stopped.complaints() == []


def test_r1_a_thousand_turns_within_256_descriptors(stopped):
    stopped.start("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh").ask("hello")
    baseline, workers = stopped.descriptors(), 4

    def turn(number):
        with stopped.connect() as client, client.makefile("rb") as lines:
            client.sendall(chat_request(f"n{number}", f"chat{number % 300}"))
            ending = next(x for x in lines if b'"completed_at":"' in x)
        return answer_of([json.loads(ending[6:])])

    with ThreadPoolExecutor(workers) as pool:
        assert list(pool.map(turn, range(1000))) == [f"echo: n{n}" for n in range(1000)]
    until(lambda: stopped.descriptors() <= baseline + workers, 20)  # the model's are kept alive

    with stopped.stream(script(SLOW | {"wait": 0.5})) as response, ExitStack() as idle:
        for _ in range(120):  # macOS has a backlog of 128
            idle.enter_context(stopped.connect())
        assert answer_of(frames_of(response)) == WORDS
        assert stopped.descriptors() < baseline + 110  # it accepts only 96
    assert stopped.http.get("/api/healthz").status_code == 200
    assert stopped.complaints() == []
