"""QwenPaw's /mcp routes, and `paw mcp`."""

import json

import pytest

from paw.home.secrets import Secrets
from tests.support.driven import Folder, over_http

UNUSED = {
    "description": "",
    "url": "",
    "headers": {},
    "cwd": "",
    "transport": "stdio",
    "tools": None,
}


@pytest.fixture
def server(tmp_path):
    return Folder(tmp_path / "server")


def files_of(paw):
    folder = paw.home.agent("default")
    return "".join(path.read_text() for path in (folder.config, folder.policy) if path.exists())


def test_a_server_is_added_changed_and_removed_and_its_secret_is_never_in_the_clear(served, server):
    http, secrets = served.http, Secrets(served.home)
    client = UNUSED | server.card | {"name": "My server", "env": {"API_KEY": "first-secret"}}
    made = http.post("/api/mcp", json={"client_key": "one", "client": client})
    assert (made.status_code, made.json()["status"], made.json()["name"]) == (
        201,
        "connected",
        "My server",
    )
    assert http.post("/api/mcp", json={"client_key": "ONE", "client": client}).status_code == 409
    assert http.put("/api/mcp/one", json=made.json()).json() == made.json()
    assert len(server.logged("start")) == 1
    changed = http.put("/api/mcp/one", json={"env": {"API_KEY": "second-secret"}})
    assert list(map(secrets.get, secrets.names())) == ["second-secret"]
    assert len(server.logged("start")) == 2
    assert "-secret" not in made.text + changed.text + http.get("/api/mcp").text + files_of(served)
    tools = http.put("/api/mcp/tools/one", json={"tools": ["echo"]}).json()
    assert [tool["name"] for tool in tools if tool["enabled"]] == ["echo"]
    assert http.patch("/api/mcp/toggle/one").json()["status"] == "disabled"
    assert server.alive == []
    http.put("/api/mcp/policy/one", json={"default_effect": "allow"})
    assert http.delete("/api/mcp/one").status_code == 200
    assert (http.get("/api/mcp/one").status_code, secrets.names()) == (404, [])
    assert "one" not in files_of(served)


def test_an_access_policy_becomes_rules_and_reads_back(served, server):
    served.http.post("/api/mcp", json={"client_key": "two", "client": server.card})
    who = {
        "source_type": "channel",
        "source_value": "console",
        "subject_type": "user",
        "subject_value": "default",
    }
    access = {
        "default_effect": "deny",
        "client_overrides": [who | {"effect": "ask"}],
        "tool_defaults": [
            {"tool_name": "echo", "effect": "allow"},
            {"tool_name": "pid", "effect": "allow"},
        ],
        "tool_overrides": [who | {"tool_name": "pid", "effect": "deny"}],
        "unmanaged_rules_count": 0,
    }
    assert served.http.put("/api/mcp/policy/two", json=access).json() == access
    verdicts = [
        json.loads(served.cli("policy", "explain", "--json", "--tool", f"two__{tool}").stdout)[
            "verdict"
        ]
        for tool in ("env", "echo", "pid")
    ]
    assert verdicts == ["ask", "allow", "deny"]
    assert served.http.put("/api/mcp/policy/two", json={}).json()["tool_defaults"] == []
    assert len(server.logged("start")) == 1


@pytest.mark.parametrize(
    ("key", "client", "why"),
    [
        ("a.b", {"command": "true"}, "a name starts"),
        ("a", {"command": "no-such-program", "env": {"TOKEN": "a-secret"}}, "not installed"),
        ("a", {"command": "true", "comand": "x"}, "did you mean command"),
        ("a", {"command": "true", "env": [1]}, "a.env"),
        ("a", {"command": "true", "env": {"TOKEN": 12345678}}, "paw secrets set"),
    ],
)
def test_a_bad_card_changes_nothing(served, key, client, why):
    before = files_of(served), Secrets(served.home).names()
    refused = served.http.post("/api/mcp", json={"client_key": key, "client": client})
    assert (refused.status_code, why in refused.text) == (422, True), refused.text
    assert (files_of(served), Secrets(served.home).names()) == before


def test_the_command_sends_a_header_and_says_why_a_server_fails(served, server):
    with over_http(server) as http:
        http.status = 503
        added = served.cli(
            "mcp", "add", "web", http.url, "-H", "Authorization: Bearer my-own-token"
        )
        assert (added.returncode, "HTTP 503" in added.stderr) == (1, True)
        assert served.http.get("/api/mcp/tools/web").status_code == 502
        http.status = 200
        assert "web__echo" in served.cli("mcp", "test", "web").stdout
        assert http.headers[-1]["Authorization"] == "Bearer my-own-token"
        assert "connected" in served.cli("mcp").stdout
        assert served.cli("mcp", "remove", "web").returncode == 0
