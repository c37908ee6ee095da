"""The actor of one chat. It records everything, and runs each turn as a child.

A message is on disk before it is acknowledged, and connections only watch. So the session can
end at any instant, and the next incarnation goes on from the journal.
"""

import itertools
import time
import uuid
from contextlib import suppress
from typing import Any, assert_never

import trio
from msgspec import Struct
from msgspec.structs import replace

from actors import Actor, Ended, Feed, Task
from paw.context import links
from paw.context.transcript import View, Window
from paw.errors import Conflict, Forbidden, Invalid, NotFound, PawError, StorageError, TooMany
from paw.governance.governor import Unlearn
from paw.home.settings import GetSettings, Settings
from paw.journal import chats
from paw.journal.records import OWNER, Chat, ChatKey, Closed, Piece, Record, Said, Waiting, text_of
from paw.registry.turn import Answer, Decision, Turn
from paw.sessions import endings
from paw.sessions.approvals import Approvals
from paw.sessions.background import Background
from paw.sessions.briefing import turn_of
from paw.sessions.frames import Framed
from paw.sessions.log import ChatLog
from paw.sessions.messages import (
    Abort,
    Accepted,
    Approve,
    Decide,
    Delete,
    Detach,
    Edit,
    FromTurn,
    GetPending,
    GetWindow,
    Knows,
    Link,
    Noted,
    Request,
    Say,
    SessionMail,
    Shown,
    Stop,
    Streamed,
    Submission,
    Wake,
    Watch,
    Write,
)
from paw.sessions.open_turn import OpenTurn
from paw.sessions.watchers import Watchers
from paw.tools import spill
from paw.tools.clock import local_time
from paw.turn.run import Run, events_of, outcome_of
from paw.turn.services import Services

WAITING_MAX = 1000
DRAFT_SAVE_S = 1
RETRY_S = 15


class Running(Struct):
    task: Task[None]
    link: Link
    draft_saved_at: float


async def session(me: Actor[SessionMail], key: ChatKey, services: Services) -> None:
    try:
        loaded = await services.journal.run(chats.load, key)
    except PawError as error:  # tell whoever woke us, and sleep again
        await _refuse_all(me, error)
        return
    chat = Session(me, services, ChatLog(services.journal, key, loaded))
    try:
        await chat.advance()
        async for message in me:
            await chat.handle(message)
    finally:
        chat.leave()


async def _refuse_all(me: Actor[SessionMail], error: PawError) -> None:
    with trio.move_on_after(1):
        async for message in me:
            if isinstance(message, Request):
                message.reply.fail(error)


