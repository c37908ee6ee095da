"""`paw chats`."""

from datetime import datetime
from typing import Any

import click

from paw.cli.client import Client, connect
from paw.cli.terminal import agent_option, as_json, harmless, show_json, show_table, yes_option
from paw.errors import Conflict, NotFound


@click.group(invoke_without_command=True)
@agent_option
@click.pass_context
def chats(context: click.Context, agent: str | None) -> None:
    """List, show, rename, stop and delete chats. CHAT is a session, an id or the start of one."""
    context.obj = agent
    if context.invoked_subcommand is None:
        context.invoke(list_)


def _connect(agent: str | None) -> Client:
    return connect(agent or click.get_current_context().obj)


def _find(client: Client, wanted: str) -> str:
    every = client.call("GET", "/chats")
    found = [chat["id"] for chat in every if chat["session_id"] == wanted]
    found = found or [chat["id"] for chat in every if wanted and chat["id"].startswith(wanted)]
    if len(found) > 1:
        raise Conflict(f"{wanted!r} fits several chats: {', '.join(found[:5])}.")
    if not found:
        raise NotFound(f"There is no chat {wanted!r}.")
    return str(found[0])


@chats.command("list")
@agent_option
@click.option("--archived", is_flag=True, help="List the archived chats instead.")
@as_json
def list_(agent: str | None, archived: bool, as_json: bool) -> None:
    """List the chats, the newest first."""
    found = _connect(agent).call("GET", "/chats", archived=archived)
    if as_json:
        show_json(found)
        return
    rows = [
        (c["id"][:8], c["session_id"], c["status"], _local(c["updated_at"]), c["name"])
        for c in found
    ]
    show_table(("ID", "SESSION", "STATE", "UPDATED", "NAME"), rows)


@chats.command()
@click.argument("chat")
@agent_option
@as_json
def show(chat: str, agent: str | None, as_json: bool) -> None:
    """Print a chat's whole history."""
    client = _connect(agent)
    path = f"/chats/{_find(client, chat)}"
    pages = [client.call("GET", path)]
    while pages[-1]["before"]:
        pages.append(client.call("GET", path, before=pages[-1]["before"]))
    messages = [message for page in reversed(pages) for message in page["messages"]]
    if as_json:
        show_json(messages)
        return
    for message in messages:
        who = "reasoning" if message["type"] == "reasoning" else message["role"]
        state = {"completed": "", "created": " (waiting)"}.get(s := message["status"], f" ({s})")
        click.echo(harmless(f"{who}{state}: {' '.join(map(_text, message['content']))}"))


@chats.command()
@click.argument("chat")
@click.argument("name")
@agent_option
def rename(chat: str, name: str, agent: str | None) -> None:
    """Give a chat a name."""
    client = _connect(agent)
    client.call("PUT", f"/chats/{_find(client, chat)}", {"name": name})


@chats.command()
@click.argument("chat")
@agent_option
def stop(chat: str, agent: str | None) -> None:
    """Stop a chat's running turn."""
    client = _connect(agent)
    stopped = client.call("POST", "/console/chat/stop", chat_id=_find(client, chat))["stopped"]
    click.echo("Stopped." if stopped else "Nothing is running.")


@chats.command()
@click.argument("chat")
@agent_option
@yes_option
def delete(chat: str, agent: str | None, yes: bool) -> None:
    """Erase a chat from the disk."""
    client = _connect(agent)
    chat_id = _find(client, chat)
    if not yes:
        click.confirm(f"Erase the chat {chat_id}?", abort=True, err=True)
    client.call("DELETE", f"/chats/{chat_id}")


def _local(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M}"


def _text(part: dict[str, Any]) -> str:
    if (data := part.get("data")) is not None:
        return str(data["output"] if "output" in data else f"{data['name']} {data['arguments']}")
    return str(part.get("text", f"[{part.get('file_url', 'image')}]"))
