"""The places of the work folder that are closed to every audience but the owner."""

import hashlib
import os
from collections.abc import Mapping

from paw.governance.paths import is_inside
from paw.governance.verdict import Ruling
from paw.journal.records import OWNER
from paw.sandbox.view import compose, level_of
from paw.sandbox.warden.plan import HIDDEN, READ

RESULTS = "tool_results"
CLOSED = frozenset({"memory.md", "memory", "digest", RESULTS})  # in any letter case
OWNERS = Ruling("deny", "builtin:owner-only", "Notes and others' results are the owner's alone.")


def results_of(audience: str) -> str:
    """The folder for an audience's long results."""
    if audience == OWNER:
        return RESULTS
    return f"{RESULTS}/guest-{hashlib.blake2b(audience.encode(), digest_size=6).hexdigest()}"


def is_closed(real: str, root: str, audience: str) -> bool:
    if audience == OWNER or not is_inside(real, root):
        return False
    top = real[len(root) + 1 :].partition("/")[0]
    return top.lower() in CLOSED and not is_inside(real, f"{root}/{results_of(audience)}")


def narrowed(view: Mapping[str, int], root: str, audience: str) -> Mapping[str, int]:
    """What a command sees, less those places."""
    rest = {path: level for path, level in view.items() if not is_closed(path, root, audience)}
    closed = {f"{root}/{name}": HIDDEN for name in os.listdir(root) if name.lower() in CLOSED}
    own = f"{root}/{results_of(audience)}"
    shown = {own: min(READ, level_of(own, view))} if os.path.realpath(own) == own else {}
    return compose(rest, closed, shown, sure=rest)
