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
from paw.home.masking import KnownSecrets, Mask
from paw.home.policy import PolicyFile
from paw.home.secrets import Secrets

log = logging.getLogger(__name__)

SAVE_S = 1  # an editor empties or removes a file for less than this while saving it


class Settings(Struct, frozen=True):
    """All that is configured for one agent, at one instant."""

    home: Home
    folder: AgentFolder
    config: Config
    agent: AgentConfig
    policy: PolicyFile
    environment: Mapping[str, str]
    mask: Mask
    problems: tuple[str, ...]  # why an edit is not in force

    @property
    def default_model(self) -> str | None:
        return self.agent.model or self.environment.get("PAW_MODEL") or self.config.model

    def secret(self, name: str, *, required: bool = True) -> str:
        """A stored secret, or else an environment variable."""
        value = Secrets(self.home).get(name) or self.environment.get(name, "").strip()
        if required and not value:
            raise Invalid(f"{name} is not set. Store it with `paw secrets set {name}`.")
        return value

    def api_key(self, reference: str | None, *, required: bool = True) -> str:
        """What `${NAME}` stands for, fit to be sent in a header."""
        name = (reference or "")[2:-1]
        value = self.secret(name, required=required) if name else ""
        if not (value.isascii() and value.isprintable()):
            raise Invalid(f"{name} holds characters that no API key has. Set it again.")
        return value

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


class GetMask(Struct, frozen=True):
    reply: Reply[Mask]


class ForgetAgent(Struct, frozen=True):
    agent: str


SettingsMail = GetSettings | GetConfig | GetMask | ForgetAgent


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


class Files:
    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home, self._environment = home, environment
        self.shared, self.secrets = LiveFile(home.config, Config), KnownSecrets(home, environment)
        self.agents: dict[str, tuple[AgentFolder, LiveFile[AgentConfig], LiveFile[PolicyFile]]] = {}

    def settings(self, agent_id: str | None) -> Settings:
        config = self.shared.current()
        agent_id = agent_id or config.active_agent
        if agent_id not in self.agents or not os.path.isdir(self.agents[agent_id][0].root):
            self.agents.pop(agent_id, None)
            folder = self._home.agent(agent_id)
            files = LiveFile(folder.config, AgentConfig), LiveFile(folder.policy, PolicyFile)
            self.agents[agent_id] = folder, *files
        folder, own, policy = self.agents[agent_id]
        return Settings(
            self._home,
            folder,
            config,
            own.current(),
            policy.current(),
            self._environment,
            self.secrets.mask(),
            tuple(filter(None, (self.shared.problem, own.problem, policy.problem))),
        )


def check(home: Home) -> None:
    """Raise `Invalid` for the first config file of the home that is not valid."""
    yamlfile.load(home.config, Config)
    for folder in map(home.agent, home.agent_ids()):
        yamlfile.load(folder.config, AgentConfig)
        yamlfile.load(folder.policy, PolicyFile)


def read(home: Home, agent_id: str | None, environment: Mapping[str, str]) -> Settings:
    """For a process that is not the daemon."""
    return Files(home, environment).settings(agent_id)


async def settings(me: Actor[SettingsMail], home: Home, environment: Mapping[str, str]) -> None:
    files = Files(home, environment)
    for agent_id in home.agent_ids():  # so that each has a good config to fall back on
        with suppress(PawError):
            files.settings(agent_id)
    async for message in me:
        if isinstance(message, ForgetAgent):
            files.agents.pop(message.agent, None)
            continue
        try:
            match message:
                case GetSettings(reply, agent):
                    reply.send(files.settings(agent))
                case GetConfig(config_reply):
                    config_reply.send(files.shared.current())
                case GetMask(mask_reply):
                    mask_reply.send(files.secrets.mask())
                case _:
                    assert_never(message)
        except PawError as error:
            message.reply.fail(error)
