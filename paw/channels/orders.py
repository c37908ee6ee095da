"""What the rest of paw can ask of an agent's channels."""

from msgspec import Struct

from actors import Reply
from paw.journal.records import ChatKey, File

SERVICE = "switchboard"


class Deliver(Struct, frozen=True):
    """Answered once it is in the outbox. `NotFound` if no channel has such a conversation.

    What then cannot be sent lands in the inbox.
    """

    reply: Reply[None]
    to: ChatKey
    key: str  # a second order with the same key does nothing
    text: str
    files: tuple[File, ...] = ()
    for_owner: bool = False  # it may hold what nobody else may read


class Relay(Struct, frozen=True):
    """The same for the answer to a message of any chat, with a preview while it is written."""

    reply: Reply[None]
    to: ChatKey
    source: ChatKey
    message: str
    for_owner: bool = False
