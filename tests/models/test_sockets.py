"""A gateway on real loopback connections."""

import os
import re
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio

from paw.models import connection, gateway
from paw.models.choice import Model, Provider
from paw.models.exchange import Request
from supervisors import Child, supervised
from tests.models.helpers import DONE, chunk

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
SLOTS = 20


def framed(block):
    return b"%x\r\n%b\r\n" % (len(block), block)


# What the server sends for each model, before it falls silent.
SENT = {
    "mute": b"",
    "stalls": HEAD + framed(chunk(content="hi")),
    "finishes": HEAD + framed(chunk("stop", content="hi")),
    "garbles": HEAD + framed(b"data: {\n\n"),
    "whole": HEAD + framed(chunk("stop", content="hi") + DONE) + framed(b""),
}


class Server:
    def __init__(self):
        self.open = self.accepted = self.asked = 0

    async def handle(self, stream):
        self.open, self.accepted, received = self.open + 1, self.accepted + 1, b""
        with suppress(trio.BrokenResourceError):
            async for block in stream:
                if (received := received + block).endswith(b"}}"):
                    model, received = re.search(rb'"model":"(\w+)"', received)[1], b""
                    self.asked += 1
                    await stream.send_all(SENT[model.decode()])
        self.open -= 1

    async def ask(self, model):
        async def ignore(*_):
            pass

        request = Request(Model(self.provider, model), "", ())
        return await self.gateway.ref.ask(gateway.Complete, request, ignore, ignore, within=60)


@asynccontextmanager
async def connected(timeout_s=60, **more):
    server = Server()
    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(
            partial(trio.serve_tcp, server.handle, 0, host="127.0.0.1")
        )
        url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        server.provider = Provider("p", url, "", timeout_s, timeout_s, **more)
        server.gateway = Child(gateway.gateway, server.provider, None, mailbox=1024, tasks_max=4096)
        async with supervised(server.gateway):
            yield server
        nursery.cancel_scope.cancel()


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.005)


@pytest.fixture(autouse=True)
def small_pool_and_no_proxy(monkeypatch):
    monkeypatch.setattr(connection, "STREAMS_MAX", SLOTS)
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


async def test_cancelled_streams_leave_no_connection_behind():
    async with connected() as server:
        for turns in range(0, 60, 2):  # so that some are cancelled at each stage of connecting
            async with trio.open_nursery() as nursery:
                for number in range(2 * SLOTS):
                    nursery.start_soon(server.ask, ("mute", "stalls")[number % 2])
                for _ in range(turns):
                    await trio.lowlevel.checkpoint()
                nursery.cancel_scope.cancel()
        assert server.asked > SLOTS
        await until(lambda: server.open == 0)
        async with trio.open_nursery() as nursery:  # every slot of the pool is free again
            wanted = server.asked + SLOTS
            for _ in range(SLOTS):
                nursery.start_soon(server.ask, "stalls")
            await until(lambda: server.asked >= wanted)
            nursery.cancel_scope.cancel()
        await until(lambda: server.open == 0)
        assert (await server.ask("whole")).replied.text == "hi"


async def test_a_connection_is_kept_after_an_answer_and_closed_after_garbage():
    async with connected() as server:
        assert [(await server.ask("whole")).finish for _ in range(3)] == ["stop"] * 3
        assert "cannot be read" in str(await server.ask("garbles"))
        assert server.accepted == 1
        await until(lambda: server.open == 0)


async def test_silence_is_a_timeout_unless_the_answer_is_whole():
    async with connected(timeout_s=0.5) as server:
        for model, retries in (("mute", 0), ("stalls", 1)):
            failure = await server.ask(model)
            assert (failure.code, failure.retries) == ("MODEL_TIMEOUT", retries)
        assert (await server.ask("finishes")).replied.text == "hi"
        await until(lambda: server.open == 0)


async def test_an_unusable_proxy_setting_is_a_failure_and_not_a_wait(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://me:hunter2@127.0.0.1")
    async with connected() as server:
        failure = await server.ask("whole")
    assert ("ALL_PROXY" in str(failure), "hunter2" in str(failure)) == (True, False)


async def test_a_thousand_streams_cancelled_midway_leave_no_connection():
    async with connected() as server:
        before = len(os.listdir("/dev/fd"))
        for _ in range(1000 // SLOTS):
            async with trio.open_nursery() as nursery:
                wanted = server.asked + SLOTS
                for _ in range(SLOTS):
                    nursery.start_soon(server.ask, "stalls")
                await until(lambda: server.asked >= wanted)  # noqa: B023
                nursery.cancel_scope.cancel()
        await until(lambda: server.open == 0 and len(os.listdir("/dev/fd")) <= before)
        assert server.accepted == 1000
        assert (await server.ask("whole")).replied.text == "hi"


async def test_a_proxy_is_used_for_the_way_out_and_not_for_this_machine(monkeypatch):
    async def through(url, **more):
        provider = Provider("p", url, **more)
        async with supervised(child := Child(gateway.gateway, provider, None)):
            request = Request(Model(provider, "whole"), "", ())
            await child.ref.ask(
                gateway.Complete, request, *[lambda *_: trio.sleep(0)] * 2, within=60
            )
        return proxy.asked, server.asked

    async with connected() as proxy, connected() as server:
        address = proxy.provider.base_url
        assert await through("http://model.invalid", proxy=address) == (1, 0)
        monkeypatch.setenv("HTTP_PROXY", address)
        assert await through("http://model.invalid") == (2, 0)
        assert await through(server.provider.base_url) == (2, 1)
        assert await through(server.provider.base_url, proxy=address) == (3, 1)
