"""What has gone wrong with other agents' schedules."""

import json

import trio

from paw.api import cron
from paw.registry.turn import Decision
from tests.schedule.helpers import DAY, HOUR
from tests.support.driven import eventually
from tests.support.inside import Told
from tests.support.model import script, text_of


def calling(**arguments):
    return script({"calls": [("schedule", {"name": "J"} | arguments)]}, "done")


async def test_s1_a_job_keeps_the_owners_zone_and_confirms_local_times(inside, jobs):
    inside.configure("timezone: Pacific/Auckland", None)
    async with inside.running():
        told = await inside.ask(calling(reminder="Lunch", cron="0 13 * * mon-fri"))
        expected = "Tue 2030-01-08 13:00; Wed 2030-01-09 13:00; Thu 2030-01-10 13:00 (Pacific/Auck"
        assert expected in told.results[0]["output"]
        await trio.sleep(12 * HOUR - 60)
        assert "Lunch" not in await jobs.posted()
        await trio.sleep(61)
        assert "Lunch" in await jobs.posted()


async def test_s2_a_restart_neither_repeats_a_run_nor_drops_one_unrecorded(inside, jobs):
    async with inside.running():
        job = await jobs.add("digest", "0 22 * * *", "text")
        await trio.sleep(10.5 * HOUR)
    async with inside.running():
        await trio.sleep(23.5 * HOUR - 60)
    await trio.sleep(120)
    async with inside.running():
        await trio.sleep(1)
        assert inside.paw.running_agents() == ["default"]
    await trio.sleep(2 * DAY + HOUR)
    async with inside.running():
        await trio.sleep(1)
        assert await jobs.statuses(job) == ["success", "success", "missed"]
        assert await jobs.posted() == ["digest"] * 2
        assert (await jobs.events())[-1]["body"].startswith("2 runs from Wed 2030-01-09 22:00")


async def test_s3_a_reminder_needs_no_model_and_a_run_cannot_schedule(inside, jobs):
    async with inside.running():
        await inside.ask(calling(reminder="Stretch", delay="1m"))
        asked = len(inside.model.requests)
        await trio.sleep(HOUR)
        assert (await jobs.posted()).count("Stretch") == 1
        assert len(inside.model.requests) == asked
        await inside.ask(calling(task=calling(reminder="Again", delay="1m"), delay="1m"))
        await trio.sleep(HOUR)
        *_, label, _, refusal = inside.model.requests[-1]["messages"]
        assert text_of(label).startswith("[paw] The scheduled job")
        assert "cannot change jobs" in refusal["content"]
        assert len(await jobs.api(cron.list_jobs)) == 2


async def test_s4_heartbeats_are_opt_in_small_skipped_when_idle_and_pause(inside, jobs):
    checklist, requests = inside.files / "HEARTBEAT.md", inside.model.requests
    async with inside.running():
        await inside.ask("a long history")
        checklist.write_text("Look at the plants")
        await trio.sleep(DAY)
        assert len(requests) == 1
        checklist.write_text("# Checks\n<!-- one\na line -->\n- [ ]\n")
        await jobs.api(cron.set_heartbeat, cron.Heartbeat(True, "30m", "last"))
        await trio.sleep(HOUR + 60)
        assert (len(requests), await jobs.statuses("_heartbeat")) == (1, ["skipped"] * 2)
        for answer in ("HEARTBEAT_OK", "Water them"):
            checklist.write_text(script(answer))
            await trio.sleep(HOUR / 2)
        assert [len(request["messages"]) for request in requests[1:]] == [2, 2]
        assert (await jobs.posted())[1:] == ["Water them"]
        checklist.write_text(script({"fault": 401}))
        await trio.sleep(DAY)
    async with inside.running():
        await trio.sleep(DAY)
        assert len(requests) == 3 + 5
        assert (await jobs.events())[-1]["event_type"] == "heartbeat_paused"


