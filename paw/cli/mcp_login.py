"""`paw mcp login` and `paw mcp logout`."""

import sys
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

import click

from paw.cli.client import Client, connect, segment
from paw.cli.terminal import agent_option, harmless, note
from paw.errors import PawError

POLL_S = 0.5


@click.command()
@click.argument("name")
@agent_option
def login(name: str, agent: str | None) -> None:
    """Sign in to a server, with a browser on any device."""
    client, key = connect(agent), segment(name)
    invitation = client.call("POST", f"/mcp/login/{key}")
    note("Open this address in a browser, on any device:")
    click.echo(harmless(invitation["url"]))
    note("If it ends on a page that does not load, paste that page's address here.")
    _wait(client, f"/mcp/login/{key}")
    server = client.call("POST", f"/mcp/reload/{key}")
    if server["error"]:
        raise PawError(f"Signed in, but {server['key']} does not work yet. {server['error']}")
    click.echo(f"Signed in to {server['key']}, which has {server['tool_count'] or 0} tools.")


@click.command()
@click.argument("name")
@agent_option
def logout(name: str, agent: str | None) -> None:
    """Delete a server's tokens, and have them revoked."""
    server = connect(agent).call("DELETE", f"/mcp/login/{segment(name)}")
    click.echo(f"Signed out of {server['key']}.")


def _wait(client: Client, route: str) -> None:
    """For the browser to reach the daemon or for an address to be pasted, whichever is first."""
    lines = SimpleQueue[str]()
    threading.Thread(target=_read, args=(lines,), daemon=True).start()
    while (progress := client.call("GET", route))["status"] == "waiting":
        try:
            client.call("PUT", route, {"url": lines.get(timeout=POLL_S)})
        except Empty:
            pass
        except PawError as error:
            if client.call("GET", route)["status"] == "waiting":
                note(str(error))
    if progress["status"] != "done":
        raise PawError(progress["error"] or "The sign-in was called off.")


def _read(lines: SimpleQueue[str]) -> None:
    """Unbuffered, since Python cannot exit while a thread holds the lock of `sys.stdin`."""
    with suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
        for line in typed:
            if text := line.decode(errors="replace").strip():
                lines.put(text)
