"""Signing in to an MCP server, from a browser on any device."""

from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct
from quart import Response

from actors import AskError, Ref
from paw.api import mcp
from paw.api.call import Call, Routes
from paw.drivers import credentials, editing, messages
from paw.drivers.line import Site
from paw.drivers.oauth import keyring
from paw.drivers.oauth.logins import Target
from paw.drivers.oauth.messages import (
    DEADLINE_S,
    SERVICE,
    Begin,
    Check,
    Claim,
    Expect,
    Finish,
    Forget,
    Invitation,
    KeeperMail,
    Progress,
)
from paw.errors import Invalid, NotFound, PawError
from paw.workspaces.chats import Chats

CALLBACK = "/api/mcp/oauth/callback"

routes, callbacks = Routes(per_agent=True), Routes()


class Pasted(Struct):
    url: Annotated[str, Meta(max_length=32_768)]


@routes.add("POST", "/api/mcp/login/<key>")
async def begin_login(call: Call, key: str) -> Invitation:
    """Begin to sign in. Open the answer's `url` in a browser."""
    port = (call.request.server or ("", None))[1]
    return await begin(await call.chats(), key, f"http://127.0.0.1:{port}{CALLBACK}")


@routes.add("GET", "/api/mcp/login/<key>")
async def check_login(call: Call, key: str) -> Progress:
    """How the latest sign-in stands."""
    _, keeper = await _keeper(await call.chats(), key)
    return await keeper.ask(Check, within=DEADLINE_S)


@routes.add("PUT", "/api/mcp/login/<key>")
async def finish_login(call: Call, key: str, body: Pasted) -> dict[str, Any]:
    """Finish with the address that the browser was sent to, and connect."""
    await _finish(await call.chats(), key, "".join(body.url.split()).strip("'\"<>"))
    return await mcp.get_server(call, key)


@routes.add("DELETE", "/api/mcp/login/<key>")
async def logout(call: Call, key: str) -> dict[str, Any]:
    """Delete its tokens, have them revoked, and end the connection that used them."""
    chats = await call.chats()
    target, keeper = await _keeper(chats, key)
    await keeper.ask(Forget, target, within=DEADLINE_S)
    await _reconnect(chats, target.name, at_once=True)
    return await mcp.get_server(call, key)


@callbacks.add("GET", CALLBACK, public=True, produces="text/plain")
async def callback(call: Call) -> Response:
    """Where a browser arrives after signing in. Its `state` admits it, once."""
    try:
        chats, name = await _claim(call)
        query = call.request.query_string.decode("latin-1")
        await _finish(chats, name, f"http://localhost{call.request.path}?{query}")
        text, status = f"paw is signed in to {name}. You can close this page.", 200
    except PawError as error:
        text, status = (await call.paw.mask())(str(error)), error.status
    headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
    return Response(f"{text}\n", status, headers, content_type="text/plain; charset=utf-8")


@callbacks.add("GET", f"{CALLBACK}/<issuer>", public=True, produces="text/plain")
async def callback_of_issuer(call: Call, issuer: str) -> Response:
    """The same, for a client that paw has registered itself."""
    return await callback(call)


async def begin(chats: Chats, key: str, callback_url: str) -> Invitation:
    target, keeper = await _keeper(chats, key)
    if target.auth.is_machine:
        raise Invalid(f"{target.name} gets its tokens without a sign-in.")
    invitation = await keeper.ask(Begin, target, callback_url, within=DEADLINE_S)
    await chats.service(SERVICE).ask(Expect, target.name, invitation.state, within=30)
    return invitation


async def _claim(call: Call) -> tuple[Chats, str]:
    state = call.request.args.get("state", "")
    for agent in call.paw.running_agents():
        with suppress(PawError, AskError):
            chats = await call.paw.chats(agent)
            if name := await chats.service(SERVICE).ask(Claim, state, within=30):
                return chats, name
    raise NotFound("This sign-in is unknown, or over. Run `paw mcp login` again.")


async def _finish(chats: Chats, key: str, url: str) -> None:
    target, keeper = await _keeper(chats, key)
    await keeper.ask(Finish, target, url, within=DEADLINE_S)
    await _reconnect(chats, target.name, at_once=False)


async def _reconnect(chats: Chats, name: str, *, at_once: bool) -> None:
    registrar = chats.service(messages.SERVICE)
    await registrar.ask(messages.Reload, name, True, at_once, within=messages.DEADLINE_S)


async def _keeper(chats: Chats, key: str) -> tuple[Target, Ref[KeeperMail]]:
    name = editing.find(chats.settings, key)
    site = Site(name, chats.settings.agent.drivers[name], chats.settings)
    if (target := credentials.target_of(name, site.card, site.fill)) is None:
        raise Invalid(f"{name} has no sign-in: it is a command, or has credentials of its own.")
    return target, await keyring.find(chats.service(SERVICE), name)
