"""Keeping the views of commands for as long as nothing that they were made from has changed."""

from collections.abc import Mapping

from paw.governance.lookout import Lookout
from paw.governance.places import Places
from paw.governance.rulebook import Rulebook
from paw.sandbox.view import Machine

KEPT_MAX = 16


class Views:
    """Of one rulebook."""

    def __init__(self, rules: Rulebook) -> None:
        self.rules = rules
        on_paths = [entry for entry in rules.entries if entry.rule.read or entry.rule.write]
        self._ruled = ["/" + "/".join(entry.key) for entry in on_paths if entry.whole]
        self._chats = {entry.rule.chat for entry in on_paths}
        self._watched: tuple[object, Lookout] | None = None
        self._kept: dict[str | None, tuple[object, Mapping[str, int]]] = {}

    def of(
        self, places: Places, chat: str | None, machine: Machine, granted: dict[str, int]
    ) -> Mapping[str, int]:
        """What was granted to one call is rare, and is not kept."""
        if granted:
            return places.view(self.rules, machine, granted)
        chat, inputs = chat if chat in self._chats else None, places.inputs(ruled=bool(self._ruled))
        if self._watched is None or self._watched[0] != (machine, inputs):
            self._watched = (machine, inputs), Lookout([*self._ruled, *machine.view, *inputs])
            self._kept.clear()
        standing = self._watched[1].look()
        if (kept := self._kept.get(chat)) is None or kept[0] != standing:
            if len(self._kept) >= KEPT_MAX:
                self._kept.clear()
            kept = self._kept[chat] = standing, places.view(self.rules, machine, granted)
        return kept[1]
