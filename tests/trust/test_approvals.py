"""Questions to the owner, on the real tree."""

import errno
from unittest import mock

import pytest
import trio

from paw.errors import Conflict, Invalid, StorageError
from paw.journal import audit, chats
from paw.journal.records import Lesson, Terms
from paw.registry.turn import Decision
from tests.support.features import change, look, slow_tools
from tests.support.inside import Told
from tests.support.model import script, text_of
from tests.trust.test_policy import rules_text


class Asking:
    """A daemon whose tools `change` and `look` ask for any name under q/."""

    def __init__(self, inside):
        self.inside, self.runs = inside, []
        self.policy = inside.home.agent("default").policy
        inside.features.append(slow_tools(self.runs))
        self.set()

    def set(self, *rules):
        self.policy.write_text(rules_text("ask read q", *rules))

    async def park(self, *calls, session="s", **more):
        """The follower of a turn that makes the calls, and the questions that then wait."""
        follower = await self.inside.send(script({"calls": calls}), session, **more)
        return follower, await self.pending()

    async def pending(self):
        await trio.sleep(1)
        return await self.inside.paw.approvals()

    async def answer(self, approval, answer="once", reason=""):
        await self.inside.paw.decide(Decision(approval.request_id, answer, reason))

    async def audit(self, **filters):
        return (await (await self.inside.paw.chats(None)).audit(audit.Filters(**filters)))[::-1]


@pytest.fixture
def asking(inside):
    return Asking(inside)


def batch(*calls, **more):
    actions = [{"tool_name": name, "arguments": arguments} for name, arguments in calls]
    return "run_tool_batch", {"actions": actions, **more}


def answers(told):
    return [frame["status"] for frame in told if frame.get("type") == "approval"]


def states(told):
    return [result["state"] for result in told.results]


def full_disk():
    return mock.patch.object(chats, "commit", side_effect=StorageError("The disk is full."))


async def test_a_question_shows_the_diff_and_nothing_happens_before_the_answer(
    inside, asking, tmp_path
):
    (file := tmp_path / "a.txt").write_text("old\n")
    async with inside.running():
        call = "write_file", {"file_path": str(file), "content": "new\n"}
        follower, (question,) = await asking.park(call)
        told = await Told().until(follower, answers)
        assert told[-1]["exact_target"] == f"write {file}"
        assert told[-1]["detail"].endswith("-old\n+new")
        assert file.read_text() == "old\n"
        await asking.answer(question)
        assert answers(await told.finish(follower)) == ["pending", "once"]
    assert file.read_text() == "new\n"


async def test_a_question_shows_the_exact_command_or_url(inside, asking):
    async with inside.running():
        await asking.park(("execute_shell_command", {"command": "echo  'a'\necho b"}))
        _, found = await asking.park(("web_fetch", {"url": "http://a.invalid/ü"}), session="t")
        assert found[0].exact_target == "echo  'a'\necho b"
        assert found[1].exact_target.startswith("http://a.invalid/")


@pytest.mark.parametrize(("scope", "asks"), [("", "st"), ("chat", "t"), ("Always", "")])
async def test_how_long_an_answer_holds(inside, asking, scope, asks):
    async with inside.running():
        await asking.park(change("q/d/a"))
        said = await inside.ask(f"/approve {scope}")
        assert (f"allow write {inside.files}/q/d/**" in said.text) == bool(scope)
        await trio.sleep(1)
        assert asking.runs == ["q/d/a"]
    async with inside.running():
        await asking.park(change("q/d/b"))
        _, found = await asking.park(change("q/d/c"), session="t")
        assert "".join(question.session_id for question in found) == asks


async def test_a_denials_reason_reaches_the_model(inside, asking):
    async with inside.running():
        follower, (question,) = await asking.park(change("q/a"))
        await inside.ask(f"/deny {question.request_id[:8].upper()}\nuse the other folder")
        assert states(await Told().finish(follower)) == ["denied"]
        with pytest.raises(Conflict):
            await inside.paw.decide(Decision(question.request_id[:8], "once"))
    assert "reason: use the other folder" in text_of(inside.model.requests[-1]["messages"][-1])
    assert asking.runs == []


async def test_of_two_answers_at_once_the_second_is_told_so(inside, asking):
    late = []

    async def answer():
        try:
            await asking.answer(question)
        except Conflict:
            late.append(1)

    async with inside.running():
        _, (question,) = await asking.park(change("q/a"))
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(answer)
        await trio.sleep(1)
    assert (late, asking.runs) == ([1, 1], ["q/a"])


