"""Listing, reading, changing and deleting chats."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from paw.api.call import Call, ModelSlot, Routes
from paw.errors import Invalid, NotFound
from paw.journal.records import Chat, ChatKey
from paw.sessions.frames import Message

routes = Routes(per_agent=True)

Name = Annotated[str, Meta(max_length=500)]
State = Literal["idle", "running"]


class ChatView(Struct, kw_only=True):
    id: str
    name: str
    session_id: str
    user_id: str
    channel: str
    created_at: datetime | None
    updated_at: datetime | None
    last_finished_at: datetime | None
    status: State
    pinned: bool
    archived: bool
    archived_at: datetime | None
    group_id: str
    meta: dict[str, ModelSlot]
    source: str = "chat"
    parent_session_id: None = None
    root_session_id: None = None


class ChatFilters(Struct):
    user_id: str | None = None
    channel: str | None = None
    archived: bool | None = None


class NewChat(Struct):
    session_id: Annotated[str, Meta(min_length=1)]
    user_id: str = "default"
    channel: str = "console"
    name: Name = ""


class ChatChanges(Struct):
    name: Name | None = None
    pinned: bool | None = None
    group_id: Name | None = None


class ChatModel(Struct):
    provider_id: str | None = None
    model: str | None = None


class Paging(Struct):
    limit: Annotated[int, Meta(ge=1, le=10_000, description="How many turns.")] = 1000
    before: Annotated[int, Meta(ge=1, le=2**53)] | None = None


class History(Struct):
    messages: list[Message]
    status: State
    before: int | None


@routes.add("GET", "/api/chats")
async def list_chats(call: Call, query: ChatFilters) -> list[ChatView]:
    """The agent's chats, the newest first."""
    chats = await (await call.chats()).search(query.user_id, query.channel, query.archived)
    return [_view(chat) for chat in chats]


@routes.add("POST", "/api/chats")
async def create_chat(call: Call, body: NewChat) -> ChatView:
    """Create a chat. Sending a first message does that too."""
    key = ChatKey(body.channel, body.user_id, body.session_id)
    return _view(await (await call.chats()).create(key, {"name": body.name}))


@routes.add("POST", "/api/chats/batch-delete")
async def delete_chats(call: Call, body: list[str]) -> dict[str, bool]:
    """Delete those of the chats that exist."""
    chats, deleted = await call.chats(), False
    for chat_id in set(body) & {chat.id for chat in await chats.search()}:
        with suppress(NotFound):
            await chats.delete(chat_id)
            deleted = True
    return {"deleted": deleted}


@routes.add("GET", "/api/chats/<chat_id>")
async def get_chat(call: Call, chat_id: str, query: Paging) -> History:
    """The messages of the newest turns. If `before` is set, pass it to get the older ones."""
    page = await (await call.chats()).page(chat_id, query.before, query.limit)
    return History(page.messages, _state(page.chat), page.before)


@routes.add("PUT", "/api/chats/<chat_id>")
async def update_chat(call: Call, chat_id: str, body: ChatChanges) -> ChatView:
    """Rename, pin or group a chat."""
    fields = {name: value for name, value in structs.asdict(body).items() if value is not None}
    return _view(await (await call.chats()).edit(chat_id, fields))


@routes.add("DELETE", "/api/chats/<chat_id>")
async def delete_chat(call: Call, chat_id: str) -> dict[str, bool]:
    """Stop the chat's turn, and erase the chat from the disk."""
    await (await call.chats()).delete(chat_id)
    return {"deleted": True}


@routes.add("POST", "/api/chats/<chat_id>/archive")
async def archive_chat(call: Call, chat_id: str) -> ChatView:
    """Mark a chat as archived."""
    return _view(await (await call.chats()).archive(chat_id, True))


@routes.add("POST", "/api/chats/<chat_id>/unarchive")
async def unarchive_chat(call: Call, chat_id: str) -> ChatView:
    """Bring a chat back from the archive."""
    return _view(await (await call.chats()).archive(chat_id, False))


@routes.add("PUT", "/api/chats/<chat_id>/model")
async def set_chat_model(call: Call, chat_id: str, body: ChatModel | None) -> ChatView:
    """Choose the chat's model. With no body, it uses the agent's again."""
    if body and bool(body.provider_id) != bool(body.model):
        raise Invalid("Give both provider_id and model, or neither.")
    name = f"{body.provider_id}:{body.model}" if body and body.model else None
    return _view(await (await call.chats()).set_model(chat_id, name))


def _state(chat: Chat) -> State:
    return "running" if chat.busy else "idle"


def _time(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(at, UTC)


def _view(chat: Chat) -> ChatView:
    model = ModelSlot.of(chat.model)
    return ChatView(
        id=chat.id,
        name=chat.name or "New chat",
        session_id=chat.session_id,
        user_id=chat.user_id,
        channel=chat.channel,
        created_at=_time(chat.created_at),
        updated_at=_time(chat.updated_at),
        last_finished_at=_time(chat.last_finished_at),
        status=_state(chat),
        pinned=chat.pinned,
        archived=chat.archived_at is not None,
        archived_at=_time(chat.archived_at),
        group_id=chat.group_id,
        meta={"session_model": model} if model else {},
    )
