"""Matrix's client-server API, without encryption. https://spec.matrix.org/v1.11/"""

import hashlib
import html
import json
import logging
import mimetypes
import re
import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

import httpx2
import msgspec
import trio
from msgspec import Struct, field
from pydantic import Field, field_validator

from paw.channels import markup
from paw.channels.port import (
    Adapter,
    Address,
    Attachment,
    Chunk,
    Failure,
    Incoming,
    Intake,
    Rejected,
    Secret,
    Wait,
)
from paw.home.fields import Section, Url

log = logging.getLogger(__name__)

POLL_S, JOIN_S = 30, 10
JOIN_TRIES, JOINS_AT_ONCE, INVITED_MAX, WARNED_MAX = 10, 5, 100, 1000
PAGE, GAP_MAX = 200, 20_000  # events
CROWD = 20  # a room with more members is not counted again until the next connection
MEMBER, MESSAGE, ENCRYPTED = "m.room.member", "m.room.message", "m.room.encrypted"
WANTED, NONE = {"types": [MEMBER, MESSAGE, ENCRYPTED], "limit": 50}, {"not_types": ["*"]}
ROOMS = {"timeline": WANTED, "state": NONE, "ephemeral": NONE, "account_data": NONE}
FILTER = json.dumps({"room": ROOMS, "presence": NONE, "account_data": NONE})
MEDIA = ("m.image", "m.audio", "m.video", "m.file")
NO_ENCRYPTION = "I cannot read this room: encryption is not supported. Use a room without it."


class MatrixOptions(Section):
    homeserver: Url = Field(description="The URL of its client API.")
    access_token: Annotated[Secret, Field(pattern=r"^[!-~]+$")] = Field(
        description="The token of the bot's account."
    )
    user_id: str = Field("", description="If given, the token must be this user's.")
    max_rooms: int = Field(100, ge=0, description="Invitations beyond that are declined.")
    encryption: bool = Field(False, description="It is not supported.")

    @field_validator("encryption")
    @classmethod
    def _is_off(cls, given: bool) -> bool:
        if given:
            raise ValueError("encrypted rooms are not supported")
        return given


class Cursor(Struct):
    began_ms: float  # of the first connection
    since: str | None = None
    invited: dict[str, int] = {}  # with the tries so far, since a sync names each only once
    warned: list[str] = []  # encrypted rooms


class Reply(Struct):
    event_id: str = ""


class Relation(Reply):
    rel_type: str = ""
    is_falling_back: bool = False
    reply: Reply = field(default_factory=Reply, name="m.in_reply_to")


class Content(Struct):
    msgtype: str
    body: str
    formatted_body: str | None = None
    filename: str | None = None
    url: str = ""
    info: dict[str, Any] | None = None
    relation: Relation = field(default_factory=Relation, name="m.relates_to")
    mentions: dict[str, Any] | None = field(default=None, name="m.mentions")
    voice: Any = field(default=None, name="org.matrix.msc3245.voice")


