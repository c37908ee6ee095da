"""From a name such as `openai:gpt-5-mini` to where and how that model is reached."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from paw.errors import Invalid
from paw.home.fields import REFERENCE, api_url, model_name
from paw.home.providers import ModelConfig, Preset, ProtocolName, ProviderConfig, presets
from paw.home.settings import Settings
from paw.models.local import catalog

WINDOW_TOKENS = 128_000
CUSTOM, UNCONFIGURED, UNLISTED = (
    Preset(key_optional=True),
    ProviderConfig.model_validate({}),
    ModelConfig.model_validate({"id": "-"}),
)
# Where each protocol's paths start. People give the URL with or without it.
VERSIONS = {"anthropic": "/v1", "gemini": "/v1beta", "azure": "/openai/v1", "ollama": "/v1"}


class Provider(Struct, frozen=True):
    """The key of a gateway. Changed settings make a new key, so running turns keep the old."""

    name: str
    base_url: str = ""
    api_key: str = ""
    timeout_s: float = 300
    idle_timeout_s: float = 300
    protocol: ProtocolName = "chat"
    preset: Preset = CUSTOM
    headers: tuple[tuple[str, str], ...] = ()
    proxy: str = ""
    max_concurrent: int | None = None
    requests_per_minute: int | None = None
    weights: str = ""  # for a local model: the file to serve, and within what limits
    window: int = 0
    answer_tokens: int = 0

    def __repr__(self) -> str:
        return self.name

    @property
    def is_ollama(self) -> bool:
        return self.preset == presets()["ollama"] or urlsplit(self.base_url).port == 11434

    @property
    def is_vendor(self) -> bool:
        """Whether it is the preset's own service, and not some server that speaks like it."""
        own = self.preset.base_url
        return bool(self.preset.prices) and (not own or self.base_url.startswith(own))


class Facts(Struct, frozen=True, omit_defaults=True):
    """What a provider says of one of its models."""

    id: str
    window: int | None = None
    output_max: int | None = None
    thinking: str = ""  # "adaptive" or "budget", if it is known to think
    tools: bool = True


class Model(Struct, frozen=True):
    provider: Provider
    id: str
    config: ModelConfig = UNLISTED
    options: Mapping[str, Any] = {}
    effort: str | None = None
    window_max: int | None = None  # the agent's
    facts: Facts = Facts("")

    @property
    def name(self) -> str:
        return f"{self.provider.name}:{self.id}"

    @property
    def window(self) -> int:
        own = self.config.context_tokens or self.facts.window
        return min(filter(None, (own, self.window_max)), default=WINDOW_TOKENS)

    @property
    def calls_tools(self) -> bool:
        return self.config.tools and self.facts.tools


def provider_names(settings: Settings) -> list[str]:
    return sorted({"local", *presets(), *settings.config.providers})


def choose(settings: Settings, name: str | None = None) -> Model:
    """The named model, or else the agent's. Raises `Invalid` with what the owner should do."""
    if not (name := name or settings.default_model):
        raise Invalid("No model is configured. Run `paw setup`, or set PAW_MODEL=provider:model.")
    try:
        provider, _, model = model_name(name).partition(":")
    except ValueError as error:
        raise Invalid(f"{name[:100]!r}: {error}.") from None
    config = settings.config.providers.get(provider, UNCONFIGURED)
    own = next((entry for entry in config.models if entry.id == model), UNLISTED)
    if not config.enabled:
        raise Invalid(f"The provider {provider} is disabled.")
    if provider == "local" and not config.base_url:
        reached, own = _local(settings, model, own)
    else:
        reached = reach(settings, provider)
    agent, options = settings.agent, merged(config.options, own.options)
    return Model(reached, model, own, options, agent.reasoning_effort, agent.context_tokens)


def preset_of(settings: Settings, name: str) -> Preset:
    if (config := settings.config.providers.get(name)) is None and name not in presets():
        known = ", ".join(provider_names(settings))
        raise Invalid(f"There is no provider {name[:100]!r}. Known providers: {known}.")
    return presets().get((config and config.preset) or name, CUSTOM)


def reach(settings: Settings, name: str) -> Provider:
    preset, config = preset_of(settings, name), settings.config.providers.get(name, UNCONFIGURED)
    kind = config.preset or name
    protocol = config.protocol or _protocol(preset, config)
    url = config.base_url or _preset_url(settings, name, preset)
    version = VERSIONS.get(protocol) or VERSIONS.get(kind, "")
    if kind in VERSIONS and protocol not in VERSIONS and urlsplit(url).path not in ("", "/openai"):
        version = ""  # it has been spelt out, or is another API of that vendor
    url = (
        url.removesuffix("/openai" if kind == "azure" else version).removesuffix(version) + version
    )

    def filled(text: str) -> str:
        return REFERENCE.sub(lambda found: settings.api_key(found[0]), text)

    return Provider(
        name,
        url,
        _key(settings, preset, config, url),
        timeout := config.timeout_s or preset.timeout_s,
        config.idle_timeout_s or timeout,
        protocol,
        preset,
        tuple((header, filled(value)) for header, value in config.headers.items()),
        filled(config.proxy or ""),
        config.max_concurrent,
        config.requests_per_minute,
    )


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Nested mappings are merged too, and null removes a key."""
    result = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
        if value is None and key in base:
            del result[key]
    return result


def _protocol(preset: Preset, config: ProviderConfig) -> ProtocolName:
    """A name alone does not decide for a URL that was given: vendors have several APIs."""
    if config.base_url and not config.preset:
        return preset.protocol if preset.protocol == "responses" else "chat"
    return preset.protocol


def _preset_url(settings: Settings, name: str, preset: Preset) -> str:
    given = settings.environment.get(preset.url_variable, "").strip()
    if given and preset.url_variable == "OLLAMA_HOST" and "://" not in given:
        given = f"http://{given}{'' if re.search(r':[0-9]+$', given) else ':11434'}"
    if not (given or preset.base_url):
        raise Invalid(f"Set {preset.url_variable}, or run `paw models add {name} --url URL`.")
    try:
        return api_url(given or preset.base_url)
    except ValueError as error:
        raise Invalid(f"{preset.url_variable}: {error}.") from None


def _key(settings: Settings, preset: Preset, config: ProviderConfig, url: str) -> str:
    """The vendor's usual key goes to no URL in the config but the vendor's own."""
    is_own = bool(preset.base_url) and urlsplit(url)[:2] == urlsplit(preset.base_url)[:2]
    if config.api_key or (config.base_url and preset.base_url and not is_own):
        return settings.api_key(config.api_key)
    for variable in preset.key_variables:
        if key := settings.api_key(f"${{{variable}}}", required=False):
            return key
    needed = is_own and not preset.key_optional
    return settings.api_key(f"${{{preset.key_variables[0]}}}") if needed else ""


def _local(settings: Settings, model: str, own: ModelConfig) -> tuple[Provider, ModelConfig]:
    local = catalog.describe(model)
    if not (weights := local.path(settings.home)).is_file():
        raise Invalid(f"{model} is not downloaded. Run `paw models pull local:{model}`.")
    window = own.context_tokens or settings.agent.context_tokens or local.window
    answer = own.max_output_tokens or local.answer_tokens or window // 2
    served = Provider(
        "local", "", "", 1800, 1800, weights=str(weights), window=window, answer_tokens=answer
    )
    known = {"context_tokens": window, "tools": own.tools and local.calls_tools}
    return served, own.model_copy(update=known)
