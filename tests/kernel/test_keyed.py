"""Children that are made by key, sleep when idle and are quarantined alone."""

import gc
import weakref

import pytest
import trio

from actors import MailboxFull, NotDelivered
from supervisors import Backoff, Budget, Child, Keyed, one_for_one
from tests.kernel.helpers import (
    Call,
    Crash,
    Do,
    Echo,
    Hold,
    Log,
    Nap,
    Note,
    Quit,
    call,
    child,
    running,
    settle,
    sleep,
    spawn,
    state,
    tell,
)


def workers(log, each=None, **options):
    return Keyed(lambda key: child(log, key, **each or {}), **options)


def awake(keyed):
    return "".join(node.name for node in keyed.children())


async def test_passivation(log, autojump_clock):
    keyed = workers(log, {"slow_flush": 2}, idle_s=10)
    async with running(keyed):
        a = keyed["a"]
        await sleep(1)
        assert (log, state(a)) == ([], "asleep")
        await tell(a, Note(1))
        await sleep(11)
        assert state(a) == "stopping"
        assert await a.ref.ask(Echo, 2, within=5) == 2
        assert log.take() == ["a start", "a 1", "a end", "a start", "a 2"]
        await sleep(12)
        assert (log, state(a), a.snapshot().restarts) == (["a end"], "asleep", 0)


@pytest.mark.parametrize("steps", range(12))
@pytest.mark.parametrize("cause", ["timer", "eviction"])
async def test_a_send_at_every_checkpoint_of_passivation(log, autojump_clock, cause, steps):
    async def flusher(me):
        log.append("start")
        async for note in me:
            log.append(note.value)
        for _ in range(3):
            await trio.lowlevel.checkpoint()
        log.append("end")

    keyed = Keyed(
        lambda key: Child(flusher) if key == "a" else child(Log(), key), idle_s=10, live_max=1
    )
    async with running(keyed):
        await tell(keyed["a"], Note(1))
        if cause == "timer":
            await trio.sleep(10)
        else:
            keyed.wake("b")
        for _ in range(steps):
            await trio.lowlevel.checkpoint()
        await tell(keyed["a"], Note(2))
    assert log in (["start", 1, 2, "end"], ["start", 1, "end", "start", 2, "end"])


@pytest.mark.parametrize("busy", ["handler", "task", "reply"])
async def test_an_actor_with_work_does_not_sleep(log, autojump_clock, busy):
    keyed = workers(log, idle_s=1, idle_max=0)
    async with running(keyed) as (_, nursery):
        if busy == "handler":
            await tell(keyed["a"], Nap(50))
        elif busy == "task":
            await spawn(keyed["a"], trio.sleep, 50)
        else:
            await call(nursery, keyed["a"].ref.ask, Hold, within=50)
        await sleep(49)
        assert log == ["a start"]
        await sleep(1)
        assert awake(keyed) == ""


async def test_an_actor_with_postponed_mail_does_not_sleep(log, autojump_clock):
    async def later(me):
        async for _ in me:
            me.postpone()

    keyed = Keyed(lambda key: Child(later), idle_s=1)
    async with running(keyed) as (_, nursery):
        await call(nursery, keyed["a"].ref.ask, Hold, within=50)
        await sleep(49)
        assert (awake(keyed), keyed["a"].snapshot().incarnation) == ("a", 1)
        await sleep(2)
        assert awake(keyed) == ""


async def test_an_actor_at_work_on_a_timer_is_not_evicted(log, autojump_clock):
    async def ticker(me):
        with trio.move_on_after(1):
            await me.receive()
        await trio.sleep(20)
        log.append("tick done")
        await me.receive()

    keyed = Keyed(lambda key: Child(ticker) if key == "a" else child(log, key), live_max=1)
    async with running(keyed):
        keyed.wake("a")
        await sleep(2)
        await keyed["b"].ref.ask(Echo, 1, within=60)
        assert log == ["tick done", "b start", "b 1"]


async def test_concurrent_first_messages_activate_once(log, autojump_clock):
    keyed = workers(log, {"slow_start": 1})
    async with running(keyed) as (_, nursery):
        asks = [Call(nursery, keyed["a"].ref.ask, Echo, n, within=5) for n in range(5)]
        await sleep(1)
    assert [ask.outcome for ask in asks] == list(range(5))
    assert log.count("a start") == 1


async def test_a_sleeper_takes_no_memory_and_a_kept_ref_wakes_it(log, autojump_clock):
    keyed = workers(log, idle_s=1)
    async with running(keyed):
        ref, gone = keyed.wake("a").ref, weakref.ref(keyed.wake("b"))
        await sleep(2)
        gc.collect()
        assert gone() is None
        assert await ref.ask(Echo, 1, within=1) == 1
        assert keyed["a"].ref is ref


