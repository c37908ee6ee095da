import time

import pytest

from paw.home.secrets import Secrets
from tests.channels import telegram
from tests.channels.suite import Conformance
from tests.channels.telegram import Refusal
from tests.support.model import script
from tests.support.outside import until


@pytest.fixture(scope="module")
def platform():
    with telegram.served() as served:
        yield served


@pytest.fixture(autouse=True)
def calm(platform):
    yield
    platform.upset = lambda *_: None


class TestTelegram(Conformance):
    def test_h2_a_conflict_shows_in_the_status_and_is_waited_out(self, stage, platform):
        def conflict(method, _):
            if method == "getUpdates":
                raise Refusal(409, "Conflict: terminated by other getUpdates request")

        who, platform.upset = stage.owner(), conflict
        platform.drop()
        until(lambda: "Another program" in stage.health()["error"])
        platform.upset, refused_at = lambda *_: None, platform.calls[-1][2]
        assert "failed" in stage.paw.cli("channels").stdout
        assert stage.settled(who) == []
        assert min(at for _, _, at in platform.calls if at > refused_at) - refused_at >= 4

    def test_h3_a_429_is_honoured_and_only_that_chunk_is_sent_again(self, stage, platform):
        who, refused = stage.owner(), []
        stage.paw.model.fixed["three chunks"] = "\n\n".join(letter * 4000 for letter in "abc")

        def limit(method, given):
            if given.get("text", "").startswith("b") and not refused:
                refused.append(time.monotonic())
                raise Refusal(429, "Too Many Requests: retry after 2", retry_after=2)

        platform.upset = limit
        platform.say(who, "three chunks")
        stage.hears(who, "ccc")
        assert stage.texts(who) == [letter * 4000 for letter in "abc"]
        assert [at for _, given, at in platform.calls if "bbb" in given.get("text", "")][
            -1
        ] - refused[0] >= 2

    def test_markdown_becomes_html_and_no_link_is_fetched(self, stage, platform):
        platform.say(
            who := stage.owner(),
            script('# T\n\n**b** [x](https://a.org/?q="&) [y](tg://z)\n\n- 1\n  - `<i>`'),
        )
        stage.hears(who, "T")
        sent = next(given for _, given, _ in reversed(platform.calls) if "text" in given)
        assert (
            sent["text"]
            == '<b>T</b>\n\n<b>b</b> <a href="https://a.org/?q=%22&amp;">x</a> y (tg://z)\n\n• '
            "1\n  • <code>&lt;i&gt;</code>"
        )
        assert sent["link_preview_options"] == {"is_disabled": True}

    def test_a_topic_is_a_chat_of_its_own_and_a_command_may_name_the_bot(self, stage, platform):
        who, group = stage.owner(), platform.group()
        platform.say(
            who,
            "/status@paw_bot",
            group=group,
            mention=False,
            is_topic_message=True,
            message_thread_id=7,
        )
        stage.hears(group, "agent default")
        assert (
            next(given for _, given, _ in reversed(platform.calls) if "text" in given)[
                "message_thread_id"
            ]
            == 7
        )
        assert stage.paw.chat(f"telegram:{group}:7")


def test_the_command_sets_it_up_and_the_backlog_is_passed_over(stopped):
    with telegram.served() as platform:
        paw, who = stopped.start(), platform.person()
        platform.say(who, "from last week", date=int(time.time()) - 7 * 86_400)
        keys = (
            "channels",
            "add",
            "Telegram",
            f"base_url={platform.keys['base_url']}",
            f"allow-from={who}",
        )
        assert "Unauthorized" in paw.cli(*keys, input="1:wrong\n").stderr
        assert paw.cli(*keys, input=f"{telegram.TOKEN}\n").stdout == "It works, and is saved.\n"
        assert telegram.TOKEN not in paw.home.agent("default").config.read_text()
        platform.say(who, script("hello"))
        assert [each.text for each in until(lambda: platform.seen(who))] == ["hello"]
        assert b"last week" not in paw.model.bodies[0]
        assert paw.cli("agents", "copy", "default", "twin").returncode == 0
        assert "telegram" not in paw.home.agent("twin").config.read_text()
        assert paw.cli("channels", "remove", "-y", "telegram").returncode == 0
        assert Secrets(paw.home).names() == []
