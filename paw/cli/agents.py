"""`paw agents`."""

import click

from paw.cli.client import connect, segment
from paw.cli.terminal import as_json, note, show_json, show_table, yes_option


@click.group(invoke_without_command=True)
@click.pass_context
def agents(context: click.Context) -> None:
    """List, create, copy, disable and delete agents."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@agents.command("list")
@as_json
def list_(as_json: bool) -> None:
    """List the agents."""
    found = connect().call("GET", "/agents")["agents"]
    if as_json:
        show_json(found)
        return
    rows = [
        (a["id"], a["name"], a["startup_status"], ":".join((a["active_model"] or {}).values()))
        for a in found
    ]
    show_table(("ID", "NAME", "STATE", "MODEL"), rows)
    for problem in dict.fromkeys(problem for agent in found for problem in agent["problems"]):
        note(problem)


@agents.command()
@click.argument("agent")
@click.option("--name", default="")
@click.option("--description", default="")
@click.option("-m", "--model", help="Its provider:model, if not the default one.")
def create(agent: str, name: str, description: str, model: str | None) -> None:
    """Create an agent with the id AGENT."""
    provider, _, model_id = (model or "").partition(":")
    slot = {"provider_id": provider, "model": model_id} if model else None
    body = {"id": agent, "name": name, "description": description, "active_model": slot}
    click.echo(f"Created {connect().call('POST', '/agents', body)['workspace_dir']}")


@agents.command()
@click.argument("source")
@click.argument("agent")
def copy(source: str, agent: str) -> None:
    """Create AGENT with the config and persona files of SOURCE."""
    made = connect().call("POST", f"/agents/{segment(source)}/copy", {"id": agent})
    click.echo(f"Created {made['workspace_dir']}")


@agents.command()
@click.argument("agent")
def enable(agent: str) -> None:
    """Let a disabled agent work again."""
    connect().call("PATCH", f"/agents/{segment(agent)}/toggle", {"enabled": True})


@agents.command()
@click.argument("agent")
def disable(agent: str) -> None:
    """Let an agent finish its running turns and start no more."""
    connect().call("PATCH", f"/agents/{segment(agent)}/toggle", {"enabled": False})


@agents.command()
@click.argument("agent")
@yes_option
def delete(agent: str, yes: bool) -> None:
    """Erase an agent with all its chats and files."""
    if not yes:
        click.confirm(f"Erase {agent} with all its chats and files?", abort=True, err=True)
    connect().call("DELETE", f"/agents/{segment(agent)}")
