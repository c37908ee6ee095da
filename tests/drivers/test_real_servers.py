"""The reference servers, through the real daemon and the real command."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from tests.support import programs
from tests.support.driven import Folder
from tests.support.model import script
from tests.support.outside import frames_of, response_of, until


def call(paw, tool, /, **arguments):
    return output_of(paw.ask(script({"calls": [(tool, arguments)]}, "done"), tool))


def output_of(frames):
    results = [m for m in response_of(frames)["output"] if m["type"] == "plugin_call_output"]
    return str(results[0]["content"][0]["data"]["output"])


def succeeds(paw, *arguments, **options):
    done = paw.cli(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def everything(mode, path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    argv, env = (
        [programs.program("mcp-server-everything"), mode],
        {"PATH": programs.PATH, "PORT": str(port)},
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            until(listens)
            yield [f"http://127.0.0.1:{port}{path}"]
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["stdio", "streamableHttp", "sse"])
def test_server_everything_works_on_each_transport(served, name):
    local = [
        "-e",
        f"PATH={programs.PATH}",
        "--",
        programs.program("mcp-server-everything"),
        "stdio",
    ]
    with (
        nullcontext(local)
        if name == "stdio"
        else everything(name, "/sse" if name == "sse" else "/mcp") as server
    ):
        succeeds(served, "mcp", "add", name, *server)
        succeeds(served, "mcp", "allow", "-y", name)
        assert f"{name}__get-sum" in succeeds(served, "mcp", "test", name)
        assert call(served, f"{name}__echo", message="héllo") == "Echo: héllo"
        assert (
            call(served, f"{name}__get-structured-content", location="Chicago").count("humidity")
            == 1
        )
        said = call(served, f"{name}__get-tiny-image")  # its PNG is one that Pillow refuses
        assert Path(said.rpartition("[Saved as ")[2][:-1]).read_bytes().startswith(b"\x89PNG")
        uri = call(served, f"{name}__resources").split()[1].removesuffix("]")
        assert len(call(served, f"{name}__resources", uri=uri)) > 200
        assert "args-prompt(city, state?)" in call(served, f"{name}__prompts")
        assert "Oslo" in call(
            served, f"{name}__prompts", name="args-prompt", arguments={"city": "Oslo"}
        )
        slow = {
            "calls": [(f"{name}__trigger-long-running-operation", {"duration": 0.4, "steps": 4})]
        }
        assert "2/4" in json.dumps([f for f in served.ask(script(slow, "done")) if f.get("delta")])
        with served.stream(
            script({"calls": [(f"{name}__trigger-elicitation-request", {})]}, "done")
        ) as response:
            frames = frames_of(response)
            assert (
                "name" in next(f for f in frames if f.get("type") == "approval")["form"]["required"]
            )
            succeeds(served, "approvals", "answer", "name=Ada Lovelace", "check=yes")
            assert "Ada Lovelace" in output_of(list(frames))
        succeeds(served, "mcp", "remove", name)
    assert served.complaints() == []


def test_mcp_server_git_works_on_a_repository_in_the_work_folder(served):
    subprocess.run(["git", "init", "-q", repository := served.files / "repository"], check=True)
    (repository / "new.txt").write_text("x")
    card = {
        "command": str(Path(sys.executable).with_name("mcp-server-git")),
        "args": ["-r", str(repository)],
    }
    succeeds(served, "mcp", "add", "-", input=json.dumps({"mcpServers": {"git": card}}))
    succeeds(served, "mcp", "allow", "-y", "git")
    call(served, "git__git_add", repo_path=str(repository), files=["new.txt"])
    assert "new file:   new.txt" in call(served, "git__git_status", repo_path=str(repository))


def test_kill_9_of_the_daemon_leaves_no_server_and_repeats_no_call(stopped, tmp_path):
    server, paw = Folder(tmp_path / "server"), stopped.start()
    server.behave(forks=True)
    paw.http.post("/api/mcp", json={"client_key": "one", "client": server.card}).raise_for_status()
    paw.http.put("/api/mcp/policy/one", json={"default_effect": "allow"}).raise_for_status()
    with paw.stream(script({"calls": [("one__sleep", {"s": 100})]}, "done")):
        until(lambda: server.logged("call"))
        paw.kill()
    until(lambda: not server.alive)
    paw.start()
    until(lambda: paw.chat()["status"] != "running")
    assert "unknown" in json.dumps(paw.history())
    assert server.logged("call") == ["sleep"]
