"""Sending a message, following and stopping its turn, and moving files in and out."""

import os
import re
from collections.abc import AsyncIterator
from typing import Annotated, Any, BinaryIO
from urllib.parse import quote

import msgspec
import trio
from msgspec import Meta, Struct
from quart import Response

from paw.api.call import Call, ModelSlot, Routes, event_stream
from paw.api.content import Given, parts_of
from paw.errors import Invalid, NotFound
from paw.governance import paths
from paw.governance.commands import ASKED_AT
from paw.governance.engine import rule_of
from paw.home.masking import Mask
from paw.home.policy import Rule, Subject
from paw.journal.records import ChatKey, Lesson, Terms
from paw.sessions.follow import Follower
from paw.sessions.frames import Position
from paw.sessions.messages import Submission
from paw.workspaces.operations import on_disk

routes = Routes(per_agent=True)

WRITE_BYTES = 65_536
_EVENT_ID = re.compile(r"([1-9]\d{0,11})\.(\d{1,12})\.(\d{1,12})")
_KEY = re.compile(r"[!-~]{1,256}")
_encode = msgspec.json.Encoder().encode


class InputMessage(Struct):
    content: Given = None
    role: str = "user"
    metadata: dict[str, Any] | None = None


class Context(Struct):
    approval_level: str | None = None  # for this turn, in place of the agent's
    unattended: bool = False  # deny what would ask, and end the turn as blocked
    grants: Annotated[list[dict[Subject, str]], Meta(max_length=100)] = []  # rules that allow


class ChatRequest(Struct):
    input: str | list[InputMessage] = ""
    session_id: str | None = None
    user_id: str | None = None
    channel: str | None = None
    agent_id: str | None = None
    reconnect: bool = False
    idempotency_key: str | None = None
    model_slot_override: ModelSlot | str | None = None
    request_context: Context | None = None


class Which(Struct):
    chat_id: Annotated[str, Meta(description="A chat's id, or its session id.")]
    user_id: str | None = None


class Uploaded(Struct):
    url: str
    file_name: str
    size: int


@routes.add("POST", "/api/console/chat", produces="text/event-stream")
async def chat(call: Call, body: ChatRequest) -> Response:
    """Send a message and follow the turn that answers it. The status line acknowledges it.

    With `reconnect`, follow the running turn, or go on after the `Last-Event-ID` header.
    """
    chats, after = await call.chats(body.agent_id), _last_event_id(call)
    key = ChatKey(
        body.channel or "console", body.user_id or "default", body.session_id or "default"
    )
    if body.reconnect or after:
        return event_stream(_events(chats.follow(key, after), chats.settings.mask), {})
    messages = [InputMessage(body.input)] if isinstance(body.input, str) else body.input
    if not (parts := await parts_of([message.content for message in messages], chats.settings)):
        raise Invalid("The message is empty.")
    own_id = (messages[0].metadata or {}).get("qwenpaw_client_message_id")
    context = body.request_context or Context()
    submission = Submission(
        parts=parts,
        sender=f"{key.channel}:{key.user_id}",
        key=idempotency_key(call, body.idempotency_key or own_id),
        model=str(body.model_slot_override) if body.model_slot_override else None,
        terms=_terms(context),
    )
    accepted, follower = await chats.say(key, submission)
    ids = {"X-Chat-Id": accepted.chat_id, "X-Message-Id": accepted.message_id}
    return event_stream(_events(follower, chats.settings.mask), ids)


@routes.add("POST", "/api/console/chat/stop")
async def stop(call: Call, query: Which) -> dict[str, bool]:
    """Stop the running turn. When this returns, the stop is in the history."""
    return {"stopped": await (await call.chats()).stop(query.chat_id, query.user_id)}


@routes.add("POST", "/api/console/upload", reads="form")
async def upload(call: Call) -> Uploaded:
    """Put a file into the work folder. Its `url` can then be attached to a message."""
    settings = await call.paw.settings(call.agent)
    if call.request.content_length is None:  # the form's parser would take any amount
        await call.request.get_data()
    if (file := (await call.request.files).get("file")) is None:
        raise Invalid("Send a multipart form with a field named `file`.")
    name = re.split(r"[/\\]", file.filename or "")[-1]
    name = (
        "".join(filter(str.isprintable, name)).strip(". ").encode()[-200:].decode(errors="ignore")
    )

    def save() -> Uploaded:
        url = paths.copy_in(file.stream, paths.work_folder(settings), "uploads", name or "file")
        return Uploaded(url, name or "file", file.stream.tell())

    return await on_disk(save)


@routes.add("GET", "/api/files/preview/<path:path>", produces="application/octet-stream")
async def download(call: Call, path: str) -> Response:
    """Download a file of the work folder, by its relative or its absolute path."""
    root = paths.work_folder(await call.paw.settings(call.agent))
    real = paths.locate(root, f"/{path}" if paths.is_inside(f"/{path}", root) else path)
    try:
        file = paths.file_at(real)
    except OSError as error:
        raise NotFound(f"{path[:300]}: {error.strerror}") from None
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(os.path.basename(real))}"
    }
    return Response(_blocks(file), content_type="application/octet-stream", headers=headers)


def idempotency_key(call: Call, in_body: object = None) -> str | None:
    key = call.request.headers.get("Idempotency-Key") or in_body
    if key is not None and not (isinstance(key, str) and _KEY.fullmatch(key)):
        raise Invalid("An idempotency key has 1 to 256 ASCII characters, and no spaces.")
    return key


def _terms(context: Context) -> Terms:
    granted = tuple(Lesson(*pair) for grant in context.grants for pair in grant.items())
    level = context.approval_level and context.approval_level.strip().lower()
    if level not in (None, "", *ASKED_AT):
        raise Invalid(f"approval_level is one of {', '.join(ASKED_AT)}.")
    for lesson in granted:
        try:
            Rule.model_validate(rule_of(lesson))
        except ValueError:
            raise Invalid(f"A grant to {lesson.subject} is not valid.") from None
    return Terms(level or None, context.unattended, granted)


def _last_event_id(call: Call) -> Position | None:
    if not (given := call.request.headers.get("Last-Event-ID")):
        return None
    if not (found := _EVENT_ID.fullmatch(given)):
        raise Invalid("Last-Event-ID is not an id that paw has sent.")
    return Position(*map(int, found.groups()))


async def _events(follower: Follower, mask: Mask) -> AsyncIterator[bytes]:
    while frames := await follower.read():
        out = bytearray()
        for item in frames:
            if len(out) > WRITE_BYTES:  # all that a stalled reader can hold on to
                yield mask.json(bytes(out))
                out.clear()
            if item.position is not None:
                out += b"id: %d.%d.%d\n" % item.position
            out += b"data: %b\n\n" % _encode(item.frame)
        yield mask.json(bytes(out))


async def _blocks(file: BinaryIO) -> AsyncIterator[bytes]:
    with file:
        while block := await trio.to_thread.run_sync(file.read, 4 * WRITE_BYTES):
            yield block
