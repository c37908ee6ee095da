"""From what an adapter receives to errands: on disk first, let in or not, merged, and addressed."""

import hashlib
import itertools
import logging
import re
import time
from collections import Counter
from collections.abc import Sequence
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from paw.channels import attachments, letters, store
from paw.channels.access import Door
from paw.channels.errands import Errands
from paw.channels.office import Lanes, Office
from paw.channels.port import Incoming
from paw.channels.store import Arrival, Errand, Known
from paw.home.channels import ChannelConfig
from paw.home.settings import Settings
from paw.journal import inbox
from paw.journal.records import OWNER, ChatKey, Part, Text
from paw.text import brief

log = logging.getLogger(__name__)

MERGED_MAX = 32
TEXT_CHARS_MAX = 200_000
ATTACHMENTS_MAX = 32
GUEST_MESSAGES_MAX = 30  # in a minute
MORE_S = 1  # for the rest of an album, or of a text that the sender's app has split
EXPRESS = "!"  # before the lane of commands that go past a download
ANSWERS = ("approve", "deny", "answer")
ASKED = re.compile(r"(?i)\s*\S+\s+([0-9a-f]{8})")
GUESTS_COMMANDS = ("help", "stop", "new", "clear")  # in a group, only the first two


class Intake:
    def __init__(self, office: Office, errands: Errands) -> None:
        self._office, self._errands = office, errands
        self.lanes = Lanes(office, self._pass_on)
        self.account, self.heard_at = "", 0.0
        self.is_up = False
        self._cursor: str | None = None
        self._minute, self._counts = 0, Counter[str]()
        self._waits: dict[str, tuple[int, float]] = {}  # after which arrival, and until when
        self._slow: set[str] = set()  # lanes that are downloading

    async def ready(self, account: str) -> str | None:
        office, self.account = self._office, account
        self._cursor = await office.journal.run(store.marked, office.name, f"cursor:{account}", str)
        return self._cursor

    async def take(self, messages: Sequence[Incoming], cursor: str | None = None) -> None:
        office = self._office
        if messages or cursor not in (None, self._cursor):
            settings, door = (await office.current())[0], await office.door()
            routed = [(_bounded(each), self._lane_of(each, settings)) for each in messages]
            for lanes, lane in await office.journal.run(self._record, door, routed, cursor):
                lanes.wake(lane)
            self._cursor = cursor or self._cursor
        self.is_up, self.heard_at = True, time.time() if messages else self.heard_at

    async def refuse(self, claimed: str, why: str) -> None:
        office, door = self._office, await self._office.door()
        title = f"A message from {brief(claimed, 320)!r} on {office.name} was not taken"
        log.info("%s: %s", title, why)
        event = inbox.Event(
            id=f"refused:{office.name}:{claimed}:{time.time() // 86_400}:{why}",  # once a day
            source_type="channel",
            source_id=office.name,
            event_type="refused",
            status="error",
            severity="warning",
            title=title,
            body=why,
        )
        if await office.journal.run(door.role_of, claimed) == "owner":
            await office.journal.run(inbox.add, event)

    def _lane_of(self, message: Incoming, settings: Settings) -> str:
        lane = store.chat_of(self._office.name, message.address).session_id
        command = self._office.premises.command(message.text, settings)
        return EXPRESS + lane if command and command.immediate and lane in self._slow else lane

    def _record(
        self, db: Connection, door: Door, routed: Sequence[tuple[Incoming, str]], cursor: str | None
    ) -> list[tuple[Lanes, str]]:
        """One transaction, so that the cursor never passes a message that is not kept."""
        name, woken = self._office.name, []
        for message, lane in routed:
            if not (message.text.strip() or message.attachments):
                continue
            if (role := door.admit(db, message)) is None:
                continue
            chat = lane.removeprefix(EXPRESS)
            if role == "pending" or not store.is_new(db, name, f"in:{self.account}:{message.id}"):
                woken.append((self._errands.outbox.lanes, chat))
            elif role == "guest" and self._is_flooding(message.sender):
                text = "That is too many messages at once. Wait a minute, and send it again."
                store.post(
                    db, name, letters.of(message.address, f"flood:{chat}:{self._minute}", text)
                )
                woken.append((self._errands.outbox.lanes, chat))
            else:
                lasting = replace(message.address, reply_to="")
                is_private = role == "owner" and not message.in_group
                store.mark(db, name, f"chat:{chat}", Known(lasting, is_private, message.sender))
                if is_private:
                    store.mark(
                        db, name, "owner", Incoming(id="", address=lasting, sender=message.sender)
                    )
                store.put(db, name, lane, Arrival(message, role == "owner", time.time()))
                woken.append((self.lanes, lane))
        if cursor is not None:
            store.mark(db, name, f"cursor:{self.account}", cursor)
        return woken

    def _is_flooding(self, sender: str) -> bool:
        if (minute := int(time.time() // 60)) != self._minute:
            self._minute, self._counts = minute, Counter()
        self._counts[sender] += 1
        return self._counts[sender] > GUEST_MESSAGES_MAX

    async def _pass_on(self, lane: str) -> float | None:
        office = self._office
        found = await office.journal.run(store.waiting, office.name, Arrival, lane, MERGED_MAX + 1)
        if not found:
            return None
        (settings, config), first = await office.current(), found[0][1]

        def is_command(arrival: Arrival) -> bool:
            return office.premises.command(arrival.message.text, settings) is not None

        def follows(pair: tuple[int, Arrival]) -> bool:
            own = (pair[1].message.sender, pair[1].is_owners, pair[1].message.in_group)
            alike = own == (first.message.sender, first.is_owners, first.message.in_group)
            return alike and not is_command(pair[1])

        batch = (
            found[:1]
            if is_command(first)
            else list(itertools.takewhile(follows, found[:MERGED_MAX]))
        )
        arrivals = [arrival for _, arrival in batch]
        if not is_command(first) and len(batch) == len(found):
            newest, until = self._waits.get(lane, (0, 0.0))
            if newest != batch[-1][0]:
                until = trio.current_time() + self._patience(arrivals, config)
                self._waits[lane] = batch[-1][0], until
            if until > trio.current_time():
                return until - trio.current_time()
        self._waits.pop(lane, None)
        errand = await self._errand(arrivals, settings, lane)
        refusal = self._refusal(first, settings)
        chat = lane.removeprefix(EXPRESS)

        def write(db: Connection) -> None:
            store.drop(db, [seq for seq, _ in batch])
            if refusal:
                store.post(db, office.name, letters.of(errand.address, errand.message, refusal))
                return
            asked = self._is_answer(first, settings) and ASKED.match(first.message.text)
            source = (
                store.marked(db, office.name, f"asked:{asked[1].lower()}", ChatKey)
                if asked
                else None
            )
            store.put(db, office.name, chat, replace(errand, source=source or errand.source))

        await office.journal.run(write)
        (self._errands.outbox if refusal else self._errands).lanes.wake(chat)
        return 0 if len(found) > len(batch) else None

    def _patience(self, arrivals: Sequence[Arrival], config: ChannelConfig) -> float:
        """How long to wait for the sender's next message."""
        last, wait_s = arrivals[-1].message, config.debounce_s
        files = [each for each in last.attachments if not each.is_voice]
        if files or len(last.text) > 0.8 * self._office.adapter.limit:
            has_text = any(arrival.message.text.strip() for arrival in arrivals)
            wait_s = max(wait_s, MORE_S if has_text else config.media_wait_s)
        return wait_s

    async def _errand(self, arrivals: Sequence[Arrival], settings: Settings, lane: str) -> Errand:
        office, first, last = self._office, arrivals[0].message, arrivals[-1].message
        chat, is_private = (
            store.chat_of(office.name, first.address),
            arrivals[0].is_owners and not first.in_group,
        )
        is_command = office.premises.command(first.text, settings) is not None
        texts = [first.text] if is_command else [_worded(arrival) for arrival in arrivals]
        parts: list[Part] = [Text("\n".join(filter(None, texts)))] if any(texts) else []
        self._slow.add(lane)
        try:
            for attachment in [each for a in arrivals for each in a.message.attachments][
                :ATTACHMENTS_MAX
            ]:
                parts += await attachments.parts_of(
                    office, attachment, settings, may_store=arrivals[0].is_owners
                )
        finally:
            self._slow.discard(lane)
        audience = f"{'group' if first.in_group else 'guest'}:{chat.session_id}"
        if is_private or self._is_answer(arrivals[0], settings):
            audience = OWNER
        key = hashlib.sha256(
            f"{self.account}:{chat.session_id}:{first.id}:{arrivals[0].at}".encode()
        ).hexdigest()[:32]
        return Errand(
            chat,
            key,
            last.address,
            is_private,
            tuple(parts),
            f"{office.name}:{first.sender}",
            audience,
            first.sender if is_private else "",
        )

    def _is_answer(self, arrival: Arrival, settings: Settings) -> bool:
        command = self._office.premises.command(arrival.message.text, settings)
        return arrival.is_owners and command is not None and command.name in ANSWERS

    def _refusal(self, arrival: Arrival, settings: Settings) -> str:
        command = self._office.premises.command(arrival.message.text, settings)
        open_to_all = GUESTS_COMMANDS[: 2 if arrival.message.in_group else None]
        if command is None or arrival.is_owners or command.name in open_to_all:
            return ""
        return f"Only my owner can use /{command.name}."


def _bounded(message: Incoming) -> Incoming:
    """As valid text, which JSON from a platform need not be."""
    texts = {key: _valid(getattr(message, key)) for key in ("text", "name", "quoted")}
    files = tuple(
        replace(each, name=_valid(each.name), media_type=_valid(each.media_type))
        for each in message.attachments
    )
    if len(texts["text"]) > TEXT_CHARS_MAX:
        texts["text"] = (
            f"{texts['text'][:TEXT_CHARS_MAX]}\n[paw] The rest is cut: "
            f"a message has at most {TEXT_CHARS_MAX:,} characters."
        )
    return replace(message, attachments=files, **texts | {"quoted": texts["quoted"][:1000]})


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()


def _worded(arrival: Arrival) -> str:
    """The model is told who speaks, unless the owner is alone with it."""
    message = arrival.message
    text = "".join(f"> {line}\n" for line in message.quoted.splitlines()) + message.text
    if (arrival.is_owners and not message.in_group) or not text.strip():
        return text
    name = re.sub(r"[\[\]()]", "", brief(message.name or message.sender, 60))
    return f"{name} ({'the owner' if arrival.is_owners else 'a guest'}): {text}"
