"""The conformance suite that every adapter passes, through a real daemon.

A platform's test module has `class TestX(Conformance)` and a module-wide fixture `platform`, which
gives a `Platform`.
"""

import io
import json
import os
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import PIL.Image
import pytest

from tests.support.model import script, text_of
from tests.support.outside import outside, until


@dataclass
class Seen:
    """A message of the bot's, as a person sees it now: without markup, and after any edits."""

    text: str = ""
    file: tuple[str, bytes] | None = None
    buttons: dict[str, str] = field(default_factory=dict)  # what each label sends
    edits: int = 0


class Platform:
    name: str  # of the adapter
    keys: dict  # that connect it
    wrong: dict  # the same with bad credentials
    limit: int  # of a message's text
    can = frozenset(("pairing", "groups", "previews", "buttons", "files", "redelivery", "offline"))

    def person(self):
        """The id of someone new."""

    def group(self, *members):
        """The id of a new group of these people and the bot."""

    def say(self, who, text, *, group=None, mention=True, file=None):
        """`file` is a name, a media type and bytes. A mention goes in front of the text."""

    def again(self):
        """Deliver the latest message once more."""

    def press(self, who, seen, label):
        """A button, in that person's direct conversation."""

    def seen(self, where):
        """A `Seen` for each message of the bot's to a person or a group, threads included."""

    def drop(self):
        """Cut the bot's connections without a word."""


class Stage:
    def __init__(self, paw, platform):
        self.paw, self.platform = paw, platform

    def configure(self, more=None, **keys):
        agent = {"channels": {self.platform.name: self.platform.keys | {"media_wait_s": 3} | keys}}
        path = self.paw.home.agent("default").config
        path.with_suffix(".new").write_text(json.dumps(agent | (more or {})))
        os.replace(path.with_suffix(".new"), path)

    def owner(self, **keys):
        self.configure(owners=[who := self.platform.person()], **keys)
        return who

    def health(self):
        return self.paw.http.get("/api/channels").json()[0]

    def connected(self):
        until(lambda: self.health()["state"] == "connected")

    def texts(self, where):
        return [each.text for each in self.platform.seen(where) if each.text]

    def hears(self, where, words):
        return until(lambda: [each for each in self.platform.seen(where) if words in each.text])[0]

    def settled(self, who, **how):
        """All that was said before has been dealt with."""
        self.platform.say(who, script(mark := f"mark{time.monotonic_ns()}"), **how)
        self.hears(how.get("group") or who, mark)
        until(lambda: not (self.health()["unanswered"] or self.health()["unsent"]))
        return [text for text in self.texts(how.get("group") or who) if not text.startswith("mark")]

    def needs(self, feature):
        if feature not in self.platform.can:
            pytest.skip(f"{self.platform.name} has no {feature}")

    def was_asked(self, words):
        return any(words.encode() in body for body in self.paw.model.bodies)


