"""What a memory backend does. A feature adds one as the extension `("memory", name, factory)`."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from paw.errors import Unavailable
from paw.home.settings import Settings
from paw.models.desk import Desk
from paw.registry.services import Parts

EXTENSION = "memory"
NONE = "none"
MARKDOWN = "markdown"

# Who wants a change. Path rules do not bind the owner, and a call has passed the gate.
By = Literal["owner", "call", "chore"]
Warn = Callable[[str], None]


class Hit(Struct, frozen=True):
    path: str  # in the work folder
    line: int  # the first of `text`
    text: str
    score: float  # 1 for the best
    telling: bool = False  # it has much of what was asked for, and is not just the least bad


class Removed(Struct, frozen=True):
    place: str
    line: str  # empty if `place` is a remark

    def __str__(self) -> str:
        return f"{self.place}: {self.line}" if self.line else self.place


class Backend(Protocol):
    """One for each agent. Its methods may run at the same time, and raise `PawError`."""

    async def search(
        self, settings: Settings, desk: Desk, query: str, k: int, *, patient: bool, warn: Warn
    ) -> list[Hit]:
        """Unless `patient`, a quick answer is worth more than a whole one.

        `warn` tells the user why an answer is worse than usual.
        """

    async def remember(self, settings: Settings, facts: Sequence[str], *, by: By) -> str:
        """Says where they are kept."""

    async def forget(self, settings: Settings, text: str, *, by: By) -> list[Removed]:
        """For the owner it is taken from earlier versions too."""

    async def dream(self, settings: Settings, desk: Desk) -> str:
        """Consolidates, and reports. The report is empty if nothing was new."""

    async def notice_changes(self, settings: Settings) -> None:
        """Called before the agent does something that could overwrite its notes."""

    async def catch_up(self, settings: Settings, desk: Desk) -> None:
        """Background work, such as indexing. It is started whenever `is_behind` after a use."""

    @property
    def is_behind(self) -> bool: ...

    async def aclose(self) -> None: ...


Factory = Callable[[Parts], Backend]


def factory_of(parts: Parts, settings: Settings) -> Factory:
    name, known = settings.agent.memory.backend, parts.extensions(EXTENSION)
    if name == NONE:
        raise Unavailable("This agent has no memory: its memory.backend is none.")
    if name not in known:
        raise Unavailable(
            f"The memory backend {name!r} is not available. There are: {', '.join([*known, NONE])}."
        )
    factory: Factory = known[name]
    return factory
