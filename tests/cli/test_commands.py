"""The commands that manage a home and its daemon."""

import json
import signal
import socket
import subprocess
import sys

import pexpect

from paw.home import lock
from tests.api.scripts import ENDLESS
from tests.support.model import script
from tests.support.outside import frames_of, response_of, until


def ok(paw, *args, **options):
    done = paw.cli(*args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refused(paw, *args, code=1, **options):
    done = paw.cli(*args, **options)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
    return done.stderr


def test_agents(served):
    def states():
        return {row.split()[0]: row.split()[-2] for row in ok(served, "agents").splitlines()[1:]}

    ok(served, "agents", "create", "cook", "--description", "Cooks")
    ok(served, "agents", "copy", "cook", "baker")
    ok(served, "agents", "disable", "cook")
    assert states().items() >= {"baker": "pending", "cook": "disabled"}.items()
    assert ok(served, "config", "get", "description", "-a", "baker") == "Cooks\n"
    assert "disabled" in refused(served, "ask", "-a", "cook", "hello")
    ok(served, "agents", "enable", "cook")
    assert ok(served, "ask", "-a", "cook", "hello") == "echo: hello\n"
    refused(served, "agents", "delete", "cook", input="n\n")
    assert "no agent '..'" in refused(served, "agents", "delete", "-y", "..")
    assert "cook" in served.home.agent_ids()
    ok(served, "agents", "delete", "-y", "cook")
    assert "cook" not in states()


def test_chats(served):
    served.ask("hello", "mine")
    with served.stream(script(ENDLESS), "mine") as response:
        assert ok(served, "chats", "stop", "mine") == "Stopped.\n"
        assert response_of(frames_of(response))["status"] == "cancelled"
    ok(served, "chats", "rename", served.chat("mine")["id"][:8], "My chat")
    assert "My chat" in ok(served, "chats")
    shown = ok(served, "chats", "show", "mine").splitlines()
    assert shown[:2] == ["user: hello", "assistant: echo: hello"]
    assert shown[-1].startswith("assistant (cancelled): ")
    ok(served, "chats", "delete", "mine", input="y\n")
    assert "no chat 'mine'" in refused(served, "chats", "show", "mine")
    assert json.loads(ok(served, "chats", "list", "--json")) == []


def test_tree_shows_and_restarts_actors(served):
    def restarts():
        return next(r.split()[4] for r in ok(served, "tree").splitlines() if r.startswith(path))

    path = "paw/workspaces/default/journal"
    served.http.get("/api/chats")
    assert restarts() == "0"
    ok(served, "tree", "restart", path)
    until(lambda: restarts() == "1")
    assert "No actor" in refused(served, "tree", "restart", "paw/nobody")


def test_config_and_secrets_need_no_daemon(stopped):
    stopped.home.prepare()
    stopped.home.config.write_text("# mine\ntimezone: UTC  # for now\n")
    ok(stopped, "config", "set", "timezone", "europe/berlin")
    ok(stopped, "config", "set", "server.allowed_hosts", "[a.example, b.example]")
    assert 'server.allowed_hosts: ["a.example", "b.example"]' in ok(stopped, "config")
    written = stopped.home.config.read_text()
    assert ("# mine" in written, "# for now" in written) == (True, True)
    assert "did you mean model" in refused(stopped, "config", "set", "modle", "a:b")
    assert "no agent" in refused(stopped, "config", "set", "active_agent", "nobody")
    assert stopped.home.config.read_text() == written
    ok(stopped, "config", "unset", "timezone")
    assert ok(stopped, "config", "get", "timezone") == "null\n"
    assert "max_iterations" in ok(stopped, "config", "keys")

    with stopped.terminal("secrets", "set", "TYPED") as child:
        child.expect("Value of TYPED")
        child.sendline("hush-hush")
        child.expect(pexpect.EOF)
    assert "hush" not in child.before
    ok(stopped, "secrets", "set", "PIPED", input="hush\n")
    assert ok(stopped, "secrets") == "PIPED\nTYPED\n"
    ok(stopped, "secrets", "delete", "PIPED")
    assert "no secret" in refused(stopped, "secrets", "delete", "PIPED")
    assert lock.find(stopped.home) is None


def test_a_command_starts_the_daemon_and_stop_ends_it(stopped):
    del stopped.environment["PAW_TOKEN"]
    assert "not running" in refused(stopped, "tree", code=3)
    done = stopped.cli("ask", "hello")
    assert (done.stdout, "Started the daemon" in done.stderr) == ("echo: hello\n", True)
    assert ok(stopped, "stop") == "Stopped.\n"
    assert lock.find(stopped.home) is None
    assert "not running" in ok(stopped, "stop")


def test_a_second_daemon_on_the_same_home_refuses_to_start(served):
    assert f"process {served.process.pid}" in refused(served, "serve")
    assert lock.find(served.home) == (served.process.pid, served.url)


def test_a_client_with_another_token_is_told_so(served, monkeypatch):
    monkeypatch.setitem(served.environment, "PAW_TOKEN", "another")
    assert "PAW_TOKEN" in refused(served, "agents")


def test_a_port_in_use_is_named(stopped):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        stopped.environment["PAW_PORT"] = port = str(taken.getsockname()[1])
        assert f"127.0.0.1:{port}" in refused(stopped, "serve")
        assert f"127.0.0.1:{port}" in refused(stopped, "ask", "hello", code=3)


def test_a_broken_config_stops_the_start_and_its_line_is_named(stopped):
    stopped.home.prepare()
    stopped.home.config.write_text("timezone: UTC\nmodle: a:b\n")
    for args, code in ((["serve"], 1), (["config", "check"], 1), (["ask", "hello"], 3)):
        assert "config.yaml, line 2" in refused(stopped, *args, code=code)


def test_ctrl_c_ends_a_daemon_in_the_foreground(stopped):
    assert stopped.start().kill(signal.SIGINT) == 0


def test_the_cli_imports_none_of_the_daemon():
    code = "import sys, paw.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"agentscope", "pydantic", "quart", "prompt_toolkit"} & {*modules}
