"""Signed webhooks in and out. https://www.standardwebhooks.com"""

import base64
import hashlib
import hmac
import mimetypes
import re
import time
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
import trio
from msgspec import Meta, Struct
from pydantic import AfterValidator, Field, WrapValidator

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
from paw.errors import Invalid
from paw.home.fields import Section, Url

WINDOW_S = 300
SEND_S = 30
DIRECT = "@"  # before a sender, as a conversation. No group's id starts with it

Id = Annotated[str, Meta(pattern=r"\A[^\s:@][^\s:]*\Z", max_length=90)]  # a chat's key joins by :


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix("whsec_") + "==")


def _strong(secret: str) -> str:
    if not re.fullmatch("(whsec_)?[A-Za-z0-9+/]{32,86}={0,2}", secret) or not _key(secret):
        raise ValueError("write whsec_ and then 24 to 64 random bytes in base64")
    return secret


Key = Annotated[Secret, AfterValidator(_strong)]
KeepSlash = WrapValidator(lambda given, check: check(given) + "/" * given.strip().endswith("/"))


class WebhookOptions(Section):
    url: Annotated[Url, KeepSlash] = Field(description="Where answers are posted.")
    secret: Key = Field(description="What requests are signed with.")
    url_secret: Key | None = Field(None, description="What answers are signed with, if another.")


class Signed(Struct, frozen=True):
    """A request as it has arrived."""

    id: str
    timestamp: str
    signatures: str
    body: bytes


class File(Struct, forbid_unknown_fields=True):
    name: str
    data: Annotated[bytes, Meta(min_length=1)]
    media_type: str = ""
    voice: bool = False


class Message(Struct, forbid_unknown_fields=True):
    """A misspelt `group` would make it private, so no unknown key is passed over."""

    sender: Id
    text: str = ""
    name: str = ""
    group: Id | None = None
    thread: Id | None = None
    mentioned: bool = True
    files: tuple[File, ...] = ()


class Event(Struct):
    type: Literal["message"]  # which paw never sends, so its own cannot be turned against it
    data: Message


class Webhook(Adapter[WebhookOptions]):
    schema = WebhookOptions
    guide = (
        "Make a secret with `echo whsec_$(openssl rand -base64 32)`. Your program signs with it, "
        "posts to /api/webhooks/AGENT/CHANNEL, and gets the answers at a URL of its own."
    )
    limit, file_bytes, has_buttons = 100_000, 8 * 2**20, True

    def __init__(self, options: WebhookOptions) -> None:
        super().__init__(options)
        self._intake: Intake
        self._is_ready = trio.Event()

    async def check(self) -> str:
        await self._post(f"test:{time.time_ns()}", "channel.test", {})
        return "webhook"

    async def run(self, intake: Intake) -> None:
        await intake.ready("webhook")
        await intake.take(())
        self._intake = intake
        self._is_ready.set()
        await trio.sleep_forever()

    def is_genuine(self, request: Signed) -> bool:
        if not (
            re.fullmatch(r"[!-\-/-~]{1,256}", request.id)  # a dot would blur what is signed
            and re.fullmatch("[0-9]{1,12}", request.timestamp)
            and abs(time.time() - int(request.timestamp)) <= WINDOW_S
        ):
            return False
        right = _signature(self.options.secret, request.id, request.timestamp, request.body)
        given = request.signatures.encode(errors="replace").split()
        return any(hmac.compare_digest(each, right.encode()) for each in given)

    async def receive(self, request: Signed) -> None:
        """Of a genuine request. Returns once it is on disk."""
        try:
            said = msgspec.json.decode(request.body, type=Event).data
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Invalid(f"The webhook is not valid: {str(error)[:300]}") from None
        if not (said.text.strip() or said.files):
            raise Invalid("The webhook has neither text nor files.")
        message = Incoming(
            id=request.id,
            address=Address(said.group or DIRECT + said.sender, said.thread or "", request.id),
            sender=said.sender,
            name=said.name,
            text=said.text,
            attachments=tuple(
                Attachment(file.name, file.media_type, data=file.data, is_voice=file.voice)
                for file in said.files
            ),
            in_group=said.group is not None,
            mentioned=said.mentioned,
        )
        await self._is_ready.wait()
        await self._intake.take([message])

    async def send(self, address: Address, chunk: Chunk) -> str:
        data = _to(address) | {"text": chunk.text, "buttons": chunk.buttons}
        return await self._post(chunk.key, "reply.text", data)

    async def send_file(self, address: Address, key: str, name: str, data: bytes) -> None:
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        file = {"name": name, "media_type": kind, "data": data}
        await self._post(key, "reply.file", _to(address) | file)

    async def _post(self, key: str, kind: str, data: dict[str, Any]) -> str:
        options, now = self.options, datetime.now(UTC)
        own = f"msg_{hashlib.sha256(key.encode()).hexdigest()[:32]}"  # a key may hold a dot
        body = msgspec.json.encode({"type": kind, "timestamp": now, "data": data})
        stamp = str(int(now.timestamp()))
        headers = {
            "Content-Type": "application/json",
            "webhook-id": own,
            "webhook-timestamp": stamp,
            "webhook-signature": _signature(options.url_secret or options.secret, own, stamp, body),
        }
        async with self.http.stream(
            "POST", options.url, content=body, headers=headers, timeout=SEND_S
        ) as response:
            status, after = response.status_code, response.headers.get("Retry-After", "")
        if response.is_success:
            return own
        why = f"The URL answered HTTP {status}."
        if 300 <= status < 400:
            raise Failure(f"{why} No redirect is followed: set `url` to where it leads.")
        if status in (400, 410, 413, 422):
            raise Rejected(why)
        raise Wait(max(1, int(after)), why) if re.fullmatch("[0-9]{1,9}", after) else Failure(why)


def _signature(secret: str, message: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(_key(secret), f"{message}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def _to(address: Address) -> dict[str, Any]:
    where = address.conversation
    is_direct = where.startswith(DIRECT)
    return {
        "to": where.removeprefix(DIRECT) if is_direct else None,
        "group": None if is_direct else where,
        "thread": address.thread or None,
        "reply_to": address.reply_to or None,
    }


ADAPTER = Webhook
