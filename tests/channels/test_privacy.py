"""What is the owner's reaches nobody else, also after roles have changed."""

from typing import get_type_hints

import msgspec
import pytest
import trio

from paw.api import agents, channels, cron
from paw.api.call import Call
from paw.errors import Conflict
from paw.schedule import reach
from tests.channels import test_core
from tests.channels.test_core import ANN, configure, events
from tests.support.features import change
from tests.support.model import script

app = test_core.app


async def assign(inside, who, role):
    await channels.assign_role(Call(inside.paw, None, None), "app", channels.Assignment(who, role))


async def test_a_friend_alone_in_allow_from_is_a_guest_once_an_owner_is_paired(inside, app):
    configure(inside, owners=None)
    async with inside.running():
        await assign(inside, "ann", "owner")
        app.say("bob", "/model")
        await trio.sleep(5)
    assert app.texts("bob") == ["Only my owner can use /model."]


async def test_demoting_an_owner_of_the_file_is_refused(inside, app):
    async with inside.running():
        with pytest.raises(Conflict, match="owners"):
            await assign(inside, "ann", "guest")


async def test_what_only_looks_like_an_answer_has_no_privileges_in_a_group(inside, app):
    (inside.files / "PROFILE.md").write_text("private words")
    async with inside.running():
        for text in ("/answer: who am I?", "/deny/allow, which is it?", "/approve-all"):
            app.say("ann", text, "g", mentioned=True)
            await trio.sleep(5)
    assert inside.model.bodies
    assert b"private words" not in b"".join(inside.model.bodies)


async def test_approving_in_a_group_shows_no_target_or_rule_there(inside, app, tmp_path):
    configure(inside, {"guest_tools": "write_file"})
    write = ("write_file", {"file_path": str(tmp_path / "plans" / "a.txt"), "content": "x"})
    async with inside.running():
        app.say("bob", script({"calls": [write]}, "done"), "g", mentioned=True)
        await trio.sleep(10)
        for command in ("/status", "/approve always"):
            app.say("ann", command, "g", mentioned=True)
            await trio.sleep(10)
    assert "Turn: running" in app.texts("g")[1]
    assert "plans" not in app.texts("g")[1]
    assert sorted(app.texts("g")[2:]) == ["Approved.", "done"]


async def test_a_token_in_the_file_is_not_shown_with_the_agent(inside, app):
    configure(inside, token="written-out")
    async with inside.running():
        shown = await agents.get_agent(Call(inside.paw, None, None), "default")
        keys = (await inside.paw.settings("default")).agent.model_dump(mode="json")
    assert "written-out" not in f"{shown}{keys}"


async def test_the_owners_last_word_does_not_make_a_group_private(inside, app):
    (inside.files / "PROFILE.md").write_text("private words")
    async with inside.running():
        for text, group in ((script("hello"), None), (script("hello"), "g"), ("/deny", "g")):
            app.say("ann", text, group, mentioned=True)
            await trio.sleep(5)
        assert (await (await inside.paw.chats(None)).journal.run(reach.last_used)).key == ANN
        await run_job(inside, "app:g", "final")
    assert app.texts("g")[-1] == "the news"
    assert b"private words" not in inside.model.bodies[-1]


async def run_job(inside, session, mode):
    job = {
        "name": "News",
        "schedule": {"type": "cron", "cron": "0 0 1 1 *"},
        "request": {"input": script({"text": "the news", "delay": 2})},
        "dispatch": {
            "channel": "app",
            "target": {"user_id": "x", "session_id": session},
            "mode": mode,
        },
    }
    call, kind = Call(inside.paw, None, None), get_type_hints(cron.create_job)["body"]
    made = await cron.create_job(call, msgspec.convert(job, kind))
    await cron.run_job(call, msgspec.to_builtins(made)["id"])
    await trio.sleep(30)


@pytest.mark.parametrize("mode", ["final", "stream"])
@pytest.mark.parametrize("role", ["guest", "blocked", None])
async def test_a_former_owner_gets_no_answer_or_job_of_an_owner(inside, app, role, mode):
    async with inside.running():
        await assign(inside, "cy", "owner")
        app.say("cy", script({"text": "the answer", "wait": 5, "delay": 2}))
        await trio.sleep(1)
        await assign(inside, "cy", role)
        await trio.sleep(30)
        await run_job(inside, "app:cy", mode)
        assert {"the answer", "the news"} <= {event[2] for event in await events(inside)}
    assert app.texts("cy") == []


async def test_a_former_owner_is_not_shown_a_question(inside, app):
    configure(inside, {"approval_level": "strict"})
    async with inside.running():
        app.say("ann", script({"calls": [change("x")], "wait": 5}, "done"))
        await trio.sleep(1)
        await assign(inside, "ann", "blocked")
        await trio.sleep(30)
    assert app.texts("ann") == []
