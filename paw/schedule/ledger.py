"""Jobs and their runs in the journal. Each function is one transaction, through `Journal.run`.

An occurrence gets its row in the transaction that moves its job on to the next. So it is claimed
once, whatever happens to the process or the clock.
"""

import hashlib
from collections.abc import Mapping
from sqlite3 import Connection
from typing import Literal

from msgspec import Struct, json
from msgspec.structs import replace

from paw.errors import Conflict, Invalid, NotFound, TooMany
from paw.journal import inbox
from paw.schedule.jobs import DREAM, HEARTBEAT, TEXT_CHARS_MAX, Job, Spec
from paw.schedule.times import DAY_S

JOBS_MAX = 20_000
HISTORY_MAX = 50
FAILURES_MAX = 5
CLAIMS_MAX = 200  # in one transaction
COUNTED_MAX = 1000  # missed occurrences
GRACE_S_MIN = 5  # no timer is exact
ANY_WORK = f"""SELECT 1 FROM jobs WHERE due IS NOT NULL AND id != '{DREAM}'
    UNION ALL SELECT 1 FROM runs WHERE status = 'running'"""

Status = Literal["running", "success", "error", "blocked", "cancelled", "skipped", "missed"]
_decode = json.Decoder(Job).decode


class Run(Struct, frozen=True):
    id: str
    due: float
    trigger: str
    status: Status
    error: str | None
    chat: str | None  # that of its turn, once the message is accepted
    slot: int  # sets it apart from other runs of its job that are open


class Outcome(Struct, frozen=True):
    status: Status
    error: str | None = None
    text: str = ""
    for_inbox: bool = False  # even if all went well


class Standing(Struct, frozen=True):
    job: Job
    due: float | None
    last: Run | None


_RUN = ", ".join(Run.__struct_fields__)


def get(db: Connection, job: str) -> Standing:
    if not (row := db.execute("SELECT job, due FROM jobs WHERE id = ?", (job,)).fetchone()):
        raise NotFound(f"There is no job {job[:64]!r}.")
    return _standing(db, *row)


def every(db: Connection) -> list[Standing]:
    rows = db.execute("SELECT job, due FROM jobs ORDER BY rowid").fetchall()
    return [_standing(db, *row) for row in rows]


def history(db: Connection, job: str, limit: int = HISTORY_MAX) -> list[Run]:
    query = f"SELECT {_RUN} FROM runs WHERE job = ? ORDER BY seq DESC LIMIT ?"
    return [Run(*row) for row in db.execute(query, (job, limit))]


def run(db: Connection, run_id: str) -> Run | None:
    row = db.execute(f"SELECT {_RUN} FROM runs WHERE id = ?", (run_id,)).fetchone()
    return Run(*row) if row else None


def add(db: Connection, job: Job, now: float) -> Standing:
    if db.execute("SELECT count(*) FROM jobs").fetchone()[0] >= JOBS_MAX:
        raise TooMany(f"An agent has at most {JOBS_MAX:,} jobs. Delete some.")
    return _save(db, job, _first(job, now), now)


def edit(db: Connection, job_id: str, spec: Spec, now: float) -> Standing:
    old = get(db, _own(job_id))
    job, was = replace(old.job, spec=replace(spec, id=job_id)), old.job.spec
    if spec.dispatch.key != was.dispatch.key:
        job = replace(job, audience=None, user="")
    same = (spec.schedule, spec.enabled) == (was.schedule, was.enabled)
    return _save(db, job, old.due if same else _first(job, now), now)


def switch(db: Connection, job_id: str, enabled: bool, now: float) -> Standing:
    """What falls into a pause is not made up for."""
    if (old := get(db, job_id)).job.spec.enabled == enabled:
        return old
    job = replace(old.job, spec=replace(old.job.spec, enabled=enabled))
    return _save(db, job, _first(job, now), now)


def delete(db: Connection, job: str) -> None:
    get(db, _own(job))
    _drop(db, job)


