"""Waits that would close a loop."""

import pytest
import trio

from actors import Deadlock, OutcomeUnknown
from supervisors import one_for_one
from tests.kernel.helpers import Do, Echo, Hold, Note, call, child, running, sleep, spawn


def asking(node, *request, after=0, within=60):
    """Work for `Do` that asks another actor, and gives back the answer or the deadlock."""

    async def work(me):
        await trio.sleep(after)
        try:
            return await node.ref.ask(*request, within=within)
        except (Deadlock, OutcomeUnknown) as error:
            return error

    return work


@pytest.mark.parametrize("names", ["a", "ab", "abc"])
async def test_no_cycles(log, autojump_clock, names):
    nodes = [child(log, name) for name in names]
    request = (Echo, "never")
    for node in reversed([*nodes[1:], nodes[0]]):
        request = (Do, asking(node, *request))
    async with running(one_for_one(*nodes, name="top")):
        error = await nodes[0].ref.ask(*request, within=60)
        assert await nodes[0].ref.ask(Echo, "fine", within=1) == "fine"
    assert isinstance(error, Deadlock)
    assert str(error) == " -> ".join(f"top/{name}" for name in names[-1] + names)
    assert trio.current_time() == 0
    assert "a never" not in log


async def test_of_two_crossing_asks_the_second_fails(log, autojump_clock):
    a, b = child(log, "a"), child(log, "b")
    async with running(one_for_one(a, b)) as (_, nursery):
        first = await call(nursery, a.ref.ask, Do, asking(b, Echo, 1, after=1), within=60)
        second = await call(nursery, b.ref.ask, Do, asking(a, Echo, 2, after=2), within=60)
        await sleep(2)
    assert (first.outcome, type(second.outcome)) == (1, Deadlock)


async def test_two_full_mailboxes(log, autojump_clock):
    def sending(node, after):
        async def work(me):
            me.ref.send_nowait(Note("filler"))
            await trio.sleep(after)
            try:
                await node.ref.send(Note("sent"))
            except Deadlock as error:
                return error

        return work

    a, b = child(log, "a", mailbox=1), child(log, "b", mailbox=1)
    async with running(one_for_one(a, b)) as (_, nursery):
        first = await call(nursery, a.ref.ask, Do, sending(b, 1), within=60)
        second = await call(nursery, b.ref.ask, Do, sending(a, 2), within=60)
        await sleep(2)
    assert (first.outcome, type(second.outcome)) == (None, Deadlock)
    assert "b sent" in log
    assert "a sent" not in log


async def test_a_send_to_oneself_needs_room(log, autojump_clock):
    async def twice(me):
        await me.ref.send(Note(1))
        with pytest.raises(Deadlock):
            await me.ref.send(Note(2))

    a = child(log, mailbox=1)
    async with running(a):
        await a.ref.ask(Do, twice, within=1)
        await sleep(1)
    assert log == ["a start", "a 1", "a end"]


async def test_a_child_task_may_ask_its_own_actor(log, autojump_clock):
    a = child(log)
    async with running(a):
        task = await spawn(a, asking(a, Echo, "answered"), None)
        await task.wait()
    assert task.result() == "answered"


async def test_a_wait_that_has_ended_is_no_edge(log, autojump_clock):
    async def ask_then_linger(me):
        await asking(b, Echo, 1)(me)
        await asking(b, Hold, within=1)(me)
        await trio.sleep(5)

    a, b = child(log, "a"), child(log, "b")
    async with running(one_for_one(a, b)) as (_, nursery):
        await call(nursery, a.ref.ask, Do, ask_then_linger, within=60)
        assert await b.ref.ask(Do, asking(a, Echo, 2, after=2), within=60) == 2


async def test_two_actors_may_wait_for_a_third(log, autojump_clock):
    a, b, c = nodes = [child(log, name) for name in "abc"]
    async with running(one_for_one(*nodes)) as (_, nursery):
        await call(nursery, c.ref.ask, Do, lambda me: trio.sleep(1), within=9)
        await call(nursery, b.ref.ask, Do, asking(c, Echo, 1), within=9)
        assert await a.ref.ask(Do, asking(b, Do, asking(c, Echo, 2)), within=9) == 2
