"""The daemon itself: health, the actor tree, config and secrets."""

import time
from functools import partial
from typing import Any

from msgspec import Struct

from paw import __version__
from paw.api.call import Call, Routes
from paw.errors import PawError, Unavailable
from paw.home.secrets import Secrets
from paw.workspaces.operations import on_disk
from supervisors import Snapshot

routes = Routes()


class Health(Struct):
    status: str
    agents_loaded: int
    uptime_seconds: float


class ActorPath(Struct):
    path: str


class SecretValue(Struct):
    value: str


@routes.add("GET", "/api/healthz", public=True)
async def health(call: Call) -> Health:
    """200 if paw can open files and reach the journal of each running agent, and 503 if not."""
    try:
        await call.paw.check_health()
    except PawError:  # its words may name paths, and this route takes no token
        raise Unavailable("paw is not healthy.") from None
    return Health("ok", len(call.paw.running_agents()), round(time.monotonic() - call.paw.began, 1))


@routes.add("GET", "/api/version")
async def version(call: Call) -> dict[str, str]:
    """Which paw this is."""
    return {"version": __version__}


@routes.add("GET", "/api/tree")
async def tree(call: Call) -> Snapshot:
    """Every actor that is awake, with its state, queue and restarts."""
    return call.paw.tree()


@routes.add("POST", "/api/tree/restart", status=202)
async def restart(call: Call, body: ActorPath) -> dict[str, str]:
    """Restart one actor, with all below it. Its mail waits for it."""
    call.paw.restart(body.path)
    return {"restarting": body.path}


@routes.add("GET", "/api/config")
async def get_config(call: Call) -> dict[str, Any]:
    """`config.yaml` as it is in force. References to secrets stay references."""
    return (await call.paw.config()).model_dump(mode="json")


@routes.add("PATCH", "/api/config")
async def edit_config(call: Call, body: dict[str, Any]) -> dict[str, Any]:
    """Set dotted keys of `config.yaml`; null removes one."""
    return (await call.paw.edit_config(body)).model_dump(mode="json")


@routes.add("GET", "/api/secrets")
async def list_secrets(call: Call) -> list[str]:
    """The names of the stored secrets. No route gives their values."""
    return await on_disk(Secrets(call.paw.home).names)


@routes.add("PUT", "/api/secrets/<name>")
async def set_secret(call: Call, name: str, body: SecretValue) -> dict[str, str]:
    """Store a secret."""
    await on_disk(partial(Secrets(call.paw.home).set, name, body.value))
    return {"name": name}


@routes.add("DELETE", "/api/secrets/<name>")
async def delete_secret(call: Call, name: str) -> dict[str, bool]:
    """Delete a secret."""
    await on_disk(partial(Secrets(call.paw.home).delete, name))
    return {"deleted": True}
