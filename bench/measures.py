"""What is measured on a running daemon. The first line of each docstring is its help text."""

import asyncio
import itertools
import json
import math
import resource
import secrets
import statistics
import subprocess
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from bench.memory import notes, recall, year
from bench.model import Json, size_of
from bench.processes import cpu_seconds, memory_mib, process_tree
from bench.reach import mcp, telegram
from bench.rig import Rig, Step, StepError, Turn, fresh_id, now, percentile

FIRST_USE_LIMIT_S = 30
CHAT_TURNS = (200, 10_000)
WAKE_ROUNDS = 6
SLEEPING_CHATS = 10_000


def five_per_session(rig: Rig, **options: Any) -> Callable[[int], Awaitable[Turn]]:
    """20-token turns; each worker moves to a new session after five of them."""
    prefix, sent = fresh_id(), Counter[int]()

    def one(worker: int) -> Awaitable[Turn]:
        sent[worker] += 1
        return rig.turn(f"{prefix}-{worker}-{(sent[worker] - 1) // 5}", **options)

    return one


async def first_use(turn: Awaitable[Turn]) -> str | None:
    """Why a feature's first turn failed, if it did. One that awaits an approval never ends."""
    try:
        return (await asyncio.wait_for(turn, FIRST_USE_LIMIT_S)).error
    except TimeoutError:
        return f"no reply in {FIRST_USE_LIMIT_S} s"


async def startup(rig: Rig) -> Json:
    """From launch to the first correct reply: the first boot, and three restarts."""
    restarts = [(await rig.restart(), cpu_seconds(rig.process.pid)) for _ in range(3)]
    return {
        "first boot to first reply, s": rig.first_boot,
        "restart to first reply, s": statistics.median(wall for wall, _ in restarts),
        "restart to first reply, CPU s": statistics.median(cpu for _, cpu in restarts),
    }


async def idle(rig: Rig) -> Json:
    """CPU and memory over ten seconds with nothing to do."""
    pid, before = rig.process.pid, await rig.settle(30)
    await asyncio.sleep(10)
    return {
        "idle CPU, ms per 10 s": 1000 * (cpu_seconds(pid) - before),
        "idle RSS, MiB": memory_mib(pid),
        "idle PSS, MiB": memory_mib(pid, "Pss"),
        "idle processes": len(process_tree(pid)),
    }


async def prompt(rig: Rig) -> Json:
    """What the model is sent over ten turns of one session, and in a second session."""
    await rig.settle()
    session, before = fresh_id(), await rig.stats()
    batch = await rig.batch(lambda _: rig.turn(session, keep=True), 10, scale=10)
    after = await rig.stats()
    await asyncio.sleep(1.1)  # so that a clock in the prompt shows
    other = await rig.turn(keep=True)
    if failure := next(iter(batch.errors), other.error):
        raise StepError(failure)
    *bodies, elsewhere = [(await rig.stats(t.id))["kept"][0] for t in (*batch.good, other)]

    def shared(old: Json, new: Json) -> float:
        a, b = ("".join(map(json.dumps, [r["tools"], *r["messages"]])) for r in (old, new))
        same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))
        return 100 * sum(1 for _ in same) / len(a)

    shares = [shared(old, new) for old, new in itertools.pairwise(bodies)]
    extra = after["extra_requests"] - before["extra_requests"]
    return {
        "first prompt, bytes": size_of(bodies[0]),
        "tool schemas": len(bodies[0]["tools"]),
        "tool schemas, bytes": size_of(bodies[0]["tools"]),
        "extra model calls per turn": extra / len(bodies),
        "turns whose prompt extends the last": f"{shares.count(100)}/{len(shares)}",
        "prefix kept between turns, worst %": min(shares),
        "prefix shared between sessions, %": shared(bodies[0], elsewhere),
    }


async def short(rig: Rig) -> Json:
    """Fifty 20-token turns, one after another."""
    await rig.batch(five_per_session(rig), 5, scale=10)
    batch = await rig.batch(five_per_session(rig), 50)
    return {
        "first token p50, ms": batch.first_ms(0.5),
        "first token p95, ms": batch.first_ms(0.95),
        "short turn p50, ms": batch.total_ms(0.5),
        "short turn, CPU ms": batch.cpu_ms,
        "short turn, failed": batch.tally,
    }