class Matrix(Adapter[MatrixOptions]):
    """A group's conversation is its room. A direct one is `PERSON/ROOM`, and so another chat."""

    schema = MatrixOptions
    guide = "Make an account for the bot on your homeserver, and log in for an access token."
    limit, edit_s, typing_s = 24_000, 2, 4  # an event has both forms of a text, in 64 KiB
    file_bytes = 50 * 2**20

    def __init__(self, options: MatrixOptions) -> None:
        super().__init__(options)
        self._me, self._crowds = "", set[str]()
        self._headers = {"Authorization": f"Bearer {options.access_token}"}

    async def check(self) -> str:
        me = str((await self._call("GET", "account", "whoami"))["user_id"])
        if self.options.user_id not in ("", me):
            raise Failure(f"The token is that of {me}, not of {self.options.user_id}.")
        self._me = me
        return me

    async def run(self, intake: Intake) -> None:
        saved, timeout = await intake.ready(await self.check()), 0
        cursor = msgspec.json.decode(saved, type=Cursor) if saved else Cursor(time.time() * 1000)
        self._crowds.clear()
        while True:
            query = {"since": cursor.since, "timeout": timeout * 1000, "filter": FILTER}
            answer = await self._call("GET", "sync", query=query)
            rooms, messages = answer.get("rooms", {}), []
            for room, news in rooms.get("join", {}).items() if cursor.since else ():
                with suppress(Rejected):  # the bot has been removed from it since
                    messages += await self._news(room, news.get("timeline", {}), cursor)
            for room in list(rooms.get("invite", ()))[: INVITED_MAX - len(cursor.invited)]:
                cursor.invited[room] = 0
            cursor.since = answer["next_batch"]
            await intake.take(messages, msgspec.json.encode(cursor).decode())
            for room in list(cursor.invited)[:JOINS_AT_ONCE]:
                tries = cursor.invited.pop(room) + 1
                if not await self._answer_invitation(room) and tries < JOIN_TRIES:
                    cursor.invited[room] = tries
            timeout = POLL_S

    async def send(self, address: Address, chunk: Chunk) -> str:
        return await self._post(address, chunk.key, _text(chunk) | _relation(address))

    async def edit(self, address: Address, message: str, chunk: Chunk) -> None:
        content = _text(Chunk("", f"* {chunk.text[:1000]}", None)) | {
            "m.new_content": _text(chunk),
            "m.relates_to": {"rel_type": "m.replace", "event_id": message},
        }
        await self._post(address, f"{chunk.key}:{message}:{chunk.text}", content)

    async def typing(self, address: Address) -> None:
        body = {"typing": True, "timeout": 5000}
        await self._call("PUT", "rooms", address.extra, "typing", self._me, json=body)

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        stored = await self._call("POST", "upload", api="media", kind=kind, content=data)
        shown_as = f"m.{kind.partition('/')[0]}"
        content = {
            "msgtype": shown_as if shown_as in MEDIA else "m.file",
            "body": name,
            "filename": name,
            "url": stored["content_uri"],
            "info": {"mimetype": kind, "size": len(data)},
            "m.mentions": {},
        }
        await self._post(address, key, content | _relation(address))

    async def download(self, attachment: Attachment) -> bytes:
        if not (found := re.fullmatch(r"(?a)mxc://([\w\[][\w.:\]-]*/[\w-]+)", attachment.ref)):
            raise Rejected("It is not a file on a homeserver.")
        path = f"_matrix/client/v1/media/download/{quote(found[1])}"
        return await self.fetch(f"{self.options.homeserver}/{path}", self._headers)

    def render(self, markdown: str) -> str:
        return str(markup.parser().render(markdown)).strip()

    def size(self, text: str) -> int:
        return len(json.dumps(text, ensure_ascii=False).encode(errors="replace"))

    def same_person(self, given: str) -> str:
        return f"@{given.removeprefix('@')}"

    def new_client(self, **more: Any) -> httpx2.AsyncClient:
        """A homeserver may redirect a download to its storage. The token does not go along."""
        return super().new_client(follow_redirects=True, **more)

    async def _answer_invitation(self, room: str) -> bool:
        with suppress(Failure, httpx2.HTTPError), trio.move_on_after(JOIN_S):
            joined = (await self._call("GET", "joined_rooms"))["joined_rooms"]
            accepts = room in joined or len(joined) < self.options.max_rooms
            with suppress(Rejected):  # it has been withdrawn
                await self._call("POST", "rooms", room, "join" if accepts else "leave", json={})
            return True
        return False

    async def _news(self, room: str, timeline: Any, cursor: Cursor) -> list[Incoming]:
        events = [e for e in await self._whole(room, timeline, cursor) if e["sender"] != self._me]
        if room not in cursor.warned and any(event["type"] == ENCRYPTED for event in events):
            with suppress(Failure):  # and then its next message is answered
                await self.send(Address(room, extra=room), Chunk("encrypted", NO_ENCRYPTION, None))
                cursor.warned = [*cursor.warned, room][-WARNED_MAX:]
        said = [(event, content) for event in events if (content := _content(event))]
        alone = await self._alone_with(room) if said else None
        return [await self._read(room, *pair, alone) for pair in said]

    async def _whole(self, room: str, timeline: Any, cursor: Cursor) -> list[Any]:
        """All since the last sync. In a room that is new to the bot, all since its invitation."""
        events: list[Any] = timeline.get("events", [])
        token = timeline.get("limited") and timeline.get("prev_batch")
        while True:
            own = [(n, *_change(e)) for n, e in enumerate(events) if e.get("state_key") == self._me]
            starts = [n for n, old, new in own if new in ("invite", "join") and old == "leave"]
            is_new = bool(starts) or any((old, new) == ("invite", "join") for _, old, new in own)
            if starts or not token:
                break
            if len(events) >= GAP_MAX:
                log.warning("Only the latest %d events in %s are read.", len(events), room)
                break
            query = {"dir": "b", "from": token, "to": None if is_new else cursor.since}
            query |= {"limit": PAGE, "filter": json.dumps(WANTED | {"limit": PAGE})}
            page = await self._call("GET", "rooms", room, "messages", query=query)
            events = page["chunk"][::-1] + events
            token = page.get("end") != token and page.get("end")
        events = events[max(starts, default=0) :]
        return [e for e in events if not is_new or e["origin_server_ts"] >= cursor.began_ms]

    async def _alone_with(self, room: str) -> str | None:
        """The one other person who can read there. Whoever is invited counts."""
        if room in self._crowds:
            return None
        me, state = self._me or await self.check(), await self._call("GET", "rooms", room, "state")
        others = [e["state_key"] for e in state if _change(e)[1] in ("join", "invite")]
        others = [each for each in others if each != me]
        if len(others) > CROWD:
            self._crowds.add(room)
        is_open = any(e["content"].get("history_visibility") == "world_readable" for e in state)
        return others[0] if len(others) == 1 and not is_open else None

    async def _read(self, room: str, event: Any, content: Content, alone: str | None) -> Incoming:
        sender, relation, text, earlier = event["sender"], content.relation, content.body, {}
        thread = relation.event_id if relation.rel_type == "m.thread" else ""
        if relation.reply.event_id.startswith("$") and not relation.is_falling_back:
            text = re.sub(r"\A> (\* )?<@.*\n(>.*\n)*\n", "", text)  # as older clients quote
            with suppress(Rejected):
                path = "rooms", room, "event", relation.reply.event_id[:255]
                earlier = await self._call("GET", *path)
        attachments, info = [], content.info or {}
        if content.msgtype in MEDIA:
            name, size = content.filename or text, info.get("size")
            kind, size = str(info.get("mimetype", "")), size if isinstance(size, int) else 0
            is_voice = content.voice is not None
            attachments.append(Attachment(name, kind, content.url, size=size, is_voice=is_voice))
            text = "" if text == name else text
        link = (
            rf'<a href="https://matrix\.to/#/({re.escape(self._me)}|{re.escape(quote(self._me))})'
        )
        pill = re.search(rf'{link}">([^<]{{1,256}})</a>', content.formatted_body or "")
        names = "|".join(map(re.escape, [self._me, *([html.unescape(pill[2])] if pill else [])]))
        is_named = self._me in text or bool(pill)
        if content.mentions is not None:
            is_named |= (
                isinstance(ids := content.mentions.get("user_ids"), list) and self._me in ids
            )
        return Incoming(
            id=event["event_id"],
            address=Address(f"{sender}/{room}", thread, "", room)
            if sender == alone
            else Address(room, thread, event["event_id"], room),
            sender=sender,
            text=re.sub(rf"\A({names})[:,]?\s+(?=\S)", "", text),
            quoted=str(earlier.get("content", {}).get("body", "")),
            attachments=tuple(attachments),
            in_group=sender != alone,
            mentioned=is_named or earlier.get("sender") == self._me,
        )

    async def _post(self, address: Address, key: str, content: dict[str, Any]) -> str:
        room, to = address.extra, address.conversation
        if to != room and to != f"{await self._alone_with(room)}/{room}":
            raise Rejected("The room is no longer private to the two who were in it.")
        once = hashlib.sha256(f"{room}:{key}".encode(errors="replace")).hexdigest()[:32]
        sent = await self._call("PUT", "rooms", room, "send", MESSAGE, once, json=content)
        return str(sent["event_id"])

    async def _call(
        self,
        method: str,
        *path: str,
        api: str = "client",
        kind: str = "application/json",
        query: dict[str, Any] | None = None,
        **body: Any,
    ) -> Any:
        response = await self.http.request(
            method,
            "/".join(
                [self.options.homeserver, "_matrix", api, "v3", *(quote(p, "") for p in path)]
            ),
            params={key: value for key, value in (query or {}).items() if value is not None},
            headers=self._headers | {"Content-Type": kind},
            follow_redirects=False,
            **body,
        )
        status = response.status_code
        try:
            answer = response.json()
        except ValueError:  # from a proxy, which may limit an upload
            error = Rejected if status == 413 else Failure
            raise error(f"The homeserver answered HTTP {status}.") from None
        if response.is_success:
            return answer
        why = f"The homeserver says: {answer.get('error', status)}"
        if status == 429:
            after = response.headers.get("Retry-After", "")
            raise Wait(int(after) if after.isdecimal() else answer.get("retry_after_ms", 5e3) / 1e3)
        raise (Rejected if status in (400, 403, 404, 413) else Failure)(why)


