import time

import pytest

from tests.channels import discord, gateway, telegram
from tests.channels.gateway import Refusal
from tests.channels.suite import Conformance
from tests.support.model import script
from tests.support.outside import until


@pytest.fixture(scope="module")
def platform():
    with gateway.served(discord.Discord()) as served:
        yield served


@pytest.fixture(autouse=True)
def calm(platform):
    yield
    platform.upset = lambda *_: None
    assert platform.faults == []


class TestDiscord(Conformance):
    def test_h4_a_withheld_greeting_times_out_while_other_channels_go_on(self, stage, platform):
        who = platform.person()
        with telegram.served() as other:
            channels = {
                "discord": platform.keys | {"owners": [who]},
                "telegram": other.keys | {"owners": [neighbour := other.person()]},
            }
            stage.configure({"channels": channels})
            stage.settled(who)
            platform.withheld, platform.introductions = 1, []
            platform.drop()
            until(lambda: not platform.withheld)
            platform.say(who, script("kept"))
            other.say(neighbour, script("unharmed"))
            until(lambda: other.seen(neighbour))
            assert platform.introductions == []
            stage.hears(who, "kept")
        assert platform.introductions == ["resume"]
        assert "No greeting came" in stage.paw.home.log.read_text()

    def test_what_a_lost_session_missed_is_read_from_the_history(self, stage, platform):
        who, group = stage.owner(), platform.group()
        stage.settled(who, group=group)
        stage.paw.kill()
        platform.session = None
        for _ in range(120):
            platform.say(who, "idle talk", group=group, mention=False)
        platform.say(who, script("caught up"), group=group)
        stage.paw.start()
        stage.hears(group, "caught up")
        assert stage.settled(who, group=group) == ["caught up"]
        assert not stage.was_asked("idle talk")

    def test_a_connection_that_answers_no_heartbeat_is_left_and_resumed(self, stage, platform):
        platform.is_deaf, platform.introductions = True, []
        until(lambda: "heartbeat" in stage.health()["error"])
        platform.is_deaf = False
        stage.connected()
        assert platform.introductions == ["resume"]

    def test_h3_a_429_is_honoured_and_a_send_that_is_repeated_shows_once(self, stage, platform):
        who, tries = stage.owner(), []

        def upset(_, path, given):
            if given.get("content") == "once":
                tries.append(time.monotonic())
                if len(tries) == 1:
                    platform.create(path.split("/")[2], given)
                    raise Refusal(502, b"Bad Gateway")
                if len(tries) == 2:
                    raise Refusal(429, {"message": "Slow down.", "retry_after": 0.5})

        platform.upset = upset
        platform.say(who, script("once"))
        until(lambda: len(tries) == 3)
        assert stage.settled(who) == ["once"]
        assert tries[2] - tries[1] >= 0.5

    def test_no_text_pings_or_embeds_and_a_reply_to_the_bot_is_a_mention(self, stage, platform):
        who, group, text = stage.owner(), platform.group(), "@everyone <@1> https://a.org"
        earlier = platform.post(group, discord.BOT, content="said earlier")
        number = platform.say(
            who, script(text), group=group, mention=False, type=19, referenced_message=earlier
        )
        assert stage.hears(group, "everyone").text == text
        assert stage.was_asked("said earlier")
        sent = next(given for _, _, given, _ in platform.calls if given.get("content") == text)
        assert sent["message_reference"]["message_id"] == number

    def test_a_disallowed_intent_says_what_to_do(self, stage, platform):
        platform.has_intent, platform.session = False, None
        platform.live.close(4009)
        until(lambda: "Turn on Message Content Intent" in stage.health()["error"])
        who = stage.owner(message_content=False)
        stage.connected()
        assert stage.settled(who) == []
