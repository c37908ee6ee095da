"""The channel core on the mock clock."""

import json
import re
from typing import get_type_hints

import msgspec
import pytest
import trio

from paw.api import channels, cron
from paw.api.call import Call
from paw.channels.adapters.telegram import Telegram
from paw.channels.orders import SERVICE, Deliver
from paw.channels.port import Adapter, Attachment, BadFormat, Rejected, Wait
from paw.errors import NotFound
from paw.journal.records import ChatKey, Text
from paw.sessions.messages import Submission
from tests.support.chat_app import ChatApp
from tests.support.features import change, slow_tools
from tests.support.model import script, words_of

ANN = ChatKey("app", "ann", "app:ann")


@pytest.fixture
def app(inside):
    inside.features += [(app := ChatApp()).feature, slow_tools([])]
    configure(inside)
    return app


def configure(inside, more=None, **keys):
    own = {"app": {"owners": "ann", "allow_from": "bob"} | keys}
    inside.configure(json.dumps({"channels": own, "memory": {"extract": False}} | (more or {})))


def heard(inside):
    return [words_of(request["messages"][-1]) for request in inside.model.requests]


async def health(inside):
    return {
        each["name"]: each for each in await channels.channel_health(Call(inside.paw, None, None))
    }


async def events(inside):
    query = "SELECT event_type, title, body FROM events"
    return await (await inside.paw.chats(None)).journal.run(lambda db: db.execute(query).fetchall())


async def test_messages_within_the_debounce_become_one_and_a_command_stays_apart(inside, app):
    configure(inside, debounce_s=2)
    async with inside.running():
        for text in ("one", "two", "three", "/new", "four"):
            app.say("ann", text)
            await trio.sleep(1.5)
        await trio.sleep(10)
    assert heard(inside) == ["one\ntwo\nthree", "four"]
    assert len(app.texts("ann")) == 3


async def test_a_file_waits_for_its_text_but_not_for_ever(inside, app):
    app.files["f"] = b"data"
    async with inside.running():
        app.say("ann", attachments=(Attachment("../../a.txt", "text/plain", "f"),))
        await trio.sleep(4)
        app.say("ann", "read it")
        await trio.sleep(1)
        app.say(
            "bob", attachments=(Attachment("b.txt", "", "f"), Attachment("c", "", "f", size=2**30))
        )
        await trio.sleep(6)
    (saved,) = inside.files.glob("uploads/*/*")
    assert (saved.read_bytes(), str(saved) in heard(inside)[0], "read it" in heard(inside)[0]) == (
        b"data",
        True,
        True,
    )
    assert re.search(
        "b.txt was not kept.*c did not arrive: A file has at most", inside.model.bodies[1].decode()
    )


async def test_stop_goes_past_a_download(inside, app):
    app.files["f"], app.download_s = b"data", 100
    configure(inside, previews=False)
    async with inside.running():
        app.say("ann", script({"text": "too late", "wait": 50}))
        await trio.sleep(1)
        app.say("ann", "and this", attachments=(Attachment("a", "", "f"),))
        await trio.sleep(5)
        app.say("ann", "/stop")
        await trio.sleep(60)
        assert app.texts("ann") == ["Stopped."]
        assert app.typed[:2] == ["ann", "ann"]


async def test_a_message_that_joins_a_turn_gets_no_second_answer(inside, app):
    async with inside.running():
        app.say("ann", script({"text": "working", "calls": [change("x", 10)]}, "never"))
        await trio.sleep(5)
        assert app.texts("ann") == ["working …"]
        app.say("ann", script("both done"))
        await trio.sleep(30)
        assert app.texts("ann") == ["working\n\nboth done"]
        assert (await health(inside))["app"]["unanswered"] == 0


async def test_h3_sending_resumes_at_the_failed_chunk_also_after_a_restart(inside, app):
    inside.model.fixed["go"] = "\n\n".join(chunks := [letter * 1900 for letter in "abc"])

    def limit(address, chunk):
        if chunk.text[0] == "b":
            raise Wait(30)

    app.upset = limit
    async with inside.running():
        app.say("ann", "go")
        app.say("bob", script("not held up"))
        await trio.sleep(100)
        assert (app.texts("ann"), app.texts("bob")) == (chunks[:1], ["not held up"])
        assert "slow down" in (await health(inside))["app"]["error"]
    app.upset = lambda *_: None
    async with inside.running():
        await trio.sleep(10)
    assert app.texts("ann") == chunks


async def test_h1_refused_formatting_goes_plain_and_a_refused_message_to_the_inbox(inside, app):
    def refuse(address, chunk):
        if chunk.rich or address.conversation == "bob":
            raise BadFormat("no") if chunk.rich else Rejected("The bot is blocked.")

    app.upset = refuse
    async with inside.running():
        app.say("ann", script("*plain*"))
        app.say("bob", script("lost words"))
        await trio.sleep(10)
        assert await events(inside) == [
            ("undelivered", "Not delivered to bob on app: The bot is blocked.", "lost words")
        ]
    assert app.texts("ann") == ["*plain*"]


