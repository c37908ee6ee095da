"""`paw memory`."""

from datetime import datetime
from urllib.parse import unquote

import click

from paw.cli import setup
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
from paw.errors import NotFound
from paw.models.local import encoders


@click.group(invoke_without_command=True)
@click.pass_context
def memory(context: click.Context) -> None:
    """Search and look after an agent's notes."""
    if context.invoked_subcommand is None:
        context.invoke(status)


@memory.command()
@agent_option
def status(agent: str | None) -> None:
    """Show how much is indexed, and any note that cannot be read."""
    found = connect(agent).call("GET", "/memory")
    waiting = f", {found['awaiting_embedding']:,} of them still without a vector" * bool(
        found["awaiting_embedding"]
    )
    click.echo(f"{found['passages']:,} passages are indexed{waiting}.")
    for problem in found["problems"]:
        note(problem)


@memory.command()
@click.argument("words", nargs=-1, required=True)
@click.option("-k", "count", default=10, help="How many hits.")
@agent_option
@as_json
def search(words: tuple[str, ...], count: int, agent: str | None, as_json: bool) -> None:
    """Print the passages that fit best, with file and line."""
    response = connect(agent).fetch("GET", "/memory/search", q=" ".join(words), k=count)
    hits = response.json()
    if warning := response.headers.get("X-Warning"):
        note(unquote(warning))
    if as_json:
        show_json(hits)
    elif hits:
        click.echo(
            harmless("\n\n".join(f"{hit['path']}:{hit['line']}\n{hit['text']}" for hit in hits))
        )
    else:
        note("No note matches.")


@memory.command()
@click.argument("words", nargs=-1, required=True)
@agent_option
def add(words: tuple[str, ...], agent: str | None) -> None:
    """Add a fact to today's note."""
    click.echo(
        "Noted in "
        f"{connect(agent).call('POST', '/memory/remember', {'text': ' '.join(words)})['path']}."
    )


@memory.command()
@click.argument("words", nargs=-1, required=True)
@agent_option
@yes_option
def forget(words: tuple[str, ...], agent: str | None, yes: bool) -> None:
    """Erase each line that has this text: from the notes, their versions and the index."""
    if not yes:
        click.confirm(
            f"Erase for good each line that has {' '.join(words)!r}?", abort=True, err=True
        )
    if not (
        gone := connect(agent).call("POST", "/memory/forget", {"text": " ".join(words)})["removed"]
    ):
        raise NotFound("No line has that text.")
    click.echo(harmless("\n".join(f"Removed from {line}" for line in gone)))


@memory.command()
@agent_option
def dream(agent: str | None) -> None:
    """Consolidate the new notes into MEMORY.md, and show the change."""
    report = connect(agent).call("POST", "/memory/dream")["report"]
    click.echo(harmless(report or "No note is new since the last time."))


@memory.command()
@click.argument("what", required=False)
@agent_option
def versions(what: str | None, agent: str | None) -> None:
    """List what rewritten notes held before. WHAT is a note's path, or a version to print."""
    if what and what.isdigit():
        click.echo(
            harmless(connect(agent).call("GET", f"/memory/versions/{what}")["content"]), nl=False
        )
        return
    found = connect(agent).call("GET", "/memory/versions", **({"path": what} if what else {}))
    rows = [
        (
            v["id"],
            v["path"],
            f"{datetime.fromtimestamp(v['at']).astimezone():%Y-%m-%d %H:%M}",
            v["size"],
        )
        for v in found
    ]
    show_table(("VERSION", "NOTE", "REPLACED", "BYTES"), rows)


@memory.command()
@click.argument("version", type=int)
@agent_option
def restore(version: int, agent: str | None) -> None:
    """Put a version back. What it replaces becomes a version too."""
    click.echo(
        harmless(
            "Restored "
            f"{connect(agent).call('POST', f'/memory/versions/{version}/restore')['path']}."
        )
    )


@memory.command()
@click.argument("model", default=f"local:{encoders.RECOMMENDED}")
@agent_option
def embed(model: str, agent: str | None) -> None:
    """Add search by meaning, with a provider's MODEL or a local one; or turn it `off`."""
    client, (provider, _, name) = connect(agent), model.partition(":")
    if provider.lower() == "local":
        encoders.check_installed()
        if not encoders.is_there(client.home, name):
            setup.announce_download(name)
            encoders.download(client.home, name)
    if model != "off":
        client.call("POST", "/memory/embedding/test", {"model": model})
    agent = agent or client.call("GET", "/config")["active_agent"]
    client.call(
        "PUT",
        f"/agents/{segment(str(agent))}",
        {"memory.embedding_model": None if model == "off" else model},
    )
    client.call("GET", "/memory")  # which starts the indexing
    click.echo(
        "Search goes by keywords alone."
        if model == "off"
        else "Saved. `paw memory` shows how far indexing is."
    )
