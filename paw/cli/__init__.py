"""The `paw` command. It imports little until a subcommand needs more."""

import io
import sys

import click

from paw import __version__
from paw.cli import (
    agents,
    channels,
    chats,
    config,
    daemon,
    mcp,
    memory,
    models,
    setup,
    talk,
    tree,
    trust,
)
from paw.cli.cron import cron
from paw.cli.inbox import inbox
from paw.cli.terminal import harmless
from paw.errors import PawError


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="paw")
@talk.chat_options
@click.pass_context
def paw(context: click.Context, /, **options: str | None) -> None:
    """A personal agent daemon. With no command, set it up, start it and open a chat."""
    if context.invoked_subcommand is None:
        talk.converse(**options)
    elif any(options.values()):
        raise click.UsageError(f"Put options after `{context.invoked_subcommand}`.")


for command in (
    talk.ask,
    setup.setup,
    daemon.serve,
    daemon.stop,
    daemon.token,
    agents.agents,
    chats.chats,
    channels.channels,
    cron,
    inbox,
    mcp.mcp,
    memory.memory,
    models.models,
    models.usage,
    config.config,
    config.secrets,
    tree.tree,
    trust.approvals,
    trust.policy,
    trust.audit,
):
    paw.add_command(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a model may say what the locale cannot
    try:
        paw(prog_name="paw")
    except UnicodeEncodeError:
        sys.exit("paw: An argument is not valid text.")
    except (PawError, OSError) as error:
        click.echo(f"paw: {harmless(str(error))}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
