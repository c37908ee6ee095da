"""`paw mcp`."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from paw.cli import mcp_login
from paw.cli.client import connect, segment
from paw.cli.terminal import (
    agent_option,
    as_json,
    harmless,
    note,
    show_json,
    show_table,
    yes_option,
)
from paw.errors import Invalid, PawError
from paw.text import spelled_out

PASTE_BYTES_MAX = 1_000_000
# The browser's other tools do not ask, or could reach any host if they were allowed.
BROWSER_ALLOWED = ("network_request", "file_upload", "drop")


@click.group(invoke_without_command=True)
@click.pass_context
def mcp(context: click.Context) -> None:
    """Add, try and remove an agent's MCP servers."""
    if context.invoked_subcommand is None:
        context.invoke(list_servers)


mcp.add_command(mcp_login.login)
mcp.add_command(mcp_login.logout)


@mcp.command("list")
@agent_option
@as_json
def list_servers(agent: str | None, as_json: bool) -> None:
    """Show each server and how it stands."""
    servers = connect(agent).call("GET", "/mcp")
    if as_json:
        show_json(servers)
    elif not servers:
        click.echo("There is no MCP server. `paw mcp add` adds one.")
    else:
        rows = [
            (
                s["key"],
                s["status"],
                "?" if s["tool_count"] is None else s["tool_count"],
                s["url"] or s["preset"] or " ".join([s["command"], *s["args"]]),
            )
            for s in servers
        ]
        show_table(("NAME", "STATUS", "TOOLS", "SERVER"), rows)
        for server in servers:
            if server["error"]:
                note(f"{server['key']}: {server['error']}")
            if server["changed_tools"]:
                note(f"Changed, and so asking again: {', '.join(server['changed_tools'])}")


@mcp.command()
@click.argument("name")
@click.argument("server", nargs=-1)
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="A variable for a command.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="A header for a URL.")
@click.option("-t", "--transport", help="stdio, http or sse, if it does not follow from SERVER.")
@click.option("--sandbox/--no-sandbox", default=None, help="Whether the command is confined.")
@click.option("--read", multiple=True, metavar="PATH", help="What it may read in its sandbox.")
@click.option("--write", multiple=True, metavar="PATH", help="What it may change there.")
@click.option("--host", "hosts", multiple=True, help="What it may reach from there.")
@agent_option
def add(
    name: str,
    server: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    agent: str | None,
    **keys: Any,
) -> None:
    """Add a server, and try it.

    \b
    paw mcp add NAME -- COMMAND ARGUMENTS…
    paw mcp add NAME URL
    paw mcp add browser  # Chromium, through Playwright's server
    paw mcp add FILE     # mcpServers JSON: a file, the text itself, or - for what is piped in
    """
    last, is_preset = server[-1] if server else name, name == "browser" and not server
    if not (server or is_preset) or (
        not server[1:] and (last == "-" or last.lstrip()[:1] in '{"`')
    ):
        if env or header or any(value not in (None, ()) for value in keys.values()):
            raise click.UsageError("Options go with a command or a URL, and not with JSON.")
        body = {"text": _pasted(last), "name": name if server else None}
        added = connect(agent).call("POST", "/mcp/import", body)
        for text in added["notes"]:
            note(text)
        _report(added["servers"])
        return
    card = keys | {"env": _pairs(env, "="), "headers": _pairs(header, ":")}
    card |= {
        key: [str(Path(p).expanduser().absolute()) for p in keys[key]] for key in ("read", "write")
    }
    if is_preset:
        card["preset"] = name
    elif server[0].lower().startswith(("http://", "https://")) and not server[1:]:
        card["url"] = server[0]
    else:
        command, *args = map(_anchored, server)
        card |= {"command": command, "args": args}
    _report([connect(agent).call("POST", "/mcp", {"client_key": name, "client": card})])


