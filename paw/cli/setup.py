"""Choosing a model: on the first run, and with `paw setup`."""

import os
import sys
from urllib.parse import urlsplit

import click

from paw.cli.terminal import is_interactive, note
from paw.errors import Invalid
from paw.home.layout import Home
from paw.models.local import catalog, download


@click.command()
@click.option("-m", "--model", help="Use this provider:model without asking.")
def setup(model: str | None) -> None:
    """Choose the default model, and download it if it is a local one."""
    click.echo(f"The default model is {_make_default(home(), model or _interview(home()))}.")


def home() -> Home:
    found = Home.from_environment()
    found.prepare()
    return found


def read_secret(prompt: str) -> str:
    """Typed or piped in, so that no shell history has it."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    return sys.stdin.buffer.read(1_000_000).decode("utf-8-sig", "replace")


def ensure(home: Home, configured: str | None, wanted: str | None) -> None:
    """Before a chat: see that there is a model, and that a local one has been downloaded."""
    if configured is None:
        _make_default(home, wanted or _interview(home))
    else:
        fetch(home, wanted or configured)


def _make_default(home: Home, name: str) -> str:
    from paw.home import yamlfile
    from paw.home.config import Config

    fetch(home, name)
    return str(yamlfile.edit(home.config, Config, {"model": name}).model)


def fetch(home: Home, name: str) -> None:
    provider, _, model = (part.strip() for part in name.partition(":"))
    if provider.lower() != "local":
        return
    download.check_installed()
    if (local := catalog.describe(model)).path(home).is_file():
        return
    announce_download(f"{local.repository} ({local.size})")
    download.download(home, local)


def announce_download(name: str) -> None:
    what = f"{name} from huggingface.co"
    if is_interactive():
        click.confirm(f"Download {what}?", default=True, abort=True, err=True)
    else:  # nobody to ask, and the owner has named this model
        note(f"Downloading {what}.")


def _interview(home: Home) -> str:
    if not is_interactive():
        raise Invalid("No model is configured. Run `paw setup`, or set PAW_MODEL=provider:model.")
    click.echo(
        "Which model should paw use?\n"
        "  1  Qwen3 4B on this machine: private and free, calls tools, 2.5 GB, needs 6 GB of RAM\n"
        "  2  SmolLM2 135M on this machine: a 270 MB trial that chats but cannot call tools\n"
        "  3  A server with an OpenAI-style API, by its URL\n"
        "  4  A known provider, such as OpenAI, Anthropic, Gemini, DeepSeek or Ollama",
        err=True,
    )
    choice = click.prompt("Choice", default=1, type=click.IntRange(1, 4), err=True)
    if choice >= 3:
        return _add_provider(home) if choice == 3 else _pick_preset(home)
    return f"local:{catalog.RECOMMENDED if choice == 1 else catalog.TRIAL}"


def _pick_preset(home: Home) -> str:
    from paw.home.providers import presets
    from paw.home.secrets import Secrets

    name = click.prompt(
        "Provider", type=click.Choice(list(presets()), case_sensitive=False), err=True
    )
    preset = presets()[name]
    if not (preset.key_optional or any(key in os.environ for key in preset.key_variables)):
        Secrets(home).set(preset.key_variables[0], read_secret("API key"))
    if not (preset.base_url or preset.url_variable in os.environ):
        from paw.home import agents

        agents.edit_config(home, {f"providers.{name}.base_url": click.prompt("Endpoint", err=True)})
    return f"{name}:{click.prompt('Model name', err=True).strip()}"


def _add_provider(home: Home) -> str:
    from paw.home import yamlfile
    from paw.home.config import Config
    from paw.home.secrets import Secrets

    default = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    url = click.prompt("Base URL", default=default, err=True).strip()
    key = click.prompt("API key (or none)", "", hide_input=True, show_default=False, err=True)
    model = click.prompt("Model name", err=True).strip()
    name = "openai" if urlsplit(url).hostname == "api.openai.com" else "server"
    secret, provider = f"{name.upper()}_API_KEY", {"base_url": url}
    if key.strip():
        Secrets(home).set(secret, key)
    if key.strip() or (url == default and "OPENAI_API_KEY" in os.environ):
        provider["api_key"] = f"${{{secret if key.strip() else 'OPENAI_API_KEY'}}}"
    yamlfile.edit(home.config, Config, {f"providers.{name}": provider})
    return f"{name}:{model}"
