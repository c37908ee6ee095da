"""From a name such as `openai:gpt-5-mini` to where and how that model is reached."""

from msgspec import Struct

from paw.errors import Invalid
from paw.home.config import api_url, model_name
from paw.home.settings import Settings
from paw.models.local import catalog

WINDOW_TOKENS = 128_000
OPENAI_URL = "https://api.openai.com/v1"


class Provider(Struct, frozen=True):
    """The key of a gateway. Changed settings make a new key, so running turns keep the old."""

    name: str
    base_url: str = ""
    api_key: str = ""
    timeout_s: float = 300
    weights: str = ""  # for a local model: the file to serve, and within what limits
    window: int = 0
    answer_tokens: int = 0

    def __repr__(self) -> str:
        return self.name


class Model(Struct, frozen=True):
    provider: Provider
    id: str
    window: int
    calls_tools: bool = True

    @property
    def name(self) -> str:
        return f"{self.provider.name}:{self.id}"


def provider_names(settings: Settings) -> list[str]:
    return sorted({"local", "openai", *settings.config.providers})


def choose(settings: Settings, name: str | None = None) -> Model:
    """The named model, or else the agent's. Raises `Invalid` with what the owner should do."""
    if not (name := name or settings.default_model):
        raise Invalid("No model is configured. Run `paw setup`, or set PAW_MODEL=provider:model.")
    try:
        provider, _, model = model_name(name).partition(":")
    except ValueError as error:
        raise Invalid(f"{name[:100]!r}: {error}.") from None
    window = settings.agent.context_tokens
    if (config := settings.config.providers.get(provider)) is not None:
        remote = Provider(
            provider, config.base_url, settings.api_key(config.api_key), config.timeout_s
        )
        return Model(remote, model, window or WINDOW_TOKENS)
    if provider == "openai":
        try:
            url = api_url(settings.environment.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL)
        except ValueError as error:
            raise Invalid(f"OPENAI_BASE_URL: {error}.") from None
        key = settings.api_key("${OPENAI_API_KEY}", required=url == OPENAI_URL)
        return Model(Provider(provider, url, key), model, window or WINDOW_TOKENS)
    if provider == "local":
        local = catalog.describe(model)
        weights, window = local.path(settings.home), window or local.window
        if not weights.is_file():
            raise Invalid(f"{model} is not downloaded. Run `paw setup --model {name}`.")
        served = Provider(
            provider,
            timeout_s=1800,
            weights=str(weights),
            window=window,
            answer_tokens=local.answer_tokens or window // 2,
        )
        return Model(served, model, window, local.calls_tools)
    known = ", ".join(provider_names(settings))
    raise Invalid(f"There is no provider {provider!r}. Known providers: {known}.")
