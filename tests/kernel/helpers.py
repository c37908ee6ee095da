"""An actor that does as it is told, and ways to run and watch it."""

from contextlib import asynccontextmanager
from pathlib import Path
from random import Random

import trio
from msgspec import Struct
from trio.testing import wait_all_tasks_blocked as settle

from actors import Actor, Ended, Reply
from actors.errors import unwrap
from supervisors import Child, supervised

REPOSITORY = Path(__file__).parents[2]


class Note(Struct, frozen=True):
    value: object


class Echo(Struct, frozen=True):
    reply: Reply[object]
    value: object


class Do(Struct, frozen=True):
    """Answer with `await work(me)`, which runs in the receive loop."""

    reply: Reply[object]
    work: object


class Hold(Struct, frozen=True):
    """Keep the reply in `log.held`."""

    reply: Reply[object]


class Delegate(Struct, frozen=True):
    reply: Reply[object]
    work: object


class Nap(Struct, frozen=True):
    seconds: float


class Crash(Struct, frozen=True): ...


class Quit(Struct, frozen=True): ...


class Boom(Exception): ...


Mail = Note | Echo | Do | Hold | Delegate | Nap | Crash | Quit | Ended


class Log(list):
    """What workers did, as "name event", in order."""

    def __init__(self):
        super().__init__()
        self.held, self.ended, self.starts = [], [], []
        self.broken = set()  # the names of those that crash as they start

    def take(self):
        events = list(self)
        self.clear()
        return events


async def worker(me: Actor[Mail], log, name="a", start_s=0, flush_s=0):
    log.append(f"{name} start")
    log.starts.append(trio.current_time())
    try:
        if start_s:
            await trio.sleep(start_s)
        if name in log.broken:
            raise Boom("broken")
        async for message in me:
            match message:
                case Note(value):
                    log.append(f"{name} {value}")
                case Echo(reply, value):
                    log.append(f"{name} {value}")
                    reply.send(value)
                case Do(reply, work):
                    reply.send(await work(me))
                case Hold(reply):
                    log.held.append(reply)
                case Delegate(reply, work):
                    me.delegate(reply, work)
                case Nap(seconds):
                    await trio.sleep(seconds)
                    log.append(f"{name} woke")
                case Crash():
                    raise Boom("told to")
                case Quit():
                    return
                case Ended(task):
                    log.ended.append(task)
        if flush_s:
            await trio.sleep(flush_s)
    finally:
        log.append(f"{name} end")


def child(log, name="a", *, slow_start=0, slow_flush=0, **options):
    return Child(worker, log, name, slow_start, slow_flush, name=name, **options)


def tasks_below(task):
    for nursery in task.child_nurseries:
        for below in nursery.child_tasks:
            yield below
            yield from tasks_below(below)


@asynccontextmanager
async def running(root, seed=0):
    """Run a tree. Gives the list of its crashes, and a nursery for the test's own tasks."""
    crashes = []
    tree = supervised(root, random=Random(seed), report=lambda *crash: crashes.append(crash))
    try:
        with trio.fail_after(1e7):  # on a mock clock, a wait for ever fails at once
            async with trio.open_nursery() as nursery, tree:
                yield crashes, nursery
    except ExceptionGroup as errors:
        raise unwrap(errors) from None


class Call:
    """A call made in the background. `outcome` is its value or its exception."""

    def __init__(self, nursery, function, *args, **options):
        self.outcome, self.at, self.scope = "pending", None, trio.CancelScope()
        nursery.start_soon(self._run, function, args, options)

    async def _run(self, function, args, options):
        with self.scope:
            try:
                self.outcome = await function(*args, **options)
            except Exception as error:
                self.outcome = error
        if self.scope.cancelled_caught:
            self.outcome = "cancelled"
        self.at = trio.current_time()


async def call(nursery, function, *args, **options):
    """Start a call, and let everything run until it is blocked."""
    started = Call(nursery, function, *args, **options)
    await settle()
    return started


async def tell(node, *messages):
    for message in messages:
        node.ref.send_nowait(message)
    await settle()


async def sleep(seconds):
    await trio.sleep(seconds)
    await settle()


async def spawn(node, work, *args):
    """Have a worker start a child task."""

    async def start(me):
        return me.spawn(work, *args)

    return await node.ref.ask(Do, start, within=1)


def state(node):
    return node.snapshot().state


def balanced(snapshot):
    return snapshot.accepted == snapshot.dequeued + snapshot.queued + snapshot.dead_letters