async def test_s4_heartbeats_keep_to_their_hours_and_the_daily_budget(inside, jobs):
    inside.configure(
        "heartbeat: {enabled: true, every: 1h, active_hours: 13:30-16:00}\n"
        "budget: {unattended_daily_tokens: 10}"
    )
    (inside.files / "HEARTBEAT.md").write_text("Look")
    async with inside.running():
        await trio.sleep(3 * HOUR + 60)
        assert await jobs.statuses("_heartbeat") == ["skipped", "success", "error"]
        assert len(inside.model.requests) == 1


async def test_s5_what_was_delivered_is_in_the_chat_without_the_steps(inside, jobs):
    work = script({"calls": [("get_current_time", {})], "text": "working"}, "1. Tea 2. Rain")
    async with inside.running():
        await jobs.add(work, {"type": "interval", "every_seconds": 10, "repeat_count": 1})
        slow = await inside.send(script({"calls": [("get_current_time", {})], "wait": 20}, "late"))
        assert (await Told().finish(slow)).text == "late"
        await inside.ask("tell me more about the second")
        messages = inside.model.requests[-1]["messages"]
        assert [(m["role"], text_of(m)) for m in messages[-4:-1]] == [
            ("assistant", "late"),
            ("user", "[paw] For the scheduled job 'J', you sent this."),
            ("assistant", "1. Tea 2. Rain"),
        ]
        assert "working" not in json.dumps(messages)
        assert len(inside.model.requests) == 5


async def test_a1_a_job_has_its_grants_and_beyond_them_is_blocked_at_once(inside, jobs, tmp_path):
    file = tmp_path / "backup" / "a"
    work = script({"calls": [("write_file", {"file_path": str(file), "content": "x"})]}, "over")
    async with inside.running():
        job = await jobs.add(work, "1 12 * * *", tool_safety=False)
        await trio.sleep(62)
        assert (await jobs.statuses(job), file.exists()) == (["blocked"], False)
        (event,) = await jobs.events()
        assert (event["status"], "allow write" in event["body"]) == ("blocked", True)
        job = await jobs.add(work, "2 12 * * *", grants=[{"write": str(file.parent)}])
        await trio.sleep(62)
        assert (await jobs.statuses(job), file.exists()) == (["success"], True)


async def test_a1_only_the_owner_gives_grants_and_only_for_that_job(inside, jobs):
    inside.configure("approval_level: off")
    inside.home.agent("default").policy.write_text("rules: {a: {action: allow, tool: '*'}}")
    async with inside.running():
        follower = await inside.send(calling(task="Back up", every="1d", grants=["write:/srv/b"]))
        await eventually(inside.paw.approvals)
        (question,) = await inside.paw.approvals()
        assert question.exact_target.splitlines()[1:] == ["allow write '/srv/b'", "to do: Back up"]
        assert await jobs.api(cron.list_jobs) == []
        await inside.paw.decide(Decision(question.request_id, "always", or_once=True))
        await Told().finish(follower)
        (spec,) = await jobs.api(cron.list_jobs)
        assert (spec.runtime.grants, spec.runtime.approval_level) == (({"write": "/srv/b"},), None)
        await inside.ask(calling(action="pause", id=spec.id[:8]))
        for arguments, more, refusal in [
            ({"action": "resume", "id": spec.id}, {}, "only the user"),
            ({"task": "x", "every": "1d", "approval_level": "off"}, {}, "unknown field"),
            ({"action": "list"}, {"audience": "guest"}, "no tool schedule"),
        ]:
            assert refusal in (await inside.ask(calling(**arguments), **more)).results[0]["output"]
        assert (await inside.paw.settings(None)).policy.rules.keys() == {"a"}


async def test_a_job_is_bound_by_the_rules_of_the_chat_that_made_it(inside, jobs):
    rule = "rules: {a: {action: deny, write: a, session: s, user: sam, channel: console}}"
    inside.home.agent("default").policy.write_text(rule)
    work = script({"calls": [("write_file", {"file_path": "a", "content": "x"})]}, "over")
    async with inside.running():
        await inside.ask(calling(task=work, delay="1m"), sender="console:sam")
        await trio.sleep(70)
        assert "rule a in policy.yaml" in inside.model.requests[-1]["messages"][-1]["content"]