def _change(event: Any) -> tuple[str, str]:
    """A membership before and after it."""
    if event["type"] != MEMBER:
        return "", ""
    old = event.get("unsigned", {}).get("prev_content", {}).get("membership")
    return old if old in ("invite", "join") else "leave", event["content"].get("membership", "")


def _content(event: Any) -> Content | None:
    """Of what may start a turn. Notices are what other bots send."""
    with suppress(msgspec.ValidationError):
        content = msgspec.convert(event["content"], Content)
        is_said = event["type"] == MESSAGE and content.relation.rel_type != "m.replace"
        if is_said and content.msgtype in ("m.text", "m.emote", "m.location", *MEDIA):
            return content
    return None


def _text(chunk: Chunk) -> dict[str, Any]:
    rich = {"format": "org.matrix.custom.html", "formatted_body": chunk.rich} if chunk.rich else {}
    quiet: dict[str, Any] = {"m.mentions": {}, "com.beeper.linkpreviews": []}
    return {"msgtype": "m.text", "body": chunk.text, **rich, **quiet}


def _relation(address: Address) -> dict[str, Any]:
    if not (target := address.reply_to or address.thread):
        return {}
    relation: dict[str, Any] = {"m.in_reply_to": {"event_id": target}}
    if address.thread:
        relation |= {"rel_type": "m.thread", "event_id": address.thread}
        relation["is_falling_back"] = not address.reply_to
    return {"m.relates_to": relation}


ADAPTER = Matrix
