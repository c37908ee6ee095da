"""What can be done with one agent's chats."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import trio
from msgspec import Struct

from actors import Ref
from paw.errors import Conflict, Invalid
from paw.home.settings import Settings
from paw.journal import audit, usage
from paw.journal import chats as queries
from paw.journal.records import Chat, ChatKey, Record, Waiting
from paw.models.choice import choose
from paw.models.desk import Desk
from paw.schedule.reach import Reach
from paw.sessions import endings, history
from paw.sessions.follow import Follower
from paw.sessions.frames import Message, Position
from paw.sessions.messages import Abort, Accepted, Delete, Edit, Say, SessionMail, Stop, Submission
from paw.workspaces.workspace import Workspace

DEADLINE_S = 120
KEY_CHARS_MAX = 256


class Page(Struct, frozen=True):
    chat: Chat
    messages: list[Message]
    before: int | None  # asks for the turns before these, if there are any


class Chats:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace, self.journal, self.settings = workspace, workspace.journal, settings

    async def say(self, key: ChatKey, submission: Submission) -> tuple[Accepted, Follower]:
        """Returns once the message is on disk, with a follower of the turn that answers it."""
        session = self._session(key)
        accepted = await session.ask(Say, submission, within=DEADLINE_S)
        return accepted, Follower(session, accepted.message_id, feed=accepted.feed)

    def follow(self, key: ChatKey, after: Position | None) -> Follower:
        """The turn that `after` belongs to, from there on. Without it, the running turn."""
        return Follower(self._session(key), after and after.turn, after=after, mark_replay=True)

    async def stop(self, id_or_session: str, user_id: str | None = None) -> bool:
        busy = await self.journal.run(queries.busy, id_or_session)
        busy = [chat for chat in busy if user_id in (None, chat.user_id)]
        if len(busy) > 1:
            raise Conflict("Several running chats have this session id. Give the chat's own id.")
        return bool(busy) and await self._session(busy[0].key).ask(Stop, within=DEADLINE_S)

    async def stop_only(self, key: ChatKey, message_id: str) -> bool:
        """Stops the turn that this message has opened, if it still runs."""
        return await self._session(key).ask(Abort, message_id, endings.STOPPED, within=DEADLINE_S)

    async def busy(self, channel: str) -> list[Chat]:
        return [chat for chat in await self.journal.run(queries.busy) if chat.channel == channel]

    async def audit(self, filters: audit.Filters) -> list[audit.Entry]:
        return await self.journal.run(audit.search, filters)

    async def usage(self, filters: usage.Filters) -> dict[str, dict[str, usage.Totals]]:
        zone = self.settings.zone
        return {
            by: await self.journal.run(usage.grouped, filters, by, zone) for by in usage.GROUPINGS
        }

    def extensions(self, kind: str) -> dict[str, Any]:
        return self._workspace.extensions(kind)

    @property
    def reach(self) -> Reach:
        return self._workspace.reach

    def service(self, name: str) -> Ref[Any]:
        return self._workspace.services[name]

    def desk(self, source: str) -> Desk:
        """For calls that belong to no chat."""
        account = usage.Account("", 0, source, unattended=False)
        return Desk(self.settings, self._workspace.gateway, self.journal, account, time.time())

    async def search(
        self, user_id: str | None = None, channel: str | None = None, archived: bool | None = None
    ) -> list[Chat]:
        return await self.journal.run(queries.search, user_id, channel, archived)

    async def get(self, chat_id: str) -> Chat:
        return await self.journal.run(queries.get, chat_id)

    async def page(self, chat_id: str, before: int | None = None, turns: int = 1000) -> Page:
        def read(db: Any) -> tuple[Chat, list[Record], bool, Sequence[Waiting]]:
            chat = queries.get(db, chat_id)
            records, more = queries.page(db, chat_id, before or chat.head + 1, turns)
            return chat, records, more, () if before else queries.waiting(db, chat_id)

        chat, records, more, waiting = await self.journal.run(read)
        messages = await trio.to_thread.run_sync(history.messages, chat, records, waiting)
        return Page(chat, messages, records[0].turn if more else None)

    async def create(self, key: ChatKey, fields: Mapping[str, Any]) -> Chat:
        return await self._session(key).ask(Edit, None, fields, within=DEADLINE_S)

    async def edit(self, chat_id: str, fields: Mapping[str, Any]) -> Chat:
        session = self._session((await self.get(chat_id)).key)
        return await session.ask(Edit, chat_id, fields, within=DEADLINE_S)

    async def archive(self, chat_id: str, archived: bool) -> Chat:
        return await self.edit(chat_id, {"archived_at": time.time() if archived else None})

    async def set_model(self, chat_id: str, name: str | None) -> Chat:
        return await self.edit(chat_id, {"model": name and choose(self.settings, name).name})

    async def delete(self, chat_id: str) -> None:
        await self._session((await self.get(chat_id)).key).ask(Delete, chat_id, within=DEADLINE_S)

    def _session(self, key: ChatKey) -> Ref[SessionMail]:
        for name in ChatKey.__struct_fields__:
            if len(value := getattr(key, name)) > KEY_CHARS_MAX or not value.isprintable():
                raise Invalid(f"{name} has up to {KEY_CHARS_MAX} printable characters.")
        return self._workspace.sessions[key].ref
