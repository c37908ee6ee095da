"""The policy: from what a call would do to allow, sandbox, ask or deny.

For each effect the order is: built-in rules, which no setting lifts; the owner's rules; then the
detectors' findings and the fallback, by the agent's level. The strictest ruling is the verdict.
"""

import functools
import os
from collections.abc import Sequence
from typing import assert_never

from msgspec.structs import replace

from paw.governance import hosts, paths, shell
from paw.governance.commands import Commands
from paw.governance.effects import Configures, Connects, Effect, Reads, Runs, Searches, Writes
from paw.governance.places import OUTSIDE, Places
from paw.governance.rulebook import Rulebook, decisive
from paw.governance.verdict import Grant, Ruling, Verdict, strictest
from paw.home.policy import PolicyFile, Rule
from paw.home.settings import Settings
from paw.journal.records import USUAL_TERMS, Lesson, Terms
from paw.sandbox.launcher import NONE, Confinement
from paw.sandbox.warden.plan import READ, WRITE

OPEN_KEYS = frozenset({"timezone"})  # settings that have no say in what the agent may do

HARMLESS = Ruling("allow", "fallback", "It touches nothing that needs leave.")
STRICT = Ruling("ask", "level:strict", "This agent's approval_level is strict.", "low")


def rule_of(lesson: Lesson, chat: str | None = None) -> dict[str, object]:
    learned = {"action": "allow", lesson.subject: lesson.pattern, "learned": True}
    return learned | ({"chat": chat} if chat else {})


class Engine:
    """Keeps the rules compiled for as long as `policy.yaml` stays the same."""

    def __init__(self, own_port: int) -> None:
        self._own_port = own_port
        self._compiled: tuple[PolicyFile, str, Rulebook] | None = None

    def judge(
        self,
        settings: Settings,
        tool: str,
        effects: Sequence[Effect],
        chat: str | None = None,
        confinement: Confinement | None = None,
        terms: Terms = USUAL_TERMS,
    ) -> Verdict:
        """`confinement` is needed for a command."""
        root, owner = paths.work_folder(settings), paths.owner_home(settings)
        if (
            self._compiled is None
            or self._compiled[0] is not settings.policy
            or self._compiled[1] != root
        ):
            self._compiled = (
                settings.policy,
                root,
                Rulebook(root, owner).add(settings.policy.rules.items()),
            )
        rules = self._compiled[2]

        def taught(lessons: Sequence[Lesson]) -> Rulebook:
            learned = [("granted", Rule.model_validate(rule_of(lesson))) for lesson in lessons]
            return Rulebook(root, owner, rules).add(learned) if lessons else rules

        case = Case(settings, root, tool, effects, chat, confinement, self._own_port, terms.level)
        rules = taught(terms.granted)
        rulings = case.rulings(rules)
        top = strictest(rulings)
        verdict = Verdict(top.decision, top.rule, top.reason, case.target, top.severity)
        if top.decision == "deny":
            return verdict
        verdict = replace(verdict, grant=case.grant(rules))
        if top.decision != "ask":
            return verdict

        def if_they_answer(lessons: list[Lesson]) -> tuple[Lesson, ...]:
            """A rule is offered only if, with it, this very call would not ask again."""
            unique = tuple(dict.fromkeys(lessons))
            return (
                unique
                if unique and strictest(case.rulings(taught(unique))).decision != "ask"
                else ()
            )

        asking = [ruling for ruling in rulings if ruling.decision == "ask"]
        exact = if_they_answer([lesson for ruling in asking for lesson in ruling.exact])
        wide = if_they_answer([lesson for ruling in asking for lesson in ruling.lessons])
        reason = " ".join(list(dict.fromkeys(ruling.reason for ruling in asking))[:5])
        return replace(verdict, reason=reason, lessons=wide or exact, exact=exact)


