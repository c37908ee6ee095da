"""What channels keep in `state.db`. A message is always in one of these tables, or answered."""

import hashlib
import time
from collections.abc import Sequence
from sqlite3 import Connection
from typing import TypeVar, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from paw.channels.port import Address, Button, Incoming
from paw.journal.records import OWNER, ChatKey, File, Part

REMEMBERED_S = 90 * 86_400  # an id that has been seen


class Arrival(Struct, frozen=True, tag="arrival"):
    """A message that has been let in, and is not yet with its chat."""

    message: Incoming
    is_owners: bool
    at: float


class Errand(Struct, frozen=True, tag="errand"):
    """A message of some chat, whose answer has yet to go to the outbox."""

    source: ChatKey
    message: str
    address: Address
    is_private: bool  # only the owner reads there
    parts: tuple[Part, ...] = ()  # if it is the channel's to say
    sender: str = ""
    audience: str = OWNER
    owner: str = ""  # as in a letter


class Letter(Struct, frozen=True, tag="letter"):
    """A text or a file in the outbox."""

    address: Address
    key: str
    at: float
    text: str = ""
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    replaces: str = ""  # a preview
    chunks: tuple[str, ...] = ()  # in the place of `text` once one is sent: those that are left
    sent: int = 0
    owner: str = ""  # if it is sent only as long as this person is an owner


class Known(Struct, frozen=True):
    """A conversation in which someone has been heard."""

    address: Address
    is_private: bool
    sender: str = ""  # the last


Item = Arrival | Errand | Letter
Kind = TypeVar("Kind", Arrival, Errand, Letter)
T = TypeVar("T")
_decode = msgspec.json.Decoder(Item).decode


def chat_of(channel: str, address: Address) -> ChatKey:
    def fit(text: str) -> str:
        is_fit = len(text) <= 200 and text.isprintable()
        return text if is_fit else hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]

    whole = ":".join(filter(None, (address.conversation, address.thread)))
    return ChatKey(channel, fit(address.conversation), f"{channel}:{fit(whole)}")


def put(db: Connection, channel: str, lane: str, item: Item) -> int:
    row = channel, item.__struct_config__.tag, lane, msgspec.json.encode(item).decode()
    return int(db.execute("INSERT INTO post VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0)


def waiting(
    db: Connection, channel: str, kind: type[Kind], lane: str, most: int = -1, after: int = 0
) -> list[tuple[int, Kind]]:
    query = (
        "SELECT seq, item FROM post WHERE channel = ? AND kind = ? AND lane = ? AND seq > ? "
        "ORDER BY seq LIMIT ?"
    )
    rows = db.execute(query, (channel, kind.__struct_config__.tag, lane, after, most))
    return [(seq, cast(Kind, _decode(item))) for seq, item in rows]


def lanes(db: Connection, channel: str) -> list[tuple[str, str, int]]:
    """Each kind and lane that holds something, with how much."""
    query = "SELECT kind, lane, count(*) FROM post WHERE channel = ? GROUP BY kind, lane"
    return db.execute(query, (channel,)).fetchall()


def drop(db: Connection, numbers: Sequence[int]) -> None:
    db.executemany("DELETE FROM post WHERE seq = ?", [(seq,) for seq in numbers])


def post(db: Connection, channel: str, letters: Sequence[Letter]) -> None:
    """Unless letters with the first one's key have been posted before."""
    if letters and is_new(db, channel, f"out:{letters[0].key}"):
        for letter in letters:
            put(db, channel, chat_of(channel, letter.address).session_id, letter)


def next_letters(db: Connection, channel: str, lane: str) -> list[tuple[int, Letter]]:
    """What is left of the first two."""
    found = []
    for seq, letter in waiting(db, channel, Letter, lane, 2):
        sent = marked(db, channel, f"sent:{seq}", int) or letter.sent
        found.append((seq, replace(letter, chunks=letter.chunks[sent - letter.sent :], sent=sent)))
    return found


def advance(db: Connection, channel: str, seq: int, rest: Letter | None) -> None:
    """A chunk has been sent. The rest is written once, and from then on only a count."""
    if rest is None:
        drop(db, [seq])
        query = "DELETE FROM channel_marks WHERE channel = ? AND key = ?"
        db.execute(query, (channel, f"sent:{seq}"))
    elif rest.sent > 1:
        mark(db, channel, f"sent:{seq}", rest.sent)
    else:
        db.execute(
            "UPDATE post SET item = ? WHERE seq = ?", (msgspec.json.encode(rest).decode(), seq)
        )


def is_new(db: Connection, channel: str, key: str) -> bool:
    query = "INSERT OR IGNORE INTO channel_marks VALUES (?, ?, '', ?)"
    return bool(db.execute(query, (channel, key, time.time() + REMEMBERED_S)).rowcount)


def mark(db: Connection, channel: str, key: str, value: object, for_s: float | None = None) -> None:
    row = channel, key, msgspec.json.encode(value).decode(), for_s and time.time() + for_s
    db.execute("INSERT OR REPLACE INTO channel_marks VALUES (?, ?, ?, ?)", row)


def marked(db: Connection, channel: str, key: str, kind: type[T]) -> T | None:
    query = "SELECT value FROM channel_marks WHERE channel = ? AND key = ?"
    row = db.execute(query, (channel, key)).fetchone()
    return None if row is None else msgspec.json.decode(row[0], type=kind)


def known(db: Connection, chat: ChatKey) -> Known | None:
    return marked(db, chat.channel, f"chat:{chat.session_id}", Known)


def prune(db: Connection) -> None:
    db.execute("DELETE FROM channel_marks WHERE until < ?", (time.time(),))


def dedicate(db: Connection, channel: str, platform: str) -> None:
    """On another platform, the same id is someone else."""
    if marked(db, channel, "platform", str) not in (None, platform):
        forget(db, channel)
    mark(db, channel, "platform", platform)


def forget(db: Connection, channel: str) -> None:
    for table in ("post", "channel_marks", "people"):
        db.execute(f"DELETE FROM {table} WHERE channel = ?", (channel,))
