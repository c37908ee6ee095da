import time

import pytest

from tests.channels import gateway, slack
from tests.channels.gateway import Refusal
from tests.channels.suite import Conformance
from tests.support.model import script
from tests.support.outside import until


@pytest.fixture(scope="module")
def platform():
    with gateway.served(slack.Slack()) as served:
        yield served


@pytest.fixture(autouse=True)
def calm(platform):
    yield
    platform.upset = lambda *_: None
    assert platform.faults == []


def threads_of_answers(platform, channel):
    return [each.get("thread_ts") for each in platform.history[channel] if "bot_id" in each]


class TestSlack(Conformance):
    def test_h5_a_mention_in_a_thread_is_one_turn_answered_there(self, stage, platform):
        who, group = stage.owner(), platform.group()
        platform.unacknowledged.clear()
        thread = platform.say(who, "a topic", group=group, mention=False)
        platform.say(who, script("in the thread"), group=group, thread_ts=thread)
        stage.hears(group, "in the thread")
        until(lambda: not (platform.unacknowledged or stage.health()["unanswered"]))
        assert threads_of_answers(platform, group) == [thread]
        assert [body.count(b"in the thread") for body in stage.paw.model.bodies[-2:]] == [0, 1]

    def test_h5_a_mention_in_a_channel_has_its_preview_replaced(self, stage, platform):
        who, group, text = stage.owner(), platform.group(), " ".join(f"v{n}" for n in range(14))
        thread = platform.say(who, script({"text": text, "delay": 0.18}), group=group)
        until(lambda: stage.texts(group) == [text])
        assert platform.seen(group)[0].edits
        assert threads_of_answers(platform, group) == [thread]

    def test_no_text_pings_or_unfurls_also_in_place_of_a_preview(self, stage, platform):
        who, text = stage.owner(), "<!channel> <@U1> https://a.org **b** [x](https://a.org/|&) end"
        platform.say(who, script({"text": text, "delay": 0.4}))
        final = "<!channel> <@U1> https://a.org *b* <https://a.org/%7C&|x> end"
        until(lambda: stage.texts(who) == [final])
        assert "chat.delete" in [method for method, _, _ in platform.calls]

    def test_what_slack_gave_up_on_is_read_from_the_history(self, stage, platform):
        who, group = stage.owner(), platform.group()
        thread = platform.say(who, script("first"), group=group)
        stage.hears(group, "first")
        stage.paw.kill()
        platform.say(who, script("a new conversation"))
        platform.say(who, script("an old thread"), group=group, thread_ts=thread)
        platform.say(who, script("an old channel"), group=group)
        for _ in range(2 * slack.PAGE):
            platform.say(who, "idle talk", group=group, mention=False)
        stage.paw.start()
        stage.hears(who, "a new conversation")
        until(lambda: sorted(stage.texts(group)) == ["an old channel", "an old thread", "first"])

    def test_a_thread_that_it_may_not_read_holds_up_no_other_conversation(self, stage, platform):
        def upset(method, _):
            if method == "conversations.replies":
                raise slack.refusal("not_allowed_token_type")

        who, group, platform.upset = stage.owner(), platform.group(), upset
        platform.say(who, script("first"), group=group)
        stage.hears(group, "first")
        stage.paw.kill()
        stage.configure(owners=[who := platform.person()])
        platform.say(who, script("while it was away"))
        stage.paw.start()
        assert stage.hears(who, "away").text == "while it was away"

    def test_h3_a_429_is_honoured_and_refused_formatting_goes_plain(self, stage, platform):
        who, tries = stage.owner(), []

        def upset(method, given):
            if method == "chat.postMessage":
                tries.append(time.monotonic())
                if len(tries) == 1:
                    raise Refusal(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 1})
                if given["mrkdwn"] == "true":
                    raise slack.refusal("invalid_blocks")

        platform.upset = upset
        platform.say(who, script("**bold** <!here>"))
        assert stage.hears(who, "bold").text == "**bold** <!here>"
        assert tries[1] - tries[0] >= 1

    def test_the_token_goes_to_no_other_host(self, stage, platform):
        with gateway.served(slack.Slack()) as other:
            other.answer = lambda *request: platform.faults.append(request)
            files = [{"name": "shared.doc", "url_private": f"http://{other.host}/shared.doc"}]
            platform.say(who := stage.owner(), script("noted"), files=files)
            stage.hears(who, "noted")
        assert stage.was_asked("not stored at Slack")

    def test_socket_mode_being_turned_off_says_what_to_do(self, stage, platform):
        platform.live.send({"type": "disconnect", "reason": "link_disabled"})
        until(lambda: "Turn it on" in stage.health()["error"])
