"""The actor of one command: it runs it in a fresh sandbox, within its time and its output."""

import codecs
import itertools
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager

import trio
from msgspec import Struct

from actors import Actor, Ended, Ref, Reply
from paw.errors import Forbidden
from paw.sandbox import proxy
from paw.sandbox.launcher import Confinement, GetConfinement, Launch, LauncherMail
from paw.sandbox.piped import Program, piped
from paw.sandbox.process import Process
from paw.sandbox.warden.plan import Plan
from paw.text import TRUNCATED
from supervisors import Child, Keyed

HEAD_CHARS, TAIL_CHARS = 3_000_000, 1_000_000
OUTPUT_BYTES_MAX = 64 * 2**20
LINE_CHARS_MAX = 100_000
LIVE_CHARS_MAX = 500_000
LIVE_EVERY_S = 0.1
AT_ONCE_MAX = 32

Pause = Callable[[], AbstractContextManager[object]]  # stops the command's clock meanwhile


class Order(Struct, frozen=True):
    plan: Plan
    timeout_s: float
    reach: Callable[[str, int, Pause], Awaitable[Sequence[str]]]
    mask: Callable[[str], str]
    show: Callable[[str], Awaitable[None]] | None  # gets the output while the command runs


class Finished(Struct, frozen=True):
    status: int
    output: str
    why: str  # if it was ended, and did not end by itself
    refusals: tuple[str, ...]  # of connections


class Execute(Struct, frozen=True):
    reply: Reply[Finished]
    order: Order


class Sandboxes:
    """One agent's running commands."""

    def __init__(self, launcher: Ref[LauncherMail]) -> None:
        self._launcher, self._numbers = launcher, itertools.count(1)
        self.supervisor: Keyed[int, Child[Execute | Ended]] = Keyed(
            lambda _: Child(invocation, launcher, mailbox=1, restart="temporary"),
            name="sandboxes",
            live_max=AT_ONCE_MAX,
            idle_s=0,
        )

    async def confinement(self) -> Confinement:
        return await self._launcher.ask(GetConfinement, within=60)

    async def run(self, order: Order) -> Finished:
        """Cancelling this ends the command. It keeps its own time, which a question pauses."""
        ref = self.supervisor[next(self._numbers)].ref
        return await ref.ask(Execute, order, within=math.inf)

    def piped(
        self, plan: Plan, reach: proxy.Reach | None = None
    ) -> AbstractAsyncContextManager[Program]:
        """It belongs to the task that enters this, and takes none of the commands' places."""
        return piped(self._launcher, plan, reach)


async def invocation(me: Actor[Execute | Ended], launcher: Ref[LauncherMail]) -> None:
    async def run(order: Order) -> Finished:
        return await Run(order, await launcher.ask(Launch, False, within=60)).finish()

    async for message in me:
        if isinstance(message, Execute):
            me.delegate(message.reply, run, message.order)


class Run:
    def __init__(self, order: Order, process: Process) -> None:
        self._order, self._process = order, process
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = ""  # unfinished; a secret can be masked only when all of it is there
        self._head = self._tail = self._unshown = self._why = ""
        self._bytes = self._chars = self._questions = 0
        self._refusals: dict[str, None] = {}
        self._left_s, self._last_tick = order.timeout_s, trio.current_time()

    async def finish(self) -> Finished:
        async with self._process.running(self._order.plan), trio.open_nursery() as nursery:
            nursery.start_soon(self._tick)
            async with trio.open_nursery() as reading:
                reading.start_soon(self._process.read, self._take)
                ended = await self._process.wait(proxy.Door(nursery, self._reach).admit)
                # Where there is no sandbox, a child may have got away with the pipe.
                reading.cancel_scope.deadline = trio.current_time() + 1
            nursery.cancel_scope.cancel()
        self._keep(self._line + self._decoder.decode(b"", final=True))
        missing = self._chars - len(self._head) - len(self._tail)
        gap = f"\n{TRUNCATED} {missing:,} characters are left out here.\n" if missing else ""
        why = self._why or ended.why
        return Finished(ended.status, self._head + gap + self._tail, why, tuple(self._refusals))

    async def _take(self, block: bytes) -> None:
        self._bytes += len(block)
        text = self._line + self._decoder.decode(block)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if len(text) - end > 2 * LINE_CHARS_MAX:
            text = self._order.mask(text)
            end = len(text) - LINE_CHARS_MAX
        self._line = text[end:]
        self._keep(text[:end])
        if self._bytes > OUTPUT_BYTES_MAX:
            self._end(f"Ended for printing more than {OUTPUT_BYTES_MAX >> 20} MiB.")

    def _keep(self, text: str) -> None:
        text = self._order.mask(text)
        self._unshown += text[: max(0, LIVE_CHARS_MAX - self._chars)]
        self._chars += len(text)
        room = HEAD_CHARS - len(self._head)
        self._head, self._tail = self._head + text[:room], self._tail + text[room:]
        if len(self._tail) > 2 * TAIL_CHARS:
            self._tail = self._tail[-TAIL_CHARS:]

    async def _tick(self) -> None:
        while True:
            await trio.sleep(LIVE_EVERY_S)
            now = trio.current_time()
            self._left_s -= 0 if self._questions else now - self._last_tick
            self._last_tick = now
            if self._left_s <= 0:
                self._end(f"Ended after its timeout of {self._order.timeout_s:g} s.")
            if self._unshown and self._order.show is not None:
                text, self._unshown = self._unshown, ""
                await self._order.show(text)

    def _end(self, why: str) -> None:
        self._why = self._why or why
        self._process.stop()

    async def _reach(self, host: str, port: int) -> Sequence[str]:
        try:
            return await self._order.reach(host, port, self._pause)
        except Forbidden as refusal:
            if len(self._refusals) < 5:
                self._refusals[f"Blocked a connection to {host}:{port}. {refusal}"] = None
            raise

    @contextmanager
    def _pause(self) -> Iterator[None]:
        self._questions += 1
        try:
            yield
        finally:
            self._questions -= 1
