"""Taking a message to its chat, and following the turn until its answer is in the outbox."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from sqlite3 import Connection

import trio

from actors import AskError
from paw.channels import letters, store
from paw.channels.office import RETRY_S, Lanes, Office
from paw.channels.outbox import Outbox
from paw.channels.port import Address, Chunk, Incoming, Wait
from paw.channels.store import Errand, Letter
from paw.errors import Conflict, PawError, TooMany
from paw.home.masking import Mask
from paw.journal import inbox
from paw.journal.records import OWNER, File
from paw.sessions import frames
from paw.sessions.follow import Follower
from paw.sessions.messages import Say, Submission

log = logging.getLogger(__name__)

TYPING_AFTER_S = 0.3  # an answer that comes sooner needs no announcing
NICETY_S = 10  # for a preview or a typing indicator


class Errands:
    def __init__(self, office: Office, outbox: Outbox) -> None:
        self.office, self.outbox = office, outbox
        self.lanes = Lanes(office, self._start)
        self.followed: set[tuple[str, str]] = set()  # each turn, with the lane that it goes to
        self._running: set[int] = set()
        self._read: dict[str, int] = {}  # by lane, the errand up to which all have been followed

    async def _start(self, lane: str) -> None:
        """In order. A message that its chat already has is not added again."""
        office, running = self.office, set(self._running)  # one may end while the table is read
        after = self._read.setdefault(lane, 0)
        found = await office.journal.run(store.waiting, office.name, Errand, lane, -1, after)
        for seq, errand in found:
            if seq not in running and (follower := await self._hand_over(seq, errand, lane)):
                self._running.add(seq)
                office.nursery.start_soon(self._follow, Relay(self, seq, errand, lane), follower)
        if found and lane in self._read:
            self._read[lane] = found[-1][0]

    async def _hand_over(self, seq: int, errand: Errand, lane: str) -> Follower | None:
        session, feed = self.office.premises.session(errand.source), None
        if errand.parts:
            said = Submission(
                parts=errand.parts,
                sender=errand.sender,
                audience=errand.audience,
                key=errand.message,
            )
            try:
                feed = (await session.ask(Say, said, within=120)).feed
            except (Conflict, TooMany) as refusal:
                await Relay(self, seq, errand, lane).finish(errand.message, str(refusal))
                return None
        return Follower(session, errand.message, feed=feed)

    async def _follow(self, relay: "Relay", follower: Follower) -> None:
        is_done = False
        with suppress(PawError, AskError):
            is_done = await relay.follow(follower)
        if relay.claim:
            self.followed.discard(relay.claim)
        if not is_done:
            await trio.sleep(RETRY_S)
        self._running.discard(relay.seq)
        if not is_done:
            self._read.pop(relay.lane, None)
            self.lanes.wake(relay.lane)


class Relay:
    def __init__(self, errands: Errands, seq: int, errand: Errand, lane: str) -> None:
        self.seq, self.lane, self._errand, self._errands = seq, lane, errand, errands
        self._office, self._adapter = errands.office, errands.office.adapter
        self.claim: tuple[str, str] | None = None
        self._texts: dict[str, list[str]] = {}  # by message
        self._pending: dict[str, frames.Approval] = {}
        self._asked: set[str] = set()
        self._turn = self._shown = self._preview = ""
        now = trio.current_time()
        self._type_at = now + TYPING_AFTER_S if self._adapter.typing_s else math.inf
        self._show_at = now + (self._adapter.edit_s or math.inf)

    async def follow(self, follower: Follower) -> bool:
        """False if the turn is to be followed again later."""
        while True:
            due = math.inf if self._pending or not self._turn else min(self._type_at, self._show_at)
            batch = None
            with trio.move_on_at(max(due, trio.current_time() + 0.05)):
                batch = await follower.read()
            if batch is not None and not batch:
                return False
            for framed in batch or ():
                if (is_done := await self._hear(framed.frame)) is not None:
                    return is_done
            for approval in self._pending.values():
                if approval.request_id not in self._asked:
                    await self._ask(approval)
            if trio.current_time() >= due:
                await self._keep_posted()

    async def finish(self, key: str, text: str, files: Sequence[File] = ()) -> None:
        office, address = self._office, self._errand.address
        text = (await office.current())[0].mask(text)
        if self._errand.parts and self._errand.audience == OWNER and not self._errand.is_private:
            text = text.partition("\n")[0]  # `/approve always` in a group, which lists its rules

        def write(db: Connection) -> None:
            preview, owner = self._preview_in(db, key), self._errand.owner
            store.post(
                db,
                office.name,
                letters.of(address, f"{key}:{self.lane}", text, files, preview, owner),
            )
            store.drop(db, [self.seq])

        await office.journal.run(write)
        self._errands.outbox.lanes.wake(self.lane)

    def _preview_in(self, db: Connection, turn: str) -> str:
        key = f"preview:{turn}:{self.lane}"
        return store.marked(db, self._office.name, key, str) or self._preview

    def _told_in(self, db: Connection) -> list[str]:
        """The turn's messages that went out ahead of a question."""
        return (
            store.marked(db, self._office.name, f"told:{self._turn}:{self.lane}", list[str]) or []
        )

    def _untold(self, told: Sequence[str]) -> str:
        texts = ("".join(pieces) for own, pieces in self._texts.items() if own not in told)
        return "\n\n".join(filter(None, texts))

    def _settle(self, db: Connection, question: str, mask: Mask) -> None:
        """A preview becomes final, or the answer would replace it, unseen above the question."""
        name, errand, own = self._office.name, self._errand, f"{self._turn}:{self.lane}"
        preview, text = self._preview_in(db, self._turn), mask(self._untold(self._told_in(db)))
        if preview and text.strip():
            key = f"before:{question}:{self.lane}"
            store.post(db, name, letters.of(errand.address, key, text, (), preview, errand.owner))
            store.mark(db, name, f"told:{own}", list(self._texts), store.REMEMBERED_S)
            store.mark(db, name, f"preview:{own}", "", store.REMEMBERED_S)

    async def _hear(self, frame: frames.Frame) -> bool | None:
        match frame:
            case frames.Response(status="created"):
                self._turn = frame.id
                if (frame.id, self.lane) in self._errands.followed:  # its message has joined a turn
                    await self._office.journal.run(store.drop, [self.seq])
                    return True
                self._errands.followed.add(claim := (frame.id, self.lane))
                self.claim = claim
            case frames.Response(status="completed" | "failed" | "cancelled"):
                told = await self._office.journal.run(self._told_in) if self._turn else []
                await self.finish(
                    frame.id, *letters.answer(frame, told, is_private=self._errand.is_private)
                )
                return True
            case frames.Message(superseded=True):
                self._texts.pop(frame.id, None)
            case frames.Message(type="message", status="in_progress"):
                self._texts[frame.id] = []
            case frames.Message(type="message", status="completed"):
                self._texts[frame.id] = [frame.text]
            case frames.Content(delta=True, text=str(text), msg_id=str(own)) if own in self._texts:
                self._texts[own].append(text)
            case frames.Approval(status="pending"):
                self._pending[frame.request_id] = frame
            case frames.Approval():
                self._pending.pop(frame.request_id, None)
            case frames.Interrupted(resumable=resumable):
                if not resumable:
                    await self._office.journal.run(store.drop, [self.seq])
                return not resumable
        return None

    async def _keep_posted(self) -> None:
        """Neither is worth a retry, and neither goes ahead of the outbox."""
        adapter, now = self._adapter, trio.current_time()
        types, shows, pause = now >= self._type_at, now >= self._show_at, 0.0
        try:
            with trio.fail_after(NICETY_S):
                if shows and self.lane not in self._errands.outbox.lanes:
                    await self._show()
                if types:
                    await adapter.typing(self._errand.address)
        except Exception as error:
            pause = error.seconds if isinstance(error, Wait) else NICETY_S
        now = trio.current_time()
        self._type_at = max(now + (adapter.typing_s or 0) if types else self._type_at, now + pause)
        self._show_at = max(now + (adapter.edit_s or 0) if shows else self._show_at, now + pause)

    async def _show(self) -> None:
        office, adapter, address = self._office, self._adapter, self._errand.address
        settings, config = await office.current()
        if not config.previews or await office.is_withheld(self._errand.owner):
            return
        whole = self._untold(told := await office.journal.run(self._told_in))
        text = settings.mask.split(whole[: adapter.limit])[0].strip()
        while adapter.size(text) > adapter.limit - 8:
            text = text[: len(text) * 9 // 10]
        if text in ("", self._shown):
            return
        key, chunk = (
            f"preview:{self._turn}:{self.lane}",
            Chunk(f"{self._turn}:preview{len(told) or ''}", f"{text} \u2026", None),
        )
        if not self._preview:
            earlier = await office.journal.run(lambda db: store.marked(db, office.name, key, str))
            self._preview = earlier or ""
        if self._preview:
            await adapter.edit(address, self._preview, chunk)
        else:
            self._preview = await adapter.send(address, chunk)
            await office.journal.run(
                store.mark, office.name, key, self._preview, store.REMEMBERED_S
            )
        self._shown = text

    async def _ask(self, approval: frames.Approval) -> None:
        """It is shown only where the owner alone reads."""
        office, errand, key = self._office, self._errand, f"asked:{approval.request_id[:8]}"
        settings, door = (await office.current())[0], await office.door()
        text, buttons = letters.question(approval, elsewhere=not errand.is_private)

        def write(db: Connection) -> Address | None:
            store.mark(db, office.name, key, errand.source, 2 * approval.timeout_seconds)
            self._settle(db, approval.request_id, settings.mask)
            where: Address | None = errand.address
            reader = errand.owner
            if not errand.is_private:
                store.post(
                    db,
                    office.name,
                    letters.of(
                        errand.address, f"{key}:told", "That waits for my owner's approval."
                    ),
                )
                owner = store.marked(db, office.name, "owner", Incoming)
                reader = owner.sender if owner else ""
                where = (
                    owner.address if owner and door.role_of(db, owner.sender) == "owner" else None
                )
            if where is not None:
                store.post(
                    db,
                    office.name,
                    [
                        Letter(
                            where,
                            approval.request_id,
                            time.time(),
                            settings.mask(text),
                            buttons,
                            owner=reader,
                        )
                    ],
                )
                return where
            title = f"A call in {approval.session_id} waits for approval"
            about = {"source_type": "channel", "source_id": office.name, "event_type": "approval"}
            body = "`paw approvals` shows it."
            inbox.add(
                db,
                inbox.Event(
                    id=approval.request_id,
                    **about,
                    status="pending",
                    severity="warning",
                    title=title,
                    body=body,
                ),
            )
            return None

        where = await office.journal.run(write) or errand.address
        self._asked.add(approval.request_id)
        self._preview = self._shown = ""
        for lane in {self.lane, store.chat_of(office.name, where).session_id}:
            self._errands.outbox.lanes.wake(lane)
