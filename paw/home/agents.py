"""Making and removing agents' folders. Each appears or disappears in one rename."""

import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from paw.disk import write_private
from paw.errors import Conflict, Invalid, TooMany
from paw.home import yamlfile
from paw.home.config import AgentConfig, Config
from paw.home.fields import spelling
from paw.home.layout import AGENT_ID, AgentFolder, Home

AGENTS_MAX = 256


def create(
    home: Home,
    agent_id: str | None,
    keys: Mapping[str, object],
    *,
    like: AgentFolder | None = None,
    files: tuple[str, ...] = (),
) -> AgentFolder:
    """A new agent, with the config and the named `files` of `like`, and then `keys` set."""
    taken = {name.lower() for name in home.agent_ids()}
    if len(taken) >= AGENTS_MAX:
        raise TooMany(f"A home has at most {AGENTS_MAX} agents.")
    agent_id = agent_id or _free_id(str(keys.get("name", "")), taken)
    if not AGENT_ID.fullmatch(agent_id):
        raise Invalid("An agent's id has up to 64 letters, digits, dots, dashes and underscores.")
    if agent_id.lower() in taken:
        raise Conflict(f"There is an agent {agent_id!r} already.")
    draft = AgentFolder(_scratch(home))
    try:
        draft.files.mkdir(parents=True)
        if like is not None:
            write_private(draft.config, yamlfile.read(like.config))
            if rules := yamlfile.read(like.policy):  # or the copy could do what its source may not
                write_private(draft.policy, rules)
            for name in files:
                source = like.files / name
                if source.is_file() and source.resolve().is_relative_to(like.files.resolve()):
                    (draft.files / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, draft.files / name)
        apart = {"channels": None} if like else {}  # two agents would take each other's messages
        yamlfile.edit(draft.config, AgentConfig, {"version": 1, **apart, **keys})
        draft.root.rename(home.agents / agent_id)
    except Invalid as error:
        raise Invalid(str(error).replace(f"{draft.root}/", "")) from None
    finally:
        shutil.rmtree(draft.root, ignore_errors=True)
    return home.agent(agent_id)


def edit_config(home: Home, changes: Mapping[str, object]) -> Config:
    """Edit `config.yaml`. An active agent that does not exist would fail every request."""
    for key, value in changes.items():
        if spelling(key) == "active_agent" and value is not None:
            home.agent(str(value).strip())
    return yamlfile.edit(home.config, Config, changes)


def discard(home: Home, folder: AgentFolder) -> Path:
    """Take an agent out of the home. Returns what is left to `erase`."""
    return folder.root.rename(_scratch(home))


def erase(path: Path) -> None:
    if path.is_symlink():
        path.unlink()
    else:
        shutil.rmtree(path)


def sweep(home: Home) -> None:
    """Erase the agents that a crash left half made or half deleted."""
    for path in home.agents.glob(".scratch-*"):
        erase(path)


def _scratch(home: Home) -> Path:
    return home.agents / f".scratch-{secrets.token_hex(6)}"


def _free_id(name: str, taken: set[str]) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:48] or "agent"
    candidates = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
