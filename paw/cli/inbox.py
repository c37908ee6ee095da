"""`paw inbox`."""

import time
from typing import Any

import click

from paw.cli.client import Client, connect, segment
from paw.cli.terminal import agent_option, as_json, harmless, note, show_json, show_table
from paw.errors import Conflict, NotFound

EVENTS = "/console/inbox/events"
PAGE = 500


@click.group(invoke_without_command=True)
@click.pass_context
def inbox(context: click.Context) -> None:
    """What happened while you were away, for all agents."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@inbox.command("list")
@click.option("--all", "everything", is_flag=True, help="Also what has been read.")
@click.option("-n", "limit", default=50, help="How many.")
@agent_option
@as_json
def list_(everything: bool, limit: int, agent: str | None, as_json: bool) -> None:
    """Show the unread events, the newest first."""
    found = connect(agent).call("GET", EVENTS, limit=limit, unread_only=not everything)
    if as_json:
        show_json(found)
    elif not found["events"]:
        note("The inbox is empty." if everything else "Nothing is unread.")
    else:
        rows = [
            (e["id"][:8], _when(e), e["agent_id"], e["title"][:50], e["body"][:60])
            for e in found["events"]
        ]
        show_table(("ID", "WHEN", "AGENT", "TITLE", "TEXT"), rows)
        if more := found["total"] - len(rows):
            note(f"And {more:,} more.")


@inbox.command()
@click.argument("event", required=False)
@agent_option
def read(event: str | None, agent: str | None) -> None:
    """Print an event whole, or the unread ones, and mark that as read."""
    client = connect(agent)
    if event is None:
        events = client.call("GET", EVENTS, limit=PAGE, unread_only=True)["events"][::-1]
    else:
        events = [_find(client, event)]
    for each in events:
        click.echo(harmless(f"{_when(each)} {each['agent_id']}: {each['title']}\n{each['body']}\n"))
    if not events:
        note("Nothing is unread.")
    client.call("POST", "/console/inbox/read", {"event_ids": [each["id"] for each in events]})


@inbox.command()
@click.argument("event")
@agent_option
def delete(event: str, agent: str | None) -> None:
    """Delete an event."""
    client = connect(agent)
    client.call("DELETE", f"{EVENTS}/{segment(_find(client, event)['id'])}")
    click.echo("Deleted.")


def _find(client: Client, start: str) -> Any:
    events: list[Any] = []
    while page := client.call("GET", EVENTS, limit=PAGE, offset=len(events))["events"]:
        events += page
    found = [event for event in events if start and event["id"].startswith(start)]
    if not found:
        raise NotFound(f"There is no event {start[:100]!r}.")
    if len(found) > 1:
        raise Conflict(f"Several events fit: {', '.join(event['id'] for event in found[:10])}.")
    return found[0]


def _when(event: Any) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(event["created_at"]))
