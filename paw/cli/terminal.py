"""Printing. Text from models and files stays text: it can send the terminal no command."""

import json
import re
import sys
from collections.abc import Sequence

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
agent_option = click.option("-a", "--agent", help="The agent, if not the active one.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda found: "" if found[0] == "\r" else "\ufffd", text)


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))  # in ASCII, with every control escaped


def show_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [list(heads), *([harmless(str(c)).replace("\n", " ") for c in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(heads))]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def note(text: str) -> None:
    click.secho(harmless(text), err=True, dim=True)
