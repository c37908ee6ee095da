"""Telegram's Bot API, by long polling. https://core.telegram.org/bots/api"""

import html
import logging
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import httpx2
import msgspec
from msgspec import Struct, field
from msgspec.structs import replace
from pydantic import Field

from paw.channels import markup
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

POLL_S = 30
CONFLICT_S = 5
BACKLOG_S = 60  # at the first connection, older messages are passed over
PHOTO_BYTES_MAX = 10 * 2**20
HTML = markup.Dialect(
    escape=lambda text: html.escape(text, quote=False),
    marks={
        "strong": ("<b>", "</b>"),
        "em": ("<i>", "</i>"),
        "s": ("<s>", "</s>"),
        "code_inline": ("<code>", "</code>"),
    },
    link=lambda url, text: f'<a href="{html.escape(url)}">{text}</a>',
    code=lambda language, text: (
        f'<pre><code class="language-{html.escape(language)}">{text}</code></pre>'
        if language
        else f"<pre>{text}</pre>"
    ),
    quote="<blockquote>{}</blockquote>".format,
)


class TelegramOptions(Section):
    bot_token: Annotated[Secret, Field(pattern=r"^[\w:-]+$")] = Field(
        description="The token from @BotFather."
    )
    base_url: Url = Field("https://api.telegram.org", description="Another Bot API server.")


class User(Struct):
    id: int
    first_name: str = ""
    username: str = ""
    is_bot: bool = False


class Room(Struct):
    id: int
    type: str = "private"


class Media(Struct):
    file_id: str
    file_name: str = ""
    mime_type: str = ""
    file_size: int = 0


class Place(Struct):
    latitude: float
    longitude: float


class Message(Struct):
    message_id: int
    chat: Room
    date: int = 0
    sender: User | None = field(default=None, name="from")
    message_thread_id: int | None = None
    is_topic_message: bool = False
    reply_to_message: "Message | None" = None
    forward_origin: Any = None
    text: str = ""
    caption: str = ""
    photo: tuple[Media, ...] = ()
    document: Media | None = None
    audio: Media | None = None
    video: Media | None = None
    video_note: Media | None = None
    voice: Media | None = None
    location: Place | None = None


class Press(Struct):
    id: str
    sender: User = field(name="from")
    message: Message | None = None
    data: str = ""


class Update(Struct):
    message: Message | None = None
    callback_query: Press | None = None


class Telegram(Adapter[TelegramOptions]):
    schema = TelegramOptions
    guide = "Send /newbot to @BotFather in Telegram, and copy the token that it gives you."
    limit, pace_s, edit_s, typing_s = 4096, 1, 1.5, 4.5
    file_bytes, has_buttons = 50 * 2**20, True

    async def check(self) -> str:
        return f"@{msgspec.convert(await self._call('getMe'), User).username}"

    async def run(self, intake: Intake) -> None:
        async with self.new_client() as fresh:  # a poll that has hung takes its connection along
            me = msgspec.convert(await self._call("getMe", fresh), User)
            # No offset is saved: after a quiet week, Telegram may go on with lower ones.
            oldest = await intake.ready(str(me.id)) or str(int(time.time() - BACKLOG_S))
            confirmed, timeout, kinds = None, 0, ["message", "callback_query"]
            while True:
                updates = await self._call(
                    "getUpdates", fresh, offset=confirmed, timeout=timeout, allowed_updates=kinds
                )
                read = [each for update in updates if (each := _read(update, me, int(oldest)))]
                confirmed = updates[-1]["update_id"] + 1 if updates else None
                await intake.take(read, oldest)
                timeout = POLL_S
                for update in updates:
                    if press := update.get("callback_query"):
                        with suppress(Failure, httpx2.HTTPError):
                            await self._call("answerCallbackQuery", callback_query_id=press["id"])

    async def send(self, address: Address, chunk: Chunk) -> str:
        return str(
            (await self._call("sendMessage", **_to(address), **_content(chunk)))["message_id"]
        )

    async def edit(self, address: Address, message: str, chunk: Chunk) -> None:
        try:
            await self._call(
                "editMessageText",
                chat_id=int(address.conversation),
                message_id=int(message),
                **_content(chunk),
            )
        except Rejected as error:
            if "not modified" not in str(error):
                raise

    async def typing(self, address: Address) -> None:
        await self._call("sendChatAction", **_to(replace(address, reply_to="")), action="typing")

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        to = _to(replace(address, reply_to=""))
        if name.lower().endswith((".jpg", ".jpeg", ".png")) and len(data) <= PHOTO_BYTES_MAX:
            with suppress(Rejected):  # for its proportions, say
                await self._call("sendPhoto", files={"photo": (name, data)}, **to)
                return
        await self._call("sendDocument", files={"document": (name, data)}, **to)

    async def download(self, attachment: Attachment) -> bytes:
        path = (await self._call("getFile", file_id=attachment.ref))["file_path"]
        return await self.fetch(f"{self._base}/file/bot{self.options.bot_token}/{path}")

    def render(self, markdown: str) -> str:
        return markup.render(markdown, HTML)

    @property
    def _base(self) -> str:
        return self.options.base_url.removesuffix("/bot")  # as some libraries want it

    async def _call(
        self, method: str, client: httpx2.AsyncClient | None = None, files: Any = None, **given: Any
    ) -> Any:
        url, given = (
            f"{self._base}/bot{self.options.bot_token}/{method}",
            {k: v for k, v in given.items() if v is not None},
        )
        body: dict[str, Any] = {"data": given, "files": files} if files else {"json": given}
        response = await (client or self.http).post(url, **body)
        try:
            answer = response.json()
        except ValueError:
            raise Failure(f"Telegram answered HTTP {response.status_code}.") from None
        if answer.get("ok"):
            return answer["result"]
        status, why = response.status_code, f"Telegram says: {answer.get('description')}"
        if seconds := answer.get("parameters", {}).get("retry_after"):
            raise Wait(seconds, why)
        if status == httpx2.codes.CONFLICT:
            raise Wait(CONFLICT_S, f"Another program is using this bot's token. {why}")
        if status == httpx2.codes.BAD_REQUEST and given.get("parse_mode"):
            raise BadFormat(why)
        raise (Rejected if status in (400, 403, 413) else Failure)(why)


