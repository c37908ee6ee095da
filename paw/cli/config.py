"""`paw config` and `paw secrets`. They edit the files, which a running daemon then follows."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paw.cli import setup
from paw.cli.terminal import as_json, harmless, show_json, show_table
from paw.errors import NotFound

if TYPE_CHECKING:
    from pydantic import BaseModel

    from paw.home.secrets import Secrets

of_agent = click.option("-a", "--agent", help="Use this agent's agent.yaml, not config.yaml.")


def _file(agent: str | None) -> tuple[Path, "type[BaseModel]"]:
    from paw.home.config import AgentConfig, Config

    return (
        (setup.home().agent(agent).config, AgentConfig) if agent else (setup.home().config, Config)
    )


def _flat(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, inner in value.items():
        if isinstance(inner, dict) and inner:
            yield from _flat(inner, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", inner


def _plain(value: object) -> str:
    return harmless(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@click.group(invoke_without_command=True)
@click.pass_context
def config(context: click.Context) -> None:
    """Show, change and check settings. Keys are dotted, as in server.allowed_hosts."""
    if context.invoked_subcommand is None:
        context.invoke(show)


@config.command()
@of_agent
@as_json
def show(agent: str | None, as_json: bool) -> None:
    """Print every setting, defaults included."""
    from paw.home import yamlfile

    values = yamlfile.load(*_file(agent)).model_dump(mode="json")
    if as_json:
        show_json(values)
        return
    for key, value in _flat(values):
        click.echo(f"{key}: {_plain(value)}")


@config.command()
@click.argument("key")
@of_agent
def get(key: str, agent: str | None) -> None:
    """Print one setting."""
    from paw.home import yamlfile
    from paw.home.fields import spelling

    value = yamlfile.load(*_file(agent)).model_dump(mode="json")
    for name in map(spelling, key.split(".")):
        if not isinstance(value, dict) or name not in value:
            raise NotFound(f"There is no setting {key}. See `paw config keys`.")
        value = value[name]
    click.echo(_plain(value))


@config.command("set")
@click.argument("key")
@click.argument("value")
@of_agent
def set_(key: str, value: str, agent: str | None) -> None:
    """Change one setting. Write a list as '[a, b]'. Comments in the file are kept."""
    from paw.home import agents, yamlfile

    changes = {key: yamlfile.value_of(value)}
    if agent:
        yamlfile.edit(*_file(agent), changes)
    else:
        agents.edit_config(setup.home(), changes)


@config.command()
@click.argument("key")
@of_agent
def unset(key: str, agent: str | None) -> None:
    """Go back to a setting's default."""
    from paw.home import yamlfile

    yamlfile.edit(*_file(agent), {key: None})


@config.command()
def check() -> None:
    """Check every config file of the home."""
    from paw.home import settings

    settings.check(setup.home())
    click.echo("The config is valid.")


@config.command()
def keys() -> None:
    """List the keys that config files may have."""
    from paw.home.config import documented_keys

    show_table(("FILE", "KEY", "MEANING"), documented_keys())


def _store() -> "Secrets":
    from paw.home.secrets import Secrets

    return Secrets(setup.home())


@click.group(invoke_without_command=True)
@click.pass_context
def secrets(context: click.Context) -> None:
    """Keep API keys encrypted. Config refers to one as ${NAME}."""
    if context.invoked_subcommand is None:
        context.invoke(list_secrets)


@secrets.command("list")
def list_secrets() -> None:
    """List the names of the stored secrets."""
    for name in _store().names():
        click.echo(name)


@secrets.command("set")
@click.argument("name")
def set_secret(name: str) -> None:
    """Store a secret, typed at a prompt or piped in, so that no shell history has it."""
    _store().set(name, setup.read_secret(f"Value of {name}"))


@secrets.command("delete")
@click.argument("name")
def delete_secret(name: str) -> None:
    """Delete a secret."""
    _store().delete(name)
