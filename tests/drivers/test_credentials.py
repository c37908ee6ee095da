"""OAuth, AK/SK and bindings, against servers on loopback."""

import base64
import errno
import hmac
import json
import time
from functools import partial
from unittest import mock

import pytest
import trio
from pydantic import ValidationError

from paw.api import mcp, mcp_login
from paw.drivers.oauth import account
from paw.drivers.oauth.logins import Logins
from paw.drivers.port import NeedsLogin
from paw.errors import Conflict, Invalid
from paw.home.cards import Card
from paw.home.secrets import Secrets
from tests.support.authority import MACHINE, MACHINE_SECRET, authority, begin, sign_in
from tests.support.driven import eventually

ECHO = '{"echo": {}}'
MACHINE_AUTH = {"kind": "oauth2_cc", "client_id": MACHINE, "client_secret": "${SECRET}"}


@pytest.fixture
def served_web(driven):
    with authority(driven.server("web")) as server:
        yield server


@pytest.fixture
def web(driven, served_web):
    driven.cards(web={"url": served_web.url})
    driven.environment["SECRET"] = MACHINE_SECRET
    return served_web


def later(seconds):
    return mock.patch("time.time", partial(lambda now: now() + seconds, time.time))


async def settled(driven):
    return await driven.api(mcp.reload_server, "web")


async def test_a_bare_url_signs_in_and_stays_signed_in_over_a_restart(driven, web):
    async with driven.running():
        shown = await settled(driven)
        assert shown["status"] == "needs_login"
        assert "paw mcp login web" in shown["error"]
        assert set(web.paths) == {"/mcp"}
        assert (await sign_in(driven, "web", web.approve))["status"] == "connected"
    for _ in range(2):  # the second needs the refresh token that the first was given
        web.access.clear()
        async with driven.running():
            assert await driven.call("web__echo") == ECHO
    assert web.grants == ["authorization_code", "refresh_token", "refresh_token"]


async def test_a_server_on_sse_needs_a_login_too_and_is_not_tried_again(driven, web):
    driven.cards(web={"url": web.url, "transport": "sse"})
    async with driven.running():
        assert (await settled(driven))["status"] == "needs_login"
        tried = len(web.paths)
        await trio.sleep(1)
        assert len(web.paths) == tried


async def test_given_endpoints_are_used_without_discovery(driven, web):
    ends = {"token_endpoint": f"{web.root}/token", "authorization_endpoint": f"{web.root}/a"}
    driven.cards(web={"url": web.url, "auth": MACHINE_AUTH | ends | {"kind": "OAuth"}})
    async with driven.running():
        assert (await settled(driven))["status"] == "needs_login"
        await sign_in(driven, "web", web.approve)
        web.access.clear()
        assert await driven.call("web__echo") == ECHO
    assert set(web.paths) == {"/mcp", "/token"}


async def test_metadata_of_another_issuer_is_refused(driven, web):
    with authority(driven.server("other")) as other:
        web.issuer, other.metadata = other.root, {"issuer": web.root}
        async with driven.running():
            with pytest.raises(NeedsLogin, match="different issuer"):
                await begin(driven, "web")


async def test_tokens_and_the_registered_secret_are_encrypted_and_masked(driven, web):
    async with driven.running():
        await sign_in(driven, "web", web.approve)
        hidden = [*web.access, *web.refresh, list(web.clients.values())[-1]]
        mask = await driven.paw.mask()
        assert all(mask(value).startswith("[secret MCP_LOGIN_") for value in hidden)
    files = b"".join(path.read_bytes() for path in driven.home.root.rglob("*") if path.is_file())
    assert not any(value.encode() in files for value in hidden)


@pytest.mark.parametrize("is_connected", [True, False])
async def test_m6_a_token_that_cannot_be_renewed_needs_a_login_at_once(driven, web, is_connected):
    async with driven.running():
        await sign_in(driven, "web", web.approve)
        assert await driven.call("web__echo") == ECHO
        web.access.clear()
        web.refresh.clear()
        if not is_connected:
            driven.actor("workspaces/default/drivers/web").restart()
            await trio.sleep(0.5)
        with trio.fail_after(10), later(7200):
            for _ in range(3):
                assert "paw mcp login web" in await driven.call("web__echo")
        assert (await driven.status("web")).status == "needs_login"
        assert web.grants == ["authorization_code", "refresh_token"]
        assert web.paths.count("/register") == 1
        await sign_in(driven, "web", web.approve)
        assert await driven.call("web__echo") == ECHO


async def test_m6_an_outage_of_the_token_endpoint_is_an_ordinary_failure(driven, web):
    async def is_connected():
        return (await driven.status("web")).status == "connected"

    async with driven.running():
        await sign_in(driven, "web", web.approve)
    web.access.clear()
    web.outages = 1000
    async with driven.running():
        shown = await settled(driven)
        assert (shown["status"], "HTTP 503" in shown["error"]) == ("failed", True)
        web.outages = 0
        await eventually(is_connected)
        assert await driven.call("web__echo") == ECHO