def _to(address: Address) -> dict[str, Any]:
    reply = address.reply_to and {
        "message_id": int(address.reply_to),
        "allow_sending_without_reply": True,
    }
    thread = int(address.thread) if address.thread else None
    return {
        "chat_id": int(address.conversation),
        "message_thread_id": thread,
        "reply_parameters": reply or None,
    }


def _content(chunk: Chunk) -> dict[str, Any]:
    row = [{"text": button.label, "callback_data": button.command} for button in chunk.buttons]
    return {
        "text": chunk.rich or chunk.text,
        "parse_mode": "HTML" if chunk.rich else None,
        "link_preview_options": {"is_disabled": True},
        "reply_markup": {"inline_keyboard": [row]} if row else None,
    }


def _read(given: dict[str, Any], me: User, oldest: float) -> Incoming | None:
    try:
        update = msgspec.convert(given, Update)
    except msgspec.ValidationError as error:
        log.warning("Telegram sent an update that cannot be read: %s", error)
        return None
    press = update.callback_query
    message = press.message if press else update.message
    sender = press.sender if press else message.sender if message else None
    if (
        message is None
        or sender is None
        or sender.is_bot
        or (not press and 0 < message.date < oldest)
    ):
        return None
    in_group, earlier = message.chat.type != "private", message.reply_to_message
    thread = str(message.message_thread_id or "") if message.is_topic_message else ""
    if (
        earlier and str(earlier.message_id) == thread
    ):  # each message of a topic replies to its start
        earlier = None
    address = Address(str(message.chat.id), thread, str(message.message_id) if in_group else "")
    known = Incoming(
        id="", address=address, sender=str(sender.id), name=sender.first_name, in_group=in_group
    )
    if press:
        return replace(known, id=f"press:{press.id}", text=press.data, mentioned=True)
    text, own = message.text or message.caption, rf"(?i)@{re.escape(me.username)}\b"
    if place := message.location:
        text = f"My location: {place.latitude}, {place.longitude}"
    plain = re.sub(rf"(?i)^(/\w+)?@{re.escape(me.username)}\b[,:]?", r"\1", text).strip() or text
    plain = "Hello" if plain.split()[:1] == ["/start"] else plain
    return replace(
        known,
        id=f"{message.chat.id}:{message.message_id}",
        text=f"Forwarded:\n{plain}" if message.forward_origin and plain else plain,
        quoted=earlier.text or earlier.caption if earlier else "",
        attachments=tuple(_attachments(message)),
        mentioned=bool(
            re.search(own, text) or (earlier and earlier.sender and earlier.sender.id == me.id)
        ),
    )


def _attachments(message: Message) -> Iterator[Attachment]:
    usual = (
        (message.photo[-1] if message.photo else None, "photo.jpg", "image/jpeg"),
        (message.document, "document", ""),
        (message.audio, "audio.mp3", ""),
        (message.video or message.video_note, "video.mp4", ""),
        (message.voice, "voice.ogg", "audio/ogg"),
    )
    for media, name, kind in usual:
        if media is not None:
            yield Attachment(
                media.file_name or name,
                media.mime_type or kind,
                media.file_id,
                size=media.file_size,
                is_voice=media is message.voice,
            )


ADAPTER = Telegram
