"""Actors for trio: typed bounded mailboxes, asks with deadlines, and child tasks.

An actor is an async function whose state is its local variables. The `supervisors` package
runs and restarts actors.
"""

from actors.actor import Actor
from actors.errors import AskError, Deadlock, MailboxFull, NotDelivered, OutcomeUnknown, unwrap
from actors.feed import Feed, Gap, Subscription
from actors.incarnation import Stopped
from actors.process import process_group
from actors.ref import Ref
from actors.reply import Reply
from actors.task import Ended, Task, TooManyTasks

__all__ = [
    "Actor",
    "AskError",
    "Deadlock",
    "Ended",
    "Feed",
    "Gap",
    "MailboxFull",
    "NotDelivered",
    "OutcomeUnknown",
    "Ref",
    "Reply",
    "Stopped",
    "Subscription",
    "Task",
    "TooManyTasks",
    "process_group",
    "unwrap",
]