class Conformance:
    @pytest.fixture(scope="class")
    @classmethod
    def stage(cls, platform, tmp_path_factory):
        with outside(tmp_path_factory.mktemp(platform.name)) as paw:
            paw.home.prepare()
            (stage := Stage(paw, platform)).configure()
            paw.start()
            stage.connected()
            yield stage
            assert "Traceback" not in paw.home.log.read_text()

    def test_a_message_is_answered_once_and_text_stays_text(self, stage, platform):
        who, text = stage.owner(), "1 < 2 & <b>x</b> 你好 🐾"
        platform.say(who, script(text))
        stage.hears(who, "你好")
        assert stage.settled(who) == [text]

    def test_credentials_are_tried_and_never_shown(self, stage, platform):
        http, name = stage.paw.http, platform.name
        assert http.post(f"/api/channels/{name}/test").json()["account"]
        assert http.put(f"/api/config/channels/{name}", json=platform.wrong).status_code in (
            422,
            502,
        )
        shown = http.get("/api/config/channels").text + stage.paw.home.log.read_text()
        for key in http.get(f"/api/config/channels/types/{name}").json()["secrets"]:
            assert key not in platform.keys or platform.keys[key] not in shown

    def test_a_stranger_reaches_no_model_until_paired_and_is_then_a_guest(self, stage, platform):
        owner, stranger = stage.owner(), platform.person()
        (stage.paw.files / "MEMORY.md").write_text("The safe's code is 4471.")
        platform.say(stranger, "unheard words")
        stage.settled(owner)
        if "pairing" in platform.can:
            code = re.search(r"code is (\w+)", stage.hears(stranger, "pairing code").text)[1]
            assert stage.paw.cli("channels", "approve", code.lower()).returncode == 0
        else:
            assert platform.seen(stranger) == []
            assert (
                stage.paw.cli("channels", "role", platform.name, stranger, "guest").returncode == 0
            )
        stage.settled(stranger)
        assert not stage.was_asked("unheard words")
        assert not re.search(b"4471|read_file|execute_shell", stage.paw.model.bodies[-1])

    def test_h1_a_long_answer_arrives_whole_and_in_order(self, stage, platform):
        who, count = stage.owner(), min(platform.limit, 40_000) // 15
        lines = [f"line{n:05} a<b && c>d" for n in range(count)]
        answer = "\n".join(["Before.", "", "```c", *lines, "```", "", "After."])
        stage.paw.model.fixed["the long one"] = answer
        platform.say(who, "the long one")
        stage.hears(who, "After.")
        assert re.findall(r"line\d+ a<b && c>d", "\n".join(texts := stage.texts(who))) == lines
        assert max(map(len, texts)) <= platform.limit

    def test_h10_each_of_five_gets_their_own_answer_while_the_first_is_slow(self, stage, platform):
        stage.configure(owners=(people := [platform.person() for _ in range(5)]), previews=False)
        for n, who in enumerate(people):
            platform.say(who, script({"text": f"answer {n}", "wait": 0 if n else 4}))
        for n, who in enumerate(people[1:], 1):
            stage.hears(who, f"answer {n}")
        assert stage.texts(people[0]) == []
        stage.hears(people[0], "answer 0")
        assert [stage.texts(who) for who in people] == [[f"answer {n}"] for n in range(5)]

    def test_h8_a_message_that_comes_again_does_nothing_also_after_a_restart(self, stage, platform):
        stage.needs("redelivery")
        platform.say(who := stage.owner(), "/restart")
        stage.hears(who, "Restarting")
        stage.connected()
        platform.again()
        assert len(stage.settled(who)) == 1

    def test_h5_the_final_text_replaces_the_preview(self, stage, platform):
        stage.needs("previews")
        who, text = stage.owner(), " ".join(f"w{n}" for n in range(20))
        platform.say(who, script({"text": text, "delay": 0.18}))
        assert "w19" not in stage.hears(who, "w0").text
        until(lambda: stage.texts(who) == [text])
        assert stage.settled(who) == [text]

    def test_a_group_is_heard_by_its_real_sender_and_only_when_addressed(self, stage, platform):
        stage.needs("groups")
        owner, stranger = stage.owner(), platform.person()
        (stage.paw.files / "MEMORY.md").write_text("The safe's code is 4471.")
        group = platform.group(owner, stranger)
        platform.say(owner, "chatter among us", group=group, mention=False)
        platform.say(stranger, "words of a stranger", group=group)
        assert stage.settled(owner, group=group) == []
        assert not any(map(stage.was_asked, ("chatter among us", "words of a stranger")))
        assert b"4471" not in stage.paw.model.bodies[-1]

    def test_only_an_owner_answers_an_approval(self, stage, platform):
        owner, guest = platform.person(), platform.person()
        stage.configure(
            {"guest_tools": "write_file", "approval_level": "strict"},
            owners=[owner],
            allow_from=[guest],
        )
        stage.settled(owner)
        path = stage.paw.files / f"{platform.name}.txt"
        platform.say(
            guest,
            script(
                {"calls": [("write_file", {"file_path": path.name, "content": "x"})]}, "written"
            ),
        )
        question = stage.hears(owner, path.name)
        reply = re.search(r"/approve \w{8}", question.text)[0]
        platform.say(guest, reply)
        stage.hears(guest, "Only my owner")
        assert not path.exists()
        if "buttons" in platform.can:
            platform.press(owner, question, "Approve")
        else:
            platform.say(owner, reply)
        stage.hears(guest, "written")
        assert path.read_text() == "x"

    def test_a_picture_waits_for_its_text_and_a_file_goes_back(self, stage, platform):
        stage.needs("files")
        who, data = stage.owner(), Random(0).randbytes(100_000)
        PIL.Image.new("RGB", (9, 9)).save(picture := io.BytesIO(), "png")
        (stage.paw.files / "résumé.bin").write_bytes(data)
        platform.say(who, "", file=("../a.png", "image/png", picture.getvalue()))
        platform.say(
            who, script({"calls": [("send_file_to_user", {"file_path": "résumé.bin"})]}, "here")
        )
        assert until(lambda: [each.file for each in platform.seen(who) if each.file]) == [
            ("résumé.bin", data)
        ]
        said = [m for m in stage.paw.model.requests[-1]["messages"] if m["role"] == "user"]
        assert ["image_url" in json.dumps(m) and "@@" in text_of(m) for m in said].count(True) == 1
        assert stage.texts(who) == ["here"]

    def test_h4_it_comes_back_after_its_connection_is_cut(self, stage, platform):
        who = stage.owner()
        platform.drop()
        if "offline" not in platform.can:
            time.sleep(0.5)
            stage.connected()
        assert stage.settled(who) == []

    def test_kill_9_loses_no_message_or_answer(self, stage, platform):
        """`offline` says that the platform keeps what has not been acknowledged."""
        random, rounds = Random(7), int(os.environ.get("PAW_TEST_KILLS", "4"))
        stage.configure(
            owners=(people := [platform.person() for _ in range(rounds)]), previews=False
        )
        for n, who in enumerate(people):
            platform.say(who, script({"text": f"kill answer{n}", "delay": 0.03}))
            if "offline" not in platform.can:
                until(lambda n=n: stage.was_asked(f"kill answer{n}"))
            time.sleep(random.random() ** 2 * 0.3)
            stage.paw.kill()
            stage.paw.start()
            stage.connected()
            if n:  # a turn that is killed too often in a row fails, by design
                stage.hears(people[n - 1], f"answer{n - 1}")
        for n, who in enumerate(people):
            stage.hears(who, f"answer{n}")
            assert Counter(stage.settled(who)) in ({f"kill answer{n}": 1}, {f"kill answer{n}": 2})
