"""Replacing the function behind an address."""

import gc

import pytest
import trio

from actors import NotDelivered, OutcomeUnknown
from supervisors import Backoff, Budget, Child, Keyed, SwapFailed, one_for_one
from tests.kernel.helpers import (
    Boom,
    Crash,
    Delegate,
    Do,
    Echo,
    Hold,
    Nap,
    Note,
    Quit,
    balanced,
    call,
    child,
    running,
    settle,
    sleep,
    spawn,
    state,
    tell,
    worker,
)

SLOWLY = Backoff(first_s=100, cap_s=100, give_up_after=None)


async def ping(ref):
    await ref.ask(Echo, "ping", within=60)


async def answered_by(node, log):
    await node.ref.ask(Echo, "?", within=10)
    return next(event for event in reversed(log) if event.endswith("?")).split()[0]


async def test_build_before_swap(log, autojump_clock):
    a = child(log, "old")
    async with running(one_for_one(a)) as (crashes, nursery):
        swap = await call(nursery, a.swap, worker, log, "new", 1, check=ping)
        await tell(a, Note(1), Nap(3), Note(2), Note(3))
        await sleep(2)
        assert (swap.outcome, a.snapshot().handling) == ("pending", "Nap")
        await tell(a, Note(4))
        await sleep(1)
        assert [event for event in log if event != "old end"] == [
            *("old start", "new start", "old 1", "new ping"),
            *("old woke", "new 2", "new 3", "new 4"),
        ]
        assert (swap.outcome, log.count("old end")) == (None, 1)
    assert (a.snapshot().incarnation, a.snapshot().restarts, crashes) == (2, 0, [])


async def refuse(ref):
    raise Boom("bad key")


async def crash_then_ping(ref):
    await ref.send(Crash())
    await ping(ref)


@pytest.mark.parametrize(
    ("name", "start_s", "check", "why", "at"),
    [
        ("broken", 0, ping, "did not start: broken", 0),
        ("new", 60, ping, "not healthy in 10 s", 15),
        ("new", 0, refuse, "failed its check: bad key", 0),
        ("new", 0, crash_then_ping, "failed its check", 0),
        ("new", 0, lambda ref: trio.sleep_forever(), "not healthy in 10 s", 10),
    ],
)
async def test_an_unfit_candidate_leaves_the_incumbent_alone(
    log, autojump_clock, name, start_s, check, why, at
):
    a = child(log, "old")
    log.broken.add("broken")
    async with running(one_for_one(a, budget=Budget(1, 60))):
        with pytest.raises(SwapFailed, match=why):
            await a.swap(worker, log, name, start_s, check=check, within=10)
        assert (log, trio.current_time()) == (["old start", f"{name} start", f"{name} end"], at)
        await tell(a, Crash())
        assert await answered_by(a, log) == "old"


async def test_a_cancelled_swap_stops_its_candidate(log, autojump_clock):
    a = child(log, "old")
    async with running(a):
        with trio.move_on_after(1):
            await a.swap(worker, log, "new", check=lambda ref: trio.sleep_forever())
        assert log == ["old start", "new start", "new end"]
        assert await answered_by(a, log) == "old"


async def test_the_incumbent_finishes_its_children_and_held_replies(log, autojump_clock):
    async def slow():
        await trio.sleep(5)
        return "finished"

    a = child(log, "old")
    async with running(a) as (_, nursery):
        delegated = await call(nursery, a.ref.ask, Delegate, slow, within=60)
        held = await call(nursery, a.ref.ask, Hold, within=60)
        await a.swap(worker, log, "new")
        assert await answered_by(a, log) == "new"
        await sleep(6)
        assert (delegated.outcome, log.count("old end")) == ("finished", 0)
        log.held[0].send("kept")
        await settle()
        assert (held.outcome, log[-1]) == ("kept", "old end")


