"""Knowing which notes have changed without looking at each. It costs nothing while idle."""

import sys
import time
from contextlib import suppress
from typing import Any

from paw.memory import notes
from paw.memory.notes import Stamp

TRUSTED_S = 300  # inotify hears nothing of what another machine does to a shared folder


class Changes:
    def __init__(self, root: str) -> None:
        self.root = root
        self._inotify: Any = None
        self._folders: dict[int, str] = {}
        self._trusted_until = 0.0

    def since_last(self) -> tuple[dict[str, Stamp | None], bool]:
        """Notes with their stamps, or None if gone; and whether these are all there are."""
        if (named := self._named()) is not None:
            return {path: notes.stamp_of(self.root, path) for path in named}, False
        self.close()
        if sys.platform == "linux":
            from inotify_simple import INotify

            with suppress(OSError):  # the user has none left
                self._inotify, self._trusted_until = INotify(), time.monotonic() + TRUSTED_S
        return {**notes.scan(self.root, self._watch)}, True

    def close(self) -> None:
        if self._inotify is not None:
            self._inotify.close()
        self._inotify, self._folders, self._trusted_until = None, {}, 0

    def _named(self) -> set[str] | None:
        if time.monotonic() >= self._trusted_until:
            return None
        from inotify_simple import flags

        named = set()
        for event in self._inotify.read(0):
            path = f"{self._folders.get(event.wd)}/{event.name}".lstrip("/")
            if not event.name or (
                event.mask & flags.ISDIR and path.partition("/")[0] in notes.FOLDERS
            ):
                return None  # the queue has overflowed, or a folder has come or gone
            if notes.is_note(path) and path.isprintable():
                named.add(path)
        return named

    def _watch(self, folder: str) -> None:
        if self._inotify is not None:
            from inotify_simple import flags, masks

            mask = flags.MODIFY | flags.CREATE | flags.DELETE | flags.MOVE_SELF | masks.MOVE
            try:
                self._folders[self._inotify.add_watch(f"{self.root}/{folder}", mask)] = folder
            except OSError:
                self._trusted_until = 0
