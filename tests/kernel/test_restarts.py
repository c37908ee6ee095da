"""Crashes, and what supervisors do about them."""

from itertools import pairwise

import pytest
import trio

from actors import NotDelivered, OutcomeUnknown
from supervisors import Backoff, Budget, Child, GaveUp, one_for_all, one_for_one, rest_for_one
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
)


def backoff(first_s=1, cap_s=8, give_up_after=None, jitter=0, **options):
    return Backoff(
        first_s=first_s, cap_s=cap_s, give_up_after=give_up_after, jitter=jitter, **options
    )


async def explode(me):
    raise Boom


async def test_in_flight(log, autojump_clock):
    async def slow_to_end():
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(1)

    a = child(log)
    async with running(one_for_one(a)) as (crashes, nursery):
        requests = [(Hold,), (Delegate, slow_to_end), (Do, explode)]
        asks = [await call(nursery, a.ref.ask, *request, within=60) for request in requests]
        assert [(type(ask.outcome), ask.at) for ask in asks] == [(OutcomeUnknown, 0)] * 3
        await sleep(60)
    assert len(crashes) == 1
    assert log == ["a start", "a end"] * 2


async def test_queued(log, autojump_clock):
    a = child(log, backoff=backoff(5))
    async with running(one_for_one(a)) as (_, nursery):
        await tell(a, Note(1), Crash(), Note(2))
        ask = await call(nursery, a.ref.ask, Echo, 3, within=60)
        await tell(a, Note(4))
        await sleep(5)
    assert (ask.outcome, ask.at) == (3, 5)
    assert log == ["a start", "a 1", "a end", "a start", "a 2", "a 3", "a 4", "a end"]


async def test_a_final_stop_gives_up_on_queued_mail(log, autojump_clock):
    a = child(log, mailbox=2)
    async with running(a) as (_, nursery):
        await tell(a, Nap(3), Note("lost"))
        waits = [
            await call(nursery, a.ref.ask, Echo, "queued", within=60),
            await call(nursery, a.ref.ask, Echo, "blocked", within=60),
            await call(nursery, a.ref.send, Note("blocked")),
        ]
    assert [(type(wait.outcome), wait.at) for wait in waits] == [(NotDelivered, 0)] * 3
    assert log == ["a start", "a woke", "a end"]
    assert a.snapshot().dead_letters == 2
    assert balanced(a.snapshot())


async def test_fresh_state(log, autojump_clock):
    async def timer():
        try:
            await trio.sleep(10)
            log.append("timer fired")
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(1)
            log.append("timer end")

    a = child(log)
    async with running(one_for_one(a)):
        await spawn(a, timer)
        await tell(a, Crash())
        await sleep(60)
        assert log == ["a start", "a end", "timer end", "a start"]
    assert log.ended == []


@pytest.mark.parametrize(
    ("policy", "message", "comes_back"),
    [
        ("permanent", Crash(), True),
        ("permanent", Quit(), True),
        ("transient", Crash(), True),
        ("transient", Quit(), False),
        ("temporary", Crash(), False),
        ("temporary", Quit(), False),
    ],
)
async def test_who_restarts(log, autojump_clock, policy, message, comes_back):
    a = child(log, restart=policy)
    async with running(one_for_one(a)) as (_, nursery):
        await tell(a, message)
        ask = await call(nursery, a.ref.ask, Echo, 1, within=9)
        assert state(a) == ("idle" if comes_back else "stopped")
    assert ask.outcome == 1 if comes_back else isinstance(ask.outcome, NotDelivered)


@pytest.mark.parametrize("strategy", [rest_for_one, one_for_all])
async def test_a_temporary_child_stays_down_after_a_siblings_crash(log, autojump_clock, strategy):
    a, b, c = child(log), child(log, "b", restart="temporary"), child(log, "c", restart="transient")
    async with running(strategy(a, b, c)):
        await tell(a, Crash())
        assert [state(node) for node in (a, b, c)] == ["idle", "stopped", "idle"]


async def test_a_temporary_child_stays_down_when_its_supervisor_restarts(log, autojump_clock):
    a, b = child(log), child(log, "b", restart="temporary")
    async with running(one_for_one(one_for_one(a, b, budget=Budget(0, 1)))):
        await tell(a, Crash())
        assert (state(a), state(b)) == ("idle", "stopped")