async def test_the_drain_has_a_deadline(log, autojump_clock):
    a = child(log, "old")
    async with running(a) as (crashes, nursery):
        stuck = await call(nursery, a.ref.ask, Do, lambda me: trio.sleep_forever(), within=60)
        await tell(a, Note("kept"))
        await a.swap(worker, log, "new", drain_s=7)
        await settle()
        assert (type(stuck.outcome), stuck.at, log[-1]) == (OutcomeUnknown, 7, "new kept")
    assert crashes == []


async def test_concurrent_swaps_run_in_order(log, autojump_clock):
    a = child(log, "old")
    async with running(a) as (_, nursery):
        for name, start_s in [("x", 3), ("y", 2), ("z", 1)]:
            await call(nursery, a.swap, worker, log, name, start_s)
        await sleep(6)
        assert (log.starts, await answered_by(a, log)) == ([0, 0, 3, 5], "z")


async def test_a_swap_cancelled_after_its_check_still_goes_before_the_next(log, autojump_clock):
    a = child(log, "old")
    async with running(a):
        await tell(a, Nap(10), Note(1))
        with trio.move_on_after(1):
            await a.swap(worker, log, "x")
        assert trio.current_time() == 1
        await a.swap(worker, log, "y")
        assert log.index("old woke") < log.index("x 1")


async def test_an_actor_may_swap_itself(log, autojump_clock):
    a = child(log, "old")
    async with running(a):
        await a.ref.ask(Do, lambda me: a.swap(worker, log, "new"), within=1)
        assert await answered_by(a, log) == "new"


async def test_postponed_messages_pass_to_the_candidate(log, autojump_clock):
    async def later(me):
        async for _ in me:
            me.postpone()

    a = Child(later)
    async with running(a):
        await tell(a, Note(1), Note(2))
        await a.swap(worker, log, "new")
        await tell(a, Note(3))
    assert log == ["new start", "new 1", "new 2", "new 3", "new end"]


async def test_mail_of_the_trial_stays_out_of_the_real_mailbox(log, autojump_clock):
    async def later(me):
        async for _ in me:
            await trio.sleep(2)
            me.postpone()

    async def check(ref):
        log.append(ref)
        await ref.send(Note("trial"))
        await trio.sleep(1)

    a = child(log, "old")
    async with running(a):
        await a.swap(later, check=check)
        await sleep(5)
        assert a.snapshot().queued == 0
        assert balanced(a.snapshot())
        with pytest.raises(NotDelivered):
            log[1].send_nowait(Note("late"))


async def test_a_restart_runs_the_new_function(log, autojump_clock):
    a = child(log, "old")
    async with running(one_for_one(a)):
        await a.swap(worker, log, "new")
        await tell(a, Crash())
        assert await answered_by(a, log) == "new"


async def test_an_incumbent_that_crashes_as_it_retires_is_not_restarted(log, autojump_clock):
    async def doomed(me):
        await trio.sleep(1)
        raise Boom

    a = child(log, "old")
    async with running(one_for_one(a, budget=Budget(0, 60))) as (crashes, nursery):
        await call(nursery, a.ref.ask, Do, doomed, within=9)
        await a.swap(worker, log, "new")
        assert (await answered_by(a, log), len(crashes)) == ("new", 1)


async def test_a_restart_during_the_hand_over_waits_for_the_incumbent(log, autojump_clock):
    a = child(log, "old")
    async with running(a) as (_, nursery):
        await tell(a, Nap(3), Note(1))
        await call(nursery, a.swap, worker, log, "new")
        a.restart()
        await sleep(3)
        assert log[2:] == ["new end", "old woke", "old end", "new start", "new 1"]


