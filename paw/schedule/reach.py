"""Reaching a chat unasked: through its chat app, if it has one, and into its history."""

from collections.abc import Callable, Mapping
from sqlite3 import Connection
from typing import Any

from msgspec import Struct

from actors import Ref
from paw.channels import orders, store
from paw.errors import NotFound
from paw.journal import chats
from paw.journal.records import OWNER, ChatKey, File, Text
from paw.registry.services import Parts
from paw.sessions.messages import Say, SessionMail, Submission

DEADLINE_S = 120
OWN_CHANNELS = ("console", "openai", "mcp")  # which are no chat apps
SENDER = "schedule"
_AUDIENCE = "SELECT audience FROM records WHERE chat = chats.id ORDER BY turn DESC LIMIT 1"


class Address(Struct, frozen=True):
    key: ChatKey
    audience: str

    @property
    def is_app(self) -> bool:
        return self.key.channel not in OWN_CHANNELS


class Reach(Struct, frozen=True):
    """What a run can use of its agent. Each order has a key, and may be given again."""

    parts: Parts
    session: Callable[[ChatKey], Ref[SessionMail]]
    services: Mapping[str, Ref[Any]]

    async def deliver(self, to: Address, key: str, text: str, files: tuple[File, ...] = ()) -> None:
        """`NotFound` if it cannot be delivered."""
        if to.is_app:
            await self._channels(to).ask(
                orders.Deliver, to.key, key, text, files, to.audience == OWNER, within=DEADLINE_S
            )

    async def relay(self, to: Address, source: ChatKey, message: str) -> None:
        await self._channels(to).ask(
            orders.Relay, to.key, source, message, to.audience == OWNER, within=DEADLINE_S
        )

    async def record(self, to: Address, key: str, occasion: str, text: str) -> None:
        """So that the agent knows what it has said, when someone answers."""
        submission = Submission(
            parts=(Text(f"[paw] {occasion}"),),
            sender=SENDER,
            audience=to.audience,
            key=f"sent-{key}",
            notice=True,
            posted=text,
        )
        await self.session(to.key).ask(Say, submission, within=DEADLINE_S)

    def _channels(self, to: Address) -> Ref[Any]:
        if (found := self.services.get(orders.SERVICE)) is None:
            raise NotFound(f"There is no channel {to.key.channel!r}.")
        return found


def find(db: Connection, key: ChatKey) -> Address:
    """The chat of that channel and session, whatever its user id, and who is listening there."""
    key = ChatKey(key.channel.strip().lower(), key.user_id, key.session_id)
    query = f"""SELECT user_id, ({_AUDIENCE}) FROM chats WHERE session_id = ? AND channel = ?
        ORDER BY user_id = ? DESC, updated_at DESC LIMIT 1"""
    row = db.execute(query, (key.session_id, key.channel, key.user_id)).fetchone()
    user, audience = row or (key.user_id, None)
    unknown = OWNER if key.channel in OWN_CHANNELS else f"chat:{key.session_id}"  # may be a group
    if audience == OWNER and _is_shared(db, key):
        query = """SELECT audience FROM records JOIN chats ON chat = chats.id
            WHERE session_id = ? AND channel = ? AND audience != ? ORDER BY turn DESC LIMIT 1"""
        audience = next(db.execute(query, (key.session_id, key.channel, OWNER)), [None])[0]
    return Address(ChatKey(key.channel, user, key.session_id), audience or unknown)


def last_used(db: Connection) -> Address | None:
    """The chat in which the owner has last been answered in private."""
    clause = f"""last_finished_at AND archived_at IS NULL AND channel NOT IN ('openai', 'mcp')
        AND session_id NOT LIKE 'cron:%' AND ({_AUDIENCE}) = ?
        ORDER BY last_finished_at DESC LIMIT 100"""
    keys = (chat.key for chat in chats.where(db, clause, OWNER))
    return next((Address(key, OWNER) for key in keys if not _is_shared(db, key)), None)


def _is_shared(db: Connection, key: ChatKey) -> bool:
    """The owner can have the last word in a group or a guest's chat, as by `/approve`."""
    return (known := store.known(db, key)) is not None and not known.is_private
