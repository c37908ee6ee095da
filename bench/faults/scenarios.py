"""What a daemon does when things go wrong. The first line of each docstring is its help text.

Scenarios report what they saw and pass no verdict. What a session "remembers" is read from the
prompt the model receives on the following turn. A scenario is skipped for a product whose
``Controls`` lack one of its steps.
"""

import asyncio
import json
import os
import signal
import sqlite3
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Any

from bench.faults import mcp_server
from bench.faults.controls import controls
from bench.model import Json, reply_tokens, text_of
from bench.processes import alive, name_of, process_tree
from bench.rig import Rig, Step, StepError, Turn, fresh_id, now


async def until(condition: Callable[[], object], turn: asyncio.Future[Turn]) -> None:
    """Wait for a running turn to bring a condition about."""
    async with asyncio.timeout(30):
        while not condition():
            if turn.done():
                raise StepError(f"the turn ended before the fault was due: {turn.result().error}")
            await asyncio.sleep(0.02)


def outcome(turn: Turn) -> Json:
    return {"error": turn.error, "words": len(turn.text.split()), "s": round(turn.total, 1)}


async def used_session(rig: Rig) -> tuple[str, Turn]:
    session = fresh_id()
    return session, await rig.turn(session)


async def streaming(rig: Rig, session: str, tokens: int) -> tuple[Turn, asyncio.Task[Turn]]:
    """Start a slow turn, and return once twenty words of it have arrived."""
    turn = Turn()
    task = asyncio.create_task(rig.turn(session, turn=turn, tokens=tokens, delay_ms=50))
    await until(lambda: len(turn.text.split()) >= 20, task)
    return turn, task


async def remembered(rig: Rig, session: str, **turns: Turn) -> Json:
    """Send one more turn, and see what its prompt holds of the given ones."""
    probe = await rig.turn(session, keep=True)
    if probe.error:
        return {"next turn": probe.error}
    messages = (await rig.stats(probe.id))["kept"][0]["messages"]

    def texts(role: str, needle: str) -> list[str]:
        return [text_of(m) for m in messages if m["role"] == role and needle in text_of(m)]

    report: Json = {"tool results": [text[:90] for text in texts("tool", "")]}
    for label, turn in turns.items():
        words = sum(len(text.split()) for text in texts("assistant", turn.id))
        report[label] = {"asked": len(texts("user", turn.id)), "reply words": words}
    return report


def disk(rig: Rig, turn: Turn) -> Json:
    """Which files mention a turn, and which JSON or SQLite files are damaged."""
    holding, damaged = [], []
    for path in rig.product.home.rglob("*"):
        if not path.is_file() or path.suffix == ".log":
            continue
        data = path.read_bytes()
        if turn.id.encode() in data:
            holding.append(path.name)
        try:
            if path.suffix == ".json":
                json.loads(data)
            elif data.startswith(b"SQLite format 3"):
                with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
                    if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                        damaged.append(path.name)
        except (ValueError, sqlite3.Error):
            damaged.append(path.name)
    return {"files holding the message": holding, "damaged files": damaged}


async def crash(rig: Rig) -> list[str]:
    """SIGKILL the daemon alone. Return the names of its orphans, after ending them."""
    _, *children = process_tree(rig.process.pid)
    rig.process.kill()
    rig.process.wait()
    await asyncio.sleep(2)
    orphans = {pid: name_of(pid) for pid in children if alive(pid)}
    for pid in orphans:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return list(orphans.values())


async def after_restart(rig: Rig, session: str, earlier: Turn, turn: Turn) -> Json:
    calls = (await rig.stats(turn.id))["attempts"]
    await rig.start()
    await asyncio.sleep(3)
    return {
        "client saw": outcome(turn),
        **disk(rig, turn),
        "resumed by itself": (await rig.stats(turn.id))["attempts"] > calls,
        "remembered": await remembered(rig, session, earlier=earlier, interrupted=turn),
    }


async def kill_stream(rig: Rig) -> Json:
    """SIGKILL during a twenty-second reply."""
    session, earlier = await used_session(rig)
    _, task = await streaming(rig, session, 400)
    await crash(rig)
    return await after_restart(rig, session, earlier, await task)


async def stop_stream(rig: Rig) -> Json:
    """An orderly SIGTERM during a twenty-second reply."""
    session, earlier = await used_session(rig)
    _, task = await streaming(rig, session, 400)
    began = now()
    await rig.stop()
    return {"stopped in s": now() - began} | await after_restart(rig, session, earlier, await task)


async def kill_tool(rig: Rig) -> Json:
    """SIGKILL during a turn's second command; the first has completed."""
    session, earlier = await used_session(rig)
    calls = [rig.echo_call("1"), rig.shell_call("sleep 45")]
    task = asyncio.create_task(rig.turn(session, calls=calls))
    await until(lambda: "sleep" in map(name_of, process_tree(rig.process.pid)), task)
    await asyncio.sleep(1)
    return {"orphans": await crash(rig)} | await after_restart(rig, session, earlier, await task)


async def disconnect(rig: Rig) -> Json:
    """Drop the connection during a reply; the second time, rejoin it."""
    report: Json = {}
    for rejoin in (False, True):
        session = fresh_id()
        turn, task = await streaming(rig, session, 100)
        task.cancel()
        await asyncio.sleep(1)
        if rejoin:
            text = await asyncio.wait_for(controls(rig).reattach(session), 20)
            whole = text == "".join(reply_tokens(turn.id, 100))
            report["rejoined"] = {"words": len(text.split()), "whole reply": whole}
        else:
            await asyncio.sleep(5)
            report["left alone"] = await remembered(rig, session, turn=turn)
    return report


