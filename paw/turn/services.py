"""What a turn works with: its workspace's actors, and the session that keeps its records."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from actors import Ref
from paw.context.transcript import View, Window
from paw.governance.governor import GovernorMail
from paw.home.settings import SettingsMail
from paw.journal import audit
from paw.journal.actor import Journal
from paw.journal.records import Asked, Call, Decided, Event, Piece, Record, Returned
from paw.journal.usage import Spent
from paw.models.desk import Gateways
from paw.registry import Registry
from paw.sandbox.invocation import Sandboxes
from paw.scribe import Rewrite
from paw.tools.tool import Output


class Services(Struct, frozen=True, kw_only=True):
    agent: str
    registry: Registry
    settings: Ref[SettingsMail]
    gateway: Gateways
    journal: Journal
    governor: Ref[GovernorMail]
    scribe: Ref[Rewrite]
    sandboxes: Sandboxes
    others: Mapping[str, Ref[Any]]  # those that features add
    restart: Callable[[], None]


class Progress(Struct, frozen=True):
    """Where the journal says that a turn stands."""

    number: int
    records: Sequence[Record]
    unanswered: Sequence[Call]  # calls that are safe to run
    stepped: Mapping[str, Returned]  # the steps of a batch that are over
    reruns: Mapping[str, Asked]  # calls that were blocked, and wait to run once more


class Session(Protocol):
    def defer(self, events: Iterable[Event]) -> None:
        """Have events go with the next commit, so that a plain turn needs only two."""

    async def write(self, events: Sequence[Event] = ()) -> None:
        """Returns once these and any deferred events are on disk."""

    async def window(self, view: View) -> Window:
        """The messages for the next request, with any that arrived since the last."""

    async def stream(self, piece: Piece) -> None: ...

    async def show(self, call: str, text: str) -> None:
        """Output of a running call, which is passed on and not kept."""

    async def note(self, entry: audit.Entry | Spent) -> None:
        """Goes on record with the next commit."""

    async def approval(self, question: Asked) -> Decided:
        """Waits for the owner. The same question about the same call is asked only once."""

    async def knows(self, url: str) -> bool: ...

    async def detach(
        self, call: Call, command: str, work: Callable[[], Awaitable[Output]]
    ) -> None: ...
