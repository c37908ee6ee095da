"""Runs a described tree through a list of steps, and checks the kernel's promises throughout."""

import math
from collections import Counter
from contextlib import suppress
from random import Random

import trio
from msgspec import Struct

from actors import Actor, AskError, Ended, NotDelivered, OutcomeUnknown, Reply, TooManyTasks
from actors.incarnation import NotReady
from supervisors import Child, GaveUp, Keyed, Supervisor, SwapFailed, supervised
from tests.kernel.helpers import Boom, balanced, state, tasks_below

KEYS = 3
SENDERS = 4


class Leaf(Struct, frozen=True):
    options: dict
    start_s: float
    flush_s: float


class Fixed(Struct, frozen=True):
    strategy: str
    children: list
    options: dict


class ByKey(Struct, frozen=True):
    each: object
    options: dict


class Step(Struct, frozen=True):
    verb: str
    route: tuple[int, ...]  # which child to take at each level
    action: str  # what the message has its handler do
    seconds: float
    patience_s: float
    sender: int
    then: float  # wait this long, or if it is negative, for that many checkpoints


class Job(Struct, frozen=True):
    reply: Reply[int] | None
    number: int
    sender: object
    step: Step


class Ping(Struct, frozen=True):
    reply: Reply[None]


class JumpingClock(trio.abc.Clock):
    """A mock clock that also notices when every task waits for ever, shielded or not."""

    now = stalls = 0

    def start_clock(self): ...

    def current_time(self):
        return self.now

    def deadline_to_sleep_time(self, deadline):
        if deadline == math.inf:
            self.stalls += 1
            assert self.stalls < 100, "the tree hangs"
        else:
            self.now = max(self.now, deadline)
        return 0


class Address:
    """What has been seen at one leaf. An assertion that fails here comes out as a crash."""

    def __init__(self, world, leaf, name):
        self.world, self.leaf = world, leaf
        self.child = Child(self.run, [], name=name, **leaf.options)
        self.serving = set()  # incarnations, except candidates that have had no mail
        self.tasks = Counter()
        self.busy = self.broken = False
        self.launches = self.handled = 0
        self.last = {}

    async def run(self, me: Actor[Job | Ping | Ended], on_trial):
        self.world.note(me.path, "start")
        if on_trial:
            on_trial.clear()  # later runs of this function are restarts
        else:
            assert not self.serving, "two incarnations"
            assert not +self.tasks, "a task outlived its incarnation"
            self.serving.add(me)
            self.launches += 1
        try:
            await trio.sleep(self.leaf.start_s)
            if self.broken:
                raise self.world.boom()
            async for message in me:
                match message:
                    case Ping(reply):
                        reply.send(None)
                    case Ended():
                        me.resume()
                    case Job():
                        assert not self.busy, "two readers"
                        self.serving.add(me)
                        self.busy = True
                        try:
                            with suppress(TooManyTasks):
                                if await self.handle(me, message) == "quit":
                                    return
                        finally:
                            self.busy = False
            await trio.sleep(self.leaf.flush_s)
        finally:
            self.serving.discard(me)
            self.world.note(me.path, "end")

    async def handle(self, me, job):
        world, step = self.world, job.step
        assert balanced(self.child.snapshot())
        if job.number not in world.postponed:
            assert job.number > self.last.get(job.sender, -1), "out of order"
            self.last[job.sender] = job.number
            if step.action == "postpone":
                world.postponed.add(job.number)
                me.postpone()
                me.spawn(self.work, me, step.seconds)
                return None
        assert job.number not in world.handled, "delivered twice"
        world.handled.add(job.number)
        self.handled += 1
        world.note(me.path, job.number)
        match step.action:
            case "crash":
                raise world.boom()
            case "quit":
                return "quit"
            case "ignore":
                return None
            case "nap":
                await trio.sleep(step.seconds)
            case "spawn":
                me.spawn(self.work, me, step.seconds)
            case "delegate" if job.reply:
                world.delegated.add(job.number)
                return me.delegate(job.reply, self.work, me, step.seconds, job.number)
            case "relay":
                with suppress(AskError):
                    await world.pick(step.route[::-1]).ref.ask(Ping, within=step.patience_s)
        if job.reply:
            job.reply.send(job.number)
        return None

    async def work(self, me, seconds, result=None):
        self.tasks[me] += 1
        try:
            await trio.sleep(seconds)
            return result
        finally:
            with me.cleanup():
                await trio.sleep(0.25)
            self.tasks[me] -= 1


