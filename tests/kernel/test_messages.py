"""Order, endings and limits of sends and asks."""

import math

import pytest
import trio

from actors import MailboxFull, NotDelivered, OutcomeUnknown, TooManyTasks
from supervisors import Child, one_for_one
from tests.kernel.helpers import (
    Boom,
    Delegate,
    Do,
    Echo,
    Hold,
    Nap,
    Note,
    balanced,
    call,
    child,
    running,
    settle,
    sleep,
    spawn,
    tell,
)


async def test_serial(autojump_clock):
    seen, inside = [], []

    async def slow(me):
        async for note in me:
            inside.append(note)
            await trio.sleep(1)
            seen.append((len(inside), *inside.pop().value))

    async def sender(name):
        for number in range(10):
            await a.ref.send(Note((name, number)))

    a = Child(slow, mailbox=2)
    async with running(a):
        async with trio.open_nursery() as senders:
            for name in "xyz":
                senders.start_soon(sender, name)
        await sleep(5)
    assert {at_once for at_once, _, _ in seen} == {1}
    for name in "xyz":
        assert [number for _, who, number in seen if who == name] == list(range(10))


async def test_a_second_task_cannot_wait_for_the_mail(log, autojump_clock):
    async def two_readers(me):
        task = me.spawn(me.receive)
        await me.receive()
        log.append(task.error)

    async with running(Child(two_readers)):
        await settle()
    assert isinstance(log[0], RuntimeError)


async def test_mail_sent_before_the_start_is_kept(log, autojump_clock):
    a = child(log)
    a.ref.send_nowait(Note("early"))
    async with running(a):
        await settle()
    assert log == ["a start", "a early", "a end"]


async def test_receive_nowait_takes_a_batch(log, autojump_clock):
    async def batcher(me):
        async for first in me:
            log.append([note.value for note in (first, *iter(me.receive_nowait, None))])

    a = Child(batcher)
    async with running(a):
        await tell(a, Note(1), Note(2), Note(3))
        await tell(a, Note(4))
    assert log == [[1, 2, 3], [4]]


async def test_a_cancelled_receive_loses_nothing(log, autojump_clock):
    async def impatient(me):
        while True:
            with trio.CancelScope() as scope:
                scope.cancel()
                await me.receive()
            log.append((await me.receive()).value)

    a = Child(impatient)
    async with running(a):
        await tell(a, Note(1), Note(2))
    assert log == [1, 2]


async def test_one_ending(log, autojump_clock):
    a = child(log)
    async with running(a):
        assert await a.ref.ask(Echo, "value", within=1) == "value"
        with pytest.raises(OutcomeUnknown):
            await a.ref.ask(Hold, within=2)
        await tell(a, Nap(10))
        with pytest.raises(NotDelivered):
            await a.ref.ask(Echo, "late", within=3)
        assert trio.current_time() == 5
        await sleep(60)
    assert len(log.held) == 1
    assert log == ["a start", "a value", "a woke", "a end"]


async def test_an_ask_raises_what_the_actor_fails_it_with(log, autojump_clock):
    a, error = child(log), Boom()
    async with running(a) as (crashes, nursery):
        ask = await call(nursery, a.ref.ask, Hold, within=5)
        log.held[0].fail(error)
    assert ask.outcome is error
    assert crashes == []


@pytest.mark.parametrize("within", [-1, math.nan])
async def test_a_deadline_must_make_sense(log, autojump_clock, within):
    a = child(log, mailbox=1)
    a.ref.send_nowait(Note(1))
    with pytest.raises(ValueError, match="deadline"):
        await a.ref.ask(Echo, 2, within=within)
    with pytest.raises(ValueError, match="deadline"):
        await a.ref.send(Note(3), within=within)
    async with running(a):
        await settle()
    assert log == ["a start", "a 1", "a end"]


@pytest.mark.parametrize("mailbox", [1, 8], ids=["blocked", "queued"])
async def test_abandoned_asks(log, autojump_clock, mailbox):
    a = child(log, mailbox=mailbox)
    async with running(a) as (_, nursery):
        await tell(a, Nap(10))
        await tell(a, Note("kept"))
        expired = await call(nursery, a.ref.ask, Echo, "expired", within=1)
        cancelled = await call(nursery, a.ref.ask, Echo, "cancelled", within=60)
        cancelled.scope.cancel()
        await sleep(20)
    assert isinstance(expired.outcome, NotDelivered)
    assert log == ["a start", "a woke", "a kept", "a end"]
    assert a.snapshot().dead_letters == (0 if mailbox == 1 else 2)
    assert balanced(a.snapshot())


async def test_a_handler_goes_on_and_its_late_reply_is_counted(log, autojump_clock):
    async def slow(me):
        await trio.sleep(5)
        log.append("finished")

    a = child(log)
    async with running(a) as (crashes, _):
        with pytest.raises(OutcomeUnknown):
            await a.ref.ask(Do, slow, within=1)
        await sleep(5)
    assert "finished" in log
    assert (a.snapshot().late_replies, crashes) == (1, [])


async def test_a_reply_may_be_kept_and_is_answered_once(log, autojump_clock):
    a = child(log)
    async with running(a) as (_, nursery):
        ask = await call(nursery, a.ref.ask, Hold, within=60)
        assert await a.ref.ask(Echo, "other", within=1) == "other"
        (reply,) = log.held
        assert reply.wanted
        reply.send("later")
        assert not reply.wanted
        with pytest.raises(RuntimeError):
            reply.send("again")
        with pytest.raises(RuntimeError):
            reply.fail(Boom())
    assert ask.outcome == "later"