async def test_a_token_serves_on_while_its_early_renewal_fails(driven, web):
    async with driven.running():
        await sign_in(driven, "web", web.approve)
        web.outages = 1000
        with later(3400):
            assert [await driven.call("web__echo") for _ in range(3)] == [ECHO] * 3
        assert web.grants.count("refresh_token") == 3


async def test_calls_and_a_reload_share_one_refresh(driven, web):
    async def call(session):
        assert await driven.call("web__echo", session) == ECHO

    async with driven.running():
        await sign_in(driven, "web", web.approve)
        await call("first")
        web.access.clear()
        web.delay = 0.5
        async with trio.open_nursery() as nursery:
            for number in range(10):
                nursery.start_soon(call, f"s{number}")
            nursery.start_soon(settled, driven)
        assert web.grants == ["authorization_code", "refresh_token"]
        assert (await driven.status("web")).error == ""


async def test_a_rotated_token_is_not_used_until_it_is_saved_and_is_not_lost(driven, web):
    async with driven.running():
        await sign_in(driven, "web", web.approve)
        web.access.clear()
        with mock.patch.object(Logins, "save", side_effect=OSError(errno.ENOSPC, "Disk full")):
            assert "Disk full" in await driven.call("web__echo")
        assert not any(h.get("Authorization", "")[7:] in web.access for h in web.headers)
        assert await driven.call("web__echo") == ECHO
        assert web.grants == ["authorization_code", "refresh_token"]


async def test_tokens_go_to_no_other_url_or_agent(driven, web):
    with authority(driven.server("other")) as other:
        async with driven.running():
            await sign_in(driven, "web", web.approve)
            await driven.api(mcp.change_server, "web", {"url": other.url})
            assert other.headers
            assert not any("Authorization" in each for each in other.headers)
            await driven.api(mcp.change_server, "web", {"url": web.url})
            assert (await settled(driven))["error"] == ""
            await driven.paw.create_agent("copy", {}, like="default")
            copied = await mcp._settled(await driven.paw.chats("copy"), "web")
            assert copied.state == "needs_login"
            await driven.paw.edit_config({"active_agent": "copy"})
            await sign_in(driven, "web", web.approve)
            await driven.paw.edit_config({"active_agent": "default"})
            assert len(Secrets(driven.home).names()) == 2
            await driven.paw.delete_agent("copy")
            assert len(Secrets(driven.home).names()) == 1


@pytest.mark.parametrize("how", ["logout", "route", "file"])
async def test_tokens_are_deleted(driven, web, how):
    async with driven.running():
        await sign_in(driven, "web", web.approve)
        assert Secrets(driven.home).names()
        if how == "logout":
            assert (await driven.api(mcp_login.logout, "web"))["status"] == "needs_login"
            assert set(web.revoked) == web.refresh
        elif how == "route":
            await driven.api(mcp.remove_server, "web")
        else:
            driven.cards()
            await driven.api(mcp.list_servers)
        await eventually(lambda: not Secrets(driven.home).names())


async def test_a_sign_in_takes_its_own_address_once_and_in_time(driven, web):
    async def paste(url):
        await driven.api(mcp_login.finish_login, "web", mcp_login.Pasted(url))

    async with driven.running():
        old, new = [web.approve((await begin(driven, "web")).url) for _ in range(2)]
        for wrong in (old, "", "http://[", "?state=é"):
            with pytest.raises(Invalid):
                await paste(wrong)
        await paste(f" '{new[:40]}\n{new[40:]}' ")
        with pytest.raises(Conflict):
            await paste(new)
        with mock.patch.object(account, "LOGIN_S", -1), pytest.raises(Conflict):
            await sign_in(driven, "web", web.approve)


@pytest.mark.parametrize("is_given", [True, False])
async def test_client_credentials_are_cached_retried_and_renewed_early(driven, web, is_given):
    endpoint = {"token_endpoint": f"{web.root}/token"} if is_given else {}
    driven.cards(web={"url": web.url, "auth": MACHINE_AUTH | endpoint})
    web.outages = 2
    async with driven.running():
        assert (await settled(driven))["status"] == "connected"
        await settled(driven)
        (token,) = web.access
        assert token not in await driven.call("web__echo", said=token)
        assert len(web.grants) == 3
        with later(3301):
            assert await driven.call("web__echo") == ECHO
        assert len(web.grants) == 4
        assert any("well-known" in path for path in web.paths) != is_given
    store = Secrets(driven.home)
    assert not any(token in store.get(name) for name in store.names())


