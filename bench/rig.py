"""A running product and the scripted model behind it.

Every reply is compared with the text the model sent: a wrong, short or late reply counts as a
failure and never enters a timing. CPU and memory cover the product's whole process tree.
"""

import asyncio
import itertools
import json
import math
import os
import secrets
import signal
import subprocess
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from bench.model import Json, reply_tokens
from bench.processes import cpu_seconds, process_tree
from bench.products import SUPERSEDED, Product
from bench.wire import TurnError, fetch

START_LIMIT_S = 180
REFUSALS_LIMIT_S = 30  # how long a product that says it is ready may go on failing turns
now = time.perf_counter


class StepError(Exception):
    """A measure or scenario cannot go on."""


def fresh_id() -> str:
    return "t" + secrets.token_hex(5)


@dataclass
class Turn:
    id: str = field(default_factory=fresh_id)
    text: str = ""
    first: float = math.nan  # seconds to the first text
    total: float = math.nan
    error: str | None = None


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else math.nan


@dataclass
class Batch:
    good: list[Turn]
    errors: list[str]
    wall: float  # seconds until the last good turn ended
    cpu: float

    def first_ms(self, share: float) -> float:
        return 1000 * percentile([turn.first for turn in self.good], share)

    def total_ms(self, share: float) -> float:
        return 1000 * percentile([turn.total for turn in self.good], share)

    @property
    def cpu_ms(self) -> float:
        """CPU per good turn; what failed turns burned is charged to the good ones."""
        return 1000 * self.cpu / len(self.good) if self.good else math.nan

    @property
    def tally(self) -> str:
        return f"{len(self.errors)}/{len(self.good) + len(self.errors)}"


class Rig:
    """Starts and stops one product, and runs verified turns against it."""

    process: subprocess.Popen[bytes]

    def __init__(self, product: Product, model_port: int, budget: float, timeout: float) -> None:
        self.product, self.model_port = product, model_port
        self.budget, self.timeout = budget, timeout
        self.errors: Counter[str] = Counter()
        self.first_boot = math.nan

    @property
    def running(self) -> bool:
        return hasattr(self, "process") and self.process.poll() is None

    def launch(self) -> None:
        with (self.product.home / "daemon.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.product.command(),
                env=self.product.env,
                cwd=self.product.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    async def start(self) -> float:
        """Start the product and return the seconds until its first correct reply."""
        product, began = self.product, now()
        self.launch()
        problem: str | None = "never became ready"
        deadline = began + START_LIMIT_S
        while now() < deadline and self.running:
            with suppress(OSError, EOFError):
                if await product.ready():
                    if not (problem := (await self.turn()).error):
                        return now() - began
                    deadline = min(deadline, now() + REFUSALS_LIMIT_S)
            await asyncio.sleep(0.01)
        if not self.running:
            log = (product.home / "daemon.log").read_text(errors="replace").strip()
            last_line = log.rpartition("\n")[2]
            problem = f"exited with status {self.process.returncode}: {last_line}"
        raise StepError(f"no reply from the product ({problem})")

    async def restart(self) -> float:
        await self.stop()
        return await self.start()

    async def stop(self) -> None:
        if not self.running:
            return
        tree = process_tree(self.process.pid)
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self.process.wait, 15)
        for pid in tree:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    async def stats(self, turn_id: str = "") -> Json:
        reply = await fetch(self.model_port, "GET", f"/stats?id={turn_id}")
        return dict(json.loads(reply[1]))

    async def turn(
        self,
        session: str = "",
        proofs: Sequence[str] = (),
        turn: Turn | None = None,
        via: Callable[[str, str], AsyncGenerator[str, None]] | None = None,
        **script: Any,
    ) -> Turn:
        """One verified turn, by default in a new session.

        Pass ``turn`` to watch it progress, and ``via`` to use another route than ``Product.chat``.
        """
        turn = turn or Turn()
        message = "hello @@" + json.dumps({"id": turn.id, **script}, separators=(",", ":"))
        expected = "".join(reply_tokens(turn.id, script.get("tokens", 20), proofs))
        began = now()
        try:
            stream = (via or self.product.chat)(session or fresh_id(), message)
            async with asyncio.timeout(self.timeout), aclosing(stream):
                async for delta in stream:
                    if math.isnan(turn.first) and delta.strip():
                        turn.first = now() - began
                    turn.text = "" if delta == SUPERSEDED else turn.text + delta
            if turn.text.strip() != expected:
                turn.error = f"wrong text: ...{turn.text[-80:]!r}"
        except (TurnError, OSError, EOFError, ValueError) as error:
            turn.error = f"{type(error).__name__}: {error}"[:300]
        turn.total = now() - began
        return turn

    async def settle(self, limit: float = 10) -> float:
        """Wait for background work to die down, and return the CPU used so far."""
        deadline, used = now() + limit, cpu_seconds(self.process.pid)
        while True:
            await asyncio.sleep(0.3)
            before, used = used, cpu_seconds(self.process.pid)
            if used - before < 0.015 or now() > deadline:
                return used

    async def batch(
        self, one: Callable[[int], Awaitable[Turn]], count: int, workers: int = 1, scale: float = 1
    ) -> Batch:
        """Run up to ``count`` turns; none starts once ``scale`` time budgets have passed."""
        turns: list[Turn] = []
        tickets, wall = itertools.count(), math.nan

        async def work(worker: int) -> None:
            nonlocal wall
            while next(tickets) < count and now() - began < self.budget * scale:
                turns.append(turn := await one(worker))
                if not turn.error:
                    wall = now() - began

        cpu, began = await self.settle(), now()
        await asyncio.gather(*map(work, range(workers)))
        errors = [turn.error for turn in turns if turn.error]
        self.errors.update(errors)
        return Batch([t for t in turns if not t.error], errors, wall, await self.settle() - cpu)

    def read_call(self, proof: str) -> Json:
        path = self.product.workspace / f"note-{proof}.txt"
        path.write_text(f"PROOF {proof}\n")
        name, argument = self.product.read_tool
        return {"name": name, "arguments": {argument: str(path)}}

    def shell_call(self, command: str) -> Json:
        name, argument = self.product.shell_tool
        return {"name": name, "arguments": {argument: command}}

    def echo_call(self, proof: str) -> Json:
        # Only a shell that ran the command turns the two spaces into one.
        return self.shell_call(f"echo PROOF  {proof}")


Step = Callable[[Rig], Awaitable[Json]]  # a measure or a fault scenario
