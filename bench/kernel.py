"""What the actor kernel adds to a bare trio memory channel.

In each case one task sends to one other, which takes every message before the clock stops. Both
sides build the same frozen structs, and both queues hold the same number of them.
"""

import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial

import trio
from msgspec import Struct

from actors import Actor, Reply
from bench.model import Json
from supervisors import Child, supervised

MESSAGES = 5000
ROUNDS = 9
CAPACITY = 64
DEADLINE_S = 5


class Note(Struct, frozen=True):
    number: int


class Echo(Struct, frozen=True):
    reply: Reply[int]
    number: int


class BareEcho(Struct, frozen=True):
    reply: trio.MemorySendChannel[int]
    number: int


async def sink(me: Actor[Note], done: trio.Event) -> None:
    async for note in me:
        if note.number == MESSAGES - 1:
            done.set()


async def bare_sink(notes: trio.MemoryReceiveChannel[Note], done: trio.Event) -> None:
    async for note in notes:
        if note.number == MESSAGES - 1:
            done.set()


async def echo(me: Actor[Echo]) -> None:
    async for request in me:
        request.reply.send(request.number)


async def bare_echo(requests: trio.MemoryReceiveChannel[BareEcho]) -> None:
    async for request in requests:
        request.reply.send_nowait(request.number)


async def time_sends(send: Callable[[Note], Awaitable[None]], done: trio.Event) -> float:
    began = time.process_time()
    for number in range(MESSAGES):
        await send(Note(number))
    await done.wait()
    return time.process_time() - began


async def ref_send() -> float:
    done = trio.Event()
    child = Child(sink, done, mailbox=CAPACITY)
    async with supervised(child):
        return await time_sends(child.ref.send, done)


async def channel_send() -> float:
    done = trio.Event()
    sender, receiver = trio.open_memory_channel[Note](CAPACITY)
    async with trio.open_nursery() as nursery, sender:
        nursery.start_soon(bare_sink, receiver, done)
        return await time_sends(sender.send, done)


async def ref_ask() -> float:
    child = Child(echo, mailbox=CAPACITY)
    async with supervised(child):
        began = time.process_time()
        for number in range(MESSAGES):
            answer = await child.ref.ask(Echo, number, within=DEADLINE_S)
            assert answer == number
        return time.process_time() - began


async def channel_ask(deadline: bool) -> float:
    sender, receiver = trio.open_memory_channel[BareEcho](CAPACITY)
    async with trio.open_nursery() as nursery, sender:
        nursery.start_soon(bare_echo, receiver)
        began = time.process_time()
        for number in range(MESSAGES):
            reply, answers = trio.open_memory_channel(1)
            if deadline:
                with trio.fail_after(DEADLINE_S):
                    await sender.send(BareEcho(reply, number))
                    answer = await answers.receive()
            else:
                await sender.send(BareEcho(reply, number))
                answer = await answers.receive()
            assert answer == number
        return time.process_time() - began


def measure() -> Json:
    """CPU per message: the median of interleaved rounds, after one to warm up."""
    cases = {
        "Ref.send, CPU µs": ref_send,
        "channel send, CPU µs": channel_send,
        "Ref.ask, CPU µs": ref_ask,
        "channel ask with a deadline, CPU µs": partial(channel_ask, deadline=True),
        "channel ask with no deadline, CPU µs": partial(channel_ask, deadline=False),
    }
    _, *rounds = [{name: trio.run(case) for name, case in cases.items()} for _ in range(ROUNDS + 1)]
    return {name: 1e6 * statistics.median(r[name] for r in rounds) / MESSAGES for name in cases}
