"""One run of a job. Each step has a key, so after a crash the run is simply taken from the top."""

import logging
import math
import random
from contextlib import suppress
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from actors import AskError
from paw.errors import Conflict, NotFound, PawError, StorageError, TooMany, Unavailable
from paw.home.settings import Settings
from paw.journal import chats
from paw.journal.records import OWNER, ChatKey, Closed, File, Record, Replied, Returned, Text
from paw.memory import actor as memory
from paw.schedule import built_in, ledger, reach, times
from paw.schedule.jobs import DREAM, HEARTBEAT, Job
from paw.schedule.ledger import Outcome, Run
from paw.schedule.reach import DEADLINE_S, Address, Reach
from paw.sessions.endings import BLOCKED
from paw.sessions.follow import Follower
from paw.sessions.frames import Heartbeat, Interrupted
from paw.sessions.messages import Abort, Edit, Say, Submission

log = logging.getLogger(__name__)

RETRY_S = 15
DELETED = Closed("cancelled", "STOPPED", "Its job was deleted.")
BRIEFING = (
    "[paw] The scheduled job {name!r} is due ({due} {zone}). This is no new request, and nobody "
    "is there to answer questions. Do it now, and schedule nothing. {answer}\n\n{task}"
)


class Runner:
    def __init__(self, agent: Reach, job: Job, run: Run) -> None:
        self._agent, self._journal = agent, agent.parts.journal
        self._job, self._spec, self._run = job, job.spec, run
        self._dropped = False
        self._deadline = math.inf  # set when its turn begins
        self._limit = trio.CancelScope()

    def drop(self) -> None:
        """Its job has been deleted."""
        self._dropped = True
        self._limit.cancel()

    async def run(self) -> None:
        outcome = None
        while True:
            try:
                outcome = outcome or await self._outcome()
                await self._journal.run(ledger.finish, self._job, self._run, outcome, times.now())
                return
            except (AskError, StorageError, TooMany, Unavailable):
                await trio.sleep(RETRY_S)  # an actor is restarting, or the disk is full

    async def _outcome(self) -> Outcome:
        try:
            settings = await self._agent.parts.current()
            if self._run.chat is None and (self._dropped or not settings.agent.enabled):
                return Outcome("skipped", "The agent is disabled.")
            if self._job.id == DREAM:
                return await self._dream(settings)
            to = await self._address()
            if self._spec.task_type == "text":
                return await self._send(to, Outcome("success", text=self._spec.task))
            return await self._converse(settings, to)
        except (AskError, StorageError, TooMany, Unavailable):
            raise
        except PawError as error:
            return Outcome("error", str(error))
        except Exception as error:
            log.exception("The job %s failed", self._job.id)
            return Outcome("error", f"paw failed ({type(error).__name__}); see its log.")

    async def _address(self) -> Address:
        key = self._spec.dispatch.key
        if self._job.id == HEARTBEAT:
            return await self._journal.run(reach.last_used) or Address(key, OWNER)
        if self._job.audience is not None:
            return Address(key, self._job.audience)
        return await self._journal.run(reach.find, key)

    async def _dream(self, settings: Settings) -> Outcome:
        if self._run.trigger == "scheduled":  # so that agents do not all call at once
            await trio.sleep(random.uniform(0, built_in.JITTER_S))
        keeper = self._agent.services[memory.SERVICE.name]
        desk = self._agent.parts.desk(settings, "dream")
        with trio.move_on_after(self._spec.runtime.timeout_seconds):
            try:
                report = await memory.use(keeper, settings, lambda b: b.dream(settings, desk))
            except Unavailable as error:  # the model's failure, which has had its retries
                return Outcome("error", str(error))
            if not report:
                return Outcome("skipped", "No note is new.")
            return Outcome("success", text=report, for_inbox=True)
        return Outcome("error", self._timed_out().message)

    async def _converse(self, settings: Settings, to: Address) -> Outcome:
        spec, source = self._spec, self._source(to)
        if self._run.chat is None and (skipped := await self._begin(settings, to, source)):
            return skipped
        streams = spec.dispatch.mode == "stream" and to.is_app and not spec.dispatch.is_silent
        if streams:
            try:
                await self._agent.relay(to, source, self._run.id)
            except NotFound:
                streams = False  # the answer is then offered once more, whole
        records = await self._turn(source)
        outcome = _outcome_of(records, settings)
        if self._job.id == HEARTBEAT and outcome.text.strip("*`.\n ") == built_in.ALL_WELL:
            outcome = replace(outcome, text="")
        files = tuple(f for r in records if isinstance(r.event, Returned) for f in r.event.files)
        if self._dropped or outcome.status not in ("success", "blocked"):
            return outcome
        return await self._send(to, outcome, files, relayed=streams, on_record=source == to.key)

    def _source(self, to: Address) -> ChatKey:
        """The chat of its turn. Runs that overlap have one each."""
        if self._spec.runtime.share_session:
            return to.key
        key = self._spec.dispatch.key
        own = f"{self._job.id[:13]}-{self._run.slot}".removesuffix("-0")
        return replace(key, session_id=f"cron:{key.session_id}:job:{own}")

    async def _begin(self, settings: Settings, to: Address, source: ChatKey) -> Outcome | None:
        """Hands in the message, or says why not."""
        spec, run, session = self._spec, self._run, self._agent.session(source)
        task, answer = spec.task, "Your last answer is sent to the user."
        sender = f"job-{run.id[:8]}:{self._job.user or to.key.user_id}"
        if self._job.id == HEARTBEAT:
            if run.trigger == "scheduled" and not built_in.is_active(settings, run.due):
                return Outcome("skipped", "It is outside the active hours.")
            if not (task := await trio.to_thread.run_sync(built_in.checklist, settings)):
                return Outcome("skipped", f"{built_in.CHECKLIST} has nothing to do.")
            answer = f"If nothing needs the user's attention, answer only {built_in.ALL_WELL}."
            sender = f"job-{run.id[:8]}"
        if source != to.key:
            with suppress(Conflict):  # an earlier run has made it
                await session.ask(Edit, None, {"name": f"Job: {spec.name}"}, within=DEADLINE_S)
        if self._job.id == HEARTBEAT:
            afresh = Submission(parts=(Text("/clear"),), sender=sender, key=f"clear-{run.id}")
            await session.ask(Say, afresh, within=DEADLINE_S)
        due, zone = spec.schedule.shown(run.due), spec.schedule.timezone
        text = BRIEFING.format(name=spec.name, due=due, zone=zone, answer=answer, task=task)
        submission = Submission(
            parts=(Text(text),),
            sender=sender,
            audience=to.audience,
            key=run.id,
            terms=spec.runtime.terms,
            notice=True,
        )
        with suppress(Conflict):  # handed in before a crash, and the checklist has changed since
            await session.ask(Say, submission, within=DEADLINE_S)
        self._run = replace(run, chat=await self._journal.run(_note_chat, run.id, source))
        return None

    async def _turn(self, source: ChatKey) -> list[Record]:
        """Its records, once it is over. Time spent behind another turn does not count."""
        session = self._agent.session(source)
        follower, frames = Follower(session, self._run.id), None
        while not frames or isinstance(frames[-1].frame, Heartbeat):
            frames = await follower.read()
        if not isinstance(frames[-1].frame, Interrupted):
            allowed = trio.current_time() + self._spec.runtime.timeout_seconds
            self._deadline = min(self._deadline, allowed)
        with trio.move_on_at(-math.inf if self._dropped else self._deadline) as self._limit:
            while await follower.read():
                pass
        if self._limit.cancel_called:
            ending = DELETED if self._dropped else self._timed_out()
            await session.ask(Abort, self._run.id, ending, within=DEADLINE_S)
        records = await self._journal.run(turn_of, self._run)
        if not (records and isinstance(records[-1].event, Closed)):
            raise Unavailable("Its chat is held up.")
        return records

    def _timed_out(self) -> Closed:
        limit = self._spec.runtime.timeout_seconds
        return Closed("failed", "TIMED_OUT", f"It was stopped at its timeout of {limit} s.")

    async def _send(
        self,
        to: Address,
        outcome: Outcome,
        files: tuple[File, ...] = (),
        *,
        relayed: bool = False,
        on_record: bool = False,
    ) -> Outcome:
        spec, key, text = self._spec, self._run.id, outcome.text
        if not (text or files):
            return outcome
        whole = "\n".join([text, *(f"[File: {file.path}]" for file in files)]).strip()
        outcome = replace(outcome, text=whole, for_inbox=bool(spec.save_result_to_inbox))
        if spec.dispatch.is_silent:
            return outcome
        try:
            if not relayed:
                await self._agent.deliver(to, key, text, files)
        except NotFound as error:
            return replace(outcome, status="error", error=f"It could not be delivered. {error}")
        if not on_record:
            occasion = f"For the scheduled job {spec.name!r}, you sent this."
            await self._agent.record(to, key, occasion, whole)
        return replace(outcome, for_inbox=outcome.for_inbox or not to.is_app)


