"""The actor that owns the last good config, and hands out immutable snapshots of it.

It looks at the files each time it is asked, which takes microseconds. So an edit applies to the
very next request, and an idle daemon does nothing.
"""

import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Generic, assert_never
from zoneinfo import ZoneInfo

import tzlocal
from msgspec import Struct

from actors import Actor, Reply
from paw.errors import Invalid, PawError
from paw.home import yamlfile
from paw.home.config import AgentConfig, Config
from paw.home.layout import AgentFolder, Home

log = logging.getLogger(__name__)

SAVE_S = 1  # an editor empties or removes a file for less than this while saving it


class Settings(Struct, frozen=True):
    """All that is configured for one agent, at one instant."""

    home: Home
    folder: AgentFolder
    config: Config
    agent: AgentConfig
    environment: Mapping[str, str]
    problems: tuple[str, ...]  # why an edit is not in force

    @property
    def default_model(self) -> str | None:
        return self.agent.model or self.environment.get("PAW_MODEL") or self.config.model

    @property
    def zone(self) -> ZoneInfo:
        if self.config.timezone:
            return ZoneInfo(self.config.timezone)
        try:
            return tzlocal.get_localzone()
        except (LookupError, ValueError):  # TZ holds a rule such as CET-1CEST, which has no name
            return ZoneInfo("UTC")


class GetSettings(Struct, frozen=True):
    reply: Reply[Settings]
    agent: str | None  # None for the active agent


class GetConfig(Struct, frozen=True):
    reply: Reply[Config]


class ForgetAgent(Struct, frozen=True):
    agent: str


SettingsMail = GetSettings | GetConfig | ForgetAgent


class LiveFile(Generic[yamlfile.Schema]):
    def __init__(self, path: Path, schema: type[yamlfile.Schema]) -> None:
        self._path, self._schema = path, schema
        self._seen: bytes | None = None  # None while the file cannot be read
        self._good: yamlfile.Schema | None = None
        self.problem: str | None = None

    def current(self) -> yamlfile.Schema:
        """What the file says, or else what it said when it was last valid."""
        seen, self._seen = self._seen, None
        try:
            data = yamlfile.read(self._path)
            self._seen = seen
            if data != seen and not self._is_being_saved(data):
                self._seen = data
                self._good, self.problem = yamlfile.parse(self._path, data, self._schema), None
        except Invalid as error:
            if str(error) != self.problem:
                log.error("%s", error)
            self.problem = str(error)
        if self._good is None:
            raise Invalid(self.problem)
        return self._good

    def _is_being_saved(self, data: bytes) -> bool:
        if data or self._good is None:
            return False
        for path in (self._path, self._path.parent):
            with suppress(OSError):
                return abs(time.time() - os.stat(path).st_mtime) < SAVE_S
        return True  # the whole agent is going


def check(home: Home) -> None:
    """Raise `Invalid` for the first config file of the home that is not valid."""
    yamlfile.load(home.config, Config)
    for folder in map(home.agent, home.agent_ids()):
        yamlfile.load(folder.config, AgentConfig)


async def settings(me: Actor[SettingsMail], home: Home, environment: Mapping[str, str]) -> None:
    shared = LiveFile(home.config, Config)
    agents: dict[str, tuple[AgentFolder, LiveFile[AgentConfig]]] = {}

    def snapshot(agent_id: str | None) -> Settings:
        config = shared.current()
        agent_id = agent_id or config.active_agent
        if agent_id not in agents or not os.path.isdir(agents[agent_id][0].root):
            agents.pop(agent_id, None)
            folder = home.agent(agent_id)
            agents[agent_id] = folder, LiveFile(folder.config, AgentConfig)
        folder, own = agents[agent_id]
        agent = own.current()
        problems = tuple(filter(None, (shared.problem, own.problem)))
        return Settings(home, folder, config, agent, environment, problems)

    for agent_id in home.agent_ids():  # so that each has a good config to fall back on
        try:
            snapshot(agent_id)
        except PawError:
            continue
    async for message in me:
        if isinstance(message, ForgetAgent):
            agents.pop(message.agent, None)
            continue
        try:
            match message:
                case GetSettings(reply, agent):
                    reply.send(snapshot(agent))
                case GetConfig(config_reply):
                    config_reply.send(shared.current())
                case _:
                    assert_never(message)
        except PawError as error:
            message.reply.fail(error)
