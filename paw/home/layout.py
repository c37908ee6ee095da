"""Where things are in a home. The CLI imports this on every call, so it stays light."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from paw.errors import NotFound

DEFAULT_AGENT = "default"
AGENT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class AgentFolder:
    def __init__(self, root: Path) -> None:
        self.id = root.name
        self.root = root
        self.config = root / "agent.yaml"
        self.policy = root / "policy.yaml"
        self.home = root / "home"  # its commands' HOME, with its Python packages
        self.drivers = root / "drivers"  # a folder for each, which is its HOME in a sandbox
        self.database = root / "state.db"
        self.files = root / "files"


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.config = self.root / "config.yaml"
        self.agents = self.root / "agents"
        self.secrets = self.root / "secrets"
        self.models = self.root / "models"
        self.log = self.root / "daemon.log"
        self.lock = self.root / "daemon.lock"

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        return cls(Path(environment.get("PAW_HOME") or "~/.paw"))

    def prepare(self) -> None:
        """Create what is missing. Only the owner may enter."""
        for folder in (self.root, self.secrets, self.agents):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.agents / DEFAULT_AGENT / "files").mkdir(parents=True, exist_ok=True)

    def agent_ids(self) -> list[str]:
        folders = (path.name for path in self.agents.iterdir() if path.is_dir())
        return sorted(filter(AGENT_ID.fullmatch, folders), key=lambda x: (x != DEFAULT_AGENT, x))

    def agent(self, agent_id: str) -> AgentFolder:
        if not (AGENT_ID.fullmatch(agent_id) and (root := self.agents / agent_id).is_dir()):
            raise NotFound(f"There is no agent {agent_id[:64]!r}.")
        return AgentFolder(root)
