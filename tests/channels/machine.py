"""The channels' part of the state machine: whatever happens, each message gets its answer."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from paw.channels.port import BadFormat, Wait
from tests.support.model import script

CHANNEL = "\nchannels: {app: {allow_from: '*', previews: false}}"


class Channels:
    @rule(kind=st.sampled_from(["look", "retry", "fail", "loop"]))
    def write_from_an_app(self, kind):
        async def write():
            who = f"person{next(self.numbers)}"
            self.world.app.say(who, script(self.step(kind), {"text": "one two", "delay": 0.4}))

        self.world.do(write)

    @rule(error=st.sampled_from([Wait(30), BadFormat("no"), OSError("down")]))
    def upset_the_app(self, error):
        errors = [error]

        def upset(_, chunk):
            if errors and chunk.rich:
                raise errors.pop()

        self.world.app.upset = upset

    async def check_channels(self):
        """Each kill can repeat the one message that was on its way."""
        app = self.world.app
        for message in app.incoming:
            assert 1 <= len(texts := app.texts(message.sender)) <= 1 + self.world.kills
            assert len(set(texts)) == 1
            records = await self.inside.records(f"app:{message.sender}")
            assert len({record.turn for record in records}) == 1
