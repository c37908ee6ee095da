"""The 2026 protocol, against the SDK's own server."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.driven import eventually
from tests.support.inside import Told

PROGRAM = str(Path(__file__).parents[1] / "support/modern_server.py")


@pytest.fixture(params=["stdio", "http"])
def modern(request, driven):
    folder = driven.server("modern")
    if request.param == "stdio":
        driven.cards(m={"command": sys.executable, "args": [PROGRAM, str(folder.path)]})
        yield folder
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    driven.cards(m={"url": f"http://127.0.0.1:{port}/mcp"})
    with subprocess.Popen([sys.executable, PROGRAM, folder.path, str(port)]) as process:
        yield folder
        process.kill()


async def test_questions_list_changes_and_cancellation(driven, modern):
    async def has(count):
        return (await driven.status("m")).tool_count == count

    async with driven.running():
        await eventually(lambda: has(5))
        followers = [await driven.begin("m__plan", chat) for chat in "ab"]

        async def both_ask():
            return len(await driven.paw.approvals()) == len(followers)

        await eventually(both_ask)
        for each in await driven.paw.approvals():
            await driven.send(f"/answer city={each.session_id}", each.session_id)
        said = [(await Told().finish(each)).results[0]["output"] for each in followers]
        assert said == ["a 3 2026-07-28", "b 3 2026-07-28"]

        await driven.call("m__grow")
        await eventually(lambda: has(6), 10)
        assert await driven.call("m__grown") == "new"

        await driven.begin("m__wait")
        await eventually(lambda: modern.logged("waiting"))
        await driven.send("/stop")
        await eventually(lambda: modern.logged("cancelled"), 10)
    assert not driven.bugs
