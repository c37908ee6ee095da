"""An agent's MCP servers, at QwenPaw's routes and a few more."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import trio
from msgspec import Meta, Struct

from paw.api.call import Call, Routes
from paw.drivers import catalog, editing, pasting, permissions, schemas
from paw.drivers.messages import DEADLINE_S, SERVICE, Accept, Look, Reload, Status
from paw.drivers.port import Capability, Down
from paw.errors import NotFound
from paw.home.cards import Card
from paw.workspaces.chats import Chats
from paw.workspaces.operations import on_disk

routes = Routes(per_agent=True)


class New(Struct):
    client_key: str
    client: dict[str, Any]  # the keys of a card


class Paste(Struct):
    text: str
    name: str | None = None


class Only(Struct):
    tools: Annotated[list[str], Meta(max_length=2000)] | None = None


class ListedTool(Struct):
    name: str
    description: str
    enabled: bool
    input_schema: Mapping[str, Any]
    paw_name: str  # as the model and the policy call it
    changed: bool  # it asks again
    withheld: str  # why it cannot be pinned


@routes.add("GET", "/api/mcp")
async def list_servers(call: Call) -> list[dict[str, Any]]:
    """Each card, with how its server stands."""
    chats = await call.chats()
    return [_shown(each) for each in (await _look(chats)).values()]


@routes.add("POST", "/api/mcp", status=201)
async def add_server(call: Call, body: New) -> dict[str, Any]:
    """Add a card, and try it. Secrets in it go to the store."""
    chats = await call.chats()
    card = {key: value for key, value in _given(body.client).items() if value is not None}
    return (await _add(chats, {body.client_key: card}))[0]


@routes.add("POST", "/api/mcp/import", status=201)
async def import_servers(call: Call, body: Paste) -> dict[str, Any]:
    """Add the servers of another app's `mcpServers` JSON."""
    pasted = await trio.to_thread.run_sync(pasting.read, body.text, body.name)
    return {"servers": await _add(await call.chats(), pasted.cards), "notes": pasted.notes}


@routes.add("GET", "/api/mcp/<key>")
async def get_server(call: Call, key: str) -> dict[str, Any]:
    """One card, with how its server stands."""
    return _shown(await _status(await call.chats(), key))


@routes.add("PUT", "/api/mcp/<key>")
async def change_server(call: Call, key: str, body: dict[str, Any]) -> dict[str, Any]:
    """Change these keys of a card. The old connection serves until a new one is up."""
    given = {key: value for key, value in body.items() if value is not None or key == "tools"}
    return _shown(await _change(await call.chats(), key, _given(given)))


@routes.add("DELETE", "/api/mcp/<key>")
async def remove_server(call: Call, key: str) -> dict[str, str]:
    """Stop a server, and remove its card, its secrets and the rules that allow its tools."""
    chats = await call.chats()
    name = editing.find(chats.settings, key)
    await on_disk(partial(editing.remove, chats.settings, name))
    await chats.service(SERVICE).ask(Reload, name, False, within=DEADLINE_S)
    await chats.journal.run(catalog.forget, name)
    return {"message": f"Removed {name}."}


@routes.add("PATCH", "/api/mcp/toggle/<key>")
async def toggle_server(call: Call, key: str) -> dict[str, Any]:
    """Disable a server, or enable it again."""
    chats = await call.chats()
    card = chats.settings.agent.drivers[editing.find(chats.settings, key)]
    return _shown(await _change(chats, key, {"enabled": not card.enabled}))


@routes.add("POST", "/api/mcp/reload/<key>")
async def reload_server(call: Call, key: str) -> dict[str, Any]:
    """Connect anew, and say how that went."""
    return _shown(await _settled(await call.chats(), key, anyway=True))


@routes.add("GET", "/api/mcp/tools/<key>")
async def list_tools(call: Call, key: str) -> list[ListedTool]:
    """What it has listed. 502 if it never has."""
    return _tools(await _settled(await call.chats(), key))


