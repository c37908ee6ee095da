"""What can be done with a running daemon. The API, and through it the CLI, only call these."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import trio

from actors import Ref
from paw.errors import NotFound, StorageError
from paw.home import agents, yamlfile
from paw.home.config import AgentConfig, Config
from paw.home.layout import Home
from paw.home.settings import GetConfig, GetSettings, Settings, SettingsMail
from paw.journal import chats as queries
from paw.workspaces.chats import Chats
from paw.workspaces.roster import Create, Open, Remove, RosterMail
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
        root: Callable[[], Child[Any]],
    ) -> None:
        self.home, self.began = home, time.monotonic()
        self._settings, self._roster = settings, roster
        self._workspaces, self._root = workspaces, root

    async def config(self) -> Config:
        return await self._settings.ask(GetConfig, within=DEADLINE_S)

    async def settings(self, agent: str | None) -> Settings:
        return await self._settings.ask(GetSettings, agent, within=DEADLINE_S)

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


async def on_disk(work: Callable[[], T]) -> T:
    try:
        return await trio.to_thread.run_sync(work)
    except OSError as error:
        raise StorageError(
            f"Cannot write {error.filename or 'to disk'}: {error.strerror}."
        ) from None
