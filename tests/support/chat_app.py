"""A chat app in memory, for tests on the mock clock. It keeps what is not confirmed."""

import itertools

import trio

from paw.channels.port import Adapter, Address, Incoming
from paw.home.fields import Section
from paw.registry import Feature


class Options(Section):
    token: str = ""


class ChatApp:
    def __init__(self):
        self.incoming, self.numbers = [], itertools.count()
        self.sent = {}  # by id: (conversation, text)
        self.files, self.typed, self.connections = {}, [], []
        self.upset = lambda address, chunk: None  # may raise
        self.broken, self.download_s = set(), 0  # tokens that cannot connect
        self._news = trio.Event()

    def say(self, who, text="", group=None, **more):
        address = Address(group or who)
        number = str(next(self.numbers))
        self.incoming.append(
            Incoming(
                id=number, address=address, sender=who, text=text, in_group=bool(group), **more
            )
        )
        self._news.set()
        self._news = trio.Event()

    def texts(self, where):
        return [text for conversation, text in self.sent.values() if conversation == where]

    @property
    def feature(self):
        app = self

        class InMemory(Adapter):
            schema, guide, limit = Options, "", 2000
            edit_s, typing_s, file_bytes = 1.5, 5, 1000

            async def run(self, intake):
                app.connections.append(self.options.token)
                if self.options.token in app.broken:
                    raise OSError("no route")
                at = int(await intake.ready("bot") or 0)
                while True:
                    news, new = app._news, app.incoming[at:]
                    await intake.take(new, str(at := at + len(new)))
                    await news.wait()

            async def send(self, address, chunk):
                app.upset(address, chunk)
                app.sent[number := str(next(app.numbers))] = address.conversation, chunk.text
                await trio.sleep(0.1)
                return number

            async def edit(self, address, message, chunk):
                app.upset(address, chunk)
                app.sent[message] = address.conversation, chunk.text

            async def typing(self, address):
                app.typed.append(address.conversation)

            async def send_file(self, address, key, name, data):
                app.files[name] = data

            async def download(self, attachment):
                await trio.sleep(app.download_s)
                return app.files[attachment.ref]

        return Feature(
            extensions=tuple(("channel", name, lambda: InMemory) for name in ("app", "twin"))
        )