async def stream(rig: Rig) -> Json:
    """The added cost of a token: sent in one burst, and paced so that none can be merged."""
    base = await rig.batch(lambda _: rig.turn(), 10)
    burst = await rig.batch(lambda _: rig.turn(tokens=2000), 10)
    paced = await rig.batch(lambda _: rig.turn(tokens=500, delay_ms=5), 3)
    return {
        "burst token, CPU µs": 1000 * (burst.cpu_ms - base.cpu_ms) / 1980,
        "paced token, CPU µs": 1000 * (paced.cpu_ms - base.cpu_ms) / 480,
        "2000-token turn p50, ms": burst.total_ms(0.5),
        "2000-token turn, failed": burst.tally,
    }


async def tools(rig: Rig) -> Json:
    """The added cost of a round (one tool call and one more model call), five to a turn."""

    def with_calls(call: Callable[[str], Json]) -> Callable[[int], Awaitable[Turn]]:
        def one(_: int) -> Awaitable[Turn]:
            proofs = [str(secrets.randbelow(10**8)) for _ in range(5)]
            return rig.turn(proofs=proofs, calls=[call(proof) for proof in proofs])

        return one

    base, figures = await rig.batch(lambda _: rig.turn(), 10), dict[str, Any]()
    for name, call in (("read", rig.read_call), ("shell", rig.echo_call)):
        if failure := await first_use(with_calls(call)(0)):
            rig.errors[f"{name} tool: {failure}"] += 1
            figures[f"{name} turns, failed"] = "1/1"
            continue
        batch = await rig.batch(with_calls(call), 10)
        figures[f"{name} round, CPU ms"] = (batch.cpu_ms - base.cpu_ms) / 5
        figures[f"{name} round, wall ms"] = (batch.total_ms(0.5) - base.total_ms(0.5)) / 5
        figures[f"{name} turns, failed"] = batch.tally
    return figures


async def load(rig: Rig) -> Json:
    """Short turns from 1, 16 and 64 clients at once."""
    figures: Json = {}
    for workers in (1, 16, 64):
        batch = await rig.batch(five_per_session(rig), 2000, workers)
        figures[f"{workers} at once, turns/s"] = len(batch.good) / batch.wall
        figures[f"{workers} at once, p95 ms"] = batch.total_ms(0.95)
        figures[f"{workers} at once, failed"] = batch.tally
    return figures


async def slow_streams(rig: Rig, count: int) -> Json:
    batch = await rig.batch(lambda _: rig.turn(tokens=50, delay_ms=100), count, count)
    return {
        f"{count} slow streams, first token p95 ms": batch.first_ms(0.95),
        f"{count} slow streams, all done s": batch.wall,
        f"{count} slow streams, RSS after MiB": memory_mib(rig.process.pid),
        f"{count} slow streams, failed": batch.tally,
    }


async def slow(rig: Rig) -> Json:
    """200 streams at once, each of which takes the model five seconds."""
    return await slow_streams(rig, 200)


async def crowd(rig: Rig) -> Json:
    """The streams of `slow`, 1,000 at once."""
    return await slow_streams(rig, 1000)


async def history(rig: Rig) -> Json:
    """The first and last ten of 200 turns in one session (fewer, if time runs out)."""
    session = fresh_id()
    early, middle, late = [
        await rig.batch(lambda _: rig.turn(session), count, scale=15) for count in (10, 180, 10)
    ]
    good = len(early.good + middle.good + late.good)
    failed = len(early.errors + middle.errors + late.errors)
    return {
        "turns 1-10, p50 ms": early.total_ms(0.5),
        "turns 1-10, CPU ms": early.cpu_ms,
        "last ten turns, p50 ms": late.total_ms(0.5),
        "last ten turns, CPU ms": late.cpu_ms,
        "long session, failed": f"{failed}/{good + failed}",
    }


async def growth(rig: Rig) -> Json:
    """Memory and latency over 500 new sessions."""
    await rig.batch(lambda _: rig.turn(), 20, 4)
    before = memory_mib(rig.process.pid)
    batch = await rig.batch(lambda _: rig.turn(), 500, 4, scale=30)
    return {
        "new sessions, RSS growth MiB": memory_mib(rig.process.pid) - before,
        "new sessions, first 20 p50 ms": 1000 * percentile([t.total for t in batch.good[:20]], 0.5),
        "new sessions, last 20 p50 ms": 1000 * percentile([t.total for t in batch.good[-20:]], 0.5),
        "new sessions, failed": batch.tally,
    }