async def test_a_swap_needs_a_running_tree(log, autojump_clock):
    a, b = child(log), child(log, "b", restart="transient")
    with pytest.raises(SwapFailed, match="not running"):
        await a.swap(worker, log)
    async with running(one_for_one(a, b)) as (_, nursery):
        await tell(b, Quit())
        with pytest.raises(SwapFailed, match="not running"):
            await b.swap(worker, log)
        interrupted = await call(nursery, a.swap, worker, log, "new", 2)
    assert isinstance(interrupted.outcome, SwapFailed)
    assert "new end" in log
    with pytest.raises(SwapFailed, match="not running"):
        await a.swap(worker, log)


async def test_a_swap_rescues_a_child_that_is_stuck_starting(log, autojump_clock, nursery):
    async def run():
        async with running(one_for_one(a)):
            return await answered_by(a, log)

    a = child(log, "old", slow_start=60)
    tree = await call(nursery, run)
    await a.swap(worker, log, "new", drain_s=1)
    await settle()
    assert tree.outcome == "new"


def under(kind, node, **options):
    """A supervisor of either kind for one child."""
    if kind == "fixed":
        return one_for_one(node)
    keyed = Keyed(lambda key: node, **options)
    keyed.wake("a")
    return keyed


@pytest.mark.parametrize("kind", ["fixed", "keyed"])
@pytest.mark.parametrize("event", [Crash(), None], ids=["in backoff", "stopping"])
async def test_a_swap_of_a_child_that_is_down_starts_the_new_function_at_once(
    log, autojump_clock, kind, event
):
    a = child(log, "old", backoff=SLOWLY, slow_flush=0.5)
    async with running(under(kind, a)):
        await settle()
        if event is None:
            a.restart()
        else:
            await tell(a, event)
        await a.swap(worker, log, "new", check=ping)
        assert await answered_by(a, log) == "new"


@pytest.mark.parametrize("kind", ["fixed", "keyed"])
async def test_a_trial_outlasts_crashes_of_the_incumbent(log, autojump_clock, kind):
    a = child(log, "old", backoff=Backoff(first_s=1, cap_s=1, give_up_after=None))
    async with running(under(kind, a)):
        await settle()
        log.broken.add("old")
        await tell(a, Crash())
        await a.swap(worker, log, "new", 5)
        assert await answered_by(a, log) == "new"


async def test_a_swap_ends_a_quarantine(log, autojump_clock):
    a = child(log, "old")
    async with running(under("keyed", a, budget=Budget(0, 60))):
        await tell(a, Crash())
        assert state(a) == "quarantined"
        await a.swap(worker, log, "new")
        await settle()
        assert await answered_by(a, log) == "new"


@pytest.mark.parametrize("awake", [False, True])
async def test_a_swap_outlasts_sleep_until_the_key_is_removed(log, autojump_clock, awake):
    keyed = Keyed(lambda key: child(log, "old"), idle_s=1)
    async with running(keyed):
        await tell(keyed["a"], *[Note(1)] * awake)
        await keyed["a"].swap(worker, log, "new", 5)
        await sleep(2)
        assert state(keyed["a"]) == "asleep"
        gc.collect()
        assert await answered_by(keyed["a"], log) == "new"
        await keyed.remove("a")
        assert await answered_by(keyed["a"], log) == "old"


async def test_an_address_does_not_sleep_while_its_incumbent_drains(log, autojump_clock):
    a = child(log, "old")
    async with running(under("keyed", a, idle_s=1)):
        task = await spawn(a, trio.sleep, 20)
        await a.swap(worker, log, "new")
        await sleep(22)
        assert (task.cancelled, state(a)) == (False, "asleep")


@pytest.mark.parametrize("kind", ["fixed", "keyed"])
async def test_a_crash_during_the_drain_is_seen_at_once(log, autojump_clock, kind):
    a = child(log, "old")
    async with running(under(kind, a)):
        task = await spawn(a, trio.sleep, 20)
        await a.swap(worker, log, "new")
        await tell(a, Crash())
        assert (task.cancelled, state(a), a.snapshot().restarts) == (True, "idle", 1)
