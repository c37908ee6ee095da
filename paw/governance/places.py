"""Judging files: what a tool may open, and what a command may see."""

import functools
import os
import sys

from paw import builtin
from paw.governance import guests
from paw.governance.entries import decisive, escaped
from paw.governance.paths import is_inside, owner_home
from paw.governance.rulebook import Rulebook
from paw.governance.sensitive import Located, Locator, Sensitive
from paw.governance.verdict import Ruling
from paw.home.settings import Settings
from paw.journal.records import OWNER, Lesson
from paw.sandbox.view import Machine, compose, level_of
from paw.sandbox.warden.plan import HIDDEN, READ, WRITE

OWN = Ruling("allow", "work-folder", "It is in the agent's own folder.")
OUTSIDE = "outside-work-folder"
CODE = (
    *(str(builtin.FOLDER.parent / name) for name in ("actors", "supervisors", "paw", "rules")),
    os.path.realpath(sys.prefix),
)


class Places:
    """Made for one call, since links and other agents come and go."""

    def __init__(
        self,
        settings: Settings,
        root: str,
        chat: str | None,
        locator: Locator,
        audience: str = OWNER,
    ) -> None:
        self._audience = audience
        self._settings, self._root, self._chat = settings, root, chat
        self._owner = owner_home(settings)
        self._code, self._locator = CODE, locator
        self._own = {root: WRITE, str(settings.folder.home): WRITE}
        self._kept: dict[str, int] | None = None

    def judge(self, real: str, rules: Rulebook, *, write: bool) -> Ruling:
        own = any(is_inside(real, folder) for folder in self._own)
        if write and any(is_inside(real, folder) for folder in self._code):
            return Ruling("deny", "builtin:paw-itself", "It is part of paw's own program.")
        if not own and any(is_inside(real, path) for path in self._private()):
            return Ruling("deny", "builtin:paw-home", "It belongs to paw or to another agent.")
        if guests.is_closed(real, self._root, self._audience):
            return guests.OWNERS
        entry = decisive(rules.on_path(real, write=write), self._chat)
        if entry is not None and entry.rule.action == "deny":
            return entry.ruling()
        if not own and (found := self._sensitive.at(real)):
            return Ruling(found.always, f"builtin:{found.id}", found.reason, "high")
        if entry is not None:
            return entry.ruling()
        return (
            OWN if own else Ruling("ask", OUTSIDE, f"It is outside the work folder, {self._root}.")
        )

    def with_lessons(self, ruling: Ruling, real: str, *, write: bool) -> Ruling:
        """A file's folder, unless that is as wide as the owner's home or a top-level folder."""
        if ruling.decision != "ask" or ruling.rule.startswith("builtin:"):
            return ruling
        is_folder = os.path.isdir(real)
        folder = real if is_folder else os.path.dirname(real)
        wide = folder.count("/") < 2 or is_inside(self._owner, folder) or folder == self._root
        if wide and is_folder:  # a rule on a folder covers all that is in it
            return ruling
        subject = "write" if write else "read"
        exact = (Lesson(subject, escaped(real)),)
        lessons = exact if wide else (Lesson(subject, f"{escaped(folder)}/**"),)
        return Ruling("ask", ruling.rule, ruling.reason, "medium", lessons, exact)

    def inputs(self, *, ruled: bool) -> tuple[str, ...]:
        """The paths that a view depends on, besides the machine's and those in rules."""
        return (*self._code, *self._private(), *(self._places() if ruled else ()))

    def view(self, rules: Rulebook, machine: Machine, granted: dict[str, int]) -> dict[str, int]:
        """`granted` is what this one call was approved for. Only plain paths in rules count."""
        base = {**machine.view, **self._own}
        ruled = {
            path: self._level(path, rules, level_of(path, base))
            for entry in rules.entries
            if entry.whole and entry.rule.subject in ("read", "write")
            if entry.rule.chat in (None, self._chat)
            for path in ["/" + "/".join(entry.key)]
            if os.path.realpath(path) == path
        }
        if not (ruled or granted):
            return compose(base, self._keep_out(base), sure=self._own)
        view = base | ruled
        view |= {path: max(level, level_of(path, view)) for path, level in granted.items()}
        for path, level in list(view.items()):  # a wider grant is not narrowed by the defaults
            if path in machine.view and level == READ and path not in ruled:
                view[path] = max(READ, level_of(os.path.dirname(path), view))
        shut = {place: HIDDEN for place in self._places() if place not in granted}
        shut = {p: n for p, n in shut.items() if level_of(p, self._own) != WRITE}
        return compose(view, shut, self._keep_out(view), sure=self._own)

    def _keep_out(self, view: dict[str, int]) -> dict[str, int]:
        code = {folder: min(READ, level_of(folder, view)) for folder in self._code}
        return code | {path: HIDDEN for path in self._private() if path not in self._own}

    def _level(self, path: str, rules: Rulebook, default: int) -> int:
        if (ruling := self.judge(path, rules, write=False)).rule.startswith("builtin:"):
            return HIDDEN
        if ruling.decision != "allow" and (ruling.rule != OUTSIDE or default == HIDDEN):
            return HIDDEN
        return WRITE if self.judge(path, rules, write=True).decision == "allow" else READ

    def _private(self) -> dict[str, int]:
        """paw's home, and all that the owner has moved out of it and linked back."""
        if self._kept is None:
            home = self._settings.home
            links = [str(path) for path in (home.config, home.secrets, home.agents)]
            for agent in os.scandir(home.agents):
                names = ("", "/files", "/agent.yaml", "/policy.yaml", "/state.db")
                links += [f"{agent.path}{name}" for name in names]
            moved = (os.path.realpath(link) for link in links if os.path.islink(link))
            self._kept = dict.fromkeys([str(home.root), *moved], HIDDEN)
        return self._kept

    def _places(self) -> dict[str, Sensitive]:
        return self._sensitive.places

    @functools.cached_property
    def _sensitive(self) -> Located:
        return self._locator.locate()
