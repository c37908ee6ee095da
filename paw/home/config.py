"""What `config.yaml` and `agent.yaml` may say."""

import difflib
import functools
import re
import zoneinfo
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, urlsplit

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
    if not (re.fullmatch(r"[\w. -]+", provider) and model.isprintable() and 0 < len(model) < 300):
        raise ValueError("write a model as provider:model, such as openai:gpt-5-mini")
    return f"{spelling(provider)}:{model}"


def zone_name(text: str) -> str:
    if found := _zones().get(text.strip().lower().replace(" ", "_")):
        return found
    raise ValueError("that is not a time zone; write one such as Europe/Berlin")


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def _reference(text: str) -> str:
    if not REFERENCE.fullmatch(text):
        raise ValueError("store the key with `paw secrets set NAME`, and write ${NAME} here")
    return text


def api_url(text: str) -> str:
    """Where an API starts. Providers' pages often give the URL of the endpoint itself."""
    return _url(text).removesuffix("/chat/completions")


def _url(text: str) -> str:
    parts = _split(text)
    if parts is None or parts.scheme not in ("http", "https"):
        raise ValueError("write a URL that starts with http:// or https://")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("a URL must not hold a password, a ? or a #")
    return text.rstrip("/")


def _origin(text: str) -> str:
    return "{}://{}".format(*urlsplit(_url(text))[:2])


def _host(text: str) -> str:
    if (parts := _split(text if "//" in text else f"//{text}")) is None:
        raise ValueError("write a host name, such as paw.example.org")
    return str(parts.hostname)


def _split(url: str) -> SplitResult | None:
    with suppress(ValueError):  # its message quotes the text
        parts = urlsplit(url)
        if re.fullmatch(r"[\w.:%-]+", parts.hostname or "") and parts.port != 0:
            return parts
    return None


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _one_or_many(value: object) -> object:
    items = value.split(",") if isinstance(value, str) else value
    return [item for item in items if not _is_blank(item)] if isinstance(items, list) else items


def _tidy(data: object, known: Collection[str] | None = None) -> object:
    """Each key in its one spelling, and only those that have a value."""
    if not isinstance(data, dict):
        return data
    tidy: dict[str, object] = {}
    for key, value in data.items():
        name = spelling(key)
        if known is not None and name not in known:
            close = difflib.get_close_matches(name[:100], known, 1)
            hint = f"did you mean {close[0]}?" if close else "see `paw config keys`"
            raise PydanticCustomError("key", f"unknown key; {hint}", {"key": key})
        if name in tidy:
            raise PydanticCustomError("key", "this key is given twice", {"key": key})
        if known is not None and name == "version" and value not in (None, 1, "1", ""):
            raise PydanticCustomError("key", "this paw reads only version 1", {"key": key})
        tidy[name] = value
    return {name: value for name, value in tidy.items() if not _is_blank(value)}


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _count(value: object) -> int:
    """A dot is refused, since 1.000 is one to some and a thousand to others."""
    text = str(value).strip().lower() if isinstance(value, str | int) else ""
    if not (found := re.fullmatch(r"(\d{1,12}|\d{1,3}(?:[,_\s]\d{3}){1,3})\s?([km]?)", text)):
        raise ValueError("write a whole number, such as 128000, 128,000 or 128k")
    return int(re.sub(r"\D", "", found[1])) * {"": 1, "k": 1000, "m": 1_000_000}[found[2]]


ModelName = Annotated[str, AfterValidator(model_name)]
Name = Annotated[str, AfterValidator(spelling)]
Count = Annotated[int, BeforeValidator(_count)]
Many = BeforeValidator(_one_or_many)
Named = BeforeValidator(_tidy)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        return _tidy(data, cls.model_fields)


class ProviderConfig(Section):
    base_url: Annotated[str, AfterValidator(api_url)] = Field(
        description="Its Chat Completions API, up to and including /v1."
    )
    api_key: Annotated[str, AfterValidator(_reference)] | None = Field(
        None, description="${NAME}, where NAME is a stored secret or an environment variable."
    )
    timeout_s: float = Field(300, gt=0, le=86_400, description="How long it may stay silent.")


class ServerConfig(Section):
    allowed_hosts: Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], Many] = Field(
        (), description="Names by which paw may be reached, besides localhost and its address."
    )
    allowed_origins: Annotated[tuple[Annotated[str, AfterValidator(_origin)], ...], Many] = Field(
        (), description="Other sites whose pages may call the API."
    )


class SearchConfig(Section):
    provider: Annotated[Literal["searxng", "tavily", "brave"], BeforeValidator(lower_case)] = Field(
        description="The service behind web_search: searxng, tavily or brave."
    )
    base_url: Annotated[str, AfterValidator(_url)] | None = Field(
        None, description="Where it is. SearXNG needs this."
    )
    api_key: Annotated[str, AfterValidator(_reference)] | None = Field(
        None, description="${NAME} of its key. Tavily and Brave need this."
    )

    @model_validator(mode="after")
    def _is_complete(self) -> "SearchConfig":
        needed = "base_url" if self.provider == "searxng" else "api_key"
        if getattr(self, needed) is None:
            raise ValueError(f"{self.provider} needs {needed}")
        return self


class SandboxConfig(Section):
    memory_mib: Count = Field(4096, ge=64, description="The memory of one command, all told.")
    processes: Count = Field(256, ge=8, description="How many processes one command may have.")
    timeout_s: Count = Field(3600, ge=1, description="The longest that a command may ask to run.")


class Config(Section):
    version: int = Field(1, description="The format of this file.")
    model: ModelName | None = Field(None, description="The model of agents that name none.")
    active_agent: str = Field(DEFAULT_AGENT, description="Who gets requests that name no agent.")
    timezone: Annotated[str, AfterValidator(zone_name)] | None = Field(
        None, description="The owner's time zone, if it is not this machine's."
    )
    providers: Annotated[dict[Name, ProviderConfig], Named] = Field(
        {}, description="Model servers, by name."
    )
    server: ServerConfig = ServerConfig.model_validate({})
    search: SearchConfig | None = None


class AgentConfig(Section):
    version: int = Field(1, description="The format of this file.")
    name: str = Field("", max_length=200, description="What it is called, if not by its id.")
    description: str = Field("", max_length=10_000, description="What it is for.")
    enabled: bool = Field(True, description="A disabled agent starts no turn.")
    model: ModelName | None = Field(None, description="Its model, if not the default one.")
    context_tokens: Count | None = Field(
        None, ge=1024, description="The model's window: 128,000 unless set, or a local model's own."
    )
    max_iterations: Count = Field(
        100, ge=1, le=10_000, description="Rounds of tool calls per turn."
    )
    approval_level: Annotated[
        Literal["strict", "smart", "auto", "off"], BeforeValidator(lower_case)
    ] = Field("auto", description="When it asks: strict, auto, smart or off, from most to least.")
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
    sandbox: SandboxConfig = SandboxConfig.model_validate({})


def documented_keys() -> list[tuple[str, str, str]]:
    """Each key with its file and its meaning."""
    sections: list[tuple[str, str, type[Section]]] = [
        ("config.yaml", "", Config),
        ("config.yaml", "providers.NAME.", ProviderConfig),
        ("config.yaml", "server.", ServerConfig),
        ("config.yaml", "search.", SearchConfig),
        ("agent.yaml", "", AgentConfig),
        ("agent.yaml", "sandbox.", SandboxConfig),
    ]
    return [
        (file, prefix + name, field.description)
        for file, prefix, section in sections
        for name, field in section.model_fields.items()
        if field.description
    ]