async def test_a_wrong_client_secret_is_not_tried_again(driven, web):
    driven.cards(web={"url": web.url, "auth": MACHINE_AUTH})
    web.clients[MACHINE] = "another"
    async with driven.running():
        shown = await settled(driven)
        assert (shown["status"], "invalid_client" in shown["error"]) == ("needs_login", True)


async def test_a_client_secret_goes_to_no_second_issuer(driven, web):
    driven.cards(web={"url": web.url, "auth": MACHINE_AUTH})
    async with driven.running():
        assert (await settled(driven))["status"] == "connected"
    with authority(driven.server("other")) as other:
        web.issuer = other.root
        async with driven.running():
            assert "auth.issuer" in (await settled(driven))["error"]
        assert other.grants == []


async def test_ak_sk_signs_each_request(driven, web):
    web.is_open, driven.environment["AK"] = True, "the-access-key"
    auth = {"kind": "ak_sk", "access_key": "${AK}", "secret_key": "${SECRET}"}
    header = "HMAC ${auth.access_key}:${auth.timestamp}:${auth.signature}"
    driven.cards(web={"url": web.url, "auth": auth, "headers": {"Authorization": header}})
    async with driven.running():
        await driven.call("web__echo")
        with later(100):
            await driven.call("web__echo")
    signed = [each["Authorization"].removeprefix("HMAC ").split(":") for each in web.headers]
    for key, when, signature in signed:
        digest = hmac.digest(MACHINE_SECRET.encode(), f"{key}:{when}:web".encode(), "sha256")
        assert (key, signature) == ("the-access-key", base64.b64encode(digest).decode())
    assert max(int(each[1]) for each in signed) >= int(signed[0][1]) + 100


async def test_a_token_can_be_bound_to_another_header_or_to_a_variable(driven, web):
    web.is_open, auth = True, MACHINE_AUTH | {"token_endpoint": f"{web.root}/token"}
    driven.cards(
        web={"url": web.url, "auth": auth, "headers": {"X-Token": "${auth.access_token}"}},
        own=driven.server("own").card | {"auth": auth, "env": {"TOKEN": "${auth.access_token}"}},
    )
    async with driven.running():
        await driven.call("web__echo")
        assert web.headers[-1]["X-Token"] in web.access
        assert "Authorization" not in web.headers[-1]
        assert '"TOKEN": "[secret own token 1]"' in await driven.call("own__env")


async def test_a_password_in_the_url_is_still_sent(driven, web):
    web.is_open = True
    driven.cards(web={"url": web.url.replace("//", "//me:${SECRET}@")})
    async with driven.running():
        await driven.call("web__echo")
    assert web.headers[-1]["Authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"auth": {"kind": "oauth2_cc"}}, "needs client_id and client_secret"),
        ({"auth": {"client_id": "a"}}, "does not go with the kind static"),
        ({"auth": MACHINE_AUTH | {"client_secret": "written-out"}}, "looks like a secret"),
        ({"auth": {"kind": "ak_sk", "access_key": "${A}", "secret_key": "${B}"}}, "signature"),
        ({"headers": {"A": "${auth.access_token}"}}, "yields no access_token"),
        ({"url": None, "command": "x", "auth": MACHINE_AUTH}, "needs auth.token_endpoint"),
        ({"auth": {"kind": "oauth", "redirect_uri": "https://a.test/{b}"}}, "redirect_uri"),
    ],
)
def test_a_card_with_half_a_credential_is_refused(keys, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Card.model_validate({"url": "https://a.test/mcp"} | keys)


def test_the_login_command_takes_a_pasted_address_or_waits_for_the_callback(stopped, served_web):
    web = served_web

    def shown(terminal):
        terminal.expect(r"(http://\S+)\s")
        url = terminal.match[1]
        terminal.expect("paste")
        return web.approve(url)

    stopped.start()
    assert "paw mcp login web" in stopped.cli("mcp", "add", "web", web.url).stderr
    with stopped.terminal("mcp", "login", "web") as terminal:
        ended_at = shown(terminal)
        terminal.sendline("nonsense")
        terminal.expect("Copy all of it")
        terminal.sendline(ended_at)
        terminal.expect("Signed in to web")
        assert terminal.wait() == 0
    assert stopped.cli("mcp", "logout", "web").stdout == "Signed out of web.\n"
    assert json.loads(stopped.cli("mcp", "list", "--json").stdout)[0]["status"] == "needs_login"
    with stopped.terminal("mcp", "login", "web") as terminal:
        ended_at = shown(terminal)
        del stopped.http.headers["Authorization"]
        assert stopped.http.get(f"{ended_at}x").status_code == 404
        page = stopped.http.get(ended_at)
        assert (page.status_code, page.headers["Content-Type"]) == (
            200,
            "text/plain; charset=utf-8",
        )
        assert stopped.http.get(ended_at).status_code == 404
        terminal.expect("Signed in to web")
        assert terminal.wait() == 0
    assert stopped.complaints() == []