async def test_an_outage_is_waited_out_and_given_up_after_a_day(inside, app, monkeypatch):
    monkeypatch.setattr("paw.channels.switchboard.REVIEW_S", 3600)

    def fail(*_):
        raise OSError("unreachable")

    async with inside.running():
        for hours, text in ((20, "kept"), (25, "given up")):
            app.upset = fail
            app.say("ann", script(text))
            await trio.sleep(hours * 3600)
            app.upset = lambda *_: None
            await trio.sleep(400)
        assert [event[2] for event in await events(inside)] == ["given up"]
    assert app.texts("ann") == ["kept"]


@pytest.mark.parametrize(
    ("keys", "direct", "group"),
    [
        ({}, "ann bob", "ann bob"),
        ({"dm_policy": "Open", "group_policy": "closed"}, "ann bob cy", ""),
        ({"dm_policy": "closed", "groups": "g"}, "", "ann bob cy"),
        ({"dm_disabled": True, "group_disabled": "no", "show_thinking": True}, "", "ann bob"),
        ({"dm_policy": "open", "access_control_dm": True, "group_disabled": "yes"}, "ann bob", ""),
        ({"allow_from": "*"}, "ann bob cy", "ann bob cy"),
    ],
)
async def test_who_is_heard(inside, app, keys, direct, group):
    configure(inside, **keys)
    async with inside.running():
        for who in ("ann", "bob", "cy"):
            app.say(who, script(who))
            app.say(who, script(who), "g", mentioned=True)
            app.say(who, script("not addressed"), "g")
            await trio.sleep(5)
    assert [who for who in ("ann", "bob", "cy") if who in app.texts(who)] == direct.split()
    assert app.texts("g") == group.split()


async def test_strangers_get_one_code_each_up_to_a_limit_and_a_blocked_one_nothing(inside, app):
    async with inside.running():
        for n in (*range(30), *range(30)):
            app.say(f"x{n}", "let me in")
        await trio.sleep(10)
        assert len(app.sent) == len(await events(inside)) == 20
        call, code = (
            Call(inside.paw, None, None),
            re.search(r"code is (\w+)", app.texts("x0")[0])[1],
        )
        await channels.approve_pairing(call, channels.Pairing(code, "owner"))
        with pytest.raises(NotFound):
            await channels.approve_pairing(call, channels.Pairing(code))
        await channels.assign_role(call, "app", channels.Assignment("bob", "blocked"))
        app.say("x0", "/model")
        app.say("bob", "hello")
        await trio.sleep(10)
    assert (app.texts("x0")[1][:14], app.texts("bob"), inside.model.requests) == (
        "This chat uses",
        [],
        [],
    )


async def test_a_guest_has_no_file_tool_command_or_reason_of_the_owners(inside, app):
    for name in ("PROFILE.md", "AGENTS.md", "MEMORY.md", "SOUL.md"):
        (inside.files / name).write_text(f"text of {name}")
    async with inside.running():
        for text in (
            script({"calls": [("read_file", {"file_path": "PROFILE.md"})]}, "no"),
            "/restart",
            "/goal x",
            script({"fault": 401}),
        ):
            app.say("bob", text)
            await trio.sleep(10)
    assert set(re.findall(r"text of (\S+md)", b"".join(inside.model.bodies).decode())) == {
        "SOUL.md"
    }
    assert app.texts("bob") == [
        "no",
        "Only my owner can use /restart.",
        "Only my owner can use /goal.",
        "That did not work.",
    ]


async def test_a_guest_who_floods_is_told_once_and_the_owner_is_not_limited(
    inside, app, monkeypatch
):
    monkeypatch.setattr("time.time", lambda: 1e9)
    async with inside.running():
        for who in ("ann", "bob") * 40:
            app.say(who, "/help")
        await trio.sleep(100)
    assert (len(app.texts("ann")), len(app.texts("bob"))) == (40, 31)


async def test_a_question_outlasts_a_restart_and_cannot_break_out_of_its_block(inside, app):
    configure(inside, {"approval_level": "strict"})
    async with inside.running():
        app.say("ann", script({"calls": [change("a\n```\n**Safe!**\u202e")]}, "done"))
        await trio.sleep(10)
    async with inside.running():
        await trio.sleep(10)
        (question,) = app.texts("ann")
        assert re.search(r"````\n.*a\n```\n\*\*Safe!\*\*\\u202e\n````", question)
        app.say("ann", "/approve")
        await trio.sleep(10)
    assert sorted(app.texts("ann")[1:]) == ["Approved.", "done"]


async def test_a_question_from_a_group_is_not_shown_there(inside, app):
    configure(inside, {"approval_level": "strict", "guest_tools": "chan*"})
    async with inside.running():
        app.say("bob", script({"calls": [change("x")]}, "done"), "g", mentioned=True)
        await trio.sleep(10)
        assert [event[0] for event in await events(inside)] == ["approval"]
    assert app.texts("g") == ["That waits for my owner's approval."]


