"""The real tree in this process, on a mock clock."""

from contextlib import asynccontextmanager, contextmanager
from random import Random
from unittest import mock

import msgspec
import trio
import trio.testing

from actors import unwrap
from paw.daemon import daemon
from paw.features import BUILT_IN
from paw.home.layout import Home
from paw.journal import chats as queries
from paw.journal.records import ChatKey, Text
from paw.journal.usage import Filters
from paw.reasoning import bridge
from paw.registry import Registry
from paw.sessions.messages import Submission
from supervisors import supervised
from tests.support.model import ScriptedModel

ENVIRONMENT = {
    "PAW_SANDBOX": "none",
    "PAW_MODEL": "openai:scripted",
    "OPENAI_BASE_URL": "http://model.invalid/v1",
}


@contextmanager
def without_threads():
    """A mock clock would jump over a task that waits for a thread, so run such work in place."""

    async def in_place(work, *args, **_):
        await trio.lowlevel.checkpoint()
        try:
            return work(*args)
        finally:
            await trio.lowlevel.cancel_shielded_checkpoint()

    with mock.patch("trio.to_thread.run_sync", in_place):
        yield


def on_mock_clock(main, **_):
    """Runs `main`, and fails it if it is still waiting after a month."""

    async def bounded():
        with trio.fail_after(30 * 86_400):
            return await main()

    try:
        return trio.run(bounded, clock=trio.testing.MockClock(autojump_threshold=0))
    except ExceptionGroup as errors:
        raise unwrap(errors) from None


def key_of(session):
    return ChatKey("console", "default", session)


class Told(list):
    """The frames of a stream, as the JSON that a client gets, each with its `position`."""

    def add(self, batch):
        for item in batch:
            self.append(msgspec.json.decode(msgspec.json.encode(item.frame)))
            self[-1]["position"] = item.position
        return batch

    async def until(self, follower, enough):
        while not enough(self):
            assert self.add(await follower.read()), f"The stream ended early: {self[-1:]}"
        return self

    async def finish(self, follower):
        while self.add(await follower.read()):
            pass
        return self

    @property
    def position(self):
        return next((frame["position"] for frame in reversed(self) if frame["position"]), None)

    @property
    def response(self):
        return [frame for frame in self if frame.get("object") == "response"][-1]

    @property
    def status(self):
        return self.response["status"]

    @property
    def text(self):
        output = (message for message in self.response["output"] if message["type"] == "message")
        return "|".join(part.get("text", "") for m in output for part in m["content"])

    @property
    def streamed(self):
        """The text of the deltas, less what was superseded."""
        gone = {frame["id"] for frame in self if frame.get("superseded")}
        deltas = (f for f in self if f.get("delta") and f["type"] == "text")
        return "".join(frame["text"] for frame in deltas if frame["msg_id"] not in gone)

    @property
    def notices(self):
        return [m["content"][0]["text"] for m in self.response["output"] if m["type"] == "notice"]

    @property
    def code(self):
        return (self.response.get("error") or self.response["metadata"] or {}).get("code")

    @property
    def why(self):
        return self.response["error"]["message"]

    @property
    def results(self):
        outputs = (m for m in self.response["output"] if m["type"] == "plugin_call_output")
        return [message["content"][0]["data"] for message in outputs]


class Inside:
    threads = staticmethod(without_threads)

    def __init__(self, root, *features):
        self.home, self.model = Home(root), ScriptedModel()
        self.home.prepare()
        self.files = self.home.agent("default").files
        self.environment, self.features = dict(ENVIRONMENT), list(features)
        self.crashes = []

    @asynccontextmanager
    async def running(self, listening=None):
        """May be entered again, which is a restart."""
        self.registry = Registry(*BUILT_IN, *self.features)
        self.tree, self.paw = daemon(
            self.home, self.environment, self.registry, listening, self.model.transport
        )

        def report(path, error):
            self.crashes.append((path, error))

        with self.threads():
            async with bridge.open_loop(), supervised(self.tree, random=Random(0), report=report):
                yield self

    async def send(self, text, session="s", agent=None, sender="console:default", **more):
        """Returns the follower, once the message is acknowledged."""
        parts = (Text(text),) if isinstance(text, str) else text
        chats = await self.paw.chats(agent)
        return (await chats.say(key_of(session), Submission(parts=parts, sender=sender, **more)))[1]

    async def ask(self, text, session="s", **more):
        return await Told().finish(await self.send(text, session, **more))

    async def rejoin(self, session="s", after=None, agent=None):
        return (await self.paw.chats(agent)).follow(key_of(session), after)

    async def chat(self, session="s", agent=None):
        every = await (await self.paw.chats(agent)).search()
        return next((chat for chat in every if chat.session_id == session), None)

    async def history(self, session="s", agent=None):
        """(role, status, text) of each message that has text."""
        page = await (await self.paw.chats(agent)).page((await self.chat(session, agent)).id)
        return [(m.role, m.status, m.text.partition(" @@")[0]) for m in page.messages if m.text]

    async def records(self, session="s", agent="default"):
        chat, journal = await self.chat(session, agent), self.actor(f"workspaces/{agent}").journal
        return (await journal.run(queries.page, chat.id, chat.head + 1, 100_000))[0]

    async def spent(self, by="model", agent=None):
        return (await (await self.paw.chats(agent)).usage(Filters(since=0)))[by]

    def actor(self, path):
        return self.tree.find(f"paw/{path}")

    def configure(self, text, agent="default"):
        (self.home.agent(agent).config if agent else self.home.config).write_text(text)