class Session:
    def __init__(self, me: Actor[SessionMail], services: Services, log: ChatLog) -> None:
        self._me, self._services, self.log = me, services, log
        self._running: Running | None = None
        self._ending: Closed | None = None  # the open turn's outcome, until it is on disk
        self._stalled: StorageError | None = None
        self._retry: Task[None] | None = None
        self._approvals, self._background = Approvals(me, services), Background(me)
        self._watchers = Watchers(services.journal)

    async def handle(self, message: SessionMail) -> None:
        if isinstance(message, FromTurn):
            await self._serve_turn(message)
            return
        try:
            match message:
                case Say(accepted, submission):
                    accepted.send(await self._accept(submission))
                case Watch():
                    await self._watchers.add(self.log, message, self._stalled)
                case Stop(stopped):
                    stopped.send(await self._stop())
                case Abort(aborted, opener, outcome):
                    aborted.send(await self._abort(opener, outcome))
                case Edit(edited, chat_id, fields):
                    edited.send(await self._edit(chat_id, dict(fields)))
                case Delete(deleted, chat_id):
                    self._expect(chat_id)
                    await self._delete()
                    deleted.send(None)
                case Decide(decided, decision, sender):
                    decided.send(await self._approvals.decide(self.log, decision, sender, OWNER))
                case GetPending(asker):
                    turn = self.log.turn
                    asker.send(list(turn.narrator.approvals.values()) if turn else [])
                case Ended(task):
                    await self._ended(task)
                case Wake():
                    pass
                case _:
                    assert_never(message)
        except PawError as error:
            if isinstance(message, Request):
                message.reply.fail(error)
        await self.advance()

    async def advance(self) -> None:
        """Close, resume or begin a turn, until one runs or nothing is left to do."""
        log = self.log
        try:
            await self._background.review(log)
            await self._approvals.review(log)
            while self._running is None and (log.turn or log.waiting):
                if self._ending is not None:
                    await self._close(self._ending, live=False)
                    continue
                if log.turn is None and log.waiting[0].said.posted:
                    await log.post(log.waiting[0])
                    continue
                if not (settings := await self._settings()).agent.enabled:
                    self._retry_later()  # nothing tells of an edit to its file
                    break
                if log.turn is None:
                    await log.open(log.waiting[0])
                elif events := endings.resuming(log.turn):
                    await log.write(events)
                if log.turn is not None:
                    self._start(log.turn, settings)
        except StorageError as error:
            await self._stall(error)
        self._watchers.answer(log, log.turn)

    def leave(self) -> None:
        """A turn that waits for an answer is cancelled first, or it would take this for a fault."""
        if self._running is not None:
            self._running.task.cancel()
        self.log.drop_watchers()

    # Requests from outside

    async def _accept(self, submission: Submission) -> Accepted:
        log, settings = self.log, await self._settings()
        if submission.key and (earlier := await self._seen_before(submission.key, submission)):
            return earlier
        if submission.only_at is not None and (
            log.chat.head != submission.only_at or log.chat.busy
        ):
            raise Conflict("The chat has moved on.")
        found = self._services.registry.command_in(text_of(submission.parts), settings)
        if submission.from_app and found is not None:
            raise Forbidden("Only the owner can give slash commands.")
        if submission.from_app and (log.turn or log.waiting):
            raise Conflict("This session is busy with a turn. Wait for it, or use another.")
        said = Said(
            submission.key or uuid.uuid4().hex,
            submission.parts,
            local_time(settings.zone),
            found is not None and not found[0].converses,
            submission.model,
            submission.before,
            notice=submission.notice,
            terms=submission.terms,
            yields=submission.only_at is not None,
            alone=found is not None and found[0].converses,
            posted=submission.posted,
        )
        message = Waiting(submission.sender, submission.audience, time.time(), said)
        if submission.archived and not log.stored:
            log.chat = replace(log.chat, archived_at=message.at)
        if found is not None and found[0].immediate:
            answer = found[0].run(self._turn_of(message, settings), found[1])
            assert isinstance(answer, Answer)
            return Accepted(log.chat.id, said.id, await self._obey(message, answer))
        if not settings.agent.enabled:
            raise Forbidden(f"The agent {self._services.agent!r} is disabled.")
        if len(log.waiting) >= WAITING_MAX:
            raise TooMany(f"This chat has {WAITING_MAX:,} messages waiting already.")
        if log.turn is not None and log.turn.said.yields and not said.notice:
            live, self._ending = await self._cancel(), endings.YIELDED
            await self._close(endings.YIELDED, live=live)
        if self._running or log.turn or log.waiting:
            await log.queue(message)
            return Accepted(log.chat.id, said.id, None)
        if said.posted:
            await log.post(message)
            return Accepted(log.chat.id, said.id, None)
        self._start(turn := await log.open(message), settings)
        return Accepted(log.chat.id, said.id, turn.narrator.feed)

    async def _obey(self, message: Waiting, answer: Answer) -> Feed[Framed]:
        if answer.then == "stop":
            await self._stop()
        elif isinstance(answer.then, Decision):
            try:
                await self._approvals.decide(
                    self.log, answer.then, message.sender, message.audience
                )
            except (Conflict, Forbidden, Invalid, NotFound) as refusal:
                answer = Answer(str(refusal))
        feed = await self.log.aside(message, events_of(answer, self.log.chat.head + 1))
        if answer.then == "restart":
            self._services.restart()
        return feed

    async def _seen_before(self, key: str, submission: Submission) -> Accepted | None:
        said = next((m.said for m in self.log.waiting if m.said.id == key), None)
        if said is None and (record := await self._find(key)) and isinstance(record.event, Said):
            said = record.event
        if said is not None and said.parts != submission.parts:
            raise Conflict("This idempotency key was used for another message.")
        return None if said is None else Accepted(self.log.chat.id, key, None)

    async def _stop(self) -> bool:
        if self.log.turn is None and self.log.waiting:  # held back, and about to start
            await self._cancel()
            await self.log.open(self.log.waiting[0])
        if was_open := self.log.turn is not None:
            live, self._ending = await self._cancel(), endings.STOPPED
        had_background = await self._background.stop(self.log)
        if was_open:
            await self._close(endings.STOPPED, live=live)
        return was_open or had_background

    async def _abort(self, message_id: str, outcome: Closed) -> bool:
        if self.log.turn is None or self.log.turn.said.id != message_id:
            return False
        live, self._ending = await self._cancel(), outcome
        await self._close(outcome, live=live)
        return True

    async def _edit(self, chat_id: str | None, fields: dict[str, Any]) -> Chat:
        if chat_id is None and self.log.stored:
            raise Conflict(f"There is a chat {self.log.chat.key} already.")
        self._expect(chat_id or self.log.chat.id)
        await self.log.edit(fields)
        return self.log.chat

    def _expect(self, chat_id: str) -> None:
        """A newer chat may have the same key."""
        if chat_id != self.log.chat.id:
            raise NotFound("This chat has been deleted.")

    async def _delete(self) -> None:
        """Deleting is how one makes room, so a full disk does not stand in its way."""
        journal, log, unlearned = self._services.journal, self.log, False
        with suppress(StorageError):
            await self._services.governor.ask(Unlearn, log.chat.id, within=60)
            unlearned = True
        await self._cancel()
        try:
            with suppress(StorageError):
                await self._background.stop(log)
            with suppress(PawError, OSError):
                await trio.to_thread.run_sync(spill.erase, await self._settings(), log.chat.id)
            await log.erase(
                endings.closing(log.turn, endings.STOPPED, live=True) if log.turn else []
            )
        finally:
            log.drop_watchers()
            self.log = ChatLog(journal, log.chat.key, await journal.run(chats.load, log.chat.key))
            self._ending = self._stalled = None
            self._watchers.dismiss()
        if not unlearned:
            await self._services.governor.ask(Unlearn, log.chat.id, within=60)

    # The turn

    def _start(self, turn: OpenTurn, settings: Settings) -> None:
        link, self._stalled = Link(self._me.ref), None
        info = self._turn_of(turn.opening, settings, link)
        task = self._me.spawn(Run(info, turn.progress, self._services, link).turn)
        self._running = Running(task, link, trio.current_time())

    def _turn_of(
        self, origin: Waiting | Record, settings: Settings, link: Link | None = None
    ) -> Turn:
        return turn_of(
            self.log, self._services, settings, origin, link, busy=bool(self._background)
        )

    async def _serve_turn(self, message: FromTurn) -> None:
        log, running, turn = self.log, self._running, self.log.turn
        if isinstance(message, Noted):
            log.note(message.entry)
        if running is None or message.link is not running.link or turn is None:
            return  # from a run that has been cancelled
        try:
            match message:
                case Streamed(_, piece):
                    await self._stream(running, turn, piece)
                case Shown(_, call, text):
                    turn.narrator.show(call, text)
                case Write(written, _, events):
                    await log.write(endings.if_blocked(events) if turn.blocked else events)
                    written.send(None)
                case GetWindow(asker, _, view):
                    asker.send(await self._window(turn, view))
                case Approve(waiter, _, question):
                    await self._approvals.ask(log, question, waiter)
                case Knows(doubter, _, url):
                    doubter.send(links.is_given(url, log.transcript.entries))
                case Detach(detached, _, call, command, work):
                    try:
                        await self._background.start(log, call, command, work)
                        detached.send(None)
                    except TooMany as error:
                        detached.fail(error)
            await self._approvals.review(log)
        except StorageError as error:
            await self._stall(error)

    async def _stream(self, running: Running, turn: OpenTurn, piece: Piece) -> None:
        turn.stream(piece)
        if trio.current_time() - running.draft_saved_at >= DRAFT_SAVE_S:
            running.draft_saved_at = trio.current_time()
            with suppress(StorageError):  # the whole step will say so
                await self.log.save_draft()

    async def _window(self, turn: OpenTurn, view: View) -> Window:
        if turn.after_results and (joining := self._joining(turn)):
            await self.log.write([], joining)
            self._watchers.answer(self.log, turn)
        return self.log.transcript.window(view)

    def _joining(self, turn: OpenTurn) -> list[Waiting]:
        """The same sender's waiting messages, up to one that needs a turn of its own."""

        def fits(message: Waiting) -> bool:
            said = message.said
            alike = said.terms == turn.said.terms and said.model in (None, turn.said.model)
            return alike and not (said.command or said.alone)

        own = (turn.opening.sender, turn.opening.audience)
        theirs = (m for m in self.log.waiting if (m.sender, m.audience) == own)
        return list(itertools.takewhile(fits, theirs))

    async def _ended(self, task: Task[Any]) -> None:
        self._approvals.ended(task)
        self._background.ended(task)
        if task is self._retry:
            self._retry = None
        elif self._running is not None and task is self._running.task:
            self._running = None
            if self.log.turn is not None:
                self._ending = outcome_of(task.error or RuntimeError())
                await self._close(self._ending, live=True)

    async def _cancel(self) -> bool:
        running, self._running = self._running, None
        if running is not None:
            running.task.cancel()
            await running.task.wait()
        return running is not None

    async def _close(self, outcome: Closed, *, live: bool) -> None:
        """A stop also takes the sender's waiting messages: they are kept, and start nothing."""
        turn = self.log.turn
        assert turn is not None
        joining = self._joining(turn) if outcome is endings.STOPPED else []
        await self.log.write(endings.closing(turn, outcome, live=live), joining)
        self._ending = self._stalled = None
        self._watchers.answer(self.log, turn)

    async def _stall(self, error: StorageError) -> None:
        """Nothing can be recorded, so nothing may run. Try again once there may be room."""
        await self._cancel()
        self._stalled = error
        self.log.drop_watchers()
        self._retry_later()

    def _retry_later(self) -> None:
        self._retry = self._retry or self._me.spawn(trio.sleep, RETRY_S, name="retry")

    async def _find(self, message_id: str) -> Record | None:
        return await self._services.journal.run(chats.message, self.log.chat.id, message_id)

    async def _settings(self) -> Settings:
        settings = await self._services.settings.ask(GetSettings, self._services.agent, within=30)
        self.log.mask = settings.mask
        return settings
