"""paw as an MCP server, for the SDK's client in both eras and on both transports."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager
from urllib.parse import quote

import httpx2
import pytest
import trio
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from paw.api.mcp_server.tools import BUSY_MAX
from paw.home import lock
from paw.home.secrets import Secrets
from tests.api.scripts import ENDLESS, NOW, SLOW, WORDS
from tests.support.model import script
from tests.support.outside import PAW, TOKEN, texts_of, until
from tests.support.programs import PATH, program

ACCEPT = {"Accept": "application/json, text/event-stream"}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
every_way = pytest.mark.parametrize(
    "way", ["http auto", "http legacy", "stdio auto", "stdio legacy"]
)


@asynccontextmanager
async def app(paw, way="http auto"):
    route, mode = way.split()
    async with httpx2.AsyncClient(headers=paw.http.headers, timeout=60, trust_env=False) as http:
        if route == "http":
            transport = streamable_http_client(f"{paw.url}/mcp", http_client=http)
        else:
            command = StdioServerParameters(command=PAW, args=["mcp", "serve"], env=paw.environment)
            transport = stdio_client(command, errlog=subprocess.DEVNULL)
        async with Client(transport, mode=mode) as client:
            assert client.protocol_version.startswith("2026" if mode == "auto" else "2025")
            yield client


async def ask(client, message, progress=None, **more):
    return await client.call_tool("ask_agent", {"message": message, **more}, None, progress)


def reason(result):
    assert result.is_error
    return result.content[0].text


async def begin(nursery, client, message, session, cue="Working."):
    """Asks in the background, and returns the progress that has the cue."""
    said, heard = trio.open_memory_channel(1000)

    async def progress(_done, _total, text):
        said.send_nowait(text)

    async def run():
        await ask(client, message, progress, session_id=session)

    nursery.start_soon(run)
    with trio.fail_after(60):
        while cue not in (text := await heard.receive()):
            pass
    return text


async def idle(paw, session):
    await trio.to_thread.run_sync(until, lambda: paw.chat(session)["status"] == "idle", 30)
    return json.dumps(paw.history(session))


def writing(path):
    return script({"calls": [("write_file", {"file_path": str(path), "content": "x"})]}, "Done.")


@every_way
async def test_an_app_lists_asks_goes_on_and_searches(served, way):
    served.http.post("/api/memory/remember", json={"text": "The boiler is in the attic."})
    async with app(served, way) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["list_agents", "ask_agent", "search_memory"]
        listed = (await client.call_tool("list_agents")).structured_content
        assert listed["agents"][0]["id"] == "default"
        first = (await ask(client, script("Grüße", say=way))).structured_content
        assert (first["answer"], first["agent"]) == ("Grüße", "default")
        await ask(client, "and then", session_id=first["session_id"], agent=None)
        assert any(way in (t := json.dumps(r)) and "and then" in t for r in served.model.requests)
        assert served.chat(first["session_id"])["channel"] == "mcp"
        found = await client.call_tool("search_memory", {"query": "boiler", "limit": 1})
        assert "attic" in found.structured_content["passages"][0]["text"]
        assert "400" in reason(await ask(client, script({"fault": 400})))
        with pytest.raises(MCPError, match="The tools are"):
            await client.call_tool("approve")
    assert [line for line in served.complaints() if "ERROR" in line] == []


@every_way
async def test_cancelling_stops_that_turn_and_no_other(served, way):
    mine, other = f"mine {way}", f"other {way}"
    async with app(served, way) as client, app(served, way) as second, trio.open_nursery() as rest:
        await begin(rest, second, script(ENDLESS), other)
        async with trio.open_nursery() as nursery:
            await begin(nursery, client, script(ENDLESS, say="keep this"), mine)
            nursery.cancel_scope.cancel()
        assert "keep this" in await idle(served, mine)
        assert not (await ask(client, "again", session_id=mine)).is_error
        assert served.stop_turn(other) == {"stopped": True}


@pytest.mark.parametrize("way", ["http auto", "stdio legacy"])
async def test_an_approval_is_told_of_and_only_the_owner_answers(served, tmp_path, way):
    file, session = tmp_path / "outside", f"approval {way}"
    async with app(served, way) as client, trio.open_nursery() as nursery:
        told = await begin(nursery, client, writing(file), session, "waits for approval")
        assert f"write {file}" in told
        for command in ("/approve", " \n/APPROVE always", "/deny", "/answer yes", "/restart"):
            assert "Only the owner" in reason(await ask(client, command, session_id=session))
        assert "busy" in reason(await ask(client, "yes, do", session_id=session))
        assert not (await ask(client, "/etc/hosts is only text")).is_error
        assert not file.exists()
        asked = told.partition("approvals approve ")[2][:8]
        served.http.post("/api/approval/approve", json={"request_id": asked}).raise_for_status()
    assert file.read_text() == "x"


async def test_refusals_are_tool_errors_that_state_the_limit(served):
    async with app(served) as client:
        assert "400" in reason(await ask(client, script({"fault": 400})))
        assert "nobody" in reason(await ask(client, "hi", agent="nobody"))
        assert "empty" in reason(await ask(client, ""))
        assert "1,000,000" in reason(await ask(client, "x" * 5_000_000))
        assert "256" in reason(await ask(client, "hi", session_id="s" * 257))
        assert "`session`" in reason(await ask(client, "hi", session="misspelt"))
        assert "100" in reason(
            await client.call_tool("search_memory", {"query": "a", "limit": 101})
        )
        async with trio.open_nursery() as nursery:
            for number in range(BUSY_MAX):
                await begin(nursery, client, script({"wait": 30, "text": "late"}), f"many {number}")
            assert f"{BUSY_MAX} chats" in reason(await ask(client, "one more"))
            nursery.cancel_scope.cancel()
        for number in range(BUSY_MAX):
            await idle(served, f"many {number}")


async def test_rules_can_name_the_channel(served):
    served.http.post("/api/agents", json={"id": "ruled"}).raise_for_status()
    rule = "{action: deny, tool: get_current_time, channel: mcp, reason: Not for apps}"
    served.home.agent("ruled").policy.write_text(f"rules:\n  apps: {rule}\n")
    async with app(served) as client:
        await ask(client, script(NOW, "Done."), agent="ruled")
    served.ask(script(NOW, "Done."), agent_id="ruled")
    audit = served.http.get("/api/agents/ruled/audit", params={"decision": "deny"}).text
    assert audit.count("Not for apps") == 1


async def test_secrets_are_masked(served, tmp_path):
    Secrets(served.home).set("KEY", value := "dummy-störed-value")
    async with app(served) as client, trio.open_nursery() as nursery:
        assert (await ask(client, script(value))).structured_content["answer"] == "[secret KEY]"
        assert value not in reason(await ask(client, "hi", agent=value))
        told = await begin(nursery, client, writing(tmp_path / value), "masked", "approval")
        assert "[secret KEY]" in told
        served.stop_turn("masked")


def test_it_is_guarded_like_the_rest(served):
    def post(**headers):
        return served.http.post("/mcp", json=PING, headers=ACCEPT | headers)

    assert post().headers["X-Content-Type-Options"] == "nosniff"
    assert post(Authorization="").status_code == 401
    assert post(Origin="http://elsewhere.test").status_code == 403
    assert post(Host="elsewhere.test").status_code == 403
    assert served.http.get("/mcp").status_code == 405
    assert served.http.post("/mcp", json=[PING], headers=ACCEPT).status_code == 422
    with served.connect() as sock:
        head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        sock.sendall(f"{head}Content-Length: {33 * 2**20}\r\n\r\n".encode())
        assert sock.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("route", ["http", "stdio"])
def test_an_agent_that_asks_itself_goes_one_level_deep(stopped, route):
    paw = stopped.start()
    card = {"url": f"{paw.url}/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}
    if route == "stdio":
        own = {name: paw.environment[name] for name in ("PAW_HOME", "PAW_TOKEN")}
        card = {"command": PAW, "args": ["mcp", "serve"], "env": own}
    paw.http.post("/api/mcp", json={"client_key": "me", "client": card}).raise_for_status()
    assert paw.cli("mcp", "allow", "me", "-y").returncode == 0
    message = "the bottom"
    for session in ("second", "first"):
        call = ("me__ask_agent", {"message": message, "session_id": session})
        message = script({"calls": [call]}, f"Back from {session}.")
    paw.ask(message)
    assert "cannot ask in turn" in json.dumps(paw.history("first"))
    assert {chat["session_id"] for chat in paw.http.get("/api/chats").json()} == {"s", "first"}


async def test_stdio_starts_the_daemon_and_a_restart_loses_no_turn(stopped, tmp_path):
    del stopped.environment["PAW_TOKEN"]
    async with app(stopped, "stdio auto") as client:
        async with trio.open_nursery() as nursery:
            await begin(nursery, client, writing(tmp_path / "a"), "kept", "waits for approval")
            assert stopped.cli("stop").returncode == 0
        assert lock.find(stopped.home) is None
        assert "busy" in reason(await ask(client, "still there?", session_id="kept"))
    assert f"write {tmp_path}/a" in stopped.cli("approvals").stdout


def test_stdio_answers_bad_lines_and_says_why_it_is_refused(served):
    lines = f"not json\n\n[]\n{json.dumps(PING)}\n"
    done = served.cli("mcp", "serve", input=lines)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [a["error"]["code"] for a in answers[:2]] == [-32700, -32700]
    assert (answers[2]["result"], done.returncode, done.stderr) == ({}, 0, "")
    wrong = served.environment | {"PAW_TOKEN": "another-token"}
    said = subprocess.check_output([PAW, "mcp", "serve"], input=lines, env=wrong, text=True)
    assert "another token" in said


def test_before_2026_hanging_up_does_not_cancel(served):
    arguments = {"message": script(SLOW), "session_id": "hung up"}
    params = {"name": "ask_agent", "arguments": arguments, "_meta": {"progressToken": 1}}
    call = PING | {"method": "tools/call", "params": params}
    with served.http.stream("POST", "/mcp", json=call, headers=ACCEPT) as response:
        assert any("Working." in line for line in response.iter_lines())
    until(lambda: served.chat("hung up")["status"] == "idle")
    assert texts_of(served.history("hung up")["messages"])[-1] == WORDS


def test_neither_the_routes_nor_the_relay_load_the_sdk():
    code = "import sys, paw.serve, paw.cli.mcp_serve; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "scenario", ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams"]
)
def test_conformance(served, tmp_path, scenario):
    """The other scenarios need tools, resources or prompts of given names."""
    with_token = (  # it has no option for a header
        "const f = fetch; globalThis.fetch = (url, o = {}) => { const h = new Headers(o.headers);"
        f"h.set('Authorization', 'Bearer {TOKEN}'); return f(url, {{...o, headers: h}}) }}"
    )
    done = subprocess.run(
        [program("conformance"), "server", "--url", f"{served.url}/mcp", "--scenario", scenario],
        env={"PATH": PATH, "NODE_OPTIONS": f"--import=data:text/javascript,{quote(with_token)}"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