def keep_built_in(db: Connection, specs: Mapping[str, Spec | None], now: float) -> None:
    """A pause lasts until the settings of that job change."""
    for name, spec in specs.items():
        row = db.execute("SELECT job FROM jobs WHERE id = ?", (name,)).fetchone()
        if spec is None and row:
            _drop(db, name)
        elif spec and not (row and replace(_decode(row[0]).spec, enabled=True) == spec):
            job = Job(name, spec, now)
            _save(db, job, job.after(now), now)


def rewind(db: Connection, now: float) -> None:
    """After the clock has been wrong by days, a job must not wait for the future that it saw."""
    for (text,) in db.execute("SELECT job FROM jobs WHERE reckoned > ?", (now + DAY_S,)).fetchall():
        if (job := _decode(text)).created <= now:  # or else it is wrong now
            _move(db, job, now)


def claim(db: Connection, now: float) -> tuple[list[str], float | None, bool]:
    """The jobs that were due, when the next is, and whether any but Dream is waiting."""
    query = "SELECT job, due FROM jobs WHERE due <= ? ORDER BY due LIMIT ?"
    found = [(_decode(text), due) for text, due in db.execute(query, (now, CLAIMS_MAX))]
    for job, due in found:
        _catch_up(db, job, due, now)
        _move(db, job, now)
    (soonest,) = db.execute("SELECT min(due) FROM jobs").fetchone()
    return [job.id for job, _ in found], soonest, bool(db.execute(ANY_WORK).fetchone())


def start_by_hand(db: Connection, job_id: str, run_id: str, now: float) -> None:
    if (slot := _free_slot(db, job := get(db, job_id).job)) is None:
        raise Conflict("That job is running already.")
    _record(db, job, Run(run_id, now, "manual", "running", None, None, slot))


def unfinished(db: Connection) -> list[str]:
    return [job for (job,) in db.execute("SELECT DISTINCT job FROM runs WHERE status = 'running'")]


def open_runs(db: Connection, job: str) -> tuple[list[tuple[Run, Job]], bool]:
    """Each with the job as it was when it began, and whether the job is still there."""
    rows = db.execute(
        f"SELECT {_RUN}, orders FROM runs WHERE job = ? AND status = 'running'", (job,)
    )
    runs = [(Run(*row[:-1]), _decode(row[-1])) for row in rows]
    return runs, bool(db.execute("SELECT 1 FROM jobs WHERE id = ?", (job,)).fetchone())


def note_chat(db: Connection, run_id: str, chat: str) -> None:
    db.execute("UPDATE runs SET chat = ? WHERE id = ?", (chat, run_id))


def finish(db: Connection, job: Job, ended: Run, outcome: Outcome, now: float) -> None:
    update = "UPDATE runs SET status = ?, error = ?, orders = NULL WHERE id = ? AND orders NOT NULL"
    if not db.execute(update, (outcome.status, outcome.error, ended.id)).rowcount:
        return
    if not (row := db.execute("SELECT failures FROM jobs WHERE id = ?", (job.id,)).fetchone()):
        _drop(db, job.id)
        return
    failed = outcome.status in ("error", "blocked")
    if failed or outcome.for_inbox:
        body = "\n\n".join(filter(None, (outcome.error, outcome.text)))
        _tell(db, job, ended, outcome.status, body)
    failures = row[0] + 1 if failed else 0 if outcome.status == "success" else row[0]
    if failures != row[0]:
        db.execute("UPDATE jobs SET failures = ? WHERE id = ?", (failures, job.id))
    if failures >= FAILURES_MAX and get(db, job.id).due is not None:
        switch(db, job.id, False, now)
        how = f"`paw cron resume {job.id[:8] if job.id[0] != '_' else job.id}` starts it again."
        _tell(db, job, ended, "paused", f"It failed {failures} times in a row. {how}")


