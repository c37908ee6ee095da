"""`paw approvals`, `paw policy` and `paw audit`."""

import os
import sys
import termios
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from paw.cli.client import Client, connect
from paw.cli.terminal import agent_option, as_json, note, show_json, show_table
from paw.errors import Conflict, NotFound, PawError
from paw.home.layout import Home
from paw.text import spelled_out

if TYPE_CHECKING:
    from paw.governance.explain import Kind
    from paw.home.settings import Settings

ANSWERS = {"y": "once", "c": "chat", "a": "always"}


def show_question(approval: dict[str, Any], *, err: bool = False) -> None:
    title = f"Approval {approval['request_id'][:8]}: {approval['tool_name']}"
    click.secho(spelled_out(title), bold=True, err=err)
    for mark, text in (("  > ", approval["exact_target"]), ("  | ", approval["detail"])):
        for line in spelled_out(text).splitlines():
            click.echo(mark + line, err=err)
    click.echo(f"  {spelled_out(approval['result_summary'])}", err=err)
    for rule in approval["rules"]:
        click.echo(f"  Chat or always would add: {spelled_out(rule)}", err=err)


def answer_at_prompt(client: Client, approval: dict[str, Any]) -> None:
    if "form" in approval:
        _fill_in(client, approval)
        return
    offered = ["y", "c", "a", "n"] if approval["rules"] else ["y", "n"]
    words = "[y]es once, this [c]hat, [a]lways, [n]o" if approval["rules"] else "[y]es once, [n]o"
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead answers nothing
    try:
        choices = click.Choice(offered, case_sensitive=False)
        choice = click.prompt(f"Allow? {words}", type=choices, show_choices=False, err=True)
        why = (
            ""
            if choice != "n"
            else click.prompt("Why not (optional)", "", show_default=False, err=True)
        )
    except click.Abort:
        raise KeyboardInterrupt from None
    body = {"request_id": approval["request_id"], "scope": ANSWERS.get(choice), "reason": why}
    try:
        client.call("POST", "/approval/deny" if choice == "n" else "/approval/approve", body)
    except PawError as error:  # it was answered elsewhere, or the daemon is restarting
        note(str(error))


def _fill_in(client: Client, approval: dict[str, Any]) -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    body = {"request_id": approval["request_id"]}
    try:
        while click.confirm("Answer it?", default=True, err=True):
            names = approval["form"].get("properties", ())
            typed = {
                n: click.prompt(spelled_out(n), "", show_default=False, err=True) for n in names
            }
            try:
                client.call(
                    "POST",
                    "/approval/approve",
                    body | {"content": {n: v for n, v in typed.items() if v}},
                )
                return
            except PawError as error:
                note(str(error))
        client.call("POST", "/approval/deny", body)
    except click.Abort:
        raise KeyboardInterrupt from None
    except PawError as error:  # it was answered elsewhere
        note(str(error))


@click.group(invoke_without_command=True)
@click.pass_context
def approvals(context: click.Context) -> None:
    """List and answer the calls that wait for you. ID may be left out if there is only one."""
    if context.invoked_subcommand is None:
        context.invoke(list_approvals)


@approvals.command("list")
@as_json
def list_approvals(as_json: bool) -> None:
    """Show what waits, exactly as it would run."""
    pending = connect().call("GET", "/approval/list")["pending_approvals"]
    if as_json:
        show_json(pending)
        return
    for approval in pending:
        show_question(approval)
        click.echo(spelled_out(f"  Agent {approval['agent_id']}, chat {approval['session_id']}"))
    if not pending:
        click.echo("Nothing is waiting.")


@approvals.command()
@click.argument("id_", metavar="[ID]", default="")
@click.option("--chat", "scope", flag_value="chat", help="Also allow it for the rest of its chat.")
@click.option("--always", "scope", flag_value="always", help="Also allow it from now on.")
@click.option("-y", "--yes", is_flag=True, help="Add the rule without asking.")
def approve(id_: str, scope: str | None, yes: bool) -> None:
    """Let a call run."""
    approval = _pick(client := connect(), id_)
    show_question(approval)
    if scope and approval["rules"] and not yes:
        click.confirm("Add that?", abort=True, err=True)
    body = {"request_id": approval["request_id"], "scope": scope or "once"}
    click.echo(client.call("POST", "/approval/approve", body)["message"])


