"""A turn as hooks, commands and prompt parts see it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from actors import Ref
from paw.context.outline import Outline
from paw.home.policy import Asker
from paw.home.settings import Settings
from paw.journal.records import Asked, Chat, Closed, Event, Said, Terms
from paw.models.desk import Desk


class Standing(Struct, frozen=True):
    """How the chat stood when a command was given."""

    running: bool
    waiting: int
    commands: Mapping[str, str]  # each one's summary
    pending: Sequence[Asked]
    tools: Sequence[str]  # all that there are, on or off


class Turn(Struct, kw_only=True):
    """Owned by the turn's task. Hooks may change the fields below `models`."""

    settings: Settings
    chat: Chat
    sender: str
    audience: str
    message: Said
    standing: Standing | None  # only if the message is a command
    resumed: bool  # after a restart, when the hooks run again
    first_run: bool  # the agent has never finished a turn
    number: int
    outline: Outline  # of the context, when the turn began
    services: Mapping[str, Ref[Any]]
    hides: Callable[
        [str], Awaitable[bool]
    ]  # whether policy keeps a file of the work folder from it
    models: Desk
    terms: Terms
    states: dict[str, str]  # of the modes that the chat is in
    model: str | None = None  # None for the agent's own
    modes: set[str] = set()  # those, and any that the config switches on
    window: int = 0  # of its model, once the agent is built
    show_diffs: bool = False
    skills: set[str] = set()
    tools: tuple[str, ...] = ()  # those that it can call, once the agent is built
    notices: list[str] = []  # told to the model before its next step, and kept in the journal
    recalled: list[str] = []  # the same, for what quotes notes: no other audience gets it
    warnings: list[str] = []  # told to the user then
    reply: str = ""  # the model's latest text
    outcome: Closed | None = None
    on_compaction: list[Callable[[], Awaitable[None]]] = []  # before messages leave the window

    @property
    def asker(self) -> Asker:
        return asker_of(self.chat, self.sender)

    @property
    def is_automated(self) -> bool:
        """Whether no person has sent its message."""
        return self.message.notice or self.terms.unattended


def asker_of(chat: Chat, sender: str) -> Asker:
    """What paw itself starts in a chat counts as its user's, and a job's chat as its target."""
    session = chat.session_id
    if session.startswith("cron:"):
        session = session.removeprefix("cron:").rpartition(":job:")[0] or session
    return Asker(chat.channel, sender.partition(":")[2] or chat.user_id, session)


class Decision(Struct, frozen=True):
    """The owner's answer to a question."""

    id: str  # or the start of it; empty for the only one that is waiting
    answer: Literal["once", "chat", "always", "denied"]
    reason: str = ""
    exact: bool = False  # remember exactly this, and nothing like it
    or_once: bool = False  # if no rule can stand for it
    content: str = ""  # what was typed, if the question has fields


class Answer(Struct, frozen=True):
    """What paw says in the model's place, and what the chat does then."""

    text: str
    forget: bool = False  # the model starts from an empty context
    model: str | UnsetType | None = UNSET
    modes: Mapping[str, str | None] = {}  # new states; None leaves a mode
    events: tuple[Event, ...] = ()
    for_model: bool = False  # the text is for the model, whose turn follows
    then: Literal["stop", "restart"] | Decision | None = None  # for immediate commands