async def test_a_built_in_question_is_never_remembered(inside, asking, tmp_path):
    async with inside.running():
        _, (question,) = await asking.park(look(str(tmp_path / ".env")))
        with pytest.raises(Invalid, match="only once"):
            await asking.answer(question, "always")
        assert await asking.pending() == [question]


async def test_a_question_outlasts_any_number_of_restarts(inside, asking):
    async with inside.running():
        _, (question,) = await asking.park(batch(change("a"), change("q/b"), change("c")))
    for _ in range(6):
        async with inside.running():
            assert await asking.pending() == [question]
    async with inside.running():
        await asking.answer(question)
        await trio.sleep(1)
    assert asking.runs == ["a", "q/b", "c"]


async def test_a_question_expires_after_a_day(inside, asking):
    async with inside.running():
        follower, found = await asking.park(change("q/a"))
        await trio.sleep(86_000)
        assert await asking.pending() == found
        told = await Told().finish(follower)
    assert (answers(told), states(told), asking.runs) == (["pending", "expired"], ["denied"], [])


async def test_a_message_from_the_same_sender_withdraws_the_calls(inside, asking):
    async with inside.running():
        follower, found = await asking.park(change("q/a"), change("b"))
        await inside.send("hello", sender="guest", audience="guest")
        await inside.ask("/status")
        assert await asking.pending() == found
        await inside.send("never mind")
        told = await Told().finish(follower)
        await trio.sleep(1)  # for the guest's turn
    assert (answers(told), asking.runs) == (["pending", "withdrawn"], [])
    assert any("never mind" in text_of(m) for m in inside.model.requests[1]["messages"])


async def test_only_the_owner_answers(inside, asking):
    guest = {"sender": "guest", "audience": "guest"}
    async with inside.running():
        _, found = await asking.park(change("q/a"), **guest)
        for text in ("/approve always", "/deny"):
            assert (await inside.ask(text, **guest)).text == "Only the owner can answer that."
        assert await asking.pending() == found


async def test_the_policy_is_asked_again_before_an_approved_call_runs(inside, asking):
    async with inside.running():
        follower, (question,) = await asking.park(change("q/a"))
        asking.set("deny write q/a")
        await asking.answer(question)
        (result,) = (await Told().finish(follower)).results
    assert result["output"].startswith("Denied by rule r1 in policy.yaml.")
    assert asking.runs == []


async def test_an_approval_does_not_follow_a_link_that_was_swapped(inside, asking, tmp_path):
    (link := inside.files / "out").symlink_to(tmp_path / "shown")
    async with inside.running():
        _, (question,) = await asking.park(("write_file", {"file_path": "out", "content": "x"}))
        link.unlink()
        link.symlink_to(tmp_path / "other")
        await asking.answer(question)
        assert [q.exact_target for q in await asking.pending()] == [f"write {tmp_path}/other"]
    assert not (tmp_path / "other").exists()


async def test_parallel_questions_are_answered_one_by_one(inside, asking):
    async with inside.running():
        follower, found = await asking.park(look("q/a"), look("q/b"), look("c"))
        first, second = sorted(found, key=lambda question: question.exact_target)
        assert "Several are waiting" in (await inside.ask("/approve")).text
        await inside.ask(f"/approve {second.request_id[:8]}")
        assert await asking.pending() == [first]
        await inside.ask("/deny")
        await Told().finish(follower)
    assert asking.runs == ["c", "q/b"]


@pytest.mark.parametrize("how", ["stop", "delete"])
async def test_ending_a_turn_withdraws_its_question(inside, asking, how):
    async with inside.running():
        _, (question,) = await asking.park(change("q/a"))
        await getattr(await inside.paw.chats(None), how)((await inside.chat()).id)
        assert await asking.pending() == []
        with pytest.raises(Conflict):
            await asking.answer(question)
        assert [e.decision for e in await asking.audit()] == ["ask", "withdrawn", "interrupted"]
    assert asking.runs == []


async def test_an_answer_that_cannot_be_stored_is_not_taken(inside, asking):
    async with inside.running():
        _, (question,) = await asking.park(change("q/a"))
        with full_disk(), pytest.raises(StorageError):
            await asking.answer(question)
        no_room = OSError(errno.ENOSPC, "No space left on device")
        with (
            mock.patch("paw.home.yamlfile.write_private", side_effect=no_room),
            pytest.raises(StorageError),
        ):
            await asking.answer(question, "always")
        assert (await asking.pending(), asking.runs) == ([question], [])
        await asking.answer(question)
        await trio.sleep(1)
    assert asking.runs == ["q/a"]


