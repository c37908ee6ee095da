"""Changing a channel's keys. A secret among them goes to the store."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from paw.channels import setup
from paw.errors import Invalid, NotFound
from paw.home import yamlfile
from paw.home.cards import REFERENCE
from paw.home.channels import HIDDEN, ChannelConfig
from paw.home.config import AgentConfig
from paw.home.fields import spelling
from paw.home.secrets import Secrets
from paw.home.settings import Settings


def shown(kinds: dict[str, setup.Load], name: str, config: ChannelConfig) -> dict[str, Any]:
    """A secret that is written out is hidden. If its platform is unknown, any option may be one."""
    secret = list(config.options)
    with suppress(Invalid):
        kind = setup.kind_of(kinds, config.type or name)
        secret = [
            *setup.secret_keys(kind),
            *(config.options.keys() - kind.schema.model_fields.keys()),
        ]
    options = {
        k: HIDDEN if k in secret and not REFERENCE.fullmatch(str(v)) else v
        for k, v in config.options.items()
    }
    return config.model_dump(exclude={"options"}) | {"type": config.type or name} | options


def changed(settings: Settings, name: str, keys: Mapping[str, Any]) -> ChannelConfig:
    """As it would be."""
    earlier = settings.agent.channels.get(name)
    kept = (
        earlier.model_dump(exclude_unset=True, exclude={"options"}) | earlier.options
        if earlier
        else {}
    )
    try:
        return AgentConfig.model_validate({"channels": {name: kept | _given(keys)}}).channels[name]
    except ValidationError as error:
        first = error.errors()[0]
    raise Invalid(
        f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg'].removeprefix('Value error, ')}."
    )


def save(settings: Settings, name: str, keys: Mapping[str, Any], secret: list[str]) -> None:
    changes: dict[str, object] = {}
    for key, value in _given(keys).items():
        changes[f"channels.{name}.{key}"] = value
        if key in secret and value and not REFERENCE.fullmatch(str(value)):
            Secrets(settings.home).set(stored := _secret_name(settings, name, key), str(value))
            changes[f"channels.{name}.{key}"] = f"${{{stored}}}"
    yamlfile.edit(settings.folder.config, AgentConfig, changes)


def remove(settings: Settings, name: str) -> None:
    yamlfile.edit(settings.folder.config, AgentConfig, {f"channels.{name}": None})
    for key, value in settings.agent.channels[name].options.items():
        if value == f"${{{(stored := _secret_name(settings, name, key))}}}":
            with suppress(NotFound):
                Secrets(settings.home).delete(stored)


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {spelling(key): value for key, value in keys.items() if value != HIDDEN}


def _secret_name(settings: Settings, name: str, key: str) -> str:
    """The digest tells apart agents whose ids differ only in case or punctuation."""
    agent = settings.folder.id
    plain = (
        agent
        if agent.isalnum() and agent.islower()
        else hashlib.sha256(agent.encode()).hexdigest()[:8]
    )
    return re.sub(r"\W", "_", f"CHANNEL_{plain[:40]}_{name}_{key[:30]}").upper()
