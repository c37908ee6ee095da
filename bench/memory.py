"""Memory and long chats. The search measures need conversations with questions and their evidence.

Name a JSON file in PAW_BENCH_LOCOMO: a list of `{days: [{date, turns: [{id, speaker, text}]}],
questions: [{question, evidence: [id]}]}`, as made from LoCoMo (Maharana et al., 2024).
"""

import asyncio
import itertools
import json
import os
import shutil
import statistics
from datetime import date, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

from bench.model import Json, size_of
from bench.processes import memory_mib
from bench.rig import Rig, StepError, Turn, fresh_id, now, percentile
from bench.wire import request

HITS, CHARS = 10, 3000
PASSAGES = 100_000
SMALL_WINDOW, TURNS = 8000, (200, 10_000)


def conversations() -> list[Json]:
    if not (path := os.environ.get("PAW_BENCH_LOCOMO")):
        raise StepError("PAW_BENCH_LOCOMO names no file")
    return json.loads(Path(path).read_text())


def line_of(turn: Json) -> str:
    return " ".join(f"{turn['speaker']}: {turn['text']}".split())


def write_notes(rig: Rig, days: list[tuple[date, list[Json]]]) -> None:
    shutil.rmtree(folder := rig.product.workspace / "memory", ignore_errors=True)
    folder.mkdir()
    for day, turns in days:
        with (folder / f"{day}.md").open("a") as note:
            note.writelines(f"{line_of(turn)}\n" for turn in turns)


def configure(rig: Rig, text: str) -> None:
    (rig.product.workspace.parent / "agent.yaml").write_text(f"version: 1\n{text}")


async def search(rig: Rig, question: str) -> list[Json]:
    path = f"/api/memory/search?{urlencode({'q': question, 'k': HITS})}"
    async with request(rig.product.port, "GET", path, None, rig.product.headers) as response:
        body = await response.read()
    if response.status != 200:
        raise StepError(body.decode())
    return json.loads(body)


async def recall(rig: Rig) -> Json:
    """The share of evidence turns in the top hits. PAW_BENCH_EMBEDDING adds a model's folder."""
    figures, folder = {}, os.environ.get("PAW_BENCH_EMBEDDING")
    for name in ["keywords", *["embeddings"] * bool(folder)]:
        configure(rig, f"memory: {{embedding_model: 'local:{folder}'}}" * (name == "embeddings"))
        shares = []
        for talk in conversations():
            days = [
                (
                    datetime.strptime(d["date"].split(" on ")[1] + "Z", "%d %B, %Y%z").date(),
                    d["turns"],
                )
                for d in talk["days"]
            ]
            write_notes(rig, days)
            lines = {turn["id"]: line_of(turn) for _, turns in days for turn in turns}
            for asked in talk["questions"]:
                text = "\n".join(hit["text"] for hit in await search(rig, asked["question"]))[
                    :CHARS
                ]
                shares.append([lines[turn] in text for turn in asked["evidence"] if turn in lines])
        figures[f"evidence found with {name}"] = statistics.mean(
            map(statistics.mean, filter(None, shares))
        )
        figures[f"evidence found with {name}, pooled"] = statistics.mean(itertools.chain(*shares))
    configure(rig, "")
    write_notes(rig, [])
    return figures


async def notes(rig: Rig) -> Json:
    """Indexing and searching 100,000 passages, and what they add to a turn and to a stream."""
    talks, figures = conversations(), dict[str, float]()
    questions = [asked["question"] for talk in talks for asked in talk["questions"]]
    figures["short turn with no notes, CPU ms"] = (await rig.batch(lambda _: rig.turn(), 50)).cpu_ms
    figures["longest pause of a stream, ms"] = await longest_pause(rig)
    for wanted in (PASSAGES // 10, PASSAGES):
        days, count = [], 0
        for number, day in enumerate(itertools.cycle(d for talk in talks for d in talk["days"])):
            days.append((date(2010, 1, 1) + timedelta(number), day["turns"]))
            if (count := count + len(day["turns"])) >= wanted:
                break
        write_notes(rig, days)
        began, indexing = now(), asyncio.create_task(search(rig, "hello"))
        pause = await longest_pause(rig)
        await indexing
        took, cpu = now() - began, await rig.settle()
        for question in questions:
            await search(rig, question)
        figures[f"search in {wanted}, CPU ms"] = 1000 * (await rig.settle() - cpu) / len(questions)
        figures[f"RSS with {wanted}, MiB"] = memory_mib(rig.process.pid)
    figures |= {
        f"indexing {PASSAGES}, s": took,
        "longest pause of a stream while indexing, ms": pause,
    }
    figures[f"short turn with {PASSAGES}, CPU ms"] = (
        await rig.batch(lambda _: rig.turn(), 50)
    ).cpu_ms
    write_notes(rig, [])
    await search(rig, "hello")
    return figures


async def longest_pause(rig: Rig) -> float:
    """Between two pieces of a three-second answer."""
    times: list[float] = []

    async def timed(session: str, text: str):
        async for delta in rig.product.chat(session, text):
            times.append(now())
            yield delta

    if (await rig.turn(turn=Turn(), via=timed, tokens=500, delay_ms=5)).error:
        raise StepError("the stream failed")
    return 1000 * percentile([b - a for a, b in itertools.pairwise(times)], 1)


async def year(rig: Rig) -> Json:
    """A chat in a window of 8,000 tokens: a turn and a waking, at turn 200 and at turn 10,000."""
    configure(rig, f"context_tokens: {SMALL_WINDOW}")
    figures, session, done, largest = {}, fresh_id(), 0, 0
    for turns in TURNS:
        for _ in range(turns - 100 - done):
            if error := (await rig.turn(session)).error:
                raise StepError(error)
        batch, wakes, done = await rig.batch(lambda _: rig.turn(session), 100), [], turns
        for _ in range(12):
            await rig.restart()
            for _ in range(10):
                await rig.turn()
            cpu, turn = await rig.settle(), await rig.turn(session, keep=True)
            wakes.append(1000 * (await rig.settle() - cpu))
            largest = max(largest, size_of((await rig.stats(turn.id))["kept"][0]))
            for _ in range(4):  # so that the wakings find the window at every stage of filling
                await rig.turn(session)
        figures[f"turn {turns} in a small window, CPU ms"] = batch.cpu_ms
        figures[f"waking at turn {turns} in a small window, CPU ms"] = statistics.median(wakes)
    configure(rig, "")
    return figures | {"largest request in a small window, bytes": largest}