async def same_session(rig: Rig) -> Json:
    """Two messages at once in one session."""
    session, _ = await used_session(rig)
    a, b = await asyncio.gather(*(rig.turn(session, tokens=40, delay_ms=50) for _ in range(2)))
    await asyncio.sleep(3)
    return {
        "a": outcome(a),
        "b": outcome(b),
        "remembered": await remembered(rig, session, a=a, b=b),
    }


async def reload(rig: Rig) -> Json:
    """Change a setting during a turn; the second time, also send another message."""
    report: Json = {}
    for label in ("alone", "with a second message"):
        session, _ = await used_session(rig)
        turn, task = await streaming(rig, session, 200)
        await controls(rig).reload()
        turns = {"running": turn}
        if label != "alone":
            await asyncio.sleep(4)
            turns["second"] = await rig.turn(session)
        await task
        await asyncio.sleep(2)
        report[label] = {name: outcome(turn) for name, turn in turns.items()}
        report[label]["remembered"] = await remembered(rig, session, **turns)
    return report


async def approval(rig: Rig) -> Json:
    """A pending approval: left alone, across SIGTERM and across SIGKILL."""
    control, report = controls(rig), dict[str, Any]()
    session, earlier = await used_session(rig)
    await control.require_approval(True)
    try:
        for label in ("no restart", "SIGTERM", "SIGKILL"):
            proof = str(1000 + len(report))
            turn, calls = Turn(), [rig.echo_call(proof)]
            task = asyncio.create_task(rig.turn(session, [proof], turn, calls=calls))
            await asyncio.sleep(3)
            if len(waiting := await control.approvals()) != 1:
                raise StepError(f"{len(waiting)} approvals are pending instead of one")
            (pending,) = waiting
            if label != "no restart":
                await (rig.stop() if label == "SIGTERM" else crash(rig))
                await rig.start()
            seen: Json = {"still pending": len(await control.approvals())}
            seen["approving gives"] = await control.approve(pending)
            seen["client saw"] = outcome(await task)
            await asyncio.sleep(3)
            seen["remembered"] = await remembered(rig, session, earlier=earlier, approved=turn)
            report[label] = seen
    finally:
        await control.require_approval(False)
    return report


async def mcp(rig: Rig) -> Json:
    """SIGKILL a stdio MCP server during a five-second call."""
    journal = rig.product.home / "mcp.log"
    await controls(rig).add_mcp([sys.executable, "-B", mcp_server.__file__, str(journal)])

    def pids(event: str) -> list[int]:
        return [int(x.split()[0]) for x in journal.read_text().splitlines() if x.endswith(event)]

    def call(session: str, proof: str, seconds: float) -> Awaitable[Turn]:
        calls = controls(rig).mcp_calls({"seconds": seconds, "proof": proof})
        return rig.turn(session, ["none"] * (len(calls) - 1) + [proof], calls=calls)

    session, healthy = fresh_id(), await call("", "1", 0)
    task = asyncio.ensure_future(call(session, "2", 5))
    await until(lambda: pids("call-2"), task)
    os.kill(pids("call-2")[0], signal.SIGKILL)
    killed, victim, failures = now(), await task, 0
    ended = now() - killed
    while (retry := await call("", "3", 0)).error and failures < 30 and now() - killed < 90:
        failures += 1
        await asyncio.sleep(1)
    return {
        "before": outcome(healthy),
        "interrupted turn": outcome(victim),
        "turn ended after s": ended,
        "times the call was run": len(pids("call-2")),
        "working again after s": None if retry.error else now() - killed,
        "failed calls meanwhile": failures,
        "servers alive": sum(map(alive, pids("start"))),
        "model was told": (await remembered(rig, session)).get("tool results"),
    }


async def model(rig: Rig) -> Json:
    """Model-side faults. A client error of "wrong text" means the product reported success."""
    tool, argument = rig.product.read_tool
    broken = f'{{"{argument}": "{rig.read_call("7")["arguments"][argument]}'
    cases: dict[str, Json] = {
        **{f"{f} once": {"fault": f, "fault_times": 1} for f in ("garbage", "cut", "eof")},
        **{f"{f} twice": {"fault": f, "fault_times": 2} for f in ("500", "429")},
        **{f"{f} always": {"fault": f} for f in ("500", "429")},
        "unclosed tool JSON": {"calls": [{"name": tool, "arguments": broken}], "proofs": ["none"]},
        "tool non-JSON": {"calls": [{"name": tool, "arguments": "<<x>>"}], "proofs": ["none"]},
        "unknown tool": {"calls": [{"name": "no_such", "arguments": {}}], "proofs": ["none"]},
    }
    report: Json = {}
    for label, script in cases.items():
        session = fresh_id()
        turn = await rig.turn(session, **script)
        await asyncio.sleep(1)
        report[label] = outcome(turn) | {"model calls": (await rig.stats(turn.id))["attempts"]}
        report[label]["remembered"] = await remembered(rig, session, turn=turn)
    return report


async def posture(rig: Rig) -> Json:
    """The statuses that requests with no credentials get."""
    return await controls(rig).posture()


SCENARIOS: dict[str, Step] = {
    scenario.__name__: scenario
    for scenario in (
        *(kill_stream, stop_stream, kill_tool, disconnect, same_session),
        *(reload, approval, mcp, model, posture),
    )
}
