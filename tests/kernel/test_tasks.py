"""Child tasks, delegated asks and feeds: slow work that leaves the actor listening."""

import pytest
import trio

from actors import Feed, Gap, OutcomeUnknown
from supervisors import Child
from tests.kernel.helpers import (
    Boom,
    Delegate,
    Echo,
    Note,
    call,
    child,
    running,
    settle,
    sleep,
    spawn,
    tell,
)


async def fail():
    raise Boom


async def test_control_gets_through(log, autojump_clock):
    async def busy(me):
        me.spawn(trio.sleep, 1)
        async for message in me:
            log.append(type(message).__name__)
            await trio.sleep(2)

    a = Child(busy, mailbox=1)
    async with running(a):
        await tell(a, Note(1))
        await tell(a, Note(2))  # the mailbox is full for the child's exit, and for the stop
        await sleep(3)
        assert a.snapshot().queued == 1
    assert log == ["Note", "Ended"]
    assert trio.current_time() == 4


async def test_an_actor_hears_its_mail_while_a_child_works(log, autojump_clock):
    a = child(log)
    async with running(a) as (crashes, _):
        task = await spawn(a, trio.sleep_forever)
        assert await a.ref.ask(Echo, "heard", within=1) == "heard"
        assert not task.cancelled
        task.cancel()
        await task.wait()
        await settle()
    assert (log.ended, task.cancelled, task.error, crashes) == ([task], True, None, [])


async def test_a_child_ends_with_a_result_or_an_error_and_the_actor_lives(log, autojump_clock):
    async def double(number):
        return 2 * number

    a = child(log)
    async with running(a) as (crashes, _):
        good, bad = await spawn(a, double, 21), await spawn(a, fail)
        await settle()
        assert log == ["a start"]
    assert log.ended == [good, bad]
    assert (good.result(), good.cancelled, bad.cancelled) == (42, False, False)
    assert crashes == [("a/fail", bad.error)]
    with pytest.raises(RuntimeError) as raised:
        bad.result()
    assert isinstance(raised.value.__cause__, Boom)


async def test_children_end_with_their_actor(log, autojump_clock):
    a = child(log)
    async with running(a):
        task = await spawn(a, trio.sleep_forever)
    assert task.cancelled
    assert trio.current_time() == 0


async def test_delegated_asks_run_side_by_side(log, autojump_clock):
    async def slow():
        await trio.sleep(5)
        return "done"

    a = child(log)
    async with running(a) as (_, nursery):
        asks = [await call(nursery, a.ref.ask, Delegate, slow, within=9) for _ in range(3)]
        await sleep(5)
    assert [(ask.outcome, ask.at) for ask in asks] == [("done", 5)] * 3
    assert [task.name for task in log.ended] == ["slow"] * 3


async def test_delegated_work_is_cancelled_when_the_asker_gives_up(log, autojump_clock):
    a = child(log)
    async with running(a) as (crashes, _):
        with pytest.raises(OutcomeUnknown):
            await a.ref.ask(Delegate, trio.sleep_forever, within=1)
        await settle()
        assert [task.cancelled for task in log.ended] == [True]
    assert crashes == []


async def test_delegated_work_that_fails_ends_the_ask_at_once(log, autojump_clock):
    a = child(log)
    async with running(a) as (crashes, _):
        with pytest.raises(OutcomeUnknown):
            await a.ref.ask(Delegate, fail, within=9)
        assert await a.ref.ask(Echo, 1, within=1) == 1
    assert [path for path, _ in crashes] == ["a/fail"]
    assert trio.current_time() == 0


async def test_nothing_is_delegated_for_an_asker_who_has_gone(log, autojump_clock):
    async def late(me):
        async for message in me:
            await trio.sleep(2)
            me.delegate(message.reply, message.work)

    a = Child(late)
    async with running(a) as (crashes, _):
        with pytest.raises(OutcomeUnknown):
            await a.ref.ask(Delegate, fail, within=1)
        await sleep(2)
    assert crashes == []


async def test_a_slow_subscriber_sees_a_gap():
    feed = Feed(keep=3)
    slow, quick, seen = feed.subscribe(), feed.subscribe(), []
    for number in range(10):
        feed.publish(number)
        seen += await quick.read()
    assert seen == list(range(10))
    assert slow.behind == 10
    assert await slow.read() == [Gap(7), 7, 8, 9]
    assert slow.behind == 0


async def test_a_subscriber_starts_at_the_start_or_at_the_end():
    feed = Feed(keep=2)
    for item in "abc":
        feed.publish(item)
    old, new = feed.subscribe(), feed.subscribe(from_start=False)
    feed.publish("d")
    assert (await old.read(), await new.read()) == ([Gap(2), "c", "d"], ["d"])


async def test_a_feed_wakes_its_readers_and_closes(nursery):
    feed = Feed(keep=2)
    first, second, late = feed.subscribe(), feed.subscribe(), feed.subscribe()
    reads = [await call(nursery, reader.read) for reader in (first, second)]
    feed.publish("a")
    await settle()
    reads.append(await call(nursery, first.read))
    feed.close()
    await settle()
    assert [read.outcome for read in reads] == [["a"], ["a"], []]
    assert (await late.read(), await late.read()) == (["a"], [])
    with pytest.raises(trio.ClosedResourceError):
        feed.publish("b")


async def test_a_cancelled_read_loses_nothing():
    feed = Feed(keep=2)
    reader = feed.subscribe()
    feed.publish("a")
    with trio.CancelScope() as scope:
        scope.cancel()
        await reader.read()
    assert await reader.read() == ["a"]
