"""A chat's questions to the owner. They live in the journal; only the waiting is in memory."""

import time
from typing import Any

import trio

from actors import Actor, Reply, Task
from paw.errors import Conflict, Forbidden, Invalid, NotFound
from paw.forms import form_of
from paw.governance.governor import Learn
from paw.journal.records import OWNER, Asked, Decided, Event
from paw.registry.turn import Decision
from paw.sessions.log import ChatLog
from paw.sessions.open_turn import OpenTurn
from paw.turn.services import Services


class Approvals:
    def __init__(self, me: Actor[Any], services: Services) -> None:
        self._me, self._services = me, services
        self._waiters: list[tuple[str, Reply[Decided]]] = []
        self._timers: dict[str, Task[None]] = {}
        self._expired: set[str] = set()

    async def ask(self, log: ChatLog, question: Asked, reply: Reply[Decided]) -> None:
        turn = log.turn
        assert turn is not None
        about = question.call, question.target
        alike = [a for a, _ in turn.asked.values() if (a.call, a.target) == about and not a.form]
        if alike and alike[-1].detail == question.detail:
            question = alike[-1]
        else:
            outdated = [Decided(a.id, "withdrawn") for a in alike if a.id not in turn.decided]
            unheard = [Decided(question.id, "unattended")] if turn.said.terms.unattended else []
            await log.write([*outdated, question, *unheard])
        self._waiters.append((question.id, reply))

    async def decide(self, log: ChatLog, decision: Decision, sender: str, audience: str) -> Asked:
        """The rule is stored before the answer, so no crash leaves "always" meaning "once"."""
        if audience != OWNER:
            raise Forbidden("Only the owner can answer that.")
        await self.review(log)
        asked = _pick(log.turn.pending if log.turn else [], decision.id)
        if decision.content and not asked.form:
            raise Invalid("That one asks only for leave. Approve or deny it.")
        answered = asked.form and decision.answer != "denied"
        content = form_of(asked.form).filled(decision.content) if answered else ""
        if decision.answer in ("chat", "always"):
            if not (lessons := asked.exact if decision.exact else asked.lessons):
                if not decision.or_once:
                    raise Invalid("No rule can stand for this one. It can be approved only once.")
                decision = Decision(asked.id, "once")
            else:
                chat = log.chat.id if decision.answer == "chat" else None
                await self._services.governor.ask(Learn, lessons, chat, within=60)
        await log.write([Decided(asked.id, decision.answer, decision.reason, sender, content)])
        return asked

    def ended(self, task: Task[Any]) -> None:
        self._expired |= {key for key, timer in self._timers.items() if timer is task}

    async def review(self, log: ChatLog) -> None:
        """Close the questions that have lapsed, and wake whoever has an answer."""
        turn = log.turn
        if turn is not None and turn.asked and (lapsed := self._lapsed(log, turn)):
            await log.write(lapsed)
        if not (self._waiters or self._timers or (turn and turn.asked)):
            return
        pending, decided = (
            {a.id: a for a in turn.pending} if turn else {},
            turn.decided if turn else {},
        )
        for key, reply in self._waiters:
            if key in decided:
                reply.send(decided[key])
        self._waiters = [pair for pair in self._waiters if pair[0] in pending and pair[1].wanted]
        for key in self._timers.keys() - pending.keys():
            self._timers.pop(key).cancel()
        for key in pending.keys() - self._timers.keys():
            left = max(0, pending[key].expires_at - time.time())
            self._timers[key] = self._me.spawn(trio.sleep, left, name="approval")
        self._expired &= pending.keys()

    def _lapsed(self, log: ChatLog, turn: OpenTurn) -> list[Event]:
        own = (turn.opening.sender, turn.opening.audience)
        theirs = (m for m in log.waiting if (m.sender, m.audience) == own)
        spoke = max((m.at for m in theirs if not (m.said.command or m.said.notice)), default=0)
        lapsed: list[Event] = []
        for asked in turn.pending:
            if spoke > turn.asked[asked.id][1]:
                lapsed.append(Decided(asked.id, "withdrawn", by=own[0]))
            elif asked.id in self._expired or time.time() > asked.expires_at:
                lapsed.append(Decided(asked.id, "expired"))
        return lapsed


def _pick(pending: list[Asked], wanted: str) -> Asked:
    found = [asked for asked in pending if asked.id.startswith(wanted)]
    if not found:
        raise NotFound("No such approval is waiting." if wanted else "No approval is waiting.")
    if len(found) > 1:
        raise Conflict(f"Several are waiting. Name one: {', '.join(a.id[:8] for a in found)}.")
    return found[0]