async def test_live_max(log, autojump_clock):
    keyed = workers(log, live_max=2)
    async with running(keyed):
        for key in "abcd":
            await tell(keyed[key], Nap(10))
        assert log.take() == ["a start", "b start"]
        with pytest.raises(MailboxFull):
            keyed["e"].ref.send_nowait(Note(1))
        await sleep(10)
        assert (awake(keyed), state(keyed["d"])) == ("cd", "busy")


async def test_the_longest_idle_gives_up_its_place(log, autojump_clock):
    keyed = workers(log, live_max=3)
    async with running(keyed):
        await tell(keyed["a"], Note(1))
        keyed.wake("b")
        keyed.wake("c")
        await settle()
        assert log.count("a end") == 0
        for key in "bacd":
            await tell(keyed[key], Note(1))
        assert awake(keyed) == "acd"


async def test_idle_max(log, autojump_clock):
    keyed = workers(log, idle_max=2)
    async with running(keyed):
        await tell(keyed["a"], Nap(60))
        for key in "bcde":
            await tell(keyed[key], Note(1))
        assert awake(keyed) == "ade"


async def test_a_key_that_exhausts_its_budget_is_quarantined_alone(log, autojump_clock):
    keyed = workers(log, budget=Budget(1, 60), quarantine_s=100, live_max=2)
    async with running(keyed):
        a = keyed["a"]
        await tell(keyed["b"], Crash())
        await tell(a, Crash(), Crash(), Note("lost"))
        assert (state(a), a.snapshot().dead_letters) == ("quarantined", 1)
        with pytest.raises(NotDelivered, match="quarantined after Boom"):
            await a.ref.ask(Echo, 1, within=1)
        await tell(keyed["c"], Nap(1))  # it holds no place
        assert (state(keyed["b"]), state(keyed["c"])) == ("idle", "busy")
        await sleep(100)
        await tell(a, Crash())  # with a new budget
        assert await a.ref.ask(Echo, 1, within=1) == 1


async def test_a_restart_by_hand_ends_a_quarantine(log, autojump_clock):
    keyed = workers(log, budget=Budget(0, 60))
    async with running(keyed):
        await tell(keyed["a"], Crash())
        keyed.find("keyed/a").restart()
        await settle()
        assert await keyed["a"].ref.ask(Echo, 1, within=1) == 1


async def test_a_keyed_child_backs_off(log, autojump_clock):
    backoff = Backoff(first_s=1, cap_s=8, give_up_after=3, jitter=0)
    keyed = workers(log, {"backoff": backoff})
    async with running(keyed):
        await tell(keyed["a"], *[Crash()] * 3)
        await sleep(10)
        assert (log.starts, state(keyed["a"])) == ([0, 1, 3], "quarantined")
    assert trio.current_time() == 10


@pytest.mark.parametrize(
    ("policy", "message", "after"),
    [
        ("permanent", Crash(), "idle"),
        ("permanent", Quit(), "asleep"),
        ("temporary", Crash(), "asleep"),
    ],
)
async def test_mail_brings_back_a_child_that_was_not_restarted(
    log, autojump_clock, policy, message, after
):
    keyed = workers(log, {"restart": policy})
    async with running(keyed):
        await tell(keyed["a"], message)
        assert state(keyed["a"]) == after
        await tell(keyed["a"], message, Note("kept"))
        assert log[-1] == "a kept"


async def test_remove(log, autojump_clock):
    keyed = workers(log, {"slow_flush": 1})
    async with running(keyed):
        old = keyed.wake("a")
        await settle()
        await keyed.remove("a")
        await keyed.remove("unknown")
        assert (log.take(), state(old), awake(keyed)) == (["a start", "a end"], "stopped", "")
        assert await keyed["a"].ref.ask(Echo, 1, within=1) == 1
        with pytest.raises(NotDelivered):
            old.ref.send_nowait(Note(2))


@pytest.mark.parametrize("key", ["asleep", "quarantined", "waiting"])
async def test_remove_a_child_that_is_not_running(log, autojump_clock, key):
    keyed = workers(log, live_max=1, budget=Budget(0, 60))
    async with running(keyed):
        old = keyed[key]
        await tell(keyed["quarantined"], Crash())
        await tell(keyed["busy"], Nap(3))
        await tell(keyed["waiting"], Note(1))
        await keyed.remove(key)
        await settle()
        assert (state(old), state(keyed[key])) == ("stopped", "asleep")
        assert trio.current_time() == 0


