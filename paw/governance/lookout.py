"""Which of many paths exist or are links, at the cost of one look at each of their folders."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

SECOND_NS = 10**9


class Listing(Struct, frozen=True):
    present: tuple[str, ...]
    links: tuple[str, ...]


class Seen(Struct, frozen=True):
    listing: Listing
    inner: list[str]  # those that have watched paths below them
    stamp: tuple[int, int, int] | None  # None if it cannot be relied on


class Lookout:
    def __init__(self, paths: Iterable[str]) -> None:
        below: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for watched in paths:
            path = watched
            while (folder := os.path.dirname(path)) != path and path not in below[folder]:
                below[folder][path] = None
                path = folder
        self._below = {folder: tuple(inside) for folder, inside in below.items()}
        self._seen: dict[str, Seen] = {}

    def look(self) -> list[Listing]:
        """Equal to an earlier answer only if nothing on the way to any path has changed."""
        listings, folders = [], ["/"] if self._below else []
        for folder in folders:
            stamp, seen = _stamp(folder), self._seen.get(folder)
            if stamp is None or seen is None or seen.stamp != stamp:
                listing = _list(self._below[folder])
                inner = [path for path in listing.present if path in self._below]
                seen = self._seen[folder] = Seen(listing, inner, stamp)
            listings.append(seen.listing)
            folders += seen.inner
        return listings


def _stamp(folder: str) -> tuple[int, int, int] | None:
    """A folder that has just changed could change again within the same tick of its clock."""
    try:
        status = os.stat(folder)
    except OSError:
        return None
    changed = status.st_ctime_ns
    tick = SECOND_NS // 20 if changed % SECOND_NS else 3 * SECOND_NS
    return (status.st_dev, status.st_ino, changed) if time.time_ns() - changed > tick else None


def _list(paths: Sequence[str]) -> Listing:
    present, links = [], []
    for path in paths:
        try:
            mode = os.lstat(path).st_mode
        except OSError:
            continue
        present.append(path)
        if stat.S_ISLNK(mode):
            links.append(path)
    return Listing(tuple(present), tuple(links))
