"""A guest's commands, in the real sandboxes."""

import tempfile
from pathlib import Path

import pytest
import trio

from paw.governance import guests
from tests.isolated.shell_support import BACKENDS, need_backend
from tests.support.inside import Inside
from tests.support.model import script
from tests.tools.helpers import fill


@pytest.mark.parametrize("backend", BACKENDS)
def test_they_see_no_note_and_only_their_own_long_results(backend):
    need_backend(backend)
    closed = ["MEMORY.md", "memory/a.md", "digest/a.md", "tool_results/c/a.txt"]
    shared = ["open.txt", f"{guests.results_of('guest')}/c/a.txt"]
    call = ("execute_shell_command", {"command": f"cat {' '.join(closed + shared)}"})

    async def main(inside):
        inside.environment |= {"PAW_SANDBOX": backend, "PATH": "/usr/bin:/bin"}
        inside.configure("guest_tools: execute_shell_command")
        fill(inside.files, {name: f"<{name}>" for name in closed + shared})
        async with inside.running():
            for audience in ("guest", "owner", "guest"):
                told = await inside.ask(script({"calls": [call]}), audience, audience=audience)
                seen = [n for n in closed + shared if f"<{n}>" in told.results[0]["output"]]
                assert seen == (shared if audience == "guest" else closed + shared)

    with tempfile.TemporaryDirectory(prefix="paw-", dir="/var/tmp") as scratch:
        trio.run(main, Inside(Path(scratch).resolve()))
