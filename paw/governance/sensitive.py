"""The places of `rules/paths.yaml`, where they really are."""

import fnmatch
import functools
import os
import re
from typing import Literal

from msgspec import Struct

from paw import builtin
from paw.governance.lookout import Lookout
from paw.governance.paths import expand, is_inside


class Sensitive(Struct, frozen=True):
    id: str
    always: Literal["ask", "deny"]
    reason: str
    places: tuple[str, ...]
    matches: tuple[str, ...]
    misses: tuple[str, ...]
    names: tuple[str, ...] = ()


class Located:
    """As the links stood at one instant. It ignores case, as some file systems do."""

    def __init__(self, places: dict[str, Sensitive]) -> None:
        self.places = places
        self._rules = {f"{place.lower().rstrip('/')}/": rule for place, rule in places.items()}
        self._starts = tuple(self._rules)

    def at(self, real: str) -> Sensitive | None:
        if (folder := f"{real.lower()}/").startswith(self._starts):
            return next(rule for start, rule in self._rules.items() if folder.startswith(start))
        name = real.rpartition("/")[2].lower()
        return next((rule for names, rule in _by_name() if names.match(name)), None)


class Locator:
    def __init__(self, owner: str) -> None:
        rules = builtin.load("paths", tuple[Sensitive, ...])
        self._given = {expand(place, "/", owner): rule for rule in rules for place in rule.places}
        self._lookout = Lookout(self._given)
        self._last: tuple[dict[str, str], Located] = {}, Located(self._given)

    def locate(self) -> Located:
        """A link may be anywhere on the way, as when ~/.config leads into a folder of dotfiles."""
        links = (link for listing in self._lookout.look() for link in listing.links)
        targets, last = {link: os.path.realpath(link) for link in links}, self._last
        if targets != last[0]:
            places = {
                os.path.realpath(path) if any(is_inside(path, x) for x in targets) else path: rule
                for path, rule in self._given.items()
            }
            last = self._last = targets, Located(places)
        return last[1]


@functools.cache
def _by_name() -> list[tuple[re.Pattern[str], Sensitive]]:
    rules = (rule for rule in builtin.load("paths", tuple[Sensitive, ...]) if rule.names)
    return [(re.compile("|".join(map(fnmatch.translate, rule.names))), rule) for rule in rules]
