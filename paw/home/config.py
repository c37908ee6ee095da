"""What `config.yaml` and `agent.yaml` may say."""

import difflib
import functools
import re
import zoneinfo
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic_core import PydanticCustomError

from paw.home.layout import DEFAULT_AGENT

REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def spelling(key: object) -> str:
    """Keys are the same in any letter case, and with `-`, `_` or a space between words."""
    return re.sub(r"[- ]", "_", str(key).strip().lower())


def model_name(text: str) -> str:
    provider, _, model = (part.strip() for part in text.partition(":"))
    if not (provider and model and len(text) <= 300 and text.isprintable()):
        raise ValueError("write a model as provider:model, such as openai:gpt-5-mini")
    return f"{spelling(provider)}:{model}"


def zone_name(text: str) -> str:
    if found := _zones().get(text.strip().lower().replace(" ", "_")):
        return found
    raise ValueError(f"{text[:60]!r} is not a time zone; write one such as Europe/Berlin")


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def _reference(text: str) -> str:
    if not REFERENCE.fullmatch(text):
        raise ValueError("store the key with `paw secrets set NAME`, and write ${NAME} here")
    return text


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a URL that starts with http:// or https://")
    if parts.username or parts.password:
        raise ValueError("a URL must not hold a password")
    return text.rstrip("/")


def _host(text: str) -> str:
    if not (host := urlsplit(text if "//" in text else f"//{text}").hostname):
        raise ValueError("write a host name, such as paw.example.org")
    return host


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_empty(value: object) -> object:
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


def _level(value: object) -> object:
    return "off" if value is False else str(value).strip().lower()


def _version(number: int) -> int:
    if number != 1:
        raise ValueError("this paw reads only version 1")
    return number


ModelName = Annotated[str, AfterValidator(model_name)]
Name = Annotated[str, AfterValidator(spelling)]
Url = Annotated[str, AfterValidator(_url)]
Version = Annotated[int, AfterValidator(_version)]
Many = BeforeValidator(_one_or_many)
Named = BeforeValidator(_without_empty)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy: dict[str, Any] = {}
        for key, value in data.items():
            if (name := spelling(key)) not in cls.model_fields:
                close = difflib.get_close_matches(name, cls.model_fields, 1)
                hint = f"did you mean {close[0]}?" if close else "see `paw config keys`"
                raise PydanticCustomError("key", f"unknown key; {hint}", {"key": key})
            if name in tidy:
                raise PydanticCustomError("key", "this key is given twice", {"key": key})
            tidy[name] = value
        return _without_empty(tidy)


class ProviderConfig(Section):
    base_url: Url = Field(description="Its Chat Completions API, up to and including /v1.")
    api_key: Annotated[str, AfterValidator(_reference)] | None = Field(
        None, description="${NAME}, where NAME is a stored secret or an environment variable."
    )
    timeout_s: float = Field(300, gt=0, le=86_400, description="How long it may stay silent.")


class ServerConfig(Section):
    allowed_hosts: Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], Many] = Field(
        (), description="Names by which paw may be reached, besides localhost and its address."
    )
    allowed_origins: Annotated[tuple[Url, ...], Many] = Field(
        (), description="Other sites whose pages may call the API."
    )


class Config(Section):
    version: Version = Field(1, description="The format of this file.")
    model: ModelName | None = Field(None, description="The model of agents that name none.")
    active_agent: str = Field(DEFAULT_AGENT, description="Who gets requests that name no agent.")
    timezone: Annotated[str, AfterValidator(zone_name)] | None = Field(
        None, description="The owner's time zone, if it is not this machine's."
    )
    providers: Annotated[dict[Name, ProviderConfig], Named] = Field(
        {}, description="Model servers, by name."
    )
    server: ServerConfig = ServerConfig.model_validate({})


class AgentConfig(Section):
    version: Version = Field(1, description="The format of this file.")
    name: str = Field("", max_length=200, description="What it is called, if not by its id.")
    description: str = Field("", max_length=10_000, description="What it is for.")
    enabled: bool = Field(True, description="A disabled agent starts no turn.")
    model: ModelName | None = Field(None, description="Its model, if not the default one.")
    context_tokens: int | None = Field(
        None, ge=1024, description="The model's window: 128,000 unless set, or a local model's own."
    )
    max_iterations: int = Field(100, ge=1, le=10_000, description="Rounds of tool calls per turn.")
    approval_level: Annotated[
        Literal["strict", "smart", "auto", "off"], BeforeValidator(_level)
    ] = Field("auto", description="strict lets the agent read its folder but change nothing.")
    system_prompt_files: Annotated[tuple[str, ...], Many] = Field(
        ("AGENTS.md", "SOUL.md", "PROFILE.md"),
        max_length=32,
        description="Files of the work folder that open every prompt.",
    )
    tools: Annotated[dict[Name, bool], Named] = Field(
        {}, description="Tools to switch on or off, by name."
    )
    features: Annotated[tuple[Name, ...], Many] = Field(
        (), description="Optional features, which some tools need."
    )


def documented_keys() -> list[tuple[str, str, str]]:
    """Each key with its file and its meaning."""
    sections: list[tuple[str, str, type[Section]]] = [
        ("config.yaml", "", Config),
        ("config.yaml", "providers.NAME.", ProviderConfig),
        ("config.yaml", "server.", ServerConfig),
        ("agent.yaml", "", AgentConfig),
    ]
    return [
        (file, prefix + name, field.description)
        for file, prefix, section in sections
        for name, field in section.model_fields.items()
        if field.description
    ]
