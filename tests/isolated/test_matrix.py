import io
import json
import wave

import pytest

from tests.channels import matrix
from tests.channels.matrix import BOT
from tests.channels.suite import Conformance, Stage
from tests.support.model import script
from tests.support.outside import until


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    with matrix.served(tmp_path_factory.mktemp("synapse")) as served:
        yield served


class TestMatrix(Conformance):
    def test_a_gap_after_downtime_is_filled_in(self, stage, platform):
        who = stage.owner()
        stage.settled(who)
        stage.paw.kill()
        platform.say(who, script("from the gap"))
        for _ in range(55):
            platform.say(who, "a bot's words", more={"msgtype": "m.notice"})
        stage.paw.start()
        stage.hears(who, "from the gap")
        assert stage.settled(who) == ["from the gap"]
        assert any("/messages?" in path and "&to=" in path for path in platform.calls)
        assert not stage.was_asked("a bot's words")

    def test_a_send_whose_answer_is_lost_shows_once(self, stage, platform):
        def lose(path):
            if "/send/" in path:
                platform.upset = lambda _: None
                return 429, {}, b'{"errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 200}'
            return None

        who, platform.upset = stage.owner(), lose
        platform.say(who, script("once"))
        stage.hears(who, "once")
        assert stage.settled(who) == ["once"]

    def test_a_room_that_gains_a_member_is_private_no_more(self, stage, platform):
        owner, guest, third = (platform.person() for _ in range(3))
        strict = {"guest_tools": "write_file", "approval_level": "strict"}
        stage.configure(strict, owners=[owner], allow_from=[guest])
        platform.say(owner, "between us two " + script("kept"))
        stage.hears(owner, "kept")
        room = platform.room(owner)
        platform.call(owner, "POST", f"rooms/{room}/invite", {"user_id": third})
        call = ("write_file", {"file_path": "private.txt", "content": "x"})
        platform.say(guest, script({"calls": [call]}, "done"))
        stage.hears(guest, "waits for my owner")
        until(lambda: "no longer private" in stage.paw.home.log.read_text())
        platform.say(guest, "/stop")
        assert stage.settled(owner, group=room) == ["kept"]
        assert b"between us two" not in stage.paw.model.bodies[-1]

    def test_a_thread_gets_html_that_pings_nobody(self, stage, platform):
        who = stage.owner()
        room = platform.group(who, platform.person())
        root = platform.say(who, "the root", group=room, mention=False)
        thread = {"rel_type": "m.thread", "event_id": root, "m.in_reply_to": {"event_id": root}}
        answer = {"text": "**b** @room <img src=x>", "wait": 0.6}
        said = platform.say(who, script(answer), group=room, more={"m.relates_to": thread})
        content = until(lambda: platform.events(room))[0]["content"]
        assert content["formatted_body"] == "<p><strong>b</strong> @room &lt;img src=x&gt;</p>"
        assert content["m.mentions"] == {}
        reply = {"m.in_reply_to": {"event_id": said}, "is_falling_back": False}
        assert content["m.relates_to"] == thread | reply
        assert stage.was_asked("> the root")
        assert any("/typing/" in path for path in platform.calls)

    def test_only_new_and_readable_messages_start_a_turn(self, stage, platform):
        who = stage.owner()
        room = platform.rooms[who] = platform.group(who, invite=())
        first = platform.say(who, "unread: before the invitation")
        platform.call(who, "POST", f"rooms/{room}/invite", {"user_id": BOT})
        edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": first}}
        platform.say(who, "unread: an edit", more=edit)
        platform.say(who, "unread: malformed", more={"info": 7})
        assert stage.settled(who) == []
        assert not stage.was_asked("unread:")

    def test_a_voice_note_is_fetched_and_a_foreign_url_is_not(self, stage, platform):
        with wave.open(clip := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(1600))
        who, voice = stage.owner(), {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}}
        platform.say(who, "", file=("v.wav", "audio/wav", clip.getvalue()), more=voice)
        until(lambda: platform.seen(who))
        chat = f"matrix:{who}/{platform.room(who)}"
        assert '"audio"' in json.dumps(stage.paw.history(chat))
        platform.say(who, "x", file=("a", "", b"a"), more={"url": "mxc://../config"})
        until(lambda: stage.was_asked("not a file on a homeserver"))

    def test_an_encrypted_room_is_told_once(self, stage, platform):
        who, secret = stage.owner(), {"algorithm": "m.megolm.v1.aes-sha2"}
        room = platform.group(who, initial_state=[{"type": "m.room.encryption", "content": secret}])
        for _ in range(2):
            platform.put(who, room, secret | {"ciphertext": "x"}, "m.room.encrypted")
            stage.hears(room, "encryption is not supported")
        stage.settled(who)
        assert len(platform.seen(room)) == 1

    def test_an_invitation_beyond_the_limit_is_declined(self, stage, platform):
        who = stage.owner(max_rooms=0)
        stage.connected()
        room = platform.room(who)
        until(lambda: platform.membership(room) == "leave")


def test_h8_the_backlog_is_passed_over_at_the_first_connection(stopped, platform):
    stopped.home.prepare()
    stage, people = Stage(stopped, platform), [platform.person(), platform.person()]
    for who in people:
        platform.say(who, "from last month")
    platform.call(BOT, "POST", f"rooms/{platform.room(people[0])}/join", {})
    stage.configure(owners=people)
    stopped.start()
    stage.connected()
    assert [stage.settled(who) for who in people] == [[], []]
    assert not stage.was_asked("from last month")
