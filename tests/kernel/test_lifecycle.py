"""Starting a tree, stopping it and looking at it."""

import contextvars
import logging

import msgspec
import pytest
import trio

from actors import NotDelivered, OutcomeUnknown
from supervisors import Child, GaveUp, Keyed, one_for_one, supervised
from tests.kernel.helpers import (
    Boom,
    Call,
    Crash,
    Do,
    Echo,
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


async def enter(root):
    async with running(root):
        return "entered"


async def test_start(log, autojump_clock):
    a, b, c = (child(log, name, slow_start=1) for name in "abc")
    async with running(one_for_one(a, one_for_one(b, name="inner"), c)):
        assert log == ["a start", "b start", "c start"]
        assert (log.starts, trio.current_time()) == ([0, 1, 2], 3)


async def test_a_failed_start_stops_the_earlier_children_in_reverse(log, autojump_clock):
    nodes = [child(log, name) for name in "abcd"]
    log.broken.add("c")
    with pytest.raises(GaveUp, match="c did not start"):
        await enter(one_for_one(*nodes))
    assert log == ["a start", "b start", "c start", "c end", "b end", "a end"]
    assert {state(node) for node in nodes} == {"stopped"}


async def test_a_child_must_be_ready_in_time(log, autojump_clock):
    a = child(log, slow_start=60, start_s=3)
    with pytest.raises(GaveUp):
        await enter(one_for_one(a))
    assert (trio.current_time(), a.snapshot().last_error) == (3, "NotReady: not ready in 3 s")


async def test_a_child_that_reaches_receive_after_its_deadline_is_not_ready(log, autojump_clock):
    async def late(me):
        with trio.CancelScope(shield=True):
            await trio.sleep(5)
        await me.receive()

    with pytest.raises(GaveUp, match="did not start"):
        await enter(one_for_one(Child(late, start_s=3, restart="transient")))


async def test_a_child_that_returns_before_it_receives_did_not_start(log, autojump_clock):
    async def brief(me): ...

    with pytest.raises(GaveUp, match="ended at once"):
        await enter(Child(brief))


async def test_a_child_has_its_supervisors_scope_and_context(log, autojump_clock):
    whose = contextvars.ContextVar("whose")

    async def read(me):
        return whose.get()

    keyed = Keyed(lambda key: child(log, key))
    whose.set("supervisor's")
    async with running(keyed):
        whose.set("requester's")
        with trio.move_on_after(1):
            assert await keyed["a"].ref.ask(Do, read, within=1) == "supervisor's"
            await trio.sleep_forever()
        await settle()
        assert log == ["a start"]


@pytest.mark.parametrize("path", ["top", "top/inner", "top/inner/a"])
async def test_a_restart_by_hand_during_the_start_is_no_failure(log, autojump_clock, nursery, path):
    inner = one_for_one(child(log, slow_start=3, grace_s=1), name="inner")
    top = one_for_one(inner, child(log, "b"), name="top")
    started = await call(nursery, enter, top)
    top.find(path).restart()
    await sleep(10)
    assert started.outcome == "entered"
    assert log[:4] == ["a start", "a end", "a start", "b start"]


@pytest.mark.parametrize("steps", range(12))
async def test_a_tree_can_be_stopped_at_every_step_of_its_start(log, autojump_clock, steps):
    keyed, crashes = Keyed(lambda key: one_for_one(child(log, key))), []
    keyed.wake("k")
    top = one_for_one(one_for_one(keyed, child(log)))

    async def run():
        async with supervised(top, report=lambda *crash: crashes.append(crash)):
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run)
        for _ in range(steps):
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    assert crashes == []
    assert {node.state for node in top.snapshot().walk()} == {"stopped"}


def test_siblings_need_different_names():
    with pytest.raises(ValueError, match="different names"):
        one_for_one(child(None), child(None))


async def test_a_tree_runs_once(log, autojump_clock):
    a = child(log)
    await enter(a)
    with pytest.raises(RuntimeError, match="already"):
        await enter(a)


@pytest.mark.parametrize("cancel", [False, True], ids=["left", "cancelled"])
async def test_order(log, autojump_clock, cancel):
    async def user(me):
        async for _ in me:
            pass
        await trio.sleep(1)
        await store.ref.ask(Echo, "saved", within=1)

    store = child(log, "store")
    top = one_for_one(store, Child(user), one_for_one(child(log), child(log, "b")))
    with trio.CancelScope() as scope:
        async with running(top):
            log.clear()
            if cancel:
                scope.cancel()
                await trio.sleep_forever()
    assert scope.cancelled_caught == cancel
    assert log == ["b end", "a end", "store saved", "store end"]


async def test_the_tree_outlives_the_cleanup_of_a_cancelled_block(log, autojump_clock):
    a = child(log)
    with trio.move_on_after(1):
        async with running(a):
            try:
                await trio.sleep_forever()
            finally:
                with trio.CancelScope(shield=True):
                    await trio.sleep(1)
                    await a.ref.ask(Echo, "goodbye", within=1)
    assert log == ["a start", "a goodbye", "a end"]


