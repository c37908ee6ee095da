"""Taking a call through the gate: a verdict, the owner's answer if it asks, and the audit log."""

import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext

from msgspec.structs import replace

from actors import AskError
from paw.errors import Forbidden
from paw.forms import form_of
from paw.governance.effects import Connects, Effect
from paw.governance.governor import UNCHECKED, Judge
from paw.governance.hosts import look_up
from paw.governance.verdict import Grant, Verdict
from paw.journal import audit
from paw.journal.records import Asked, Call, Decided
from paw.registry.turn import Turn
from paw.sandbox.invocation import Pause
from paw.turn.services import Services, Session

EXPIRY_S = 86_400
DETAIL_CHARS_MAX = 200_000
QUESTIONS_PER_CALL_MAX = 8
CURABLE = frozenset(
    {"error", "no-sandbox", "private-address", "changed-tool"}
)  # their reasons say what to do

REFUSALS = {
    "denied": "The user denied this call.",
    "expired": "Nobody answered within a day, so this call was not run.",
    "withdrawn": "This call was withdrawn before it was approved.",
    "unattended": "This call needs approval, and nobody is there to give it.",
}


class Denied(Forbidden):
    def __init__(self, message: str, *, withdrawn: bool = False) -> None:
        super().__init__(message)
        self.withdrawn = withdrawn


