"""A Hypothesis state machine over the real tree. Each feature adds its rules and its checks."""

import itertools
import os
import queue
import re
import shutil
import sqlite3
import tempfile
import threading
from collections import Counter, defaultdict
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import trio
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from actors import AskError
from paw.drivers.port import Down
from paw.errors import Conflict, Invalid
from paw.journal.records import Asked, Closed, Decided, Replied, Returned, Said
from paw.registry.turn import Decision
from tests.channels.machine import CHANNEL, Channels
from tests.schedule.machine import Schedules
from tests.support.chat_app import ChatApp
from tests.support.features import change, drivers_in_memory, look, slow_tools
from tests.support.inside import Inside, Told, on_mock_clock
from tests.support.model import script

DAY_S = 86_400
CHANGE = re.compile(r"change-\d+(-after)?$")
SESSIONS = st.sampled_from(["a", "b"])
ASKING = ["ask", "ask_twice", "batch"]
KINDS = [
    "change",
    "look",
    "both",
    "retry",
    "fail",
    "bad",
    "forbidden",
    "quota",
    "cut_off",
    "remember",
    "flood",
    "loop",
    "driver",
    "driver",
    *ASKING,
]
STEPS = st.lists(st.sampled_from(KINDS), max_size=3)
# Names under q/ ask, until "always" is said of their folder. Those under no/ are denied.
RULES = "rules:\n  q: {action: ask, read: q}\n  never: {action: deny, read: 'no'}\n"
RULES += "  d: {action: allow, tool: d__change, channel: console}\n"
DRIVER = "drivers: {d: {protocol: memory, url: 'http://d.invalid', idle_s: %d}}"
CONFIGS = [
    *("name: A", "model: openai:b", "max_iterations: 2", "name: ["),
    *("context_tokens: 6000", "context_tokens: 6000\ncontext_strategy: summary"),
    *(DRIVER % 1, DRIVER % 600),
    *("fallback_models: openai:c", "budget: {turn_tokens: 4k}"),
    "loop: {gates: [{type: qualitative_rubric}, {type: timeout, params: {max_seconds: 5}}]}",
]
EDITS = [RULES, RULES + "  more: {action: deny, read: q/d}\n", "rules: ["]


class World:
    """Runs the daemon in a thread, whose clock stands still between the machine's steps."""

    def __init__(self):
        self.root, self.runs = Path(tempfile.mkdtemp()), []
        self.connections, self.app, self.kills = [], ChatApp(), 0
        features = slow_tools(self.runs), drivers_in_memory(self.runs, self.connections)
        self.inside = Inside(self.root / "0", *features, self.app.feature)
        self.inside.configure(DRIVER % 600 + CHANNEL)
        self.inside.home.agent("default").policy.write_text(RULES)
        self._jobs, self._results = queue.Queue(), queue.Queue()
        self._thread = threading.Thread(target=self._main, daemon=True)
        self._thread.start()

    def do(self, job):
        self._jobs.put(job)
        if isinstance(result := self._results.get(timeout=120), BaseException):
            raise result
        return result

    def close(self):
        self._jobs.put(None)
        self._thread.join()
        shutil.rmtree(self.root)

    def _main(self):
        try:
            with mock.patch("paw.channels.switchboard.REVIEW_S", 3600):  # or a day takes long
                on_mock_clock(self._serve)
        except BaseException as error:
            self._results.put(error)

    async def _serve(self):
        while True:
            async with self.inside.running():
                while (job := self._jobs.get()) not in (None, "kill", "terminate"):
                    try:
                        self._results.put(await job())
                    except Exception as error:
                        self._results.put(error)
                if job == "kill":  # what is on disk at this instant is all that survives
                    shutil.copytree(self.inside.home.root, self.root / "copy")
                    runs, sent = list(self.runs), dict(self.app.sent)
            if job is None:
                return
            if job == "kill":
                shutil.rmtree(self.inside.home.root)  # questions and rules name real paths
                (self.root / "copy").rename(self.inside.home.root)
                self.runs[:], self.app.sent, self.kills = runs, sent, self.kills + 1
            self._results.put(None)


