"""Messages, steps, stops and outcomes of one chat."""

import pytest
import trio

from paw.errors import Conflict, Forbidden, NotFound, TooMany
from paw.journal.records import ChatKey, Closed, Text
from paw.sessions import session
from paw.sessions.messages import Delete, Submission
from tests.support.inside import Told
from tests.support.model import script, text_of, words_of

NOW = {"calls": [("get_current_time", {})]}
SLOW = {"text": "one two three four five six", "delay": 1}


def write(name, **more):
    return {"calls": [("write_file", {"file_path": name, "content": name})], **more}


def asked(request):
    return [words_of(message) for message in request["messages"] if message["role"] == "user"]


async def test_a_turn_answers_and_is_kept(inside):
    async with inside.running():
        told = await inside.ask("hello")
        assert (told.status, told.text, told.streamed) == ("completed", *["echo: hello"] * 2)
    async with inside.running():
        assert await inside.history() == [
            ("user", "completed", "hello"),
            ("assistant", "completed", "echo: hello"),
        ]


async def test_records_carry_parent_sender_and_audience(inside):
    async with inside.running():
        await inside.ask(script(NOW), sender="chat:guest", audience="group:7")
        await inside.ask("mine")
        records = await inside.records()
    assert [r.parent for r in records] == [0, *(r.seq for r in records[:-1])]
    by_turn = {(r.turn, r.sender, r.audience) for r in records}
    assert [who[1:] for who in sorted(by_turn)] == [
        ("chat:guest", "group:7"),
        ("console:default", "owner"),
    ]


async def test_t2_a_stop_keeps_the_request_and_the_finished_steps(inside):
    async with inside.running():
        follower = await inside.send(script(write("a"), write("b", **SLOW), write("c"), say="task"))
        told = await Told().until(follower, lambda told: "two" in told.streamed)
        assert (await inside.ask("/stop")).text == "Stopped."
        await told.finish(follower)
        assert (told.status, told.text) == ("cancelled", "one two ")
        assert ("assistant", "cancelled", "Stopped by the user.") in await inside.history()
    async with inside.running():
        await inside.ask("what were you doing?")
    seen = [text_of(message) for message in inside.model.requests[-1]["messages"]]
    assert "task" in seen[1]
    assert seen[3:5] == ["Wrote 1 bytes to a.", "one two "]
    assert "Stopped by the user" in seen[5]
    assert [path.name for path in inside.files.iterdir()] == ["a"]


async def test_t3_a_message_during_a_turn_reaches_the_model_after_the_next_results(inside):
    async with inside.running():
        first = await inside.send(script({**NOW, "wait": 60}, "finished", say="start"))
        second = await inside.send("use the other branch")
        one, two = await Told().finish(first), await Told().finish(second)
    assert [asked(r) for r in inside.model.requests] == [
        ["start"],
        ["start", "use the other branch"],
    ]
    assert inside.model.requests[1]["messages"][-2]["role"] == "tool"
    assert one.response == two.response
    assert two.text == "finished"


async def test_t3_a_stop_is_heard_at_once_and_starts_nothing_that_waited(inside):
    async with inside.running():
        first = await inside.send(script({"text": "late", "wait": 60}))
        second = await inside.send("use the other branch")
        began = trio.current_time()
        await inside.ask("/stop")
        assert [(await Told().finish(f)).status for f in (first, second)] == ["cancelled"] * 2
        assert trio.current_time() == began
        await trio.sleep(120)
        assert len(inside.model.requests) <= 1
        await inside.ask("go on")
    assert "use the other branch" in str(inside.model.requests[-1])


async def test_a_message_that_no_step_takes_starts_the_next_turn(inside):
    async with inside.running():
        first, second = await inside.send(script(SLOW)), await inside.send("next")
        assert (await Told().finish(second)).text == "echo: next"
        assert (await Told().finish(first)).text == SLOW["text"]


async def test_another_sender_waits_for_a_turn_of_their_own(inside):
    async with inside.running():
        await inside.send(script({**NOW, "wait": 5}, "finished", say="owner"))
        guest = await inside.send("guest", sender="chat:guest", audience="guest")
        assert (await Told().finish(guest)).text == "echo: guest"
    assert [asked(request)[-1] for request in inside.model.requests] == ["owner", "owner", "guest"]


