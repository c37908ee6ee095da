"""The state machine's rules for jobs."""

from unittest import mock

import trio
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from actors import AskError
from paw.api import cron
from paw.errors import Conflict
from paw.journal.records import Closed, Said
from tests.schedule.helpers import Jobs, Wall
from tests.support.features import change
from tests.support.model import script


class Schedules:
    def __init__(self):
        self.jobs, self.clock = {}, Wall()  # each job's chat, by its id
        self.wall = mock.patch("paw.schedule.times.now", self.clock)
        self.wall.start()
        super().__init__()

    def with_jobs(self, work):
        """None if a restart leaves the outcome open."""
        try:
            return self.world.do(lambda: work(Jobs(self.inside)))
        except (AskError, Conflict):
            return None

    @rule(kind=st.sampled_from(["text", "agent"]), shared=st.booleans(), delay=st.integers(1, 3))
    def schedule(self, kind, shared, delay):
        """An agent's job runs only once, since its side effect must."""
        name = f"change-{next(self.numbers)}"
        text = script({"calls": [change(name, 1)]}, "one two") if kind == "agent" else name
        when = {
            "type": "interval",
            "every_seconds": delay,
            "repeat_count": 3 if text == name else 1,
        }
        to = {"target": {"session_id": name}}
        if job := self.with_jobs(lambda j: j.add(text, when, kind, to, share_session=shared)):
            self.jobs[job] = name, kind, shared

    @precondition(lambda self: any(kind == "text" for _, kind, _ in self.jobs.values()))
    @rule(data=st.data())
    def run_a_job_by_hand(self, data):
        texts = [job for job, (_, kind, _) in self.jobs.items() if kind == "text"]
        job = data.draw(st.sampled_from(range(len(texts))))
        self.with_jobs(lambda jobs: jobs.api(cron.run_job, texts[job]))

    @precondition(lambda self: self.jobs)
    @rule(seconds=st.sampled_from([-2, 2, 1000]))
    def set_the_clock(self, seconds):
        self.clock.offset += seconds

    async def settle_jobs(self):
        """No run is left open, and each success is in its chat once."""
        await trio.sleep(1500 * bool(self.jobs))
        jobs = Jobs(self.inside)
        for job, (session, kind, shared) in self.jobs.items():
            runs = await jobs.runs(job)
            assert runs
            assert "running" not in [run.status for run in runs]
            done = [run.run_id for run in runs if run.status == "success"]
            records = await self.inside.records(session) if done else []
            said = [r.event.id.removeprefix("sent-") for r in records if isinstance(r.event, Said)]
            assert said == done or (kind == "agent" and not shared and not said)  # with no answer
            assert len(said) == sum(isinstance(r.event, Closed) for r in records)
