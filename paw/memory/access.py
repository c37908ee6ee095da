"""What the owner's path rules leave of the notes. The gate sees a call, and not each note in it."""

from collections.abc import Sequence

from paw.governance import paths
from paw.governance.entries import decisive
from paw.governance.rulebook import Rulebook
from paw.governance.verdict import Ruling
from paw.home.settings import Settings


class Access:
    """All chats share the notes, so a rule that restrains one chat holds for all."""

    def __init__(self, settings: Settings) -> None:
        self.policy = settings.policy
        on_paths = [(n, rule) for n, rule in self.policy.rules.items() if rule.read or rule.write]
        self._chats = {rule.chat for _, rule in on_paths if rule.action != "allow"}
        self._rules: Rulebook | None = None
        if self._chats:
            root, owner = paths.work_folder(settings), paths.owner_home(settings)
            self._rules = Rulebook(root, owner, on_paths)

    def reads(self, path: str) -> bool:
        return not self._restraints(path, write=False)

    def writes(self, path: str, passed: Sequence[str] = ()) -> bool:
        """What the rules ask about the `passed` places has been answered."""
        if not (restraints := self._restraints(path, write=True)):
            return True
        asked = (ruling for place in passed for ruling in self._restraints(place, write=True))
        answered = {ruling.rule for ruling in asked if ruling.decision == "ask"}
        return all(ruling.rule in answered for ruling in restraints)

    def _restraints(self, path: str, *, write: bool) -> list[Ruling]:
        if self._rules is None:
            return []
        found = list(self._rules.on_path(f"{self._rules.root}/{path}", write=write))
        entries = (decisive(iter(found), chat) for chat in self._chats)
        return [entry.ruling() for entry in entries if entry and entry.rule.action != "allow"]