async def test_t5_messages_at_the_same_instant_each_appear_once_and_in_order(inside):
    acknowledged = []

    async def post(text):
        follower = await inside.send(text)
        acknowledged.append(text)
        assert (await Told().finish(follower)).text == f"echo: {text}"

    async with inside.running():
        async with trio.open_nursery() as nursery:
            for round_ in range(100):
                nursery.start_soon(post, f"{round_}a")
                nursery.start_soon(post, f"{round_}b")
                await trio.sleep(0)
        assert [text for role, _, text in await inside.history() if role == "user"] == acknowledged
    assert len(set(acknowledged)) == 200


async def test_an_idempotency_key_gives_the_same_turn_again(inside):
    async with inside.running():
        first = await inside.send(script(SLOW), key="k")
        waiting = [await inside.send("later", key="w") for _ in range(2)]
        during = await inside.send(script(SLOW), key="k")
        told = await Told().finish(first)
        assert await Told().finish(during) == told
        assert [(await Told().finish(f)).text for f in waiting] == ["echo: later"] * 2
    async with inside.running():
        assert await inside.ask(script(SLOW), key="k") == told
        with pytest.raises(Conflict):
            await inside.send("something else", key="k")
    assert len(inside.model.requests) == 2


async def test_only_so_many_messages_may_wait(inside, monkeypatch):
    monkeypatch.setattr(session, "WAITING_MAX", 2)
    async with inside.running():
        for text in (script(SLOW), "a", "b"):
            await inside.send(text)
        with pytest.raises(TooMany):
            await inside.send("c")
        assert (await inside.ask("/stop")).text == "Stopped."


async def test_the_iteration_cap_ends_a_turn_visibly(inside):
    inside.configure("max_iterations: 3")
    async with inside.running():
        told = await inside.ask(script(*[{**NOW, "text": "more"}] * 10))
        assert (told.response["error"]["code"], len(told.results)) == ("MAX_ITERATIONS", 3)
        assert "3 rounds" in (await inside.history())[-1][2]
        assert (await inside.ask("hi")).status == "completed"
    assert [r.get("tool_choice") for r in inside.model.requests] == [None] * 3 + ["none", None]


@pytest.mark.parametrize(
    ("step", "code", "requests"),
    [
        ({"text": "half of an answer", "fault": "eof"}, "MODEL_EXECUTION_ERROR", 4),
        ({"fault": 401}, "UNAUTHORIZED_MODEL_ACCESS", 1),
        ({"fault": 429, "headers": {"Retry-After": "3600"}}, "MODEL_EXECUTION_ERROR", 1),
        ({"text": ""}, "EMPTY_ANSWER", 2),
        ({"reasoning": "only thoughts"}, "EMPTY_ANSWER", 2),
    ],
)
async def test_a_failure_stays_in_the_history(inside, step, code, requests):
    async with inside.running():
        told = await inside.ask(script(step))
        assert (told.status, told.response["error"]["code"]) == ("failed", code)
        assert len(inside.model.requests) == requests
        outcome = ("assistant", "failed", told.response["error"]["message"])
        assert (await inside.history())[-1] == outcome
        assert (await inside.ask("again")).text == "echo: again"


async def test_no_model_is_a_visible_outcome(inside):
    inside.environment.clear()
    async with inside.running():
        assert (await inside.ask("hi")).response["error"]["code"] == "MODEL_NOT_CONFIGURED"


async def test_an_answer_at_the_length_limit_says_so(inside):
    async with inside.running():
        told = await inside.ask(script({"text": "and then", "finish": "length"}))
        assert (told.status, told.response["metadata"]["code"]) == ("completed", "length")
        assert "cut off" in (await inside.history())[-1][2]


@pytest.mark.parametrize("fault", ["cut", "eof", "garbage"])
async def test_a_retry_supersedes_the_text_of_its_first_attempt(inside, fault):
    async with inside.running():
        told = await inside.ask(script({**SLOW, "reasoning": "hm", "fault": fault, "times": 1}))
        gone = [frame for frame in told if frame.get("superseded")]
        assert [(m["type"], m["status"]) for m in gone] == [
            ("reasoning", "cancelled"),
            ("message", "cancelled"),
        ]
        assert told.streamed == "hm" + SLOW["text"]
        assert [m["type"] for m in told.response["output"]] == ["notice", "reasoning", "message"]
        assert [text for _, _, text in await inside.history()] == [
            "do",
            *told.notices,
            "hm",
            SLOW["text"],
        ]