class Case:
    """One call, with its paths resolved and its command parsed once."""

    def __init__(
        self,
        settings: Settings,
        root: str,
        tool: str,
        effects: Sequence[Effect],
        chat: str | None,
        confinement: Confinement | None,
        own_port: int,
        level: str | None,
    ) -> None:
        self._settings, self._root, self._tool, self._effects = settings, root, tool, effects
        self._chat, self._confinement, self._own_port = chat, confinement, own_port
        self._level, self._owner = (
            level or settings.agent.approval_level,
            paths.owner_home(settings),
        )
        self._run = next((effect for effect in effects if isinstance(effect, Runs)), None)
        self._parsed = shell.parse(self._run.command) if self._run else None
        given = [e.path for e in effects if isinstance(e, Reads | Writes)]
        self._real = {path: paths.resolve(path, root, self._owner) for path in given}
        if self._run is not None:
            self._real[self._run.cwd] = paths.resolve(self._run.cwd, root, self._owner)
        self.target = "\n".join(map(self._describe, effects)) or tool

    @functools.cached_property
    def _places(self) -> Places:
        return Places(self._settings, self._root, self._chat)

    def rulings(self, rules: Rulebook) -> list[Ruling]:
        rulings = [ruling for effect in self._effects for ruling in self._on(effect, rules)]
        if (entry := decisive(rules.named("tool", self._tool), self._chat)) is not None:
            if entry.rule.action != "allow":
                rulings.append(entry.ruling())
            else:  # it answers what the fallback would ask, and nothing that a rule asks
                rulings = [
                    entry.ruling() if _is_fallback(r) and not self._run else r for r in rulings
                ]
        if self._level == "off":
            rulings = [replace(r, decision="allow") if _is_fallback(r) else r for r in rulings]
        if self._level == "strict" and any(not _was_asked(effect) for effect in self._effects):
            rulings.append(STRICT)
        return rulings or [HARMLESS]

    def grant(self, rules: Rulebook) -> Grant:
        def hides(real: str) -> bool:
            ruling = self._places.judge(real, rules, write=False)
            return ruling.decision != "allow" and ruling.rule not in (OUTSIDE, *own_rules)

        own_rules = [
            self._places.judge(real, rules, write=False).rule for real in self._real.values()
        ]
        connects = [effect for effect in self._effects if isinstance(effect, Connects)]
        reachable = {(h, c.port) for c in connects for h in hosts.companions(c.host, c.port)}
        grant = Grant(self._root, self._real, hides, hosts=frozenset(reachable))
        if self._parsed is None or self._confinement is None:
            return grant
        files = [effect for effect in self._effects if isinstance(effect, Reads | Writes)]
        granted = {self._real[e.path]: READ for e in files}
        granted |= {self._real[e.path]: WRITE for e in files if isinstance(e, Writes)}
        view = self._places.view(rules, self._confinement.machine, granted)
        grant = replace(grant, view=view, loopback=hosts.reaches_loopback(rules))
        if (holder := self._commands(rules).holder_of_secrets(self._parsed)) is None:
            return grant
        argv = tuple(word.text for word in self._parsed.commands[0].words)
        return replace(grant, secrets=holder.rule.secrets, argv=argv)

    def _commands(self, rules: Rulebook) -> Commands:
        return Commands(rules, self._chat, self._level, self._root, self._owner)

    def _on(self, effect: Effect, rules: Rulebook) -> list[Ruling]:
        match effect:
            case Reads(path) | Writes(path):
                return [
                    self._places.judge(self._real[path], rules, write=isinstance(effect, Writes))
                ]
            case Runs(command, cwd):
                assert self._parsed is not None
                assert self._confinement is not None
                rulings = self._commands(rules).judge(command, self._parsed, self._real[cwd])
                if self._confinement.name == NONE:
                    why = " ".join(self._confinement.failures)
                    reason = f"There is no sandbox, so it would run unconfined. {why}"
                    rulings.append(Ruling("ask", "builtin:no-sandbox", reason, "high"))
                return rulings
            case Connects():
                return [hosts.judge(effect, rules, self._chat, self._own_port)]
            case Searches():
                return [Ruling("allow", "search", "The owner configured this search service.")]
            case Configures(key):
                if key in OPEN_KEYS:
                    return [HARMLESS]
                return [Ruling("deny", "builtin:config", f"Only the owner may set {key}.")]
            case _:
                assert_never(effect)

    def _describe(self, effect: Effect) -> str:
        match effect:
            case Reads(path) | Writes(path):
                return f"{'write' if isinstance(effect, Writes) else 'read'} {self._real[path]}"
            case Runs(command, cwd):
                place = (
                    os.path.relpath(real, self._root)
                    if paths.is_inside(real := self._real[cwd], self._root)
                    else real
                )
                return command if place == "." else f"{command}\nin {place}"
            case Connects(host, port, url):
                names = (hosts.shown(name, port) for name in hosts.companions(host, port))
                return url or f"connect to {', '.join(names)}"
            case Searches(query):
                return f"search for {query}"
            case Configures(key):
                return f"set {key}"


def _is_fallback(ruling: Ruling) -> bool:
    return ruling.rule in (OUTSIDE, hosts.NEW_HOST)


def _was_asked(effect: Effect) -> bool:
    """Whether it only continues something that has been let through: an address, or a redirect."""
    return isinstance(effect, Connects) and bool(
        effect.address or (effect.vouched and not effect.url)
    )
