"""Discord's gateway and HTTP API, version 10. https://discord.com/developers/docs"""

import hashlib
import json
import logging
import random
import re
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import httpx2
import msgspec
import trio
from httpx2.websockets import AsyncWebSocketSession
from msgspec import Struct
from pydantic import Field

from paw import __version__
from paw.channels import gateway, markup
from paw.channels.port import (
    Adapter,
    Address,
    Attachment,
    BadFormat,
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

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION = 0, 1, 2, 6, 7, 9
MESSAGES, MESSAGE_CONTENT = 1 << 9 | 1 << 12, 1 << 15  # intents
SUPPRESS_EMBEDS, IS_VOICE = 1 << 2, 1 << 13  # flags of a message
WRITTEN = (0, 19)  # the types of a message and a reply; the others are notices
PRESS, DEFERRED_UPDATE = 3, 6  # an interaction, and the answer that changes nothing
INVALID_FORM = 50035
EPOCH_S = 1_420_070_400
PAGE = 100
FATAL_S = 300  # Discord resets a token that identifies 1,000 times in a day
BAD_TOKEN = "Discord refuses bot_token. Reset it under Bot in the Developer Portal, and set it."
FATAL = {
    4004: BAD_TOKEN,
    4011: "The bot is in too many servers for one connection. Remove it from some.",
    4012: "Discord no longer has this version of its API. Update paw.",
    4013: "Discord no longer has these intents. Update paw.",
    4014: "Turn on Message Content Intent under Bot in the Developer Portal, "
    "or set message_content to false.",
}
SESSION_OVER = (4007, 4009)
MARKDOWN = markup.Dialect(
    escape=str,
    marks={"strong": ("**", "**"), "em": ("*", "*"), "s": ("~~", "~~"), "code_inline": ("`", "`")},
    link=lambda url, text: url if text == url else f"[{text}](<{url}>)",
    code=lambda language, text: f"```{language}\n{gateway.unfenced(text)}\n```",
    quote=gateway.quoted,
)


class DiscordOptions(Section):
    bot_token: Annotated[Secret, Field(pattern=r"^[\w.-]+$")] = Field(
        description="The token under Bot in the Developer Portal."
    )
    message_content: bool = Field(
        True, description="Ask for the text of messages in servers that do not mention the bot."
    )
    base_url: Url = Field("https://discord.com/api/v10", description="Another API server.")


class Cursor(gateway.Cursor):
    session: str = ""
    sequence: int | None = None
    url: str = ""  # where the session is resumed


class User(Struct):
    id: str
    username: str = ""
    global_name: str | None = None
    bot: bool = False


class Upload(Struct):
    filename: str
    url: str
    size: int = 0
    content_type: str = ""


class Message(Struct):
    id: str
    channel_id: str
    author: User
    type: int = 0
    flags: int = 0
    content: str = ""
    webhook_id: str | None = None
    mentions: tuple[User, ...] = ()
    attachments: tuple[Upload, ...] = ()
    referenced_message: "Message | None" = None
    message_snapshots: tuple[dict[str, Any], ...] = ()


class Discord(Adapter[DiscordOptions]):
    schema = DiscordOptions
    guide = (
        "Create an application at https://discord.com/developers/applications. Under Bot, turn on "
        "Message Content Intent, reset the token and copy it. Then add the bot to a server."
    )
    limit, pace_s, edit_s, typing_s = 2000, 0.5, 1.2, 8
    file_bytes, has_buttons = 10 * 2**20, True
    _was_greeted = True  # if not, the session's own host may be gone

    async def check(self) -> str:
        return f"@{(await self._call('GET', '/users/@me'))['username']}"

    async def run(self, intake: Intake) -> None:
        me = (await self._call("GET", "/users/@me"))["id"]
        saved = await intake.ready(me)
        cursor = (
            msgspec.json.decode(saved, type=Cursor) if saved else Cursor(_ago(gateway.BACKLOG_S))
        )
        url = cursor.url if cursor.session and self._was_greeted else await self._url(cursor)
        url, self._was_greeted = f"{url.rstrip('/')}/?v=10&encoding=json", False
        try:
            async with (
                gateway.greeted(self.new_client(), url) as (socket, hello),
                trio.open_nursery() as nursery,
            ):
                self._was_greeted, beat_s = True, hello["d"]["heartbeat_interval"] / 1000
                await socket.send_json(self._introduction(cursor))
                nursery.start_soon(_beat, socket, beat_s, cursor)
                while True:  # each beat is answered, so silence means a dead connection
                    event = await gateway.receive(socket, 1.5 * beat_s, "answer to a heartbeat")
                    if event["op"] == DISPATCH:
                        await self._dispatch(event, me, cursor, intake)
                    elif event["op"] == HEARTBEAT:
                        await socket.send_json({"op": HEARTBEAT, "d": cursor.sequence})
                    elif event["op"] == INVALID_SESSION and not event["d"]:
                        raise gateway.Closed(SESSION_OVER[-1])
                    elif event["op"] in (RECONNECT, INVALID_SESSION):
                        raise Failure("Discord asks for a new connection.")
        except gateway.Closed as closed:
            if closed.close_code in FATAL:
                raise Wait(FATAL_S, FATAL[closed.close_code]) from None
            if closed.close_code not in SESSION_OVER:
                raise
        cursor.session, cursor.sequence = "", None
        await cursor.save(intake)
        raise Wait(1, "Discord has ended the session.")

    async def _url(self, cursor: Cursor) -> str:
        found = await self._call("GET", "/gateway/bot")
        starts = found["session_start_limit"]
        if not (cursor.session or starts["remaining"]):
            raise Wait(starts["reset_after"] / 1000, "The bot has used up its sessions for today.")
        return str(found["url"])

    def _introduction(self, cursor: Cursor) -> dict[str, Any]:
        token = self.options.bot_token
        if cursor.session:
            resumed = {"token": token, "session_id": cursor.session, "seq": cursor.sequence}
            return {"op": RESUME, "d": resumed}
        intents = MESSAGES | MESSAGE_CONTENT * self.options.message_content
        about = {"os": sys.platform, "browser": "paw", "device": "paw"}
        return {"op": IDENTIFY, "d": {"token": token, "intents": intents, "properties": about}}

    async def _dispatch(
        self, event: dict[str, Any], me: str, cursor: Cursor, intake: Intake
    ) -> None:
        data, cursor.sequence = event["d"], event["s"]
        match event["t"]:
            case "READY":
                await self._catch_up(me, cursor, intake)  # a saved session would not repeat it
                cursor.session, cursor.url = data["session_id"], data["resume_gateway_url"]
                await cursor.save(intake)
            case "RESUMED":
                await cursor.save(intake)
            case "MESSAGE_CREATE":
                in_group = bool(data.get("guild_id"))
                cursor.since = max(cursor.since, int(data["id"]))
                cursor.note(data["channel_id"], in_group=in_group)
                await cursor.save(intake, _read(data, me, in_group=in_group))
            case "INTERACTION_CREATE" if data["type"] == PRESS:
                await cursor.save(intake, _pressed(data))
                with suppress(Failure, httpx2.HTTPError), trio.move_on_after(3):
                    path = f"/interactions/{data['id']}/{data['token']}/callback"
                    await self._call("POST", path, json={"type": DEFERRED_UPDATE})

    async def _catch_up(self, me: str, cursor: Cursor, intake: Intake) -> None:
        for channel, in_group in reversed(cursor.known.items()):
            after = max(cursor.since, _ago(gateway.CATCH_UP_S))
            while True:
                path = f"/channels/{channel}/messages?after={after}&limit={PAGE}"
                page = await gateway.patiently(partial(self._call, "GET", path)) or []
                page.sort(key=lambda each: int(each["id"]))
                if read := [m for each in page if (m := _read(each, me, in_group=in_group))]:
                    await intake.take(read)
                if len(page) < PAGE:
                    break
                after = int(page[-1]["id"])

    async def send(self, address: Address, chunk: Chunk) -> str:
        body = _content(chunk) | _once(address, chunk.key)
        if address.reply_to:
            reply = {"message_id": address.reply_to, "fail_if_not_exists": False}
            body["message_reference"] = reply
        path = f"/channels/{address.conversation}/messages"
        return str((await self._call("POST", path, json=body))["id"])

    async def edit(self, address: Address, message: str, chunk: Chunk) -> None:
        path = f"/channels/{address.conversation}/messages/{message}"
        await self._call("PATCH", path, json=_content(chunk))

    async def typing(self, address: Address) -> None:
        await self._call("POST", f"/channels/{address.conversation}/typing")

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        body = _once(address, key) | {"attachments": [{"id": 0, "filename": name}]}
        await self._call(
            "POST",
            f"/channels/{address.conversation}/messages",
            data={"payload_json": json.dumps(body)},
            files={"files[0]": (name, data)},
        )

    async def download(self, attachment: Attachment) -> bytes:
        return await self.fetch(attachment.ref)  # the URL is signed, and needs no token

    def render(self, markdown: str) -> str:
        return markup.render(markdown, MARKDOWN)

    async def _call(self, method: str, path: str, **body: Any) -> Any:
        headers = {
            "Authorization": f"Bot {self.options.bot_token}",
            "User-Agent": f"DiscordBot (paw, {__version__})",
        }
        url = self.options.base_url + path
        response = await self.http.request(method, url, headers=headers, **body)
        status, answer = response.status_code, {}
        if response.is_success:
            return response.json() if response.content else None
        with suppress(ValueError):
            answer = response.json()
        why = f"Discord says: {answer.get('message', f'HTTP {status}')}"
        if status == httpx2.codes.TOO_MANY_REQUESTS:
            raise Wait(float(answer.get("retry_after") or response.headers.get("Retry-After", 5)))
        if status == httpx2.codes.UNAUTHORIZED:
            raise Failure(BAD_TOKEN)
        if answer.get("code") == INVALID_FORM:
            raise BadFormat(why)
        is_final = status == 413 or (response.is_client_error and answer)  # else from a proxy
        raise (Rejected if is_final else Failure)(why)


async def _beat(socket: AsyncWebSocketSession, every_s: float, cursor: Cursor) -> None:
    await trio.sleep(every_s * random.random())
    while True:
        await socket.send_json({"op": HEARTBEAT, "d": cursor.sequence})
        await trio.sleep(every_s)


def _ago(seconds: float) -> int:
    """The id that a message of that age has."""
    return int((time.time() - seconds - EPOCH_S) * 1000) << 22


def _once(address: Address, key: str) -> dict[str, Any]:
    nonce = hashlib.sha256(f"{address.conversation}:{key}".encode()).hexdigest()[:25]
    return {"nonce": nonce, "enforce_nonce": True}


def _content(chunk: Chunk) -> dict[str, Any]:
    row = [{"type": 2, "style": 2, "label": b.label, "custom_id": b.command} for b in chunk.buttons]
    return {
        "content": chunk.rich or chunk.text,
        "allowed_mentions": {"parse": []},
        "flags": SUPPRESS_EMBEDS,
        "components": [{"type": 1, "components": row}] if row else [],
    }


def _pressed(given: dict[str, Any]) -> Incoming:
    user = msgspec.convert(given.get("member", given)["user"], User)
    return Incoming(
        id=f"press:{given['id']}",
        address=Address(given["channel_id"]),
        sender=user.id,
        name=user.global_name or user.username,
        text=given["data"]["custom_id"],
        in_group=bool(given.get("guild_id")),
        mentioned=True,
    )


def _read(given: dict[str, Any], me: str, *, in_group: bool) -> Incoming | None:
    try:
        message = msgspec.convert(given, Message)
    except msgspec.ValidationError as error:
        log.warning("Discord sent a message that cannot be read: %s", error)
        return None
    author, earlier = message.author, message.referenced_message
    if author.bot or message.webhook_id or message.type not in WRITTEN:
        return None
    text = re.sub(rf"^<@!?{me}>[,:]?", "", message.content).strip() or message.content
    for snapshot in message.message_snapshots:
        text += f"\nForwarded:\n{snapshot.get('message', {}).get('content', '')}"
    is_voice = bool(message.flags & IS_VOICE)
    return Incoming(
        id=message.id,
        address=Address(message.channel_id, reply_to=message.id if in_group else ""),
        sender=author.id,
        name=author.global_name or author.username,
        text=text.strip(),
        quoted=earlier.content if earlier else "",
        attachments=tuple(
            Attachment(f.filename, f.content_type, f.url, size=f.size, is_voice=is_voice)
            for f in message.attachments
        ),
        in_group=in_group,
        mentioned=any(each.id == me for each in message.mentions)
        or (earlier is not None and earlier.author.id == me),
    )


ADAPTER = Discord
