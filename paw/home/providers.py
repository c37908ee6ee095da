"""What `config.yaml` may say of a provider and its models, and the presets that it builds on."""

import re
from typing import Annotated, Literal

from msgspec import Struct
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from paw import builtin
from paw.home.fields import (
    REFERENCE,
    Count,
    Dollars,
    Lower,
    Name,
    Plain,
    Reference,
    Section,
    Url,
    api_url,
    lower_case,
)

ProtocolName = Literal["chat", "responses", "anthropic", "gemini"]
PAWS_OWN = frozenset(
    {"model", "messages", "input", "contents", "system", "instructions", "stream", "tools"}
)


class Preset(Struct, frozen=True, forbid_unknown_fields=True):
    title: str = ""
    protocol: ProtocolName = "chat"
    base_url: str = ""
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    key_optional: bool = False
    prices: str = ""  # its id in genai-prices
    timeout_s: float = 300
    needs_reasoning: bool = False  # on every message with calls, if only an empty one
    max_tokens_field: str = "max_tokens"
    cache_marks: tuple[str, ...] = ()  # how the ids start of models that cache only when told to


def presets() -> dict[str, Preset]:
    return builtin.load("providers", dict[str, Preset])


def _preset(name: str) -> str:
    if name not in presets():
        raise ValueError(f"the presets are {', '.join(presets())}")
    return name


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and value.isascii() and value.isprintable()):
            raise ValueError("a header's name and value are plain ASCII")
        if re.search(r"(?i)auth|key|token|secret", name) and not REFERENCE.search(value):
            raise ValueError(f"store {name} with `paw secrets set NAME`, and write ${{NAME}} here")
    return headers


def _options(options: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := sorted(PAWS_OWN & options.keys()):
        raise ValueError(f"paw sets {taken[0]} itself")
    return options


def _typed(value: object) -> object:
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return value.value if isinstance(value, Plain) else value


def _effort(value: object) -> object:
    return "off" if value is False or lower_case(value) == "none" else lower_case(value)


Effort = Annotated[Literal["off", "low", "medium", "high"], BeforeValidator(_effort)]
Options = Annotated[dict[str, JsonValue], BeforeValidator(_typed), AfterValidator(_options)]


class Prices(Section):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None


class ModelConfig(Section):
    id: str = Field(min_length=1, max_length=299)
    context_tokens: Count | None = Field(None, ge=1024)
    max_output_tokens: Count | None = Field(None, ge=16)
    tools: bool = True
    text_calls: bool = False  # it writes a call as its whole answer, in JSON
    prices: Prices | None = None
    options: Options = Field({})


def _entries(value: object) -> object:
    items = value if isinstance(value, list | tuple) else [value]
    return [{"id": item} if isinstance(item, str) else item for item in items]


class ProviderConfig(Section):
    preset: Annotated[Name, AfterValidator(_preset)] | None = Field(
        None, description="The preset that it builds on, if its own name is none."
    )
    protocol: Annotated[ProtocolName, Lower] | None = Field(
        None, description="chat, responses, anthropic or gemini; chat unless a preset says."
    )
    base_url: Annotated[str, AfterValidator(api_url)] | None = Field(
        None, description="Where its API starts, such as https://host/v1."
    )
    api_key: Reference | None = Field(
        None, description="${NAME}, where NAME is a stored secret or an environment variable."
    )
    enabled: bool = Field(True, description="A disabled provider is sent nothing.")
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = Field(
        {}, description="More HTTP headers. A value may hold ${NAME}."
    )
    options: Options = Field({}, description="More fields for each request, such as temperature.")
    proxy: Url | Reference | None = Field(
        None, description="Its own proxy: a URL, or ${NAME} for one with a password or SOCKS."
    )
    timeout_s: float | None = Field(
        None, gt=0, le=86_400, description="The wait for a first token: 300, or 1,800 if local."
    )
    idle_timeout_s: float | None = Field(
        None, gt=0, le=86_400, description="The wait between tokens; timeout_s unless set."
    )
    max_concurrent: Count | None = Field(None, ge=1, description="Requests at once.")
    requests_per_minute: Count | None = Field(None, ge=1, description="Requests in any minute.")
    models: Annotated[tuple[ModelConfig, ...], BeforeValidator(_entries)] = Field(
        (), max_length=1000, description="What paw cannot find out of its models."
    )


def complete(providers: dict[str, ProviderConfig]) -> dict[str, ProviderConfig]:
    for name, provider in providers.items():
        if not (provider.base_url or provider.preset or name in presets() or name == "local"):
            raise ValueError(f"{name} is no preset, so it needs base_url")
    return providers
