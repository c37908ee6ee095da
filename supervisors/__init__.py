"""Supervision trees for `actors`: restarts, backoff, keyed children, swaps and snapshots."""

from supervisors.child import Child, SwapFailed
from supervisors.fixed import GaveUp, Supervisor, one_for_all, one_for_one, rest_for_one
from supervisors.keyed import Keyed
from supervisors.policy import Backoff, Budget, Restart
from supervisors.root import stop_on_signals, supervised
from supervisors.snapshot import Snapshot

__all__ = [
    "Backoff",
    "Budget",
    "Child",
    "GaveUp",
    "Keyed",
    "Restart",
    "Snapshot",
    "Supervisor",
    "SwapFailed",
    "one_for_all",
    "one_for_one",
    "rest_for_one",
    "stop_on_signals",
    "supervised",
]
