"""Slack's Socket Mode and Web API. https://docs.slack.dev/apis/events-api/using-socket-mode"""

import html
import json
import logging
import math
import re
import time
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlsplit

import httpx2
import msgspec
import trio
from msgspec import Struct
from pydantic import Field

from paw.channels import gateway, markup
from paw.channels.gateway import Cursor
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

PING_S = 20
MICRO = 1_000_000
FILES_ORIGIN = ("https", "files.slack.com")
WRITTEN = ("", "file_share", "thread_broadcast", "me_message")  # other subtypes are notices
BAD_FORMAT = re.compile("invalid_blocks.*|msg_(blocks_)?too_long|no_text")
BAD_TOKEN = re.compile("invalid_auth|not_authed|account_inactive|token_.*|not_allowed_token_type")
PASSING = re.compile("(internal|fatal)_error|service_unavailable|request_timeout|team_added_to_org")
SWITCHED_OFF = "Socket Mode is off. Turn it on in the app's settings at https://api.slack.com/apps."
escape = partial(html.escape, quote=False)  # every ping and every link starts with <
MRKDWN = markup.Dialect(
    escape=escape,
    marks={"strong": ("*", "*"), "em": ("_", "_"), "s": ("~", "~"), "code_inline": ("`", "`")},
    link=lambda url, text: f"<{escape(url)}|{text}>",
    code=lambda _, text: f"```\n{gateway.unfenced(text)}\n```",
    quote=gateway.quoted,
)


class SlackOptions(Section):
    bot_token: Annotated[Secret, Field(pattern=r"^[\w.-]+$")] = Field(
        description="The Bot User OAuth Token, which starts with xoxb-."
    )
    app_token: Annotated[Secret, Field(pattern=r"^[\w.-]+$")] = Field(
        description="An app-level token with connections:write, which starts with xapp-."
    )
    base_url: Url = Field("https://slack.com/api", description="Another API server.")


class Upload(Struct):
    name: str | None = None
    mimetype: str = ""
    subtype: str = ""
    size: int = 0
    url_private: str = ""


class Message(Struct):
    ts: str
    user: str = ""
    text: str = ""
    subtype: str = ""
    bot_id: str | None = None
    thread_ts: str = ""
    parent_user_id: str = ""
    files: tuple[Upload, ...] = ()


