"""Creating, listing, changing, copying and deleting agents."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from paw.api.call import Call, ModelSlot, Routes
from paw.errors import Invalid, PawError
from paw.home.settings import Settings

routes = Routes()


class AgentView(Struct, kw_only=True):
    id: str
    name: str
    description: str = ""
    workspace_dir: str
    enabled: bool
    startup_status: Literal["running", "pending", "disabled", "failed"]
    active_model: ModelSlot | None = None
    problems: tuple[str, ...] = ()  # why an edit to its config is not in force
    pinned: bool = False
    backend: str = "paw"


class NewAgent(Struct):
    name: str = ""
    id: str | None = None
    description: str = ""
    active_model: ModelSlot | None = None


class Copy(Struct):
    name: str | None = None
    id: str | None = None
    copy_md_files: bool = True


class Toggle(Struct):
    enabled: bool


@routes.add("GET", "/api/agents")
async def list_agents(call: Call) -> dict[str, list[AgentView]]:
    """Every agent. `pending` means that it has not been needed since paw started."""
    return {"agents": [await _listed(call, agent) for agent in call.paw.home.agent_ids()]}


@routes.add("POST", "/api/agents", status=201)
async def create_agent(call: Call, body: NewAgent) -> AgentView:
    """Create an agent. Without an id, it gets one made of its name."""
    if not (body.id or body.name):
        raise Invalid("Give the agent an id or a name.")
    keys = {"name": body.name, "description": body.description, "model": body.active_model}
    given = {key: str(value) for key, value in keys.items() if value}
    return _view(call, await call.paw.create_agent(body.id, given))


@routes.add("GET", "/api/agents/<agent>")
async def get_agent(call: Call, agent: str) -> dict[str, Any]:
    """The agent, with every key of its `agent.yaml` but `channels`, which may hold secrets."""
    return _whole(call, await call.paw.settings(agent))


@routes.add("PUT", "/api/agents/<agent>")
async def update_agent(call: Call, agent: str, body: dict[str, Any]) -> dict[str, Any]:
    """Set keys of `agent.yaml`; null removes one. What is sent back unchanged is left alone."""
    now = await get_agent(call, agent)
    changes = {key: value for key, value in body.items() if key not in now or value != now[key]}
    if "active_model" in changes:
        slot = changes.pop("active_model")
        try:
            changes["model"] = slot and str(msgspec.convert(slot, ModelSlot))
        except msgspec.ValidationError as error:
            raise Invalid(f"active_model: {error}") from None
    changes.pop("startup_status", None)  # it may have moved on since the client read it
    return _whole(call, await call.paw.edit_agent(agent, changes))


@routes.add("PATCH", "/api/agents/<agent>/toggle")
async def toggle_agent(call: Call, agent: str, body: Toggle) -> dict[str, Any]:
    """Enable or disable an agent. A disabled one finishes its running turns and starts none."""
    await call.paw.edit_agent(agent, {"enabled": body.enabled})
    return {"success": True, "agent_id": agent, "enabled": body.enabled}


@routes.add("POST", "/api/agents/<agent>/copy", status=201)
async def copy_agent(call: Call, agent: str, body: Copy) -> AgentView:
    """A new agent with this one's config and persona files, and none of its chats."""
    name = body.name or body.id or f"{(await call.paw.settings(agent)).agent.name or agent} copy"
    keys = {"name": name, "enabled": None}
    made = await call.paw.create_agent(body.id, keys, like=agent, with_files=body.copy_md_files)
    return _view(call, made)


@routes.add("DELETE", "/api/agents/<agent>")
async def delete_agent(call: Call, agent: str) -> dict[str, Any]:
    """Stop an agent, and erase its folder with its chats and files."""
    await call.paw.delete_agent(agent)
    return {"success": True, "agent_id": agent}


async def _listed(call: Call, agent: str) -> AgentView:
    try:
        return _view(call, await call.paw.settings(agent))
    except PawError as error:
        return AgentView(
            id=agent,
            name=agent,
            workspace_dir=str(call.paw.home.agents / agent / "files"),
            enabled=False,
            startup_status="failed",
            problems=(str(error),),
        )


def _whole(call: Call, settings: Settings) -> dict[str, Any]:
    view = msgspec.json.decode(msgspec.json.encode(_view(call, settings)))
    return {**settings.agent.model_dump(mode="json", exclude={"channels"}), **view}


def _view(call: Call, settings: Settings) -> AgentView:
    agent, folder = settings.agent, settings.folder
    running = folder.id in call.paw.running_agents()
    return AgentView(
        id=folder.id,
        name=agent.name or folder.id,
        description=agent.description,
        workspace_dir=str(folder.files),
        enabled=agent.enabled,
        startup_status=("running" if running else "pending") if agent.enabled else "disabled",
        active_model=ModelSlot.of(settings.default_model),
        problems=settings.problems,
    )