async def v1(rig: Rig) -> Json:
    """The turns of `short`, through /v1/chat/completions."""
    via = rig.product.chat_v1
    if failure := await first_use(rig.turn(via=via)):
        raise StepError(failure)
    await rig.batch(five_per_session(rig, via=via), 5, scale=10)
    batch = await rig.batch(five_per_session(rig, via=via), 50)
    return {
        "/v1 first token p50, ms": batch.first_ms(0.5),
        "/v1 short turn p50, ms": batch.total_ms(0.5),
        "/v1 short turn, CPU ms": batch.cpu_ms,
        "/v1 short turn, failed": batch.tally,
    }


async def cli(rig: Rig) -> Json:
    """The command `agents list`, against the running daemon: the median of five calls."""
    product, command = rig.product, rig.product.list_agents()

    def children_cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def call() -> tuple[float, float]:
        cpu, began = children_cpu(), now()
        done = subprocess.run(
            command,
            env=product.env,
            cwd=product.home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=rig.timeout,
            check=False,
        )
        if done.returncode or "default" not in done.stdout:
            output = (done.stdout + done.stderr).strip()[-200:]
            raise StepError(f"the default agent is not listed (status {done.returncode}): {output}")
        return children_cpu() - cpu, now() - began

    await rig.settle()
    _, *calls = [call() for _ in range(6)]  # the first fills caches
    return {
        "CLI call, CPU ms": 1000 * statistics.median(cpu for cpu, _ in calls),
        "CLI call, wall ms": 1000 * statistics.median(wall for _, wall in calls),
    }


async def fill(rig: Rig, count: int, session: str = "", workers: int = 1) -> None:
    """Run all of ``count`` turns, however long they take, but none after a failure."""
    tickets, failures = itertools.count(), list[str]()

    async def work() -> None:
        while next(tickets) < count and not failures:
            if error := (await rig.turn(session)).error:
                failures.append(error)

    await asyncio.gather(*(work() for _ in range(workers)))
    if failures:
        raise StepError(failures[0])


async def wake(rig: Rig) -> Json:
    """The first turn after a restart, in a chat of 10,000 turns and in one of 200.

    Another chat warms the daemon first. The two take turns at going first, over six restarts.
    """
    chats = [(turns, fresh_id(), []) for turns in CHAT_TURNS]
    for turns, session, _ in chats:
        await fill(rig, turns, session)
    for _ in range(WAKE_ROUNDS):
        await rig.restart()
        await fill(rig, 10, fresh_id())
        for _, session, samples in chats:
            cpu = await rig.settle()
            turn = await rig.turn(session, keep=True)
            if turn.error:
                raise StepError(turn.error)
            cpu = await rig.settle() - cpu
            sent = size_of((await rig.stats(turn.id))["kept"][0])
            samples.append((1000 * turn.total, 1000 * cpu, sent))
        chats.reverse()
    return {
        f"waking {turns} turns, {unit}": statistics.median(sample[at] for sample in samples)
        for turns, _, samples in sorted(chats)
        for at, unit in enumerate(("p50 ms", "CPU ms", "prompt bytes"))
    }


async def sleeping(rig: Rig) -> Json:
    """The RSS that 10,000 one-turn chats add, as the daemon runs on and after a restart.

    A client cannot put a chat to sleep. So a tenth as many come first, to fill the daemon's
    places for live chats and its caches: chats that stay awake beyond those count against it.
    After a restart all are asleep for certain, but a leak would not show.
    """

    async def rss() -> float:
        await rig.settle()
        return memory_mib(rig.process.pid)

    await rig.restart()
    restarted = await rss()
    await fill(rig, math.ceil(SLEEPING_CHATS / 10), workers=4)
    running = await rss()
    await fill(rig, SLEEPING_CHATS, workers=4)
    added = await rss() - running
    await rig.restart()
    return {
        f"{SLEEPING_CHATS} sleeping chats, RSS added MiB": added,
        f"{SLEEPING_CHATS} sleeping chats, RSS added after a restart MiB": await rss() - restarted,
    }


# They share a daemon, in this order. Those that only some products take come last, so that every
# product reaches the common ones with the same past.
MEASURES: dict[str, Step] = {
    measure.__name__: measure
    for measure in (
        *(startup, idle, prompt, short, stream, tools, history, load, slow, growth),
        *(cli, v1, crowd, wake, sleeping, year, recall, notes, mcp, telegram),
    )
}
LONG = ("wake", "sleeping", "year", "recall", "notes")  # run only on request
TAKEN_BY = {"cli": ("paw", "qwenpaw")} | dict.fromkeys(
    ("v1", "crowd", "mcp", "telegram", *LONG), ("paw",)
)