@routes.add("PUT", "/api/mcp/tools/<key>")
async def choose_tools(call: Call, key: str, body: Only) -> list[ListedTool]:
    """Offer only these of its tools, or with null all of them."""
    return _tools(await _change(await call.chats(), key, {"tools": body.tools}))


@routes.add("POST", "/api/mcp/accept/<key>")
async def accept_tools(call: Call, key: str) -> dict[str, Any]:
    """Take its changed tools as they are now, so that they do not ask for that reason."""
    chats = await call.chats()
    await chats.service(SERVICE).ask(Accept, (await _settled(chats, key)).name, within=60)
    return _shown(await _status(chats, key))


@routes.add("GET", "/api/mcp/policy/<key>")
async def get_access(call: Call, key: str) -> permissions.Access:
    """The rules on its tools."""
    chats = await call.chats()
    status = await _status(chats, key)
    return permissions.read(chats.settings.policy, status.name, status.tools or {})


@routes.add("PUT", "/api/mcp/policy/<key>")
async def set_access(call: Call, key: str, body: permissions.Access) -> permissions.Access:
    """Replace the rules on its tools. It is not reconnected."""
    chats = await call.chats()
    status = await _status(chats, key)
    await on_disk(partial(permissions.write, chats.settings, status.name, status.tools or {}, body))
    return await get_access(call, key)


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    """QwenPaw's clients send every field, and leave empty those that they do not use."""
    kept = {key: value for key, value in keys.items() if key not in REPORTED}
    if kept.get("transport") == "stdio" and kept.get("url") and not kept.get("command"):
        del kept["transport"]
    return {k: None if v in ("", [], {}) and k != "tools" else v for k, v in kept.items()}


async def _add(chats: Chats, cards: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    await on_disk(partial(editing.add, chats.settings, cards))
    return [_shown(await _reload(chats, name, anyway=False)) for name in cards]


async def _change(chats: Chats, key: str, keys: Mapping[str, Any]) -> Status:
    await on_disk(partial(editing.change, chats.settings, editing.find(chats.settings, key), keys))
    return await _settled(chats, key)


async def _settled(chats: Chats, key: str, *, anyway: bool = False) -> Status:
    return await _reload(chats, editing.find(chats.settings, key), anyway=anyway)


async def _reload(chats: Chats, name: str, *, anyway: bool) -> Status:
    status: Status | None = await chats.service(SERVICE).ask(
        Reload, name, anyway, within=DEADLINE_S
    )
    if status is None:
        raise NotFound(f"{name} has been removed meanwhile.")
    return status


async def _look(chats: Chats) -> Mapping[str, Status]:
    found: Mapping[str, Status] = await chats.service(SERVICE).ask(Look, within=60)
    return found


async def _status(chats: Chats, key: str) -> Status:
    name = editing.find(chats.settings, key)
    return (await _look(chats)).get(name) or await _reload(chats, name, anyway=False)


REPORTED = ("key", "status", "error", "tool_count", "changed_tools")


def _shown(status: Status) -> dict[str, Any]:
    card: Card = status.card
    count = None if status.tools is None else len(status.tools)
    texts = {key: getattr(card, key) or "" for key in ("command", "cwd", "url")}
    report = dict(
        zip(REPORTED, (status.name, status.state, status.error, count, status.changed), strict=True)
    )
    return (
        card.model_dump()
        | texts
        | {"name": card.name or status.name, "transport": card.route}
        | report
    )


def _tools(status: Status) -> list[ListedTool]:
    if status.tools is None:
        raise Down(
            status.error or f"{status.name} is {status.state}, and has never listed its tools."
        )
    only = status.card.tools
    return [
        ListedTool(
            each.name,
            each.description,
            only is None or each.name in only,
            each.parameters,
            name,
            name in status.changed,
            _withheld(each),
        )
        for name, each in status.tools.items()
    ]


def _withheld(capability: Capability) -> str:
    try:
        schemas.portable(capability.parameters)
    except ValueError as error:
        return str(error)
    return ""