@approvals.command()
@click.argument("id_", metavar="[ID]", default="")
@click.option("-r", "--reason", default="", help="What the model is told.")
def deny(id_: str, reason: str) -> None:
    """Refuse a call."""
    body = {"request_id": _pick(client := connect(), id_)["request_id"], "reason": reason}
    click.echo(client.call("POST", "/approval/deny", body)["message"])


@approvals.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--id", "id_", default="", help="Which one, if several wait.")
def answer(words: tuple[str, ...], id_: str) -> None:
    """Answer a tool's question, with a value or with NAME=VALUE for each field."""
    body = {"request_id": _pick(client := connect(), id_)["request_id"], "content": " ".join(words)}
    client.call("POST", "/approval/approve", body)
    click.echo("Answered.")


def _pick(client: Client, wanted: str) -> dict[str, Any]:
    pending = client.call("GET", "/approval/list")["pending_approvals"]
    found: list[dict[str, Any]] = [a for a in pending if a["request_id"].startswith(wanted.lower())]
    if len(found) > 1:
        raise Conflict("Several are waiting. `paw approvals` shows their ids.")
    if not found:
        raise NotFound("No such approval is waiting.")
    return found[0]


@click.group(invoke_without_command=True)
@click.pass_context
def policy(context: click.Context) -> None:
    """List, revoke and try an agent's rules. These need no daemon."""
    if context.invoked_subcommand is None:
        context.invoke(list_rules)


def _settings(agent: str | None) -> "Settings":
    from paw.home import settings

    (home := Home.from_environment()).prepare()
    return settings.read(home, agent, os.environ)


@policy.command("list")
@agent_option
@as_json
def list_rules(agent: str | None, as_json: bool) -> None:
    """List the rules of policy.yaml, written and learned."""
    import msgspec

    from paw.governance.explain import listed

    rules = listed(_settings(agent).policy)
    if as_json:
        show_json(msgspec.to_builtins(rules))
        return
    rows = [
        (r.name, r.action, r.subject, r.pattern, (r.chat or "all")[:8], r.conditions) for r in rules
    ]
    show_table(("NAME", "ACTION", "ON", "PATTERN", "CHATS", "ONLY"), rows)


@policy.command()
@click.argument("name")
@agent_option
def revoke(name: str, agent: str | None) -> None:
    """Remove a rule."""
    from paw.governance import explain

    explain.revoke(_settings(agent).folder, name)


@policy.command()
@click.argument("target")
@click.option("--read", "kind", flag_value="read", help="TARGET is a path to read.")
@click.option("--write", "kind", flag_value="write", help="TARGET is a path to write.")
@click.option("--connect", "kind", flag_value="connect", help="TARGET is a host.")
@click.option("--tool", "kind", flag_value="tool", help="TARGET is a tool of an MCP server.")
@agent_option
@as_json
def explain(target: str, kind: "Kind | None", agent: str | None, as_json: bool) -> None:
    """Print the verdict on a command, and the rule behind it. Nothing is run."""
    import msgspec

    from paw.governance.explain import explain
    from paw.sandbox.launcher import probe_now

    settings = _settings(agent)
    found = explain(settings, probe_now(os.environ, str(settings.home.root)), kind or "run", target)
    if as_json:
        show_json(msgspec.to_builtins(found))
        return
    lines = {"verdict": found.verdict, "rule": found.rule, "reason": found.reason}
    lines |= {"always": "; ".join(found.would_learn), "sandbox": "" if kind else found.sandbox}
    for name, text in lines.items():
        if text:
            click.echo(spelled_out(f"{name + ':':9}{text}"))


@click.command()
@agent_option
@click.option("--tool")
@click.option("--kind", type=click.Choice(["verdict", "approval", "outcome"]))
@click.option("--decision", help="Such as deny, ask, sandbox, always or error.")
@click.option("-n", "--limit", default=50, show_default=True)
@as_json
def audit(agent: str | None, as_json: bool, **filters: object) -> None:
    """Show an agent's newest verdicts, approvals and outcomes."""
    given = {name: value for name, value in filters.items() if value is not None}
    entries = connect(agent).call("GET", "/audit", None, **given)
    if as_json:
        show_json(entries)
        return
    rows = [
        (_clock(e["at"]), e["tool"], e["kind"], e["decision"], e["rule"][:32], e["target"][:100])
        for e in reversed(entries)
    ]
    show_table(("TIME", "TOOL", "KIND", "DECISION", "RULE", "TARGET"), rows)


def _clock(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S}"