class World:
    def __init__(self, tree):
        self.trace, self.booms, self.crashes = [], [], []
        self.addresses, self.keyed, self.nodes = {}, {}, []
        self.handled, self.postponed, self.delegated = set(), set(), set()
        self.undelivered, self.taken = set(), set()  # what the senders were told
        self.root = self.build(tree, "root")

    def note(self, *event):
        self.trace.append((trio.current_time(), *event))

    def boom(self):
        self.booms.append(Boom())
        return self.booms[-1]

    def report(self, path, error):
        self.note(path, repr(error))
        self.crashes.append(error)

    def build(self, spec, name):
        match spec:
            case Leaf():
                address = Address(self, spec, name)
                node = address.child
                self.addresses[node] = address
            case Fixed(strategy, children, options):
                below = [self.build(each, str(n)) for n, each in enumerate(children)]
                node = Supervisor(strategy, *below, name=name, **options)
            case ByKey(each, options):
                if not isinstance(each, Leaf):  # supervisors never give up their places
                    options = options | {"live_max": KEYS}
                node = Keyed(lambda key: self.build(each, str(key)), name=name, **options)
                self.keyed[node] = options["live_max"]
        self.nodes.append(node)
        return node

    def descend(self, route):
        """The nodes from the root to a leaf."""
        node = self.root
        for choice in route:
            yield node
            if node in self.addresses:
                return
            if node not in self.keyed:
                node = node.children()[choice % len(node.children())]
            elif node[choice % KEYS] in self.addresses:
                node = node[choice % KEYS]
            else:
                node = node.wake(choice % KEYS)
        raise AssertionError("the route is too short")

    def pick(self, route):
        return list(self.descend(route))[-1]

    def check(self):
        for node, address in self.addresses.items():
            snapshot = node.snapshot()
            assert balanced(snapshot)
            assert snapshot.queued <= snapshot.peak <= address.leaf.options["mailbox"] + 1
        for node, live_max in self.keyed.items():
            assert sum(state(c) in ("idle", "busy") for c in node.children()) <= live_max

    async def sender(self, inbox):
        """Make sends and asks one after another, so that their order is known."""
        async for number, step in inbox:
            ref, began = self.pick(step.route).ref, trio.current_time()
            outcome = "cancelled"
            with trio.move_on_after(step.seconds if step.verb.endswith("!") else math.inf):
                try:
                    if step.verb.startswith("ask"):
                        args = (number, step.sender, step)
                        assert await ref.ask(Job, *args, within=step.patience_s) == number
                        self.taken.add(number)
                    else:
                        await ref.send(Job(None, number, step.sender, step), within=step.patience_s)
                    outcome = "done"
                except NotDelivered:
                    outcome = "not delivered"
                except OutcomeUnknown:
                    outcome = "unknown"
                    self.taken.add(number)
            assert trio.current_time() <= began + step.patience_s
            self.note(number, outcome)
            if outcome != "done" and number not in self.handled:
                self.undelivered.add(number)
            if outcome == "not delivered" and number not in self.delegated:
                self.undelivered.add(number)

    async def swap(self, node, step):
        async def check(ref):
            await ref.ask(Ping, within=1)
            await trio.sleep(step.seconds)
            if step.action == "crash":
                raise Boom

        options = {"check": check, "within": step.patience_s + 1, "drain_s": step.patience_s}
        with trio.move_on_after(step.seconds + 0.5 if step.verb.endswith("!") else math.inf):
            try:
                await node.swap(self.addresses[node].run, [True], **options)
                self.note(node.path, "swapped")
            except SwapFailed as error:
                self.note(str(error))

    async def remove(self, keyed, step):
        with trio.move_on_after(step.seconds):
            await keyed.remove(step.sender % KEYS)

    def perform(self, number, step, nursery, senders):
        *above, leaf = line = list(self.descend(step.route))
        match step.verb:
            case "tell":
                try:
                    leaf.ref.send_nowait(Job(None, number, "driver", step))
                except NotDelivered:
                    self.undelivered.add(number)
            case "send" | "send!" | "ask" | "ask!":  # with "!", the caller may be cancelled
                senders[step.sender].send_nowait((number, step))
            case "swap" | "swap!":
                nursery.start_soon(self.swap, leaf, step)
            case "restart":
                line[-1 - step.sender % len(line)].restart()
            case "break":
                self.addresses[leaf].broken ^= True
            case "remove":
                for keyed in [node for node in above if node in self.keyed][-1:]:
                    nursery.start_soon(self.remove, keyed, step)

    async def recover(self, steps):
        """Left in peace, every address that has not stopped comes to answer."""
        for address in self.addresses.values():
            address.broken = False
        for _ in range(2):  # keyed supervisors that sleep need waking
            await trio.sleep(10_000)
            leaves = [self.pick(step.route) for step in steps]
        await trio.sleep(10_000)
        for leaf in dict.fromkeys(leaves):
            try:
                await leaf.ref.ask(Ping, within=1000)
            except NotDelivered:
                assert self.asleep_above(leaf) or leaf._mailbox.refusal == "has stopped"

    def asleep_above(self, leaf):
        above = [node for node in self.nodes if leaf.path.startswith(node.path + "/")]
        return any(state(node) == "asleep" for node in above)

    async def run(self, steps, seed, recover):
        channels = [trio.open_memory_channel(math.inf) for _ in range(SENDERS)]
        senders = [send for send, _ in channels]
        async with trio.open_nursery() as nursery:
            for _, inbox in channels:
                nursery.start_soon(self.sender, inbox)
            with suppress(GaveUp):
                async with supervised(self.root, random=Random(seed), report=self.report):
                    for number, step in enumerate(steps):
                        self.perform(number, step, nursery, senders)
                        self.check()
                        for _ in range(-int(step.then)):
                            await trio.lowlevel.checkpoint()
                        if step.then > 0:
                            await trio.sleep(step.then)
                    if recover:
                        await self.recover(steps)
            assert not any(a.serving or +a.tasks for a in self.addresses.values())
            assert len(list(tasks_below(trio.lowlevel.current_task()))) == len(nursery.child_tasks)
            for sender in senders:
                sender.close()
        self.check_the_end()
        self.note(state(self.root))
        return self.trace

    def check_the_end(self):
        for error in self.crashes:
            if not isinstance(error, Boom | GaveUp | NotReady):
                raise error
        assert Counter(e for e in self.crashes if isinstance(e, Boom)) == Counter(self.booms)
        assert not self.undelivered & self.handled
        assert self.taken <= self.handled
        self.check()
        for node, address in self.addresses.items():
            assert node.snapshot().queued == 0
            with suppress(NotDelivered):
                node.ref.send_nowait(Ping(None))
                raise AssertionError(f"{node.path} still takes mail")
            if node.policy == "temporary" and node._prepare is None:  # not a keyed child
                assert address.launches <= 1