class Daemon(Schedules, Channels, RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.numbers = World(), itertools.count()
        self.inside = self.world.inside
        self.accepted = defaultdict(list)  # (key, sender, text) by session
        self.readers = []  # (session, frames) of streams that were left midway
        self.approved, self.denied = set(), set()  # names under q/
        self.taught = False  # whether a rule may have been learned

    def step(self, kind):
        name = f"change-{next(self.numbers)}"
        steps = [change(name, 1), change(f"q/d/{name}", 1), change(f"{name}-after")]
        actions = [{"tool_name": tool, "arguments": arguments} for tool, arguments in steps]
        return {
            "ask": {"calls": [change(f"q/d/{name}", 1), change(name)]},
            "ask_twice": {"calls": [look(f"q/d/{name}-1"), look(f"q/e/{name}-2", 1)]},
            "batch": {"calls": [("run_tool_batch", {"actions": actions})]},
            "forbidden": {"calls": [change(f"no/{name}")]},
            "change": {"calls": [change(name, 2)]},
            "look": {"calls": [look("x", 1), look("y", 2)], "text": "let me look", "delay": 0.3},
            "both": {"calls": [look("x"), change(name, 1), look("y", 1)]},
            "retry": {"text": "a b c d", "calls": [look("x")], "fault": "cut", "times": 1},
            "fail": {"fault": 401},
            "quota": {"calls": [change(name)], "fault": 402, "times": 1},
            "cut_off": {"calls": [change(name), ("change", '{"na')], "finish": "length"},
            "remember": {"calls": [("remember", {"text": name})]},
            "flood": {"calls": [look("x" * 3000)]},
            "driver": {"calls": [("d__change", {"name": name})]},
            "loop": {"calls": [look("x")]},
            "bad": {"calls": [("nothing", "{"), ("read_file", {"file_path": "../agent.yaml"})]},
        }[kind]

    def submit(self, session, text, sender="owner"):
        key = f"m{next(self.numbers)}"
        self.deliver(session, key, sender, text)
        self.accepted[session].append((key, sender, text))

    def deliver(self, session, key, sender, text):
        """As a client does: if a restart leaves the outcome open, again under the same key."""
        send = partial(self.inside.send, text, session, key=key, sender=sender)
        try:
            self.world.do(send)
        except AskError:
            self.wait(60)
            self.world.do(send)

    @rule(session=SESSIONS, steps=STEPS, sender=st.sampled_from(["owner", "owner", "guest"]))
    def say(self, session, steps, sender):
        last = {"reasoning": "well now", "text": "one two three four", "delay": 0.4}
        self.submit(session, script(*map(self.step, steps), last), sender)

    @rule(session=SESSIONS, kind=st.sampled_from(ASKING))
    def say_what_asks(self, session, kind):
        """If a question waits in that chat, this withdraws it."""
        self.submit(session, script(self.step(kind), "one two"))
        self.wait(1.5)

    @rule(session=SESSIONS, steps=STEPS, status=st.sampled_from(["complete", "blocked"]))
    def set_a_goal(self, session, steps, status):
        ending = {"calls": [("update_goal", {"status": status})]}
        self.submit(
            session, script(*map(self.step, steps), "so far", ending, "one two", say="/goal do")
        )

    @rule(pick=st.integers(0, 3), answer=st.sampled_from(["once", "denied", "chat", "always"]))
    def answer(self, pick, answer):
        async def decide():
            if not (found := await self.inside.paw.approvals()):
                return
            question = found[pick % len(found)]
            with suppress(Conflict, Invalid):
                await self.inside.paw.decide(Decision(question.request_id, answer))
                name = question.exact_target.partition("/files/")[2]
                (self.denied if answer == "denied" else self.approved).add(name)
                self.taught |= answer in ("chat", "always")

        self.world.do(decide)

    @rule(text=st.sampled_from(EDITS))
    def edit_the_policy(self, text):
        if text.endswith("["):  # nothing starts on a broken file, so let restarts finish first
            self.wait(60)
        policy = self.inside.home.agent("default").policy
        self.world.do(lambda: self.inside.paw.settings(None))
        policy.write_text(text)
        self.world.do(lambda: self.inside.paw.settings(None))
        if text.endswith("["):
            policy.write_text(RULES)

    @rule(
        session=SESSIONS,
        name=st.sampled_from(
            [
                "stop",
                "clear",
                "status",
                "restart",
                "code",
                "mode off",
                "compact",
                "dream",
                "proactive 1",
            ]
        ),
    )
    def command(self, session, name):
        self.submit(session, f"/{name}")

    @precondition(lambda self: any(self.accepted.values()))
    @rule(data=st.data())
    def say_again(self, data):
        every = [(s, *message) for s, messages in self.accepted.items() for message in messages]
        self.deliver(*data.draw(st.sampled_from(every)))

    @rule(session=SESSIONS)
    def read_a_little(self, session):
        async def read():
            told = Told()
            with trio.move_on_after(0.5):
                await told.finish(await self.inside.rejoin(session))
            return told

        if (told := self.world.do(read)).position:
            self.readers.append((session, told))

    @rule(seconds=st.sampled_from([0.1, 0.5, 1.1, 3, 700, DAY_S]))
    def wait(self, seconds):
        self.world.do(lambda: trio.sleep(seconds))

    @rule(count=st.integers(1, 60))
    def run_briefly(self, count):
        async def spin():
            for _ in range(count):
                await trio.lowlevel.checkpoint()

        self.world.do(spin)

    @rule(text=st.sampled_from(CONFIGS))
    def reload(self, text):
        if text.endswith("["):  # nothing starts on a broken file, so let restarts finish first
            self.wait(60)
        self.world.do(lambda: self.inside.paw.settings(None))
        self.inside.configure(text + CHANNEL)
        self.world.do(lambda: self.inside.paw.settings(None))
        if text.endswith("["):  # a daemon refuses to start on it, so mend it again
            self.inside.configure("name: Mended" + CHANNEL)

    @rule()
    def drop_the_drivers(self):
        async def drop():
            while self.world.connections:
                self.world.connections.pop().set()

        self.world.do(drop)

    @rule(how=st.sampled_from(["kill", "terminate"]))
    def end_the_daemon(self, how):
        self.world.do(how)

    @rule(pick=st.integers(0, 20))
    def restart_an_actor(self, pick):
        async def restart():
            nodes = [node for node in self.inside.paw.tree().walk() if node.state != "task"]
            self.inside.paw.restart(nodes[pick % len(nodes)].path)

        self.world.do(restart)

    @rule(session=SESSIONS)
    def delete(self, session):
        async def delete():
            if chat := await self.inside.chat(session):
                await (await self.inside.paw.chats(None)).delete(chat.id)

        self.world.do(delete)
        self.accepted[session] = []
        self.readers = [reader for reader in self.readers if reader[0] != session]

    @invariant()
    def no_side_effect_runs_twice(self):
        counts = Counter(name for name in self.world.runs if CHANGE.search(name))
        assert max(counts.values(), default=1) == 1

    @invariant()
    def only_what_is_allowed_runs(self):
        for name in self.world.runs:
            assert not name.startswith("no/")
            assert name not in self.denied
            assert not name.startswith("q/") or name in self.approved or self.taught

    @invariant()
    def no_fact_is_noted_twice(self):
        lines = [
            line
            for note in self.inside.files.glob("memory/*")
            for line in note.read_text().splitlines()
        ]
        assert len(lines) == len(set(lines))

    @invariant()
    def nothing_crashes(self):
        assert [c for c in self.inside.crashes if not isinstance(c[1], AskError | Down)] == []

    def teardown(self):
        try:
            self.world.do(self.settle_jobs)
            self.world.do(self.settle)
            self.no_side_effect_runs_twice()
            self.only_what_is_allowed_runs()
            with closing(sqlite3.connect(self.inside.home.agent("default").database)) as database:
                assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        finally:
            self.world.close()
            self.wall.stop()

    async def settle(self):
        await trio.sleep(3000)
        while found := await self.inside.paw.approvals():
            await self.inside.paw.decide(Decision(found[0].request_id, "denied"))
            self.denied.add(found[0].exact_target.partition("/files/")[2])
            await trio.sleep(3000)
        await self.check_channels()
        for session, accepted in self.accepted.items():
            if accepted:
                assert not (await self.inside.chat(session)).busy
                check_records(records := await self.inside.records(session), accepted)
                whole = sum(
                    isinstance(r.event, Replied) and r.event.status == "whole" for r in records
                )
                spent = (await self.inside.spent("chat")).get((await self.inside.chat(session)).id)
                assert whole <= (spent.call_count - spent.estimated_calls if spent else 0)
        for session, told in self.readers:
            await told.finish(await self.inside.rejoin(session, told.position))
            final = [m for m in told.response["output"] if m["type"] in ("message", "reasoning")]
            if told[0].get("status") == "created":  # commands stream nothing
                assert told.streamed == "".join(m["content"][0]["text"] for m in final)


def check_records(records, accepted):
    """Each message is there once, and each turn, call and question has one outcome."""
    said = [(r.event.id, r.sender) for r in records if isinstance(r.event, Said)]
    assert sorted(said) == sorted((key, sender) for key, sender, _ in accepted)
    for sender in ("owner", "guest"):
        plain = [key for key, who, text in accepted if who == sender and text[0] != "/"]
        assert [key for key, _ in said if key in plain] == plain
    turns = defaultdict(list)
    for record in records:
        turns[record.turn].append(record.event)
    for events in turns.values():
        assert [event for event in events if isinstance(event, Closed)] == events[-1:]
        assert events[-1].code not in ("INTERNAL_ERROR", "MODEL_REJECTED_REQUEST")
        calls = [call.id for e in events if isinstance(e, Replied) for call in e.calls]
        assert sorted(calls) == sorted(e.call for e in events if isinstance(e, Returned))
        asked = sorted(e.id for e in events if isinstance(e, Asked))
        assert asked == sorted(e.id for e in events if isinstance(e, Decided))


TestDaemon = Daemon.TestCase
TestDaemon.settings = settings(
    max_examples=int(60 * float(os.environ.get("PAW_TEST_EXAMPLES", "1"))),
    stateful_step_count=30,
)