async def test_a_chat_with_rules_can_be_deleted_to_make_room(inside, asking):
    async with inside.running():
        _, (question,) = await asking.park(change("q/a"))
        await asking.answer(question, "chat")
        no_room = OSError(errno.ENOSPC, "No space left on device")
        with mock.patch("paw.home.yamlfile.write_private", side_effect=[no_room, None]) as write:
            await (await inside.paw.chats(None)).delete(question.chat_id)
        assert await inside.chat() is None
    assert b"learned" not in write.call_args.args[1]


async def test_always_never_writes_over_a_broken_policy(inside, asking):
    async with inside.running():
        _, found = await asking.park(change("q/a"))
        asking.policy.write_text("rules: [")
        assert "policy.yaml, line 1" in (await inside.ask("/approve always")).text
        assert await asking.pending() == found
    assert asking.policy.read_text() == "rules: ["


@pytest.mark.parametrize("finish", ["stop", "length"])
async def test_an_unattended_turn_has_its_grants_and_is_blocked_beyond_them(inside, asking, finish):
    terms = Terms(unattended=True, granted=(Lesson("write", "q/granted"),))
    steps = {"calls": [change("q/granted/a"), change("q/d/b")]}, {"text": "ok", "finish": finish}
    async with inside.running():
        told = await inside.ask(script(*steps), terms=terms)
        assert (await inside.ask("hello", terms=terms)).status == "completed"
    assert (told.response["error"]["code"], asking.runs) == ("BLOCKED", ["q/granted/a"])
    assert answers(told) == ["pending", "unattended"]
    assert "rule r0 in policy.yaml" in told.results[1]["output"]
    assert f"allow write {inside.files}/q/d/**" in told.results[1]["output"]


async def test_a_refusal_names_the_rule_and_what_changes_it(inside):
    calls = [
        ("read_file", {"file_path": "../agent.yaml"}),
        ("web_fetch", {"url": "http://localhost:9"}),
    ]
    async with inside.running():
        told = await inside.ask(script({"calls": calls}))
    private, home = sorted((r["output"] for r in told.results), reverse=True)
    assert "built-in rule paw-home" in home
    assert home.endswith("No setting lifts this.")
    assert private.endswith("`connect: localhost:9` and `private: true` to policy.yaml.")


async def test_searches_pass_over_denied_files(inside, asking):
    asking.set("deny read **/*.db")
    (inside.files / "q").mkdir()
    for name in ("a.txt", "b.db", "q/c.txt"):
        (inside.files / name).write_text("word")
    calls = [("grep_search", {"pattern": "word"}), ("glob_search", {"pattern": "**"})]
    async with inside.running():
        told = await inside.ask(script({"calls": calls}))
    assert sorted(result["output"] for result in told.results) == ["a.txt", "a.txt:1: word"]


async def test_only_one_of_two_first_chats_is_introduced(inside):
    async with inside.running(), trio.open_nursery() as nursery:
        for session in "ab":
            nursery.start_soon(inside.send, script({"text": "hi", "wait": 5}), session)
        await trio.sleep(10)
    assert sorted(b"first conversation" in body for body in inside.model.bodies) == [False, True]


async def test_status_shows_a_misspelt_tool(inside):
    inside.configure("tools: {web_fech: false, read_file: true}")
    async with inside.running():
        said = (await inside.ask("/status")).text
    assert said.count("Problem") == 1
    assert "web_fech under tools, but there is no such tool. Did you mean web_fetch?" in said


@pytest.mark.parametrize("restart", [False, True])
async def test_a_file_edited_while_its_question_waits_asks_again(inside, asking, tmp_path, restart):
    (file := tmp_path / "a.txt").write_text("old\n")
    async with inside.running():
        _, (first,) = await asking.park(("write_file", {"file_path": str(file), "content": "new"}))
        file.write_text("old\nmine\n")
        if not restart:
            await asking.answer(first)
            assert len(await asking.pending()) == 1
    async with inside.running():
        await trio.sleep(5)
        (second,) = await asking.pending()
        assert ("-mine" in second.detail, file.read_text()) == (True, "old\nmine\n")
        await asking.answer(second)
        assert await asking.pending() == []
    assert file.read_text() == "new"


async def test_a_file_that_only_grows_can_be_appended_to(inside, asking, tmp_path):
    (file := tmp_path / "log").write_text("1\n")
    async with inside.running():
        _, (asked,) = await asking.park(("append_file", {"file_path": str(file), "content": "3"}))
        file.write_text("1\n2\n")
        await asking.answer(asked)
        assert await asking.pending() == []
    assert file.read_text() == "1\n2\n3"
