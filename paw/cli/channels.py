"""`paw channels`."""

from typing import Any

import click

from paw.cli.client import connect, segment
from paw.cli.terminal import (
    agent_option,
    as_json,
    harmless,
    is_interactive,
    note,
    show_json,
    show_table,
    yes_option,
)


@click.group(invoke_without_command=True)
@click.pass_context
def channels(context: click.Context) -> None:
    """Connect an agent to chat apps, and say who may use them."""
    if context.invoked_subcommand is None:
        context.invoke(list_channels)


@channels.command("list")
@agent_option
@as_json
def list_channels(agent: str | None, as_json: bool) -> None:
    """Show how each channel stands."""
    found = connect(agent).call("GET", "/channels")
    if as_json:
        show_json(found)
    elif not found:
        click.echo("There is no channel. `paw channels add` adds one.")
    else:
        keys = ("name", "type", "state", "unanswered", "unsent")
        show_table([key.upper() for key in keys], [[each[key] for key in keys] for each in found])
        for each in found:
            if each["error"]:
                note(f"{each['name']}: {each['error']}")


@channels.command()
@click.argument("platform", required=False)
@click.argument("keys", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--name", help="What it is called, if not by its platform.")
@agent_option
def add(platform: str | None, keys: tuple[str, ...], name: str | None, agent: str | None) -> None:
    """Set up a channel, or change it. It asks for what is missing, and tries the credentials."""
    if any("=" not in each for each in keys):
        raise click.UsageError("Write each key as KEY=VALUE.")
    client = connect(agent)
    if platform is None:
        choices = click.Choice(client.call("GET", "/config/channels/types"), case_sensitive=False)
        platform = str(click.prompt("Platform", type=choices, err=True))
    about, path = (
        client.call("GET", f"/config/channels/types/{segment(platform)}"),
        segment(name or platform),
    )
    given: dict[str, Any] = {
        k.strip().lower().replace("-", "_"): v for k, _, v in (each.partition("=") for each in keys)
    }
    earlier = client.call("GET", "/config/channels").get((name or platform).lower(), {})
    if missing := [
        key for key in about["schema"].get("required", ()) if key not in given | earlier
    ]:
        note(about["guide"])
    for key in missing:
        question = f"{about['schema']['properties'][key].get('description', '')}\n{key}".strip()
        given[key] = click.prompt(
            question, hide_input=key in about["secrets"] and is_interactive(), err=True
        )
    saved = client.call(
        "PUT", f"/config/channels/{path}", given | ({"type": platform} if name else {})
    )
    click.echo("It works, and is saved." if saved["enabled"] else "Saved.")
    if not (saved["owners"] or len(saved["allow_from"]) == 1):
        pairing = (
            "Write to the bot, and then run `paw channels approve CODE --owner` with the code that "
            "you get."
        )
        click.echo(pairing if about["pairs"] else "Nobody counts as you yet. Set `owners`.")


@channels.command()
@click.argument("name")
@agent_option
def test(name: str, agent: str | None) -> None:
    """Try a channel's credentials."""
    account = connect(agent).call("POST", f"/channels/{segment(name)}/test")["account"]
    click.echo(harmless(f"It works, as {account}."))


@channels.command()
@click.argument("name")
@agent_option
@yes_option
def remove(name: str, agent: str | None, yes: bool) -> None:
    """Remove a channel, with its secrets, its pairings and what it has not sent."""
    if not yes:
        click.confirm(f"Remove {name}?", abort=True, err=True)
    connect(agent).call("DELETE", f"/config/channels/{segment(name)}")


@channels.command()
@agent_option
@as_json
def people(agent: str | None, as_json: bool) -> None:
    """List who waits to be let in, and who has been paired or blocked."""
    found = connect(agent).call("GET", "/channels/people")
    if as_json:
        show_json(found)
        return
    keys = ("channel", "id", "name", "role", "code")
    show_table([key.upper() for key in keys], [[each[key] for key in keys] for each in found])


@channels.command()
@click.argument("code")
@click.option("--owner", is_flag=True, help="That is you: they get all that you have.")
@agent_option
def approve(code: str, owner: bool, agent: str | None) -> None:
    """Let in whoever was given CODE, as a guest."""
    body = {"code": code, "role": "owner" if owner else "guest"}
    person = connect(agent).call("POST", "/channels/approve", body)
    click.echo(
        harmless(
            f"{person['name']} ({person['id']}) can now write on {person['channel']}, "
            f"as {person['role']}."
        )
    )


@channels.command()
@click.argument("name")
@click.argument("id_", metavar="ID")
@click.argument(
    "role", type=click.Choice(["owner", "guest", "blocked", "none"], case_sensitive=False)
)
@agent_option
def role(name: str, id_: str, role: str, agent: str | None) -> None:
    """Say who someone is on a channel. With `none`, only agent.yaml decides."""
    body = {"id": id_, "role": None if role == "none" else role}
    connect(agent).call("PUT", f"/channels/{segment(name)}/people", body)