async def test_an_actor_may_remove_itself(log, autojump_clock):
    keyed = workers(log, {"grace_s": 1})
    async with running(keyed) as (crashes, nursery):
        await call(nursery, keyed["a"].ref.ask, Do, lambda me: keyed.remove("a"), within=9)
        await sleep(1)
        assert (log, awake(keyed), crashes) == (["a start", "a end"], "", [])
        assert await keyed["a"].ref.ask(Echo, 1, within=1) == 1


async def test_keyed_children_stop_together(log, autojump_clock):
    keyed = workers(log, {"slow_flush": 3})
    async with running(keyed):
        sleeper = keyed["z"]
        for key in "abc":
            await tell(keyed[key], Note(1))
    assert trio.current_time() == 3
    for node in (sleeper, keyed["new"], keyed.wake("woken")):
        with pytest.raises(NotDelivered):
            node.ref.send_nowait(Note(1))


async def test_a_restart_of_the_supervisor_brings_back_those_that_were_awake(log, autojump_clock):
    keyed = Keyed(lambda key: child(log, key, restart="temporary" if key == "t" else "permanent"))
    keyed["a"].ref.send_nowait(Note("early"))
    async with running(one_for_one(keyed)):
        sleeper = keyed["z"]
        keyed.wake("t")
        await tell(keyed["a"], Nap(1), Note("kept"))
        keyed.restart()
        await sleep(1)
        assert (awake(keyed), state(sleeper)) == ("a", "asleep")
    events = [event for event in log if event.startswith("a")]
    assert events == ["a start", "a early", "a woke", "a end", "a start", "a kept", "a end"]
    assert log.count("t start") == 1


async def test_supervisors_as_keyed_children(log, autojump_clock):
    def make(key):
        return one_for_one(child(log), workers(log, name="inner"), budget=Budget(0, 60))

    keyed = Keyed(make, idle_s=1, budget=Budget(1, 60), quarantine_s=100)
    async with running(keyed):
        a, inner = keyed.wake("k").children()
        await sleep(10)
        await tell(inner["x"], Note(1))
        paths = [node.path for node in keyed.snapshot().walk()]
        assert paths == ["keyed", "keyed/k", "keyed/k/a", "keyed/k/inner", "keyed/k/inner/x"]

        for _ in range(2):
            await tell(a, Crash())
        assert state(keyed["k"]) == "quarantined"
        for node in (a, inner["x"], inner["new"]):
            with pytest.raises(NotDelivered, match="quarantined"):
                node.ref.send_nowait(Note(1))
        await sleep(100)
        for node in (a, inner["x"], inner["new"]):
            assert await node.ref.ask(Echo, 1, within=1) == 1

        await keyed.remove("k")
        assert {state(a), state(inner)} == {"stopped"}
        with pytest.raises(NotDelivered, match="stopped"):
            inner["x"].ref.send_nowait(Note(1))


async def test_a_temporary_supervisor_is_not_restarted(log, autojump_clock):
    def make(key):
        return one_for_one(child(log), child(log, "b"), budget=Budget(0, 60), restart="temporary")

    keyed = Keyed(make)
    async with running(keyed):
        a, _ = keyed.wake("k").children()
        await settle()
        await tell(a, Crash())
        assert (log.count("a start"), awake(keyed)) == (1, "")


def test_keys_cannot_be_listed():
    with pytest.raises(TypeError):
        iter(workers(None))


async def test_idleness_counts_from_the_end_of_the_last_message(log, autojump_clock):
    keyed = workers(log, idle_s=10)
    async with running(keyed):
        for nap_s, then_s in [(0, 9), (0, 9), (30, 39.5)]:
            await tell(keyed["a"], Nap(nap_s))
            await sleep(then_s)
        assert "a end" not in log
        await sleep(0.5)
        assert awake(keyed) == ""


async def test_a_wake_during_the_final_flush_is_not_lost(log, autojump_clock):
    keyed = workers(log, {"slow_flush": 2}, idle_s=10)
    async with running(keyed):
        for wait_s in (1, 10, 60):  # asleep, then running, then flushing
            keyed.wake("a")
            await sleep(wait_s)
        assert (log.starts, awake(keyed)) == ([0, 12], "")


async def test_a_cancelled_remove_closes_a_tree_that_was_stopping_anyway(log, autojump_clock):
    keyed = Keyed(lambda key: one_for_one(one_for_one(child(log, slow_flush=2))))
    async with running(keyed):
        old = keyed.wake("k").find("keyed/k/supervisor/a")
        await settle()
        keyed.restart()
        await settle()
        with trio.move_on_after(1):
            await keyed.remove("k")
        await sleep(5)
        assert state(old) == "stopped"
        with pytest.raises(NotDelivered):
            old.ref.send_nowait(Note(1))