class Gate:
    def __init__(self, turn: Turn, call: Call, services: Services, session: Session) -> None:
        self._turn, self._call, self._services, self._session = turn, call, services, session
        self._hosts: set[tuple[str, int]] = set()  # that this call has leave for
        self._asked: set[str] = set()  # about these, while it ran
        self._inquiries = 0

    async def clear(
        self,
        effects: Sequence[Effect],
        detail: Callable[[Grant], Awaitable[str]] | None = None,
        *,
        rerun: str = "",
        live: bool = False,
    ) -> Grant:
        """What the call may touch, or `Denied`. A `rerun` asks even if the policy would not."""
        effects, approved, shown = [await self._vouched(effect) for effect in effects], None, ""
        while True:
            verdict = await self._judge(effects)  # again after an approval: policy is current
            if verdict.grant is not None and detail and (approved or verdict.decision == "ask"):
                shown = await detail(verdict.grant)  # the file may have changed meanwhile
            if verdict.grant is not None and (verdict.target, _changes(shown)) == approved:
                verdict = replace(verdict, decision="allow", rule="approved", reason="")
            elif verdict.grant is not None and rerun:
                why = f"The sandbox blocked it. This would run it again. {verdict.reason}"
                verdict = replace(verdict, decision="ask", reason=why)
            await self._session.note(self._entry(verdict))
            if verdict.grant is None:
                raise Denied(_denial(verdict))
            if verdict.decision != "ask":
                self._hosts |= verdict.grant.hosts
                return verdict.grant
            if live and verdict.target not in self._asked:
                if len(self._asked) >= QUESTIONS_PER_CALL_MAX:
                    raise Denied(f"{_denial(verdict)} To ask for more hosts, name them in access.")
                self._asked.add(verdict.target)
            question = replace(self._question(verdict, shown), rerun=rerun, live=live)
            if not (decided := await self._session.approval(question)).approved:
                raise Denied(_refusal(decided, verdict), withdrawn=decided.answer == "withdrawn")
            approved = verdict.target, _changes(shown)

    async def inquire(self, source: str, message: str, form: str) -> str | None:
        """Put a question with fields to the owner. Their answer as JSON, unless they decline."""
        lines = "\n".join(form_of(form).lines())
        self._inquiries += 1
        if self._inquiries > QUESTIONS_PER_CALL_MAX:
            return None
        why = f"{source} asks this, and will get your answer. Say `/answer …` or `/deny`."
        verdict = Verdict("ask", "question", why, self._turn.settings.mask(message)[:10_000], "low")
        decided = await self._session.approval(
            replace(self._question(verdict, lines), form=form, live=True)
        )
        return decided.content if decided.approved else None

    async def refuse(self, rule: str, reason: str) -> None:
        """Record a denial that needed no judging."""
        await self._session.note(self._entry(Verdict("deny", rule, reason)))

    async def reach(
        self, host: str, port: int, pause: Pause | None = None, *, may_ask: bool = False
    ) -> Sequence[str]:
        """The name is judged before it is looked up, since a look-up can carry data too."""
        if (host, port) not in self._hosts:
            effects = [Connects(host, port)]
            if may_ask:
                with pause() if pause else nullcontext():
                    await self.clear(effects, live=True)
            else:
                await self._pass(
                    effects, f' To ask for it, set access to ["connect:{host}:{port}"].'
                )
        return await self._resolve(host, port)

    async def follow(self, host: str, port: int) -> Sequence[str]:
        await self._pass([Connects(host, port, vouched=True)])
        return await self._resolve(host, port)

    async def _resolve(self, host: str, port: int) -> Sequence[str]:
        addresses = await look_up(host, port)
        await self._pass([Connects(host, port, address=address) for address in addresses])
        return addresses

    async def _pass(self, effects: Sequence[Effect], hint: str = "") -> None:
        """For a connection that cannot wait for a question. It is on record before it is made."""
        verdict = await self._judge(effects)
        await self._services.journal.run(audit.add, [self._entry(verdict)])
        if verdict.decision != "allow":
            raise Denied(_denial(verdict) + hint * (verdict.decision == "ask"))

    async def _vouched(self, effect: Effect) -> Effect:
        if isinstance(effect, Connects) and effect.url and await self._session.knows(effect.url):
            return replace(effect, vouched=True)
        return effect

    async def _judge(self, effects: Sequence[Effect]) -> Verdict:
        terms = replace(self._turn.terms, audience=self._turn.audience)
        about = self._call.name, tuple(effects), self._turn.chat.id, terms, self._turn.asker
        try:
            verdict: Verdict = await self._services.governor.ask(Judge, *about, within=90)
        except AskError:
            return UNCHECKED
        if verdict.mask is not None and verdict.mask is not self._turn.settings.mask:
            self._turn.settings = replace(self._turn.settings, mask=verdict.mask)
        return verdict

    def _question(self, verdict: Verdict, detail: str) -> Asked:
        if len(detail) > DETAIL_CHARS_MAX:
            detail = (
                f"{detail[:DETAIL_CHARS_MAX]}\n[{len(detail) - DETAIL_CHARS_MAX:,} more characters]"
            )
        return Asked(
            id=str(uuid.uuid4()),
            call=self._call.id,
            tool=self._call.name,
            target=_storable(verdict.target),
            reason=_storable(verdict.reason),
            rule=verdict.rule,
            severity=verdict.severity,
            expires_at=time.time() + EXPIRY_S,
            detail=self._turn.settings.mask(_storable(detail)),
            lessons=verdict.lessons,
            exact=verdict.exact,
        )

    def _entry(self, verdict: Verdict) -> audit.Entry:
        mask = self._turn.settings.mask
        return audit.Entry(
            at=time.time(),
            chat=self._turn.chat.id,
            sender=self._turn.sender,
            tool=mask(self._call.name),
            call=self._call.id,
            kind="verdict",
            decision=verdict.decision,
            target=mask(_storable(verdict.target)),
            rule=verdict.rule,
            reason=mask(_storable(verdict.reason)),
        )


def _changes(diff: str) -> list[str]:
    """Without the lines around them, so that a file that only grows does not ask again."""
    return [line for line in diff.split("\n") if line.startswith(("+", "-"))]


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a name on disk need not be UTF-8


def _denial(verdict: Verdict) -> str:
    return _storable(f"Denied by {_explained(verdict)}")


def _refusal(decided: Decided, verdict: Verdict) -> str:
    if decided.answer == "denied":
        why = f" Their reason: {decided.reason}" if decided.reason else ""
        return f"{REFUSALS['denied']}{why} Do not try it another way."
    return _storable(f"{REFUSALS[decided.answer]} It was held by {_explained(verdict)}")


def _explained(verdict: Verdict) -> str:
    """The rule, its reason, and the setting that changes it."""
    source, _, name = verdict.rule.partition(":")
    where = {"policy": f"rule {name} in policy.yaml", "builtin": f"built-in rule {name}"}
    said = f"{where.get(source, f'rule {verdict.rule}')}. {verdict.reason}"
    if verdict.lessons:
        rules = "; ".join(map(str, verdict.lessons))
        return f"{said} The owner can add to policy.yaml: `{rules}`."
    return f"{said} No setting lifts this." if source == "builtin" and name not in CURABLE else said
