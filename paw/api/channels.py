"""An agent's channels, and the people who may use them."""

from functools import partial
from typing import Annotated, Any, Literal

import trio
from msgspec import Meta, Struct, structs

from actors import AskError
from paw.api.call import Call, Routes
from paw.channels import access, editing, setup, store
from paw.channels.channel import GetHealth, Health
from paw.channels.orders import SERVICE
from paw.channels.port import Failure
from paw.channels.switchboard import Running
from paw.errors import Conflict, NotFound
from paw.home.channels import ChannelConfig
from paw.home.fields import spelling
from paw.workspaces.chats import Chats
from paw.workspaces.operations import on_disk

CHECK_S = 30

routes = Routes(per_agent=True)


class Pairing(Struct):
    code: Annotated[str, Meta(max_length=100)]
    role: Literal["guest", "owner", "blocked"] = "guest"


class Assignment(Struct):
    id: Annotated[str, Meta(min_length=1, max_length=320)]
    role: Literal["guest", "owner", "blocked"] | None = None  # None forgets them


@routes.add("GET", "/api/channels")
async def channel_health(call: Call) -> list[dict[str, Any]]:
    """How each channel stands."""
    chats, found = await call.chats(), []
    running = await chats.service(SERVICE).ask(Running, within=60)
    for name, config in chats.settings.agent.channels.items():
        try:
            health = (
                await running[name].ask(GetHealth, within=10)
                if name in running
                else Health("disabled")
            )
        except AskError as error:
            health = Health("failed", str(error))
        found.append({"name": name, "type": config.type or name, **structs.asdict(health)})
    return found


@routes.add("GET", "/api/config/channels/types")
async def platforms(call: Call) -> list[str]:
    """The platforms that there are."""
    return sorted((await call.chats()).extensions(setup.KIND))


@routes.add("GET", "/api/config/channels/types/<name>")
async def platform(call: Call, name: str) -> dict[str, Any]:
    """A platform's guide, and the JSON schema of its keys."""
    kinds = (await call.chats()).extensions(setup.KIND)
    kind = await trio.to_thread.run_sync(setup.kind_of, kinds, spelling(name))
    return {
        "guide": kind.guide,
        "pairs": kind.pairs,
        "secrets": setup.secret_keys(kind),
        "schema": kind.schema.model_json_schema(),
    }


@routes.add("GET", "/api/config/channels")
async def list_channels(call: Call) -> dict[str, dict[str, Any]]:
    """The keys of each channel, without secrets."""
    return {
        name: await get_channel(call, name) for name in (await call.chats()).settings.agent.channels
    }


@routes.add("GET", "/api/config/channels/<name>")
async def get_channel(call: Call, name: str) -> dict[str, Any]:
    """One channel's keys, without secrets."""
    chats = await call.chats()
    return await trio.to_thread.run_sync(
        editing.shown, chats.extensions(setup.KIND), *_find(chats, name)
    )


@routes.add("PUT", "/api/config/channels/<name>")
async def set_channel(call: Call, name: str, body: dict[str, Any]) -> dict[str, Any]:
    """Add a channel, or change these keys. New credentials are tried first."""
    chats, name = await call.chats(), spelling(name)
    config, earlier = (
        editing.changed(chats.settings, name, body),
        chats.settings.agent.channels.get(name),
    )
    kind = await trio.to_thread.run_sync(
        setup.kind_of, chats.extensions(setup.KIND), config.type or name
    )
    if config.enabled and not (earlier and earlier.enabled and earlier.options == config.options):
        await _check(chats, name, config)
    await on_disk(partial(editing.save, chats.settings, name, body, setup.secret_keys(kind)))
    await chats.service(SERVICE).ask(Running, within=60)
    return await get_channel(call, name)


@routes.add("DELETE", "/api/config/channels/<name>")
async def remove_channel(call: Call, name: str) -> dict[str, bool]:
    """Remove it, with its secrets, its pairings and what it has not sent. Its chats stay."""
    chats = await call.chats()
    name, _ = _find(chats, name)
    await on_disk(partial(editing.remove, chats.settings, name))
    await chats.service(SERVICE).ask(Running, within=60)
    await chats.journal.run(store.forget, name)
    return {"deleted": True}


@routes.add("POST", "/api/channels/<name>/test")
async def test_channel(call: Call, name: str) -> dict[str, str]:
    """Try its credentials."""
    chats = await call.chats()
    return {"account": await _check(chats, *_find(chats, name))}


@routes.add("GET", "/api/channels/people")
async def list_people(call: Call) -> list[access.Person]:
    """Who waits to be let in, and who has been paired or blocked."""
    return await (await call.chats()).journal.run(access.people)


@routes.add("POST", "/api/channels/approve")
async def approve_pairing(call: Call, body: Pairing) -> access.Person:
    """Let in whoever was given this code."""
    return await (await call.chats()).journal.run(access.approve, body.code, body.role)


@routes.add("PUT", "/api/channels/<name>/people")
async def assign_role(call: Call, name: str, body: Assignment) -> dict[str, str | None]:
    """Make someone a guest or an owner, block them, or forget them."""
    chats = await call.chats()
    name, config = _find(chats, name)
    same = (await _made(chats, name, config)).adapter.same_person
    sender = same(body.id)
    if body.role == "guest" and sender in map(same, config.owners):
        raise Conflict(f"{sender} is in channels.{name}.owners. Take them out there first.")
    if body.role is None:
        await chats.journal.run(access.remove, name, sender)
    else:
        await chats.journal.run(access.assign, name, sender, body.role)
    return {"id": sender, "role": body.role}


def _find(chats: Chats, given: str) -> tuple[str, ChannelConfig]:
    if (config := chats.settings.agent.channels.get(name := spelling(given))) is None:
        raise NotFound(f"There is no channel {given[:100]!r}.")
    return name, config


async def _made(chats: Chats, name: str, config: ChannelConfig) -> setup.Made:
    return await trio.to_thread.run_sync(
        setup.make, chats.extensions(setup.KIND), name, config, chats.settings
    )


async def _check(chats: Chats, name: str, config: ChannelConfig) -> str:
    made = await _made(chats, name, config)
    try:
        with trio.move_on_after(CHECK_S):
            return await made.adapter.check()
    except Exception as error:
        raise Failure(f"{name} does not work with these keys. {made.explain(error)}") from None
    finally:
        await made.adapter.aclose()
    raise Failure(f"{name} did not answer in {CHECK_S} s.")