def turn_of(db: Connection, run: Run) -> list[Record]:
    """Empty while its message waits."""
    try:
        chat = chats.get(db, run.chat or "").id
    except NotFound:
        raise NotFound("The chat of this run has been deleted.") from None
    opening = chats.message(db, chat, run.id)
    return chats.turn(db, chat, opening.turn) if opening else []


def _note_chat(db: Connection, run: str, key: ChatKey) -> str:
    clause = "session_id = ? AND user_id = ? AND channel = ?"
    found = chats.where(db, clause, key.session_id, key.user_id, key.channel)
    ledger.note_chat(db, run, chat := found[0].id if found else "")
    return chat


def _outcome_of(records: list[Record], settings: Settings) -> Outcome:
    events = [record.event for record in records]
    closed, steps = events[-1], [e for e in events if isinstance(e, Replied)]
    assert isinstance(closed, Closed)
    said = [step.text for step in steps if step.status == "whole" and not step.quiet]
    text = settings.mask(said[-1].strip()) if said else ""
    if closed.status == "completed":
        return Outcome("success", text=text)
    if closed.code == BLOCKED.code:
        denials = [e.output for e in events if isinstance(e, Returned) and e.state == "denied"]
        return Outcome("blocked", settings.mask("\n".join(denials)[:2000]) or closed.message, text)
    status: ledger.Status = "cancelled" if closed.status == "cancelled" else "error"
    return Outcome(status, settings.mask(closed.message)[:2000])