class Slack(Adapter[SlackOptions]):
    schema = SlackOptions
    guide = (
        "Create an app at https://api.slack.com/apps from the manifest in docs/channels/slack.md. "
        "Install it for the bot token, and generate an app-level token with connections:write."
    )
    limit, pace_s, edit_s = 3000, 1, 1.5  # the limit is that of a block, which buttons need
    file_bytes, has_buttons = 50 * 2**20, True

    async def check(self) -> str:
        me = await self._call("auth.test")
        await self._call("apps.connections.open", "app_token")  # only makes a URL
        return f"@{me['user']}"

    async def run(self, intake: Intake) -> None:
        who = await self._call("auth.test")
        me, saved = who["user_id"], await intake.ready(f"{who['team_id']}:{who['user_id']}")
        cursor = (
            msgspec.json.decode(saved, type=Cursor) if saved else Cursor(_ago(gateway.BACKLOG_S))
        )
        url = (await self._call("apps.connections.open", "app_token"))["url"]
        caught_up = trio.Event()
        async with (
            gateway.greeted(self.new_client(), url, ping_s=PING_S) as (socket, greeting),
            trio.open_nursery() as nursery,
        ):
            envelope = greeting
            if envelope.get("type") == "hello":
                await cursor.save(intake)
                # Alongside, since history is slow to read and an envelope has three seconds.
                nursery.start_soon(self._catch_up, me, cursor, intake, caught_up)
            while envelope.get("type") != "disconnect":
                payload = envelope.get("payload") or {}
                event = payload.get("event", {})
                if event.get("type") in ("message", "app_mention"):
                    message = _read(event, event["channel"], me)
                    _note(cursor, event["channel"], message)
                    if caught_up.is_set():
                        cursor.since = max(cursor.since, _micros(event["ts"]))
                    await cursor.save(intake, message)
                elif payload.get("type") == "block_actions" and "channel" in payload:
                    await intake.take([_pressed(payload)])
                if "envelope_id" in envelope:
                    await socket.send_json({"envelope_id": envelope["envelope_id"]})
                envelope = await gateway.receive(socket, math.inf, "event")
            is_off = envelope.get("reason") == "link_disabled"
            raise Failure(SWITCHED_OFF if is_off else "Slack asks for a new connection.")

    async def _catch_up(self, me: str, cursor: Cursor, intake: Intake, done: trio.Event) -> None:
        """Slack gives up on an event after five minutes."""
        oldest = "{}.{:06}".format(*divmod(max(cursor.since, _ago(gateway.CATCH_UP_S)), MICRO))
        known = list(reversed(cursor.known))
        direct = await self._all("users.conversations", "channels", types="im")
        for place in dict.fromkeys([*known, *(each["id"] for each in direct)]):
            channel, _, thread = place.partition(":")
            method = "conversations.replies" if thread else "conversations.history"
            found = await self._all(method, "messages", channel=channel, ts=thread, oldest=oldest)
            for each in sorted(found, key=lambda each: _micros(each["ts"])):
                # A thread's first message is always among its replies.
                if each["ts"] > oldest and (message := _read(each, channel, me)):
                    _note(cursor, channel, message)
                    await intake.take([message])
        done.set()

    async def _all(self, method: str, key: str, **given: Any) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        while page := await gateway.patiently(partial(self._call, method, limit=200, **given)):
            found += page[key]
            given["cursor"] = page.get("response_metadata", {}).get("next_cursor")
            if not given["cursor"]:
                break
        return found

    async def send(self, address: Address, chunk: Chunk) -> str:
        sent = await self._call(
            "chat.postMessage",
            channel=address.conversation,
            thread_ts=address.thread,
            mrkdwn=bool(chunk.rich),
            parse="" if chunk.rich else "none",
            unfurl_links=False,
            unfurl_media=False,
            **_content(chunk),
        )
        return str(sent["ts"])

    async def edit(self, address: Address, message: str, chunk: Chunk) -> None:
        which: dict[str, Any] = {"channel": address.conversation, "ts": message}
        if "://" in (chunk.rich or ""):  # an edit has no way to forbid unfurling
            await self._call("chat.delete", **which)
            raise Rejected("A text with links is sent as a new message.")
        await self._call("chat.update", parse="none", **which, **_content(chunk))

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        place = await self._call("files.getUploadURLExternal", filename=name, length=len(data))
        response = await self.http.post(place["upload_url"], content=data)
        if not response.is_success:
            raise Failure(f"Slack answered an upload with HTTP {response.status_code}.")
        await self._call(
            "files.completeUploadExternal",
            files=[{"id": place["file_id"], "title": name}],
            channel_id=address.conversation,
            thread_ts=address.thread,
        )

    async def download(self, attachment: Attachment) -> bytes:
        if urlsplit(attachment.ref)[:2] not in (FILES_ORIGIN, urlsplit(self.options.base_url)[:2]):
            raise Rejected("It is not stored at Slack.")
        token = self.options.bot_token
        return await self.fetch(attachment.ref, {"Authorization": f"Bearer {token}"})

    def render(self, markdown: str) -> str:
        return markup.render(markdown, MRKDWN)

    async def _call(self, method: str, token: str = "bot_token", **given: Any) -> Any:
        """As a form, which all methods take, unlike JSON."""
        response = await self.http.post(
            f"{self.options.base_url}/{method}",
            headers={"Authorization": f"Bearer {getattr(self.options, token)}"},
            data={
                k: v if isinstance(v, str) else json.dumps(v) for k, v in given.items() if v != ""
            },
        )
        if response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
            raise Wait(float(response.headers.get("Retry-After", 30)))
        try:
            answer = response.json()
        except ValueError:
            raise Failure(f"Slack answered HTTP {response.status_code}.") from None
        if answer.get("ok"):
            return answer
        error = str(answer.get("error"))
        why = f"Slack says: {error}."
        if error in ("ratelimited", "rate_limited"):
            raise Wait(30)
        if (method, error) == ("conversations.replies", "not_allowed_token_type"):
            raise Rejected(why)  # a bot may be barred from reading a channel's threads
        if BAD_TOKEN.fullmatch(error):
            raise Failure(f"{why} Copy {token} anew from https://api.slack.com/apps, and set it.")
        if error == "missing_scope":
            raise Rejected(f"{why} Add {answer.get('needed')} to {token}, and reinstall the app.")
        if PASSING.fullmatch(error) or response.is_server_error:
            raise Failure(why)
        raise (BadFormat if BAD_FORMAT.fullmatch(error) else Rejected)(why)


