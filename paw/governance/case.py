"""The rulings on one call, and what it may touch.

For each effect the order is: built-in rules, which no setting lifts; the owner's rules; then the
detectors' findings and the fallback, by the agent's level.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import assert_never

from msgspec.structs import replace

from paw.governance import guests, hosts, paths, shell
from paw.governance.commands import Commands
from paw.governance.effects import (
    Configures,
    Connects,
    Effect,
    Inspects,
    Invokes,
    Reads,
    Recalls,
    Remembers,
    Runs,
    Schedules,
    Searches,
    Writes,
)
from paw.governance.entries import decisive
from paw.governance.places import OUTSIDE, Places
from paw.governance.rulebook import Rulebook
from paw.governance.sensitive import Locator
from paw.governance.verdict import Grant, Ruling
from paw.governance.views import Views
from paw.home.settings import Settings
from paw.journal.records import OWNER, Lesson, Terms
from paw.sandbox.launcher import NONE, Confinement
from paw.sandbox.view import Machine, compose
from paw.sandbox.warden.plan import READ, WRITE

OPEN_KEYS = frozenset({"timezone"})  # settings that have no say in what the agent may do

HARMLESS = Ruling("allow", "fallback", "It touches nothing that needs leave.")
NEW_TOOL, CHANGED = "new-tool", "builtin:changed-tool"
STRICT = Ruling("ask", "level:strict", "This agent's approval_level is strict.", "low")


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
        terms: Terms,
        locator: Locator,
    ) -> None:
        self._root, self._tool, self._effects = root, tool, effects
        self._chat, self._confinement, self._own_port = chat, confinement, own_port
        self._level = terms.level or settings.agent.approval_level
        self._cwd = start = terms.cwd or root
        self._owner = paths.owner_home(settings)
        self._audience = terms.audience
        self._places = Places(settings, root, chat, locator, terms.audience)
        self._run = next((effect for effect in effects if isinstance(effect, Runs)), None)
        self._parsed = shell.parse(self._run.command) if self._run else None
        given = [e.path for e in effects if isinstance(e, Reads | Writes)]
        self._real = {path: paths.resolve(path, start, self._owner) for path in given}
        if self._run is not None:
            cwd = self._run.cwd
            self._real[cwd] = start if cwd == "." else paths.resolve(cwd, start, self._owner)
        self.target = "\n".join(map(self._describe, effects)) or tool

    def rulings(self, rules: Rulebook, *, teach: bool = True) -> list[Ruling]:
        """Without `teach`, questions may lack their lessons."""
        rulings = [ruling for effect in self._effects for ruling in self._on(effect, rules, teach)]
        if (entry := decisive(rules.named("tool", self._tool.lower()), self._chat)) is not None:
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

    def grant(self, views: Views) -> Grant:
        rules = views.rules

        @functools.cache
        def answered() -> set[str]:
            """The questions that the call itself has had to pass."""
            own = (self._places.judge(real, rules, write=False) for real in self._real.values())
            return {OUTSIDE, *(ruling.rule for ruling in own if ruling.decision == "ask")}

        def hides(real: str) -> bool:
            ruling = self._places.judge(real, rules, write=False)
            return ruling.decision != "allow" and ruling.rule not in answered()

        connects = [effect for effect in self._effects if isinstance(effect, Connects)]
        reachable = {(h, c.port) for c in connects for h in hosts.companions(c.host, c.port)}
        grant = Grant(self._root, self._cwd, self._real, hides, hosts=frozenset(reachable))
        inspects = any(isinstance(effect, Inspects) for effect in self._effects)
        if self._confinement is None or not (self._parsed or inspects):
            return grant
        files = [effect for effect in self._effects if isinstance(effect, Reads | Writes)]
        granted = {self._real[e.path]: READ for e in files}
        granted |= {self._real[e.path]: WRITE for e in files if isinstance(e, Writes)}
        machine = self._confinement.machine
        if self._parsed is None:
            view = self._view(views, machine.with_own(), granted)
            return replace(
                grant, view=compose({p: min(n, READ) for p, n in view.items()}, sure=view)
            )
        view = self._view(views, machine, granted)
        grant = replace(grant, view=view, loopback=rules.reaches_loopback)
        if (holder := self._commands(rules).holder_of_secrets(self._parsed)) is None:
            return grant
        argv = tuple(word.text for word in self._parsed.commands[0].words)
        return replace(grant, secrets=holder.rule.secrets, argv=argv)

    def _view(self, views: Views, machine: Machine, granted: dict[str, int]) -> Mapping[str, int]:
        if self._audience == OWNER:
            return views.of(self._places, self._chat, machine, granted)
        view = self._places.view(
            views.rules, machine, granted
        )  # those that are kept are the owner's
        return guests.narrowed(view, self._root, self._audience)

    def _commands(self, rules: Rulebook) -> Commands:
        return Commands(rules, self._chat, self._level, self._root, self._cwd, self._owner)

    def _on(self, effect: Effect, rules: Rulebook, teach: bool) -> list[Ruling]:
        match effect:
            case Reads(path) | Writes(path):
                real, write = self._real[path], isinstance(effect, Writes)
                ruling = self._places.judge(real, rules, write=write)
                ruling = self._places.with_lessons(ruling, real, write=write) if teach else ruling
                return [ruling, *self._unconfined()] if isinstance(effect, Inspects) else [ruling]
            case Runs(command, cwd):
                assert self._parsed is not None
                rulings = self._commands(rules).judge(command, self._parsed, self._real[cwd])
                return rulings + self._unconfined()
            case Connects():
                return [hosts.judge(effect, rules, self._chat, self._own_port)]
            case Recalls(notes=""):
                return [HARMLESS]
            case Recalls(_, notes) | Remembers(_, notes):
                real, write = f"{self._root}/{notes}", isinstance(effect, Remembers)
                return [self._places.judge(real, rules, write=write)]
            case Searches():
                return [Ruling("allow", "search", "The owner configured this search service.")]
            case Invokes(changed=True) if self._level != "off":
                why = "Its server has changed its description or parameters, which are shown here."
                return [Ruling("ask", CHANGED, why, "high")]
            case Invokes(vetted=True):
                return [HARMLESS]
            case Invokes():
                lessons = (Lesson("tool", self._tool.lower()),)
                why = "This tool of an outside server is not allowed yet."
                return [Ruling("ask", NEW_TOOL, why, "medium", lessons, lessons)]
            case Schedules(_, grants):
                why = "Each run of this job could do what is listed, without asking."
                return [Ruling("ask", "builtin:job-grants", why, "high") if grants else HARMLESS]
            case Configures(key):
                if key in OPEN_KEYS:
                    return [HARMLESS]
                return [Ruling("deny", "builtin:config", f"Only the owner may set {key}.")]
            case _:
                assert_never(effect)

    def _unconfined(self) -> list[Ruling]:
        assert self._confinement is not None
        if self._confinement.name != NONE:
            return []
        why = " ".join(self._confinement.failures)
        reason = f"There is no sandbox, so it would run unconfined. {why}"
        return [Ruling("ask", "builtin:no-sandbox", reason, "high")]

    def _describe(self, effect: Effect) -> str:
        match effect:
            case Inspects(path, program):
                return f"read {self._real[path]}\nwith {program}"
            case Reads(path) | Writes(path):
                return f"{'write' if isinstance(effect, Writes) else 'read'} {self._real[path]}"
            case Runs(command, cwd):
                if (real := self._real[cwd]) == self._root:
                    return command
                return f"{command}\nin {real.removeprefix(self._root + '/')}"
            case Connects(host, port, url):
                names = (hosts.shown(name, port) for name in hosts.companions(host, port))
                return url or f"connect to {', '.join(names)}"
            case Searches(query):
                return f"search for {query}"
            case Recalls(query):
                return f"recall {query}".strip()
            case Remembers(change) | Schedules(change):
                return change
            case Invokes(arguments, definition, changed):
                return f"{self._tool} {arguments}" + f"\nas now defined ({definition})" * changed
            case Configures(key):
                return f"set {key}"


def _is_fallback(ruling: Ruling) -> bool:
    return ruling.rule in (OUTSIDE, hosts.NEW_HOST, NEW_TOOL)


def _was_asked(effect: Effect) -> bool:
    """Whether it only continues something that has been let through: an address, or a redirect."""
    return isinstance(effect, Connects) and bool(
        effect.address or (effect.vouched and not effect.url)
    )