async def test_bounded(log, autojump_clock):
    a = child(log, mailbox=2)
    async with running(a) as (_, nursery):
        await tell(a, Nap(10))
        await tell(a, Note(1), Note(2))
        with pytest.raises(MailboxFull):
            a.ref.send_nowait(Note("refused"))
        hasty = await call(nursery, a.ref.send, Note("hasty"), within=3)
        patient = await call(nursery, a.ref.send, Note(3), within=30)
        asker = await call(nursery, a.ref.ask, Echo, 4, within=30)
        assert balanced(a.snapshot())
        await sleep(10)
    assert (type(hasty.outcome), hasty.at) == (MailboxFull, 3)
    assert (patient.at, asker.outcome) == (10, 4)
    assert log == ["a start", "a woke", "a 1", "a 2", "a 3", "a 4", "a end"]
    assert a.snapshot().peak == 2


async def test_a_cancelled_send_queues_nothing(log, autojump_clock):
    a = child(log, mailbox=1)
    with trio.CancelScope() as scope:
        scope.cancel()
        await a.ref.send(Note("with room"))
    a.ref.send_nowait(Note("kept"))
    with trio.move_on_after(1):
        await a.ref.send(Note("without room"))
    async with running(a):
        await settle()
    assert log == ["a start", "a kept", "a end"]


async def test_blocked_senders_are_bounded(log, autojump_clock, monkeypatch):
    monkeypatch.setattr("actors.mailbox.BLOCKED_SENDERS_MAX", 3)
    a = child(log, mailbox=1)
    async with trio.open_nursery() as nursery:
        sends = [await call(nursery, a.ref.send, Note(n), within=9) for n in range(5)]
    assert [send.at for send in sends] == [0, 9, 9, 9, 0]
    assert isinstance(sends[-1].outcome, MailboxFull)


async def test_child_tasks_are_bounded(log, autojump_clock):
    async def one_more(me):
        with pytest.raises(TooManyTasks):
            me.spawn(trio.sleep_forever)

    a = child(log, tasks_max=1)
    async with running(a):
        task = await spawn(a, trio.sleep_forever)
        await a.ref.ask(Do, one_more, within=1)
        with pytest.raises(MailboxFull):
            await a.ref.ask(Delegate, trio.sleep_forever, within=1)
        task.cancel()
        await settle()
        await spawn(a, trio.sleep_forever)


def test_a_mailbox_needs_a_slot():
    with pytest.raises(ValueError, match="at least one"):
        child(None, mailbox=0)


async def gated(me, log):
    """Postpones everything until it hears "open"."""
    is_open = False
    async for message in me:
        if message.value == "open":
            is_open = True
            me.resume()
        elif message.value == "crash":
            raise Boom
        elif not is_open:
            me.postpone()
        else:
            log.append(message.value)
            if isinstance(message, Echo):
                message.reply.send(message.value)


async def test_postponed_messages_come_back_in_order_before_other_mail(log, autojump_clock):
    a = Child(gated, log)
    async with running(a) as (_, nursery):
        await tell(a, Note(1))
        ask = await call(nursery, a.ref.ask, Echo, 2, within=5)
        assert (a.snapshot().queued, a.snapshot().dequeued) == (2, 0)
        await tell(a, Note(3), Note("open"), Note(4))
    assert (log, ask.outcome) == ([1, 2, 3, 4], 2)


async def test_postponed_messages_fill_the_mailbox(log, autojump_clock):
    a = Child(gated, log, mailbox=2)
    async with running(a) as (_, nursery):
        sends = [await call(nursery, a.ref.send, Note(n), within=1) for n in range(3)]
        await sleep(1)
    assert isinstance(sends[2].outcome, MailboxFull)
    assert a.snapshot().dead_letters == 2


async def test_a_postponed_ask_counts_as_not_delivered(log, autojump_clock):
    a = Child(gated, log)
    async with running(a) as (_, nursery):
        with pytest.raises(NotDelivered):
            await a.ref.ask(Echo, "expires", within=1)
        await tell(a, Note("open"))
        assert log == []
    b = Child(gated, log)
    async with running(b) as (_, nursery):
        stopped = await call(nursery, b.ref.ask, Echo, "stopped", within=60)
    assert (type(stopped.outcome), stopped.at) == (NotDelivered, 1)


async def test_postponed_messages_survive_a_crash(log, autojump_clock):
    a = Child(gated, log)
    async with running(one_for_one(a)) as (crashes, nursery):
        ask = await call(nursery, a.ref.ask, Echo, 1, within=5)
        await tell(a, Note(2), Note("crash"), Note("open"))
    assert (log, ask.outcome, len(crashes)) == ([1, 2], 1, 1)


async def test_a_message_cannot_be_postponed_twice(log, autojump_clock):
    async def stutter(me):
        await me.receive()
        me.postpone()
        with pytest.raises(RuntimeError):
            me.postpone()
        log.append(a.snapshot().queued)

    a = Child(stutter)
    async with running(a):
        await tell(a, Note(1))
    assert log == [1]


async def test_a_message_postponed_during_a_stop_is_a_dead_letter(log, autojump_clock):
    async def dawdler(me):
        await me.receive()
        await trio.sleep(1)
        me.postpone()

    a = Child(dawdler)
    async with running(a) as (_, nursery):
        ask = await call(nursery, a.ref.ask, Echo, 1, within=60)
    assert (type(ask.outcome), ask.at) == (NotDelivered, 1)
    assert (a.snapshot().queued, a.snapshot().dead_letters) == (0, 1)