async def test_the_end_of_a_child_that_stays_down_leaves_its_siblings_alone(log, autojump_clock):
    a, b = child(log, restart="temporary"), child(log, "b")
    async with running(one_for_all(a, b, budget=Budget(0, 1))):
        await tell(a, Crash())
        assert log == ["a start", "b start", "a end"]


@pytest.mark.parametrize("stuck", [False, True], ids=["stopped", "cancelled"])
async def test_a_stop_inside_an_exception_group_is_no_crash(log, autojump_clock, stuck):
    async def nested(me):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep_forever)
            while True:
                await me.receive()
                await trio.sleep_forever()

    a = Child(nested)
    async with running(one_for_one(a)) as (crashes, _):
        await tell(a, *[Note(1)] * stuck)
    assert crashes == []
    assert trio.current_time() == (5 if stuck else 0)


@pytest.mark.parametrize(
    ("strategy", "events"),
    [
        (one_for_one, "b end, b start"),
        (rest_for_one, "b end, d end, c end, b start, c start, d start"),
        (one_for_all, "b end, d end, c end, a end, a start, b start, c start, d start"),
    ],
)
async def test_strategies(log, autojump_clock, strategy, events):
    nodes = [child(log, name) for name in "abcd"]
    async with running(strategy(*nodes, budget=Budget(1, 60))):  # the group counts once
        log.clear()
        await tell(nodes[1], Crash())
        assert ", ".join(log) == events


async def test_crashes_at_one_instant_are_one_group_restart(log, autojump_clock):
    a, b = child(log), child(log, "b")
    async with running(one_for_all(a, b, budget=Budget(1, 60))) as (crashes, _):
        a.ref.send_nowait(Crash())
        await tell(b, Crash())
        assert (len(crashes), state(a), state(b)) == (2, "idle", "idle")


async def test_a_failed_restart_counts_once(log, autojump_clock):
    a, b = child(log), child(log, "b")
    with pytest.raises(GaveUp):  # noqa: PT012
        async with running(rest_for_one(a, b, budget=Budget(3, 60))):
            log.broken.add("a")
            await tell(a, Crash())
    assert (log.count("a start"), log.count("b start")) == (4, 1)


async def test_intensity(log, autojump_clock):
    a, b, neighbour = child(log), child(log, "b"), child(log, "n")
    inner = one_for_one(a, b, name="inner", budget=Budget(2, 60))
    async with running(one_for_one(inner, neighbour, name="top")) as (crashes, _):
        await tell(a, Crash(), Crash())
        assert inner.snapshot().restarts == 0
        log.clear()
        await tell(a, Crash(), Note("kept"))
        assert log[:3] == ["a end", "b end", "a start"]
        assert sorted(log[3:]) == ["a kept", "b start"]
    path, error = crashes[-1]
    assert (path, type(error), type(error.__cause__)) == ("top/inner", GaveUp, Boom)


async def test_old_restarts_leave_the_budget(log, autojump_clock):
    a = child(log)
    async with running(one_for_one(a, budget=Budget(2, 60))):
        for _ in range(10):
            await tell(a, Crash())
            await sleep(30)
        assert a.snapshot().restarts == 10


async def test_a_root_that_gives_up_cancels_the_block(log, autojump_clock):
    a = child(log)
    with pytest.raises(GaveUp, match="keeps failing"):  # noqa: PT012
        async with running(one_for_one(a, budget=Budget(0, 60))):
            a.ref.send_nowait(Crash())
            await trio.sleep_forever()
    assert (state(a), trio.current_time()) == ("stopped", 0)


async def delays(log, policy, seed=0):
    a = child(log, backoff=policy)
    log.starts.clear()
    log.broken.clear()
    async with running(one_for_one(a, budget=Budget(0, 60)), seed):
        log.broken.add("a")
        await tell(a, Crash())
        await sleep(31.5)
        assert state(a) == "degraded"
    return [round(later - earlier, 6) for earlier, later in pairwise(log.starts)][:6]


async def test_backoff(log, autojump_clock):
    assert await delays(log, backoff()) == [1, 2, 4, 8, 8, 8]
    assert trio.current_time() == 31.5  # the stop did not wait for the next try


async def test_jitter_is_seeded(log, autojump_clock):
    first, again, other = [await delays(log, backoff(jitter=0.2), seed) for seed in (1, 1, 2)]
    assert first == again != other
    assert all(0.8 * full <= d < full for d, full in zip(first, [1, 2, 4, 8, 8, 8], strict=True))