def _catch_up(db: Connection, job: Job, first: float, now: float) -> None:
    """Only the newest occurrence runs, if it is not too late. One row stands for the others."""
    newest, count = first, 1
    while (
        following := job.after(max(newest, now - 3600) if count > COUNTED_MAX else newest)
    ) is not None and following <= now:
        newest, count = following, count + 1
    in_time = now - newest <= max(job.spec.runtime.misfire_grace_seconds, GRACE_S_MIN)
    if missed := count - in_time:
        many = f"Over {COUNTED_MAX:,}" if missed > COUNTED_MAX else str(missed)
        what = f"{many} runs from" if missed > 1 else "The run of"
        why = f"{what} {job.spec.schedule.shown(first)} fell into a time when paw was not running."
        gone = Run(_id(job, first), first, "scheduled", "missed", why, None, 0)
        if _record(db, job, gone) and job.id not in (HEARTBEAT, DREAM):
            _tell(db, job, gone, "missed", f"{why}\n\n{job.spec.task}")
    if in_time:
        slot = _free_slot(db, job)
        new = Run(_id(job, newest), newest, "scheduled", "running", None, None, slot or 0)
        if slot is None:
            new = replace(new, status="skipped", error="The run before was still going.")
        _record(db, job, new)


def _id(job: Job, due: float) -> str:
    return hashlib.blake2b(f"{job.id} {due:.0f}".encode(), digest_size=16).hexdigest()


def _free_slot(db: Connection, job: Job) -> int | None:
    rows = db.execute("SELECT slot FROM runs WHERE job = ? AND status = 'running'", (job.id,))
    taken, most = {slot for (slot,) in rows}, job.spec.runtime.max_concurrency
    return min(set(range(most)) - taken) if len(taken) < most else None


def _record(db: Connection, job: Job, new: Run) -> bool:
    orders = json.encode(job).decode() if new.status == "running" else None
    values = new.id, job.id, new.due, new.trigger, new.status, new.error, new.slot, orders
    added = db.execute("INSERT OR IGNORE INTO runs VALUES (NULL,?,?,?,?,?,?,NULL,?,?)", values)
    db.execute(
        """DELETE FROM runs WHERE job = ?1 AND status != 'running' AND seq <=
        (SELECT seq FROM runs WHERE job = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)""",
        (job.id, HISTORY_MAX),
    )
    return added.rowcount > 0


def _tell(db: Connection, job: Job, about: Run, status: str, body: str) -> None:
    source = {HEARTBEAT: "heartbeat", DREAM: "memory"}.get(job.id, "cron")
    word = {"success": "result", "error": "failed"}.get(status, status)
    payload = {"job_id": job.id, "job_name": job.spec.name, "run_id": about.id}
    payload |= {"task_type": job.spec.task_type, "trigger": about.trigger}
    event = inbox.Event(
        id=hashlib.blake2b(f"{about.id} {status}".encode(), digest_size=16).hexdigest(),
        source_type=source,
        source_id=job.id,
        event_type=f"{source}_{word}",
        status=status,
        severity="info" if status == "success" else "error" if status == "error" else "warning",
        title=job.spec.name if status == "success" else f"{word.capitalize()}: {job.spec.name}",
        body=body[: 2 * TEXT_CHARS_MAX],
        payload=json.encode(payload).decode(),
    )
    inbox.add(db, event)


def _first(job: Job, now: float) -> float | None:
    if (due := job.after(now)) is None and job.spec.enabled:
        local = f"{job.spec.schedule.shown(now)} in {job.spec.schedule.timezone}"
        raise Invalid(f"That schedule has no time left in the future. It is {local}.")
    return due


def _save(db: Connection, job: Job, due: float | None, now: float) -> Standing:
    db.execute(
        """INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, 0)
        ON CONFLICT (id) DO UPDATE SET job = ?2, due = ?3, reckoned = ?4, failures = 0""",
        (job.id, json.encode(job).decode(), due, now),
    )
    return get(db, job.id)


def _move(db: Connection, job: Job, now: float) -> None:
    db.execute("UPDATE jobs SET due = ?, reckoned = ? WHERE id = ?", (job.after(now), now, job.id))


def _drop(db: Connection, job: str) -> None:
    """An open run stays until it has been ended."""
    db.execute("DELETE FROM jobs WHERE id = ?", (job,))
    db.execute("DELETE FROM runs WHERE job = ? AND status != 'running'", (job,))


def _standing(db: Connection, text: str, due: float | None) -> Standing:
    job = _decode(text)
    return Standing(job, due, next(iter(history(db, job.id, 1)), None))


def _own(job: str) -> str:
    if job in (HEARTBEAT, DREAM):
        raise Invalid("That one is built in. Set `heartbeat` or `memory.dream_cron` in agent.yaml.")
    return job