async def test_deadlines(log, autojump_clock):
    async def stuck(me):
        try:
            await trio.sleep_forever()
        finally:
            log.append(f"cancelled at {trio.current_time():g}")
            with me.cleanup(2):
                await trio.sleep_forever()

    async def knock():
        await trio.sleep(1)
        a.ref.send_nowait(Note("late"))

    a = child(log, grace_s=3)
    async with running(a) as (crashes, nursery):
        ask = await call(nursery, a.ref.ask, Do, stuck, within=60)
        late = Call(nursery, knock)
    assert isinstance(late.outcome, NotDelivered)
    assert (type(ask.outcome), ask.at) == (OutcomeUnknown, 5)
    assert (log, crashes) == (["a start", "cancelled at 3", "a end"], [])


async def test_a_handler_may_finish_within_the_grace(log, autojump_clock):
    a = child(log, grace_s=3)
    async with running(a) as (_, nursery):
        ask = await call(nursery, a.ref.ask, Do, lambda me: trio.sleep(2), within=60)
    assert (ask.outcome, trio.current_time()) == (None, 2)


@pytest.mark.parametrize("error", [Boom(), SystemExit(3)], ids=repr)
async def test_an_error_of_the_block_comes_out_as_it_went_in(log, autojump_clock, error):
    with pytest.raises(type(error)) as raised:
        async with supervised(child(log)):
            raise error
    assert raised.value is error
    assert log == ["a start", "a end"]


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
async def test_an_interrupt_in_an_actor_stops_the_tree_and_comes_out(log, autojump_clock, kind):
    async def interrupted(me):
        await me.receive()
        raise kind

    b = Child(interrupted)
    b.ref.send_nowait(Note(1))
    with pytest.RaisesGroup(kind, flatten_subgroups=True):
        async with running(one_for_one(child(log), one_for_one(b))):
            await trio.sleep_forever()
    assert (log, state(b)) == (["a start", "a end"], "stopped")


async def test_a_report_that_fails_does_not_hang_the_tree(log, autojump_clock):
    a = child(log)
    a.ref.send_nowait(Crash())
    with pytest.RaisesGroup(ZeroDivisionError, flatten_subgroups=True):
        async with supervised(one_for_one(a), report=lambda path, error: 1 / 0):
            await trio.sleep_forever()
    assert state(a) == "stopped"


async def test_a_root_that_returns_refuses_mail(log, autojump_clock):
    a = child(log)
    async with running(a):
        await tell(a, Quit())
        with pytest.raises(NotDelivered, match="has stopped"):
            await a.ref.ask(Echo, 1, within=9)


async def test_visible(log, autojump_clock):
    a, b = child(log), child(log, "b")
    top = one_for_one(b, a, name="top")
    async with running(top) as (_, nursery):
        await tell(a, Crash())
        await spawn(a, trio.sleep_forever)
        await tell(b, Nap(60))
        await call(nursery, a.ref.ask, Do, lambda me: b.ref.ask(Echo, "secret", within=9), within=9)
        await tell(a, Note("secret"), Note("secret"))
        await sleep(2)
        seen = {node.path: node for node in top.snapshot().walk()}
    assert list(seen) == ["top", "top/b", "top/a", "top/a/sleep_forever"]
    assert msgspec.structs.asdict(seen["top/a"]) == {
        "path": "top/a",
        "state": "busy",
        "incarnation": 2,
        "queued": 2,
        "peak": 2,
        "accepted": 5,
        "dequeued": 3,
        "dead_letters": 0,
        "late_replies": 0,
        "handling": "Do",
        "age_s": 2,
        "awaiting": "top/b",
        "restarts": 1,
        "last_error": "Boom: told to",
        "children": (seen["top/a/sleep_forever"],),
    }
    assert (seen["top/a/sleep_forever"].state, seen["top/a/sleep_forever"].age_s) == ("task", 2)
    assert b"secret" not in msgspec.json.encode(seen["top"])


async def test_states_follow_a_life(log, autojump_clock, nursery):
    async def live():
        async with running(a):
            await trio.sleep(2)

    a = child(log, slow_start=1, slow_flush=1)
    nursery.start_soon(live)
    await sleep(0.5)
    states = []
    for _ in range(5):
        states.append(state(a))
        await sleep(1)
    assert states == ["starting", "idle", "idle", "stopping", "stopped"]


async def test_each_crash_is_logged_once_with_its_traceback(log, autojump_clock, caplog):
    a = child(log)
    async with supervised(one_for_one(one_for_one(a, name="inner"), name="top")):
        await tell(a, Crash())
    (record,) = caplog.records
    assert (record.levelno, record.getMessage()) == (logging.ERROR, "top/inner/a crashed")
    assert 'raise Boom("told to")' in caplog.text


def test_find_takes_the_paths_of_a_snapshot():
    a, ab = child(None), child(None, "ab")
    top = one_for_one(one_for_one(a, ab, name="inner"), name="top")
    paths = ["top", "top/inner/a", "top/inner/ab", "top/inner/b", "other"]
    assert [top.find(path) for path in paths] == [top, a, ab, None, None]
