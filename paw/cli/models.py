"""`paw models` and `paw usage`."""

import json
import os
from collections.abc import Iterator
from typing import Any

import click
import httpx2

from paw.cli import setup
from paw.cli.client import Client, connect, segment
from paw.cli.terminal import (
    agent_option,
    as_json,
    harmless,
    note,
    show_json,
    show_table,
    yes_option,
)
from paw.errors import Invalid, NotFound, PawError
from paw.models.local import catalog


@click.group(invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """List, add, test, pull, remove and select models, each named PROVIDER:MODEL."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


@models.command("list")
@click.argument("provider", required=False)
@click.option("--all", "every", is_flag=True, help="Also the presets that are not set up.")
@as_json
def list_(provider: str | None, every: bool, as_json: bool) -> None:
    """List the providers, or ask PROVIDER for its models."""
    client = connect()
    if provider:
        found = client.call("POST", f"/models/{segment(provider)}/discover")["models"]
        heads, rows = (
            ["MODEL", "WINDOW"],
            [[f"{provider}:{m['id']}", _count(m["max_input_length"])] for m in found],
        )
    else:
        found = [p for p in client.call("GET", "/models") if every or p["configured"]]
        heads, rows = (
            ["PROVIDER", "URL", "STATE"],
            [[p["id"], p["base_url"], _state(p)] for p in found],
        )
    if as_json:
        show_json(found)
        return
    show_table(heads, rows)
    if not provider:
        slot = client.call(
            "GET", f"/agents/{segment(client.call('GET', '/config')['active_agent'])}"
        )["active_model"]
        note(
            f"Selected: {':'.join((slot or {}).values()) or 'none'}."
            + " --all lists the presets." * (not every)
        )


@models.command()
@click.argument("name")
@click.option("--url", help="Where the provider's API starts.")
@click.option("--preset", help="The preset that a provider of another name builds on.")
@click.option(
    "--protocol",
    type=click.Choice(["chat", "responses", "anthropic", "gemini"], case_sensitive=False),
)
@click.option(
    "--key", is_flag=True, help="Read a key from a prompt or a pipe, even if none is needed."
)
@click.option("--window", type=int, help="The model's context size, in tokens.")
@click.option("--max-output", type=int, help="The longest answer of the model, in tokens.")
@click.option(
    "--text-calls/--no-text-calls", default=None, help="Run a call that it writes as text."
)
def add(name: str, key: bool, **given: Any) -> None:
    """Add or change a PROVIDER, or a PROVIDER:MODEL. Asks for the key if one is missing."""
    client, (provider, _, model) = connect(), name.partition(":")
    of_model = {
        "max_input_length": given["window"],
        "max_output_tokens": given["max_output"],
        "text_calls": given["text_calls"],
    }
    if not model and any(value is not None for value in of_model.values()):
        raise click.UsageError("--window, --max-output and --text-calls are for a PROVIDER:MODEL.")
    keys = {"base_url": given["url"], "preset": given["preset"], "chat_model": given["protocol"]}
    keys = {field: value for field, value in keys.items() if value}
    path = f"/models/{segment(provider)}"
    if _provider(client, provider) is None:
        view = client.call("POST", "/models/custom-providers", {"id": provider, **keys})
    else:
        view = client.call(
            "PUT",
            f"{path}/config",
            keys if keys or model or provider == "local" else {"enabled": True},
        )
    if key or "paw secrets set" in (view["problem"] or ""):
        if not (typed := setup.read_secret(f"API key of {view['name']}")).strip():
            raise Invalid("No key was given.")
        view = client.call("PUT", f"{path}/config", {"api_key": typed})
    if model:
        client.call("POST", f"{path}/models", {"id": model, **of_model})
    click.echo(harmless(view["problem"] or f"Saved. Try `paw models test {name}`."))


@models.command()
@click.argument("name", required=False)
@agent_option
def test(name: str | None, agent: str | None) -> None:
    """Have a model answer: the selected one, or NAME. For a PROVIDER alone, ask for its list."""
    client = connect(agent)
    if not (
        name := name
        or ":".join((client.call("GET", "/models/active")["active_llm"] or {}).values())
    ):
        raise Invalid("No model is selected. Run `paw setup`.")
    provider, _, model = name.partition(":")
    result = client.call("POST", f"/models/{segment(provider)}/test", {"model_id": model or None})
    if not result["success"]:
        raise PawError(result["message"])
    click.echo(harmless(f"{name} works. {result['message']}"))


@models.command()
@click.argument("name")
def pull(name: str) -> None:
    """Download a local:MODEL, or have Ollama download an ollama:MODEL."""
    provider, _, model = name.partition(":")
    if provider.lower() == "local":
        setup.fetch(setup.home(), name)
        return
    shown = ""
    for line in _ollama(provider, "POST", "pull", model):
        share = (
            f" {100 * line.get('completed', 0) // line['total'] // 10 * 10}%"
            if line.get("total")
            else ""
        )
        if (status := f"{line.get('status')}{share}") != shown:
            note(shown := status)


@models.command()
@click.argument("name")
@click.option("--delete", is_flag=True, help="Delete the weights of a local or an Ollama model.")
@yes_option
def remove(name: str, delete: bool, yes: bool) -> None:
    """Remove a PROVIDER with its key, or a PROVIDER:MODEL, from the config."""
    provider, _, model = name.partition(":")
    if not delete:
        what = (
            f"{segment(provider)}/models/{segment(model)}"
            if model
            else f"custom-providers/{segment(provider)}"
        )
        connect().call("DELETE", f"/models/{what}")
        return
    if not yes:
        click.confirm(f"Delete the weights of {name}?", abort=True, err=True)
    if provider.lower() != "local":
        list(_ollama(provider, "DELETE", "delete", model))
    elif (local := catalog.describe(model)).repository and local.path(setup.home()).is_file():
        local.path(setup.home()).unlink()
    else:
        raise NotFound(f"paw has not downloaded {model}.")


@models.command()
@click.argument("name")
@click.option("-a", "--agent", help="For this agent alone.")
@click.option(
    "--for", "role", type=click.Choice(["chats", "chores", "transcription"]), default="chats"
)
def select(name: str, agent: str | None, role: str) -> None:
    """Make PROVIDER:MODEL the default, or an agent's own."""
    provider, _, model = name.partition(":")
    roles = {"chats": "model", "chores": "chore_model", "transcription": "transcription_model"}
    body = {
        "provider_id": provider,
        "model": model,
        "role": roles[role],
        "scope": "agent" if agent else "global",
    }
    chosen = connect(agent).call("PUT", "/models/active", body)
    click.echo(f"Selected {harmless(name)} for {role}.")
    now = ":".join((connect(agent).call("GET", "/models/active")["active_llm"] or {}).values())
    if role == "chats" and now != ":".join(chosen["active_llm"].values()):
        note(f"The active agent still uses {now}, by its agent.yaml or the daemon's PAW_MODEL.")


@click.command()
@click.option("-a", "--agent", help="Only this agent.")
@click.option(
    "--by", type=click.Choice(["model", "agent", "chat", "source", "date"]), default="model"
)
@click.option("--since", help="A date, as 2027-01-31. The last 30 days unless set.")
@click.option("--until", help="The last date, if not today.")
@as_json
def usage(agent: str | None, by: str, since: str | None, until: str | None, as_json: bool) -> None:
    """Show tokens, cache hits and cost."""
    dates = {key: day for key, day in (("start_date", since), ("end_date", until)) if day}
    found = connect(agent).call("GET", "/token-usage", **dates)
    if as_json:
        show_json(found)
        return
    whole = {key.removeprefix("total_"): value for key, value in found.items()} | {
        "call_count": found["total_calls"]
    }
    counts = ("call_count", "prompt_tokens", "cache_read_tokens", "completion_tokens")
    rows = [
        [
            name or "-",
            *(_count(row[key]) for key in counts),
            f"${row['cost_usd']:.4f}{'+' * bool(row['unpriced_calls'])}",
        ]
        for name, row in (*found[f"by_{by}"].items(), ("total", whole))
    ]
    show_table((by.upper(), "CALLS", "INPUT", "CACHED", "OUTPUT", "COST"), rows)
    note(f"From {found['start_date']} to {found['end_date']}.")
    if whole["unpriced_calls"]:
        note(f"+ No price is known for {whole['unpriced_calls']:,} calls.")
    if whole["estimated_calls"]:
        note(f"The tokens of {whole['estimated_calls']:,} calls are estimated.")


def _provider(client: Client, name: str) -> dict[str, Any] | None:
    wanted = name.strip().lower().replace("-", "_")
    return next((p for p in client.call("GET", "/models") if p["id"] == wanted), None)


def _state(provider: dict[str, Any]) -> str:
    usable = "has a key" if provider["has_key"] else "needs no key"
    return str(provider["problem"] or usable) if provider["enabled"] else "disabled"


def _count(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _ollama(provider: str, method: str, action: str, model: str) -> Iterator[dict[str, Any]]:
    from paw.home import settings
    from paw.home.fields import spelling
    from paw.models.choice import reach

    reached = reach(settings.read(setup.home(), None, os.environ), spelling(provider))
    if not (model and reached.is_ollama):
        raise Invalid("Name a model of `local` or of Ollama, such as ollama:qwen3:8b.")
    url = f"{reached.base_url.removesuffix('/v1')}/api/{action}"
    headers = ({"Authorization": f"Bearer {reached.api_key}"} if reached.api_key else {}) | dict(
        reached.headers
    )
    try:
        with httpx2.stream(
            method, url, json={"model": model}, headers=headers, timeout=600, trust_env=False
        ) as response:
            for line in map(json.loads, filter(None, response.iter_lines())):
                if "error" in line:
                    raise PawError(f"Ollama: {line['error']}")
                yield line
            response.raise_for_status()
    except (httpx2.HTTPError, ValueError) as error:
        raise PawError(f"{url} failed: {error}") from None
