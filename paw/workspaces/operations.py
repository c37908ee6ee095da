"""What can be done with a running daemon. The API, and through it the CLI, only call these."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import trio
from msgspec.structs import replace

from actors import NotDelivered, Ref
from paw.drivers.oauth.logins import Logins
from paw.errors import Conflict, Forbidden, NotFound, PawError, StorageError
from paw.governance import explain
from paw.home import agents, yamlfile
from paw.home.config import AgentConfig, Config
from paw.home.layout import Home
from paw.home.masking import Mask
from paw.home.settings import GetConfig, GetMask, GetSettings, Settings, SettingsMail
from paw.journal import audit
from paw.journal import chats as queries
from paw.journal.records import Asked
from paw.registry.turn import Decision
from paw.sandbox.launcher import GetConfinement, LauncherMail
from paw.sessions.frames import Approval
from paw.sessions.messages import Decide, GetPending, SessionMail
from paw.workspaces.chats import Chats
from paw.workspaces.roster import Create, Open, Remove, RosterMail, Started
from paw.workspaces.workspace import Workspace
from supervisors import Child, Keyed, Snapshot

T = TypeVar("T")

DEADLINE_S = 60


class Operations:
    def __init__(
        self,
        home: Home,
        settings: Ref[SettingsMail],
        roster: Ref[RosterMail],
        workspaces: Keyed[str, Workspace],
        launcher: Ref[LauncherMail],
        own_port: int,
        root: Callable[[], Child[Any]],
    ) -> None:
        self.home, self.began = home, time.monotonic()
        self._settings, self._roster = settings, roster
        self._launcher, self._own_port = launcher, own_port
        self._workspaces, self._root = workspaces, root

    async def config(self) -> Config:
        return await self._settings.ask(GetConfig, within=DEADLINE_S)

    async def settings(self, agent: str | None) -> Settings:
        return await self._settings.ask(GetSettings, agent, within=DEADLINE_S)

    async def mask(self) -> Mask:
        return await self._settings.ask(GetMask, within=DEADLINE_S)

    async def explain(
        self, agent: str | None, kind: explain.Kind, what: str
    ) -> explain.Explanation:
        about = (
            await self.settings(agent),
            await self._launcher.ask(GetConfinement, within=DEADLINE_S),
        )
        return await trio.to_thread.run_sync(explain.explain, *about, kind, what, self._own_port)

    async def approvals(self, session_id: str | None = None) -> list[Approval]:
        found = [approval for approval, _ in await self._pending()]
        return [approval for approval in found if session_id in (None, "", approval.session_id)]

    async def decide(self, decision: Decision, session_id: str | None = None) -> Asked:
        decision = replace(decision, id=decision.id.lower())
        for approval, session in await self._pending():
            if approval.request_id.startswith(decision.id):
                if session_id not in (None, "", approval.session_id):
                    raise Forbidden("That approval belongs to another session.")
                with suppress(NotFound):  # another answer has come first
                    return await session.ask(Decide, decision, "api", within=2 * DEADLINE_S)
        for workspace in self._workspaces.children():
            if await _has_settled(workspace, decision.id):
                raise Conflict("That approval has been settled already.")
        raise NotFound("There is no such approval.")

    async def _pending(self) -> list[tuple[Approval, Ref[SessionMail]]]:
        await self._roster.ask(Started, within=DEADLINE_S)  # and so has woken whoever is parked
        found = []
        for workspace in self._workspaces.children():
            agent = workspace.folder.id
            with suppress(PawError, NotDelivered):  # one broken agent must not hide the others'
                for chat in await workspace.journal.run(queries.busy):
                    session = workspace.sessions[chat.key].ref
                    asked = await session.ask(GetPending, within=DEADLINE_S)
                    found += [
                        (replace(a, agent_id=agent, owner_agent_id=agent), session) for a in asked
                    ]
        return sorted(found, key=lambda pair: pair[0].created_at)

    async def chats(self, agent: str | None) -> Chats:
        """Starts the agent if it is not running."""
        return Chats(*await self._roster.ask(Open, agent, within=DEADLINE_S))

    async def edit_config(self, changes: Mapping[str, object]) -> Config:
        return await on_disk(partial(agents.edit_config, self.home, changes))

    async def edit_agent(self, agent: str, changes: Mapping[str, object]) -> Settings:
        path = self.home.agent(agent).config
        await on_disk(partial(yamlfile.edit, path, AgentConfig, changes))
        if agent in self.running_agents():  # so that work which it held back goes on
            await self.chats(agent)
        return await self.settings(agent)

    async def create_agent(
        self,
        agent: str | None,
        keys: Mapping[str, object],
        *,
        like: str | None = None,
        with_files: bool = True,
    ) -> Settings:
        made = await self._roster.ask(Create, agent, keys, like, with_files, within=DEADLINE_S)
        return await self.settings(made)

    async def delete_agent(self, agent: str) -> None:
        remains = await self._roster.ask(Remove, agent, within=DEADLINE_S)
        with trio.CancelScope(shield=True):
            await on_disk(partial(agents.erase, remains))
            await on_disk(Logins(self.home, agent).clear)

    def running_agents(self) -> list[str]:
        return [workspace.folder.id for workspace in self._workspaces.children()]

    async def check_health(self) -> None:
        """Does real work: opens a file, and goes through the journal of each running agent."""
        await self.config()
        yamlfile.read(self.home.lock)
        for workspace in self._workspaces.children():
            await workspace.journal.run(queries.ping)

    def tree(self) -> Snapshot:
        return self._root().snapshot()

    def restart(self, path: str) -> None:
        if (child := self._root().find(path)) is None:
            raise NotFound(f"No actor is running at {path[:300]!r}.")
        child.restart()


async def _has_settled(workspace: Workspace, approval: str) -> bool:
    with suppress(PawError, NotDelivered):
        return await workspace.journal.run(audit.has_approval, approval)
    return False


async def on_disk(work: Callable[[], T]) -> T:
    try:
        return await trio.to_thread.run_sync(work)
    except OSError as error:
        raise StorageError(
            f"Cannot write {error.filename or 'to disk'}: {error.strerror}."
        ) from None