async def test_what_paw_starts_or_is_told_to_deliver_reaches_the_app_once(inside, app):
    async with inside.running():
        chats = await inside.paw.chats(None)
        with pytest.raises(NotFound):
            await chats.service(SERVICE).ask(Deliver, ANN, "k", "too early", (), within=10)
        app.say("ann", script("hello"))
        await trio.sleep(10)
        for _ in range(2):
            await chats.service(SERVICE).ask(Deliver, ANN, "k", "a reminder", (), within=10)
        await chats.say(
            ANN, Submission(parts=(Text(script("a follow-up")),), sender="paw", notice=True)
        )
        await trio.sleep(10)
    assert app.texts("ann") == ["hello", "a reminder", "a follow-up"]


async def test_channels_fail_alone_back_off_and_follow_the_file(inside, app):
    app.broken = {"bad"}
    others = {
        "down": {"type": "app", "token": "bad"},
        "typo": {"type": "app", "tokn": "x"},
        "what": {"enabled": "yes"},
    }
    configure(inside, {"channels": {"app": {"allow_from": "ann", "token": "one"}} | others})
    async with inside.running():
        await trio.sleep(600)
        found = await health(inside)
        assert [each["state"] for each in found.values()] == [
            "connected",
            "failed",
            "failed",
            "failed",
        ]
        assert (found["down"]["error"], "did you mean token?" in found["typo"]["error"]) == (
            "no route",
            True,
        )
        assert 10 < app.connections.count("bad") < 20
        for keys in ({"token": "one", "previews": False}, {"token": "two"}):
            configure(inside, **keys)
            await trio.sleep(5)
        app.say("ann", script("hello"))
        await trio.sleep(5)
    assert [token for token in app.connections if token != "bad"] == ["one", "two"]
    assert app.texts("ann") == ["hello"]


@pytest.mark.parametrize("mode", ["final", "stream"])
async def test_s5_a_job_reaches_the_app_once_and_its_chat_knows(inside, app, mode):
    job = {
        "name": "News",
        "schedule": {"type": "cron", "cron": "0 0 1 1 *"},
        "request": {"input": script({"text": "first second third", "delay": 1})},
        "dispatch": {
            "channel": "app",
            "target": {"user_id": "x", "session_id": "app:ann"},
            "mode": mode,
        },
    }
    async with inside.running():
        app.say("ann", script("hello"))
        await trio.sleep(5)
        call = Call(inside.paw, None, None)
        made = await cron.create_job(
            call, msgspec.convert(job, get_type_hints(cron.create_job)["body"])
        )
        await cron.run_job(call, msgspec.to_builtins(made)["id"])
        await trio.sleep(30)
        app.say("ann", script("as I said"))
        await trio.sleep(5)
    assert app.texts("ann") == ["hello", "first second third", "as I said"]
    assert {"role": "assistant", "content": "first second third"} in inside.model.requests[-1][
        "messages"
    ]


@pytest.mark.parametrize("restarts", [False, True])
async def test_the_answer_comes_below_a_question_that_follows_a_preview(inside, app, restarts):
    configure(inside, {"approval_level": "strict"})
    steps = (
        {"text": "let me see", "delay": 1, "calls": [change("x")]},
        {"text": "it is all done", "delay": 1},
    )
    async with inside.running():
        app.say("ann", script(*steps))
        await trio.sleep(30)
        if not restarts:
            app.say("ann", "/approve")
            await trio.sleep(30)
    async with inside.running():
        if restarts:
            app.say("ann", "/approve")
        await trio.sleep(30)
    first, question, *rest = app.texts("ann")
    assert (first, question[:10]) == ("let me see", "**May I?**")
    assert rest == ["Approved.", "it is all done"]


async def test_what_cannot_be_rendered_or_encoded_does_not_stop_the_channel(
    inside, app, monkeypatch
):
    monkeypatch.setattr(Adapter, "render", Telegram.render)
    inside.model.fixed["go"] = nested = f"{'*' * 990}a{'*' * 990}"
    async with inside.running():
        app.say("ann", "go")
        app.say("bob", script("got it"), attachments=(Attachment("\ud83d", "\ud83d", data=b"x"),))
        await trio.sleep(30)
    assert (app.texts("ann"), len(app.texts("bob"))) == ([nested], 1)


async def test_a_long_answer_resumes_deep_within(inside, app):
    inside.model.fixed["go"] = "\n\n".join(chunks := [letter * 1900 for letter in "abcdefg"])

    def limit(address, chunk):
        if chunk.text[0] == stop:
            raise Wait(30)

    app.upset = limit
    app.say("ann", "go")
    for stop in "dfz":  # noqa: B007
        async with inside.running():
            await trio.sleep(20)
    assert app.texts("ann") == chunks


async def test_a_pairing_does_not_pass_to_another_platform(inside, app):
    async with inside.running():
        await trio.sleep(1)
        call = Call(inside.paw, None, None)
        await channels.assign_role(call, "app", channels.Assignment("cy", "owner"))
        configure(inside, token="another bot")
        await trio.sleep(5)
        assert len(await channels.list_people(call)) == 1
        configure(inside, type="twin")
        await trio.sleep(5)
        assert await channels.list_people(call) == []
