"""Adding, changing and removing cards. A secret that comes with one goes to the store."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from paw.drivers import permissions
from paw.drivers.line import Site
from paw.drivers.oauth.logins import Logins
from paw.errors import Conflict, Invalid, NotFound
from paw.home import yamlfile
from paw.home.cards import NAME, NAME_RULE, Card, without_secrets
from paw.home.config import AgentConfig
from paw.home.fields import first_fault, spelling
from paw.home.secrets import Secrets
from paw.home.settings import Settings


def find(settings: Settings, given: str) -> str:
    """Its name as the file has it."""
    for name in settings.agent.drivers:
        if spelling(name) == spelling(given):
            return name
    raise NotFound(f"There is no MCP server {given[:100]!r}.")


def add(settings: Settings, cards: Mapping[str, Mapping[str, Any]]) -> None:
    """All of them, or none. Rules learned for an earlier one of the same name are dropped."""
    taken = set(map(spelling, settings.agent.drivers))
    for name in cards:
        if not NAME.fullmatch(name):
            raise Invalid(f"{name[:100]!r}: {NAME_RULE}.")
        if spelling(name) in taken:
            raise Conflict(f"There is an MCP server {name} already.")
        taken.add(spelling(name))
    _write(settings, cards, whole=True)


def change(settings: Settings, name: str, keys: Mapping[str, Any]) -> None:
    """A key that is None is removed."""
    _write(settings, {name: keys}, whole=False)
    _drop_secrets(settings, name)


def remove(settings: Settings, name: str) -> None:
    """Its folder stays, since it may hold the server's data."""
    yamlfile.edit(settings.folder.config, AgentConfig, {f"drivers.{name}": None})
    permissions.revoke_leave(settings, name)
    Logins(settings.home, settings.folder.id).delete(name)
    _drop_secrets(settings, name)


def _write(settings: Settings, cards: Mapping[str, Mapping[str, Any]], *, whole: bool) -> None:
    store, changes = Secrets(settings.home), dict[str, object]()
    taken, secrets = set(store.names()), dict[str, str]()
    for name, given in cards.items():

        def keep(hint: str, value: str, start: str = _prefix(settings, name)) -> str:
            """Under a new name, so that the card that is in force keeps working until it is not."""
            names = (
                re.sub(
                    r"\W", "_", f"{start}{n or ''}{'_' * bool(n)}{hint[-20:]}", flags=re.ASCII
                ).upper()
                for n in range(10_000)
            )
            secrets[free := next(n for n in names if n not in taken and n not in secrets)] = value
            return f"${{{free}}}"

        keys = without_secrets(given, keep)
        earlier = {} if whole else settings.agent.drivers[name].model_dump(exclude_unset=True)
        card = _checked(name, earlier | keys)
        if card.command and card.enabled and (whole or "command" in keys):
            Site(name, card, settings).executable()
        if whole:
            changes[f"drivers.{name}"] = {k: v for k, v in keys.items() if v is not None}
        else:
            changes |= {f"drivers.{name}.{key}": value for key, value in keys.items()}
    try:
        for secret, value in secrets.items():
            store.set(secret, value)
        for name in cards if whole else ():
            permissions.revoke_leave(settings, name, learned_only=True)
        yamlfile.edit(settings.folder.config, AgentConfig, changes)
    except BaseException:
        for secret in secrets:
            with suppress(NotFound):
                store.delete(secret)
        raise


def _checked(name: str, keys: Mapping[str, Any]) -> Card:
    try:
        return Card.model_validate(keys)
    except ValidationError as error:
        where, cause = first_fault(error)
    raise Invalid(f"{'.'.join(str(key)[:40] for key in (name, *where))}: {cause}.")


def _prefix(settings: Settings, name: str) -> str:
    return re.sub(r"\W", "_", f"MCP_{settings.folder.id[:40]}_{name}_").upper()


def _drop_secrets(settings: Settings, name: str) -> None:
    """Those that were stored for the card, and that no file names any more."""
    home, store = settings.home, Secrets(settings.home)
    folders = [home.agent(agent) for agent in home.agent_ids()]
    files = [home.config, *(path for folder in folders for path in (folder.config, folder.policy))]
    named = set(re.findall(r"\w+", b"\n".join(map(yamlfile.read, files)).decode(errors="replace")))
    for secret in settings.agent.drivers[name].references:
        if secret.startswith(_prefix(settings, name)) and secret not in named:
            with suppress(NotFound):
                store.delete(secret)
