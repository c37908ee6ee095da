"""What can be done with providers and their models."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from msgspec import Struct

from paw.errors import Conflict, Invalid, NotFound, Unavailable
from paw.home.providers import presets
from paw.home.secrets import Secrets
from paw.models import discovery
from paw.models.choice import UNCONFIGURED, Facts, Model, reach
from paw.models.exchange import ModelFailure
from paw.models.local import catalog
from paw.workspaces.operations import Operations, on_disk

TEST_S = 120


class Tested(Struct):
    success: bool
    message: str


async def configure(
    paw: Operations, provider: str, keys: Mapping[str, Any], api_key: str | None = None
) -> None:
    """A key goes into the secret store, with a reference here. An empty one removes that."""
    secret, given = _secret_name(provider), (api_key or "").strip()
    to_store = given and not given.startswith("${")
    if api_key is not None:
        keys = {**keys, "api_key": f"${{{secret}}}" if to_store else given or None}
    if keys:
        await paw.edit_config({f"providers.{provider}.{key}": value for key, value in keys.items()})
    if to_store:
        await on_disk(partial(Secrets(paw.home).set, secret, given))


async def remove(paw: Operations, provider: str) -> None:
    config = await paw.config()
    if (own := config.providers.get(provider)) is None:
        raise NotFound(f"config.yaml has no provider {provider[:100]!r}.")
    users = {"config.yaml": config.model}
    for agent in paw.home.agent_ids():
        with suppress(Invalid):
            users[f"The agent {agent}"] = (await paw.settings(agent)).agent.model
    for user, model in users.items():
        if provider not in presets() and (model or "").startswith(f"{provider}:"):
            raise Conflict(f"{user} has {model} as its model. Select another first.")
    await paw.edit_config({f"providers.{provider}": None})
    shared = any(other.api_key == own.api_key for other in (await paw.config()).providers.values())
    if own.api_key == f"${{{_secret_name(provider)}}}" and not shared:
        with suppress(NotFound):
            await on_disk(partial(Secrets(paw.home).delete, _secret_name(provider)))


async def set_model(
    paw: Operations, provider: str, model: str, keys: Mapping[str, Any] | None
) -> None:
    """Add a model's entry or change it. Without `keys`, remove it."""
    entries = (await paw.config()).providers.get(provider, UNCONFIGURED).models
    known = {entry.id: entry.model_dump(mode="json", exclude_unset=True) for entry in entries}
    if keys is not None:
        known[model] = {"id": model, **known.get(model, {}), **keys}
    elif known.pop(model, None) is None:
        raise NotFound(f"config.yaml says nothing of {provider}:{model[:300]}.")
    await paw.edit_config({f"providers.{provider}.models": list(known.values()) or None})


async def discover(paw: Operations, agent: str | None, provider: str) -> list[Facts]:
    chats = await paw.chats(agent)
    if provider == "local":
        return [Facts(name, catalog.describe(name).window) for name in catalog.downloaded(paw.home)]
    try:
        return await chats.desk("test").use(
            reach(chats.settings, provider), discovery.listing, retry=False
        )
    except ModelFailure as failure:
        raise Unavailable(str(failure)) from None


async def describe(paw: Operations, agent: str | None, name: str | None) -> Model:
    return await (await paw.chats(agent)).desk("test").model(name)


async def test(paw: Operations, agent: str | None, provider: str, model: str | None) -> Tested:
    """Has the model answer, with no fallback. Without one, lists the provider's models."""
    chats, began = await paw.chats(agent), time.monotonic()
    try:
        if model is None:
            return Tested(True, f"It lists {len(await discover(paw, agent, provider))} models.")
        with trio.move_on_after(TEST_S):
            desk = chats.desk("test")
            used, answer = await desk.once(
                f"{provider}:{model}", "You are being tested.", "Say OK."
            )
            said = " ".join(answer.replied.text.split())[:80]
            took = time.monotonic() - began
            return Tested(
                True, f"It said {said!r} in {took:.1f} s. Its window is {used.window:,} tokens."
            )
        return Tested(False, f"It did not answer in {TEST_S} s.")
    except (ModelFailure, Invalid, Unavailable) as failure:
        return Tested(False, str(failure))


def _secret_name(provider: str) -> str:
    """Not the vendor's usual name, which would send this key to the vendor's own URL as well."""
    return f"PROVIDER_{provider.upper()}_KEY"