@mcp.command()
@click.argument("name")
@agent_option
@as_json
def test(name: str, agent: str | None, as_json: bool) -> None:
    """Connect anew, and list its tools."""
    client = connect(agent)
    server = client.call("POST", f"/mcp/reload/{segment(name)}")
    if server["error"] or server["status"] == "disabled":
        raise PawError(f"{server['key']}: {server['error'] or 'It is disabled.'}")
    tools = client.call("GET", f"/mcp/tools/{segment(name)}")
    if as_json:
        show_json(tools)
        return
    rows = [
        (
            t["paw_name"],
            "changed" if t["changed"] else "on" if t["enabled"] else "off",
            t["description"].partition("\n")[0][:80],
        )
        for t in tools
    ]
    show_table(("TOOL", "STATE", "DESCRIPTION"), rows)
    for tool in tools:
        if tool["withheld"]:
            note(f"{tool['paw_name']} cannot be pinned: {tool['withheld']}.")


@mcp.command()
@click.argument("name")
@agent_option
@yes_option
def allow(name: str, agent: str | None, yes: bool) -> None:
    """Let its tools, as they are now, be called without asking. Narrower rules stay.

    The browser goes on asking about new hosts and page scripts.
    """
    client, key = connect(agent), segment(name)
    tools = client.call("GET", f"/mcp/tools/{key}")
    for tool in tools:
        if tool["changed"]:
            click.echo(spelled_out(f"{tool['paw_name']} now says: {tool['description']}"))
    access = client.call("GET", f"/mcp/policy/{key}")
    if client.call("GET", f"/mcp/{key}")["preset"]:
        question = f"Allow {', '.join(BROWSER_ALLOWED)}?"
        ruled = {each["tool_name"] for each in access["tool_defaults"]}
        new = [{"tool_name": t, "effect": "allow"} for t in BROWSER_ALLOWED if t not in ruled]
        change: dict[str, Any] = {"tool_defaults": access["tool_defaults"] + new}
    else:
        question = f"Allow these {len(tools)} tools, and any that it adds?"
        change = {"default_effect": "allow"}
    if not yes:
        click.confirm(question, abort=True, err=True)
    client.call("PUT", f"/mcp/policy/{key}", access | change)
    client.call("POST", f"/mcp/accept/{key}")
    click.echo("Allowed. `paw policy` lists the rule.")


@mcp.command()
@click.argument("name")
@agent_option
def remove(name: str, agent: str | None) -> None:
    """Stop it, and remove its card, its secrets and the rules that allow its tools."""
    click.echo(harmless(connect(agent).call("DELETE", f"/mcp/{segment(name)}")["message"]))


@mcp.command()
@agent_option
def serve(agent: str | None) -> None:
    """Offer paw itself as an MCP server, on standard input and output."""
    from paw.cli import mcp_serve  # only this command needs trio

    mcp_serve.run(agent)


def _pasted(given: str) -> str:
    if given.lstrip()[:1] in '{"`':
        return given
    try:
        with click.open_file(given, "rb") as file:
            return str(file.read(PASTE_BYTES_MAX).decode("utf-8-sig"))
    except FileNotFoundError:
        raise click.UsageError(
            f"{harmless(given)} is not a file. After a name, give a command or a URL."
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{given}, line {line}: not UTF-8; save the file as UTF-8") from None


def _pairs(given: tuple[str, ...], mark: str) -> dict[str, str]:
    if any(mark not in each for each in given):
        raise click.UsageError(f"Write it as NAME{mark}VALUE.")
    return {
        name.strip(): value.strip() for name, _, value in (each.partition(mark) for each in given)
    }


def _anchored(word: str) -> str:
    """The server runs in another folder, so a file that is named from here gets its full path."""
    is_path = (
        word == "."
        or word.startswith(("./", "../"))
        or (("." in word or "/" in word) and os.path.exists(word))
    )
    return os.path.abspath(word) if is_path else word


def _report(servers: list[dict[str, Any]]) -> None:
    for server in servers:
        if server["error"]:
            note(f"Added {server['key']}, but it does not work yet. {server['error']}")
        elif server["preset"]:
            click.echo(
                f"Added {server['key']}, with {server['tool_count'] or 0} tools. "
                "New hosts, page scripts and uploads ask first."
            )
        else:
            click.echo(
                f"Added {server['key']}, with {server['tool_count'] or 0} tools. Each asks first; "
                f"`paw mcp allow {server['key']}` allows them all."
            )
    if any(server["error"] for server in servers):
        sys.exit(1)