async def test_backoff_resets_after_a_healthy_period(log, autojump_clock):
    a = child(log, backoff=backoff(healthy_s=20))
    async with running(one_for_one(a)):
        await tell(a, Crash(), Crash(), Crash(), Nap(20), Crash())
        await sleep(60)
    assert log.starts == [0, 1, 3, 7, 28]


async def test_a_limit_on_failures_ends_slow_retries(log, autojump_clock):
    a = child(log, backoff=backoff(100, 100, give_up_after=3))
    inner = one_for_one(a, budget=Budget(1, 10))
    async with running(one_for_one(inner)):
        await tell(a, *[Crash()] * 4)
        assert state(a) == "restarting"
        await sleep(1000)
    assert log.starts == [0, 100, 200, 200, 300]  # a restarted supervisor counts afresh
    assert inner.snapshot().restarts == 1


@pytest.mark.parametrize(
    ("strategy", "up"), [(one_for_one, "ac"), (rest_for_one, "a"), (one_for_all, "")]
)
async def test_who_waits_for_a_child_in_backoff(log, autojump_clock, strategy, up):
    nodes = [child(log), child(log, "b", backoff=backoff(5)), child(log, "c")]
    async with running(strategy(*nodes)):
        await tell(nodes[1], Crash())
        assert "".join(node.name for node in nodes if state(node) == "idle") == up
        await sleep(5)
        assert {state(node) for node in nodes} == {"idle"}


@pytest.mark.parametrize("ticks", range(1, 12))
def test_a_child_that_falls_due_between_two_readings_of_the_clock_starts(log, ticks):
    class Ticking(trio.abc.Clock):
        now = 0

        def start_clock(self): ...

        def current_time(self):
            self.now += 1
            return self.now

        def deadline_to_sleep_time(self, deadline):
            return 0

    async def main():
        a = child(log, backoff=backoff(ticks, ticks), start_s=1e9)
        async with running(one_for_one(a)):
            a.ref.send_nowait(Crash())
            return await a.ref.ask(Echo, "back", within=1000)

    assert trio.run(main, clock=Ticking()) == "back"


@pytest.mark.parametrize("policy", ["permanent", "transient"])
async def test_a_restart_by_hand_spends_no_budget(log, autojump_clock, policy):
    a = child(log, restart=policy, backoff=backoff(give_up_after=1))
    async with running(one_for_one(a, budget=Budget(0, 60))) as (crashes, _):
        await tell(a, Nap(1), Note("kept"))
        a.restart()
        await sleep(1)
        assert log == ["a start", "a woke", "a end", "a start", "a kept"]
    assert (a.snapshot().restarts, crashes) == (1, [])


async def test_a_restart_by_hand_only_stops_a_temporary_child(log, autojump_clock):
    a = child(log, restart="temporary")
    async with running(one_for_one(a)):
        for _ in range(2):
            a.restart()
            await settle()
        assert (log, state(a)) == (["a start", "a end"], "stopped")


@pytest.mark.parametrize("after", [1, 3], ids=["while siblings stop", "in the wait"])
async def test_a_restart_by_hand_ends_a_backoff(log, autojump_clock, after):
    a = child(log, backoff=backoff(100, 100))
    async with running(rest_for_one(a, child(log, "b", slow_flush=2))):
        await tell(a, Crash())
        await sleep(after)
        a.restart()
        await sleep(1)
        assert state(a) == "idle"


@pytest.mark.parametrize("path", ["top", "top/inner", "top/inner/a"])
async def test_any_node_can_be_restarted_by_hand(log, autojump_clock, path):
    a = child(log)
    top = one_for_one(one_for_one(a, name="inner"), name="top", budget=Budget(0, 60))
    async with running(top) as (crashes, _):
        top.find(path).restart()
        await settle()
        assert await a.ref.ask(Echo, 1, within=1) == 1
        assert log == ["a start", "a end", "a start", "a 1"]
    assert (top.find(path).snapshot().restarts, crashes) == (1, [])


async def test_a_lone_actor_can_be_restarted_as_the_root(log, autojump_clock):
    a = child(log)
    async with running(a):
        a.restart()
        assert await a.ref.ask(Echo, 1, within=1) == 1
    assert log == ["a start", "a end", "a start", "a 1", "a end"]
