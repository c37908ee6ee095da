"""`paw tree`."""

from collections.abc import Iterator
from typing import Any

import click

from paw.cli.client import connect
from paw.cli.terminal import as_json, show_json, show_table


@click.group(invoke_without_command=True)
@as_json
@click.pass_context
def tree(context: click.Context, as_json: bool) -> None:
    """Show every actor's state, queue and restarts."""
    if context.invoked_subcommand is None:
        root = connect(start=False).call("GET", "/tree")
        if as_json:
            show_json(root)
        else:
            show_table(("ACTOR", "STATE", "QUEUE", "PEAK", "RESTARTS", "NOTE"), list(_rows(root)))


@tree.command()
@click.argument("path")
def restart(path: str) -> None:
    """Restart the actor at PATH, such as paw/workspaces/default/journal."""
    connect(start=False).call("POST", "/tree/restart", {"path": path})
    click.echo(f"Restarting {path}.")


def _rows(node: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    notes = [
        node["handling"],
        None if node["age_s"] is None else f"for {node['age_s']:.1f} s",
        node["awaiting"] and f"awaiting {node['awaiting']}",
        node["last_error"] and f"last error: {node['last_error']}",
    ]
    counts = ["" if node["state"] == "task" else node[k] for k in ("queued", "peak", "restarts")]
    yield node["path"], node["state"], *counts, " ".join(filter(None, notes))
    for child in node["children"]:
        yield from _rows(child)