def _ago(seconds: float) -> int:
    return int((time.time() - seconds) * MICRO)


def _micros(ts: str) -> int:
    return int(ts.replace(".", ""))


def _is_group(channel: str) -> bool:
    """By its id, since neither a mention nor the history says."""
    return not channel.startswith("D")


def _note(cursor: Cursor, channel: str, message: Incoming | None) -> None:
    """The history of a channel leaves out its threads."""
    in_group = _is_group(channel)
    if message and message.address.thread and (message.mentioned or not in_group):
        cursor.note(f"{channel}:{message.address.thread}", in_group=in_group)
    cursor.note(channel, in_group=in_group)


def _content(chunk: Chunk) -> dict[str, Any]:
    if not (chunk.rich and chunk.buttons):  # a question also says how to answer in words
        return {"text": chunk.rich or escape(chunk.text)}
    row = [
        {"type": "button", "text": {"type": "plain_text", "text": b.label}, "value": b.command}
        for b in chunk.buttons
    ]
    text = {"type": "mrkdwn", "text": chunk.rich, "verbatim": True}  # or @here would ping
    blocks = [{"type": "section", "text": text}, {"type": "actions", "elements": row}]
    return {"text": chunk.rich, "blocks": blocks}


def _pressed(payload: dict[str, Any]) -> Incoming:
    action, channel = payload["actions"][0], payload["channel"]["id"]
    return Incoming(
        id=f"press:{channel}:{action['action_ts']}",
        address=Address(channel, payload.get("message", {}).get("thread_ts", "")),
        sender=payload["user"]["id"],
        text=action.get("value", ""),
        in_group=_is_group(channel),
        mentioned=True,
    )


def _read(given: dict[str, Any], channel: str, me: str) -> Incoming | None:
    try:
        message = msgspec.convert(given, Message)
    except msgspec.ValidationError as error:
        log.warning("Slack sent a message that cannot be read: %s", error)
        return None
    if message.bot_id or message.user in ("", me, "USLACKBOT") or message.subtype not in WRITTEN:
        return None
    in_group, own = _is_group(channel), rf"<@{me}(\|[^>]*)?>"
    text = re.sub(rf"^\s*{own}[,:]?", "", message.text).strip() or message.text
    text = re.sub(r"<((?:https?|mailto|tel):[^|>]*)(?:\|([^>]*))?>", _link, text)
    is_reply = message.thread_ts not in ("", message.ts)
    return Incoming(
        id=f"{channel}:{message.ts}",  # the same for a message and its app_mention
        address=Address(channel, message.thread_ts if is_reply else message.ts * in_group),
        sender=message.user,
        text=text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        attachments=tuple(
            Attachment(
                each.name or "file",
                each.mimetype,
                each.url_private,
                size=each.size,
                is_voice=each.subtype == "slack_audio",
            )
            for each in message.files
        ),
        in_group=in_group,
        mentioned=bool(re.search(own, message.text)) or message.parent_user_id == me,
    )


def _link(found: re.Match[str]) -> str:
    """As it was typed."""
    url, label = found.groups()
    if not label:
        return url
    return label if url.partition(":")[2].lstrip("/") == label else f"{label} ({url})"


ADAPTER = Slack
