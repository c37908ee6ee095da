import pytest
import trio

from paw.api import cron, inbox
from paw.channels import orders
from paw.errors import Conflict, NotFound
from paw.journal.records import ChatKey, Text
from paw.sessions.messages import Submission
from tests.schedule.helpers import APP, DAY, HOUR
from tests.support.inside import Told
from tests.support.model import script

ONCE = {"type": "once", "run_at": "2030-01-07 12:01"}


async def test_a_suspend_catches_up_once_and_a_clock_set_back_repeats_nothing(inside, jobs):
    async with inside.running():
        job = await jobs.add("tick", "0 * * * *", "text")
        await trio.sleep(1)
        jobs.wall.offset += 5 * HOUR
        await trio.sleep(60)
        assert await jobs.statuses(job) == ["missed", "success"]
        jobs.wall.offset -= 2 * HOUR
        await trio.sleep(2 * HOUR)
        assert await jobs.posted() == ["tick"]
        jobs.wall.offset += 3000 * DAY + HOUR / 2
        await trio.sleep(60)
        jobs.wall.offset -= 3000 * DAY + HOUR / 2
        await trio.sleep(2 * HOUR)
        assert (await jobs.runs(job))[-1].run_at.isoformat() == "2030-01-07T19:00:00+00:00"


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("mode", "order"), [("final", orders.Deliver), ("stream", orders.Relay), ("silent", None)]
)
async def test_delivery_to_a_chat_app(inside, jobs, mode, order, shared):
    async with inside.running():
        job = await jobs.add(
            script("News"), ONCE, dispatch=APP | {"mode": mode}, share_session=shared
        )
        await trio.sleep(70)
        assert await jobs.statuses(job) == ["success"]
        assert [type(each) for each in jobs.sent.values()] == [order] * bool(order)
        assert await jobs.posted("app:7") == ["News"] * bool(order or shared)


async def test_a_target_is_found_by_its_session_and_a_group_keeps_its_audience(inside, jobs):
    key = ChatKey("app", "room", "app:7")
    (inside.files / "MEMORY.md").write_text("A private matter")
    async with inside.running():
        hello = Submission(parts=(Text("hi"),), sender="app:1", audience="group")
        await Told().finish((await (await inside.paw.chats(None)).say(key, hello))[1])
        await jobs.add(script("News"), ONCE, dispatch=APP)
        await trio.sleep(70)
        await jobs.api(
            cron.send_message, cron.Outgoing(channel="App", target_session="app:7", text="Hi")
        )
        assert [(each.to, each.text) for each in jobs.sent.values()] == [(key, "News"), (key, "Hi")]
        assert {record.audience for record in await inside.records("app:7")} == {"group"}
        assert b"private matter" not in inside.model.bodies[-1]


async def test_what_cannot_be_delivered_lands_in_the_inbox_until_the_job_pauses(inside, jobs):
    async with inside.running():
        job = await jobs.add("Pills", 60, "text", {"channel": "gone"})
        await trio.sleep(HOUR)
        assert await jobs.statuses(job) == ["error"] * 5
        events = await jobs.events()
        assert [event["status"] for event in events] == ["error"] * 5 + ["paused"]
        assert events[0]["body"].endswith("Pills")
        await jobs.api(cron.resume_job, job)
        await trio.sleep(130)
        assert len(await jobs.runs(job)) == 7
        with pytest.raises(NotFound):
            await jobs.api(
                cron.send_message, cron.Outgoing(channel="gone", target_session="x", text="a")
            )


async def test_a_timeout_ends_its_own_turn_and_not_the_users(inside, jobs):
    async with inside.running():
        job = await jobs.add(
            script({"text": "a " * 99, "delay": 1}), ONCE, share_session=True, timeout_seconds=5
        )
        assert (await inside.ask(script({"text": "b " * 90, "delay": 1}))).status == "completed"
        await trio.sleep(10)
        (run,) = await jobs.runs(job)
        assert (run.status, run.error) == ("error", "It was stopped at its timeout of 5 s.")
        assert not (await inside.chat()).busy
        trace = await jobs.api(inbox.get_trace, (await jobs.events())[0]["payload"]["run_id"])
        assert trace["events"][-1]["event"].metadata["code"] == "TIMED_OUT"


async def test_runs_overlap_up_to_their_limit_and_deleting_stops_them(inside, jobs):
    async with inside.running():
        job = await jobs.add(script({"text": "a " * 99, "delay": 1}), 10, max_concurrency=2)
        await trio.sleep(35)
        assert await jobs.statuses(job) == ["running", "running", "skipped"]
        assert len(inside.model.requests) == 2
        with pytest.raises(Conflict):
            await jobs.api(cron.run_job, job)
        await jobs.api(cron.delete_job, job)
        await trio.sleep(5)
        assert not any(chat.busy for chat in await (await inside.paw.chats(None)).search())
        assert await jobs.events() == []
    async with inside.running():
        assert inside.paw.running_agents() == []


async def test_a_run_goes_on_after_a_restart_and_history_is_bounded(inside, jobs):
    async with inside.running():
        job = await jobs.add(script({"text": "a b c", "delay": 1}), 60)
        await trio.sleep(61)
    async with inside.running():
        await trio.sleep(20)
        assert (await jobs.statuses(job), await jobs.posted()) == (["success"], ["a b c"])
        await trio.sleep(HOUR)
        assert len(await jobs.runs(job)) == 50


async def test_a_disabled_agent_skips_its_runs(inside, jobs):
    async with inside.running():
        job = await jobs.add("tick", 60, "text")
        inside.configure("enabled: false")
        await trio.sleep(70)
        assert await jobs.statuses(job) == ["skipped"]


async def test_dream_runs_at_night_and_only_on_what_is_new(inside, jobs):
    (inside.files / "memory").mkdir(exist_ok=True)
    (inside.files / "memory" / "2030-01-07.md").write_text("- The cat is called Mo\n")
    async with inside.running():
        await inside.paw.chats(None)
        await trio.sleep(2 * DAY)
        assert await jobs.statuses("_dream") == ["success", "skipped"]
        assert [kind for kind, _ in inside.model.chores] == ["dream"]
        assert [event["title"] for event in await jobs.events()] == ["Dream"]
    async with inside.running():
        assert inside.paw.running_agents() == []


async def test_idle_jobs_have_no_actor_and_leave_the_journal_alone(inside, jobs):
    async with inside.running():
        for _ in range(20):
            await jobs.add("tick", "0 0 1 6 *", "text")
        await trio.sleep(5)
        journal = inside.actor("workspaces/default/journal")
        before = journal.snapshot().accepted
        await trio.sleep(HOUR)
        assert journal.snapshot().accepted == before
        assert not inside.actor("workspaces/default/jobs").children()