async def test_a_retry_waits_as_long_as_the_provider_says(inside):
    step = {"text": "ok", "fault": 429, "times": 1, "headers": {"Retry-After": "17"}}
    async with inside.running():
        began = trio.current_time()
        assert (await inside.ask(script(step))).text == "ok"
        assert trio.current_time() - began == pytest.approx(17)


async def test_a_reload_neither_drops_nor_alters_a_running_turn(inside):
    inside.configure("providers: {p: {base_url: 'http://old.invalid'}}", agent=None)
    inside.configure("model: p:old\nname: Before")
    async with inside.running():
        follower = await inside.send(script({**NOW, "wait": 5}, "finished"))
        await trio.sleep(1)
        inside.configure("providers: {p: {base_url: 'http://new.invalid'}}", agent=None)
        inside.configure("model: p:new\nname: After\ntools: {get_current_time: no}")
        await inside.ask("elsewhere", "other")
        told = await Told().finish(follower)
    assert (told.text, told.results[0]["state"]) == ("finished", "success")
    seen = [
        (url.split("/")[2], request["model"], text_of(request["messages"][0]).split()[2])
        for url, request in zip(inside.model.urls, inside.model.requests, strict=True)
    ]
    old, new = ("old.invalid", "old", "Before,"), ("new.invalid", "new", "After,")
    assert seen == [old, new, old]


async def test_a_disabled_agent_finishes_its_turn_and_holds_back_the_rest(inside):
    async with inside.running():
        running, waiting = await inside.send(script(SLOW)), await inside.send("held")
        await inside.paw.edit_agent("default", {"enabled": False})
        with pytest.raises(Forbidden):
            await inside.send("refused")
        assert (await Told().finish(running)).status == "completed"
        await trio.sleep(3600)
        assert (await inside.history())[-1] == ("user", "created", "held")
        await inside.paw.edit_agent("default", {"enabled": True})
        await trio.sleep(1)
        assert (await inside.records())[-1].event == Closed()
        assert (await Told().finish(waiting)).text == "echo: held"


async def test_an_idle_chat_sleeps_and_wakes_with_its_context(inside):
    async with inside.running():
        await inside.ask("remember me")
        await trio.sleep(601)
        assert inside.actor("workspaces/default/sessions").snapshot().children == ()
        await inside.ask("awake?")
    assert asked(inside.model.requests[-1]) == ["remember me", "awake?"]


@pytest.mark.parametrize("stopped", [False, True])
async def test_held_messages_go_on_when_the_file_enables_the_agent_unless_stopped(inside, stopped):
    async with inside.running():
        await inside.send(script(SLOW))
        waiting, chats = await inside.send("held"), await inside.paw.chats(None)
        inside.configure("enabled: no")
        await trio.sleep(100)
        assert not stopped or await chats.stop("s")
        inside.configure("enabled: yes")
        assert (await Told().finish(waiting)).status == ("cancelled" if stopped else "completed")
    assert len(inside.model.requests) == 2 - stopped


async def test_a_late_delete_spares_the_newer_chat_of_the_same_session(inside):
    async with inside.running():
        await inside.ask("old")
        old = await inside.chat()
        await (await inside.paw.chats(None)).delete(old.id)
        await inside.ask("new")
        ref = inside.actor("workspaces/default").sessions[old.key].ref
        with pytest.raises(NotFound):
            await ref.ask(Delete, old.id, within=5)
        assert len(await inside.history()) == 2


async def test_a_stop_by_session_id_never_stops_two_users(inside):
    slow = Submission(parts=(Text(script(SLOW)),), sender="someone")
    async with inside.running():
        chats = await inside.paw.chats(None)
        followers = [(await chats.say(ChatKey("console", u, "s"), slow))[1] for u in "ab"]
        with pytest.raises(Conflict):
            await chats.stop("s")
        assert await chats.stop("s", "a")
        assert [(await Told().finish(f)).status for f in followers] == ["cancelled", "completed"]
