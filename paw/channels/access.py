"""Who is heard, and as whom. Nothing that a stranger writes is kept."""

import secrets
import time
from collections.abc import Callable
from sqlite3 import Connection
from typing import Literal

from msgspec import Struct

from paw.channels import store
from paw.channels.port import Incoming
from paw.errors import NotFound
from paw.home.channels import ChannelConfig
from paw.journal import inbox
from paw.text import brief

Role = Literal["owner", "guest", "pending", "blocked"]

CODE_S = 86_400
PENDING_MAX = 20
ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


class Person(Struct, frozen=True):
    channel: str
    id: str
    name: str
    role: Role
    code: str
    at: float


class Door:
    """One channel's rules, with the ids in the form that its platform gives them."""

    def __init__(
        self, channel: str, config: ChannelConfig, same: Callable[[str], str], *, pairs: bool
    ) -> None:
        self.channel, self.config, self._pairs = channel, config, pairs
        self._allowed = {same(each) for each in config.allow_from if each != "*"}
        self._owners = set(map(same, config.owners))

    def role_of(self, db: Connection, sender: str) -> Role | None:
        query = "SELECT role FROM people WHERE channel = ? AND id = ?"
        stored: Role | None = next(db.execute(query, (self.channel, sender)), [None])[0]
        if stored != "blocked" and sender in self._owners:
            return "owner"
        if stored in ("blocked", "owner", "guest"):
            return stored
        if sender in self._allowed:
            return "owner" if self._implies_owner(db) else "guest"
        return "guest" if "*" in self.config.allow_from else None

    def _implies_owner(self, db: Connection) -> bool:
        """Once there is an owner, a single entry of `allow_from` is someone else."""
        if self._owners or len(self.config.allow_from) != 1:
            return False
        query = "SELECT 1 FROM people WHERE channel = ? AND role = 'owner'"
        return db.execute(query, (self.channel,)).fetchone() is None

    def admit(self, db: Connection, message: Incoming) -> Role | None:
        """`owner` or `guest`; or `pending` for a stranger who has just been posted a code."""
        config, role = self.config, self.role_of(db, message.sender)
        policy = config.group_policy if message.in_group else config.dm_policy
        if role == "blocked" or policy == "closed":
            return None
        if message.in_group and config.require_mention and not message.mentioned:
            return None
        if (
            role
            or policy == "open"
            or (message.in_group and message.address.conversation in config.groups)
        ):
            return role or "guest"
        return self._pair(db, message) if policy == "pairing" and self._pairs else None

    def _pair(self, db: Connection, message: Incoming) -> Role | None:
        now, code = time.time(), "".join(secrets.choice(ALPHABET) for _ in range(8))
        db.execute("DELETE FROM people WHERE role = 'pending' AND at < ?", (now - CODE_S,))
        query = "SELECT id FROM people WHERE role = 'pending' AND channel = ?"
        pending = [row[0] for row in db.execute(query, (self.channel,))]
        if message.sender in pending or len(pending) >= PENDING_MAX:
            return None
        name = brief(message.name, 100)
        db.execute(
            "INSERT INTO people VALUES (?, ?, ?, 'pending', ?, ?)",
            (self.channel, message.sender, name, code, now),
        )
        how = f"`paw channels approve {code}`"
        text = (
            f"I do not know you yet. Your pairing code is {code}. "
            f"My owner can let you in with {how}."
        )
        store.post(db, self.channel, [store.Letter(message.address, f"pair:{code}", now, text)])
        event = inbox.Event(
            id=f"pair:{code}",
            source_type="channel",
            source_id=self.channel,
            event_type="pairing",
            status="pending",
            severity="info",
            title=f"{name or 'Someone'} ({message.sender}) asks to be let in on {self.channel}",
            body=f"{how} makes them a guest. Add --owner only if that is you.",
        )
        inbox.add(db, event)
        return "pending"


def people(db: Connection) -> list[Person]:
    query = "SELECT * FROM people WHERE role != 'pending' OR at >= ? ORDER BY channel, at"
    return [Person(*row) for row in db.execute(query, (time.time() - CODE_S,))]


def approve(db: Connection, code: str, role: Role) -> Person:
    wanted = "".join(filter(str.isalnum, code)).upper()
    found = next(
        (each for each in people(db) if each.role == "pending" and each.code == wanted), None
    )
    if found is None:
        raise NotFound("No one waits with that code. A code lasts a day.")
    return assign(db, found.channel, found.id, role)


def assign(db: Connection, channel: str, sender: str, role: Role) -> Person:
    query = (
        "INSERT INTO people VALUES (?1, ?2, '', ?3, '', ?4) "
        "ON CONFLICT DO UPDATE SET role = ?3, code = '', at = ?4 RETURNING *"
    )
    return Person(*db.execute(query, (channel, sender, role, time.time())).fetchall()[0])


def remove(db: Connection, channel: str, sender: str) -> None:
    if not db.execute(
        "DELETE FROM people WHERE channel = ? AND id = ?", (channel, sender)
    ).rowcount:
        raise NotFound("No one has been paired or blocked under that id.")
