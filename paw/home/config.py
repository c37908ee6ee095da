"""What `config.yaml` and `agent.yaml` may say."""

import typing
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from paw.home.cards import Cards
from paw.home.channels import Channels
from paw.home.fields import (
    Count,
    Host,
    Lower,
    Many,
    ModelName,
    Name,
    Named,
    Origin,
    Reference,
    Section,
    Url,
    zone_name,
)
from paw.home.layout import DEFAULT_AGENT
from paw.home.loops import BudgetConfig, CodingConfig, LoopConfig
from paw.home.providers import Effort, ProviderConfig, complete
from paw.home.timing import CronOrOff, HeartbeatConfig

Chain = Annotated[tuple[ModelName, ...], Many, Field(max_length=8)]


class ServerConfig(Section):
    allowed_hosts: Annotated[tuple[Host, ...], Many] = Field(
        (), description="Names by which paw may be reached, besides localhost and its address."
    )
    allowed_origins: Annotated[tuple[Origin, ...], Many] = Field(
        (), description="Other sites whose pages may call the API."
    )


class SearchConfig(Section):
    provider: Annotated[Literal["searxng", "tavily", "brave"], Lower] = Field(
        description="The service behind web_search: searxng, tavily or brave."
    )
    base_url: Url | None = Field(None, description="Where it is. SearXNG needs this.")
    api_key: Reference | None = Field(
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


class MemoryConfig(Section):
    backend: Name = Field("markdown", description="markdown, none, or one that a plugin adds.")
    recall: bool = Field(True, description="Whether a turn starts with the notes that fit it.")
    extract: bool = Field(True, description="Whether chats are read for what is worth keeping.")
    quiet_s: Count = Field(600, ge=1, description="How long a chat is quiet before that.")
    embedding_model: ModelName | None = Field(None, description="Adds search by meaning.")
    rerank_model: ModelName | None = Field(None, description="Puts the hits in a better order.")
    dream_cron: CronOrOff = Field("0 23 * * *", description="When Dream runs by itself, or off.")


class Config(Section):
    version: int = Field(1, description="The format of this file.")
    model: ModelName | None = Field(None, description="The model of agents that name none.")
    fallback_models: Chain = Field((), description="Tried in order when the model fails.")
    chore_model: ModelName | None = Field(None, description="A cheaper one for background work.")
    transcription_model: ModelName | None = Field(None, description="What turns speech into text.")
    active_agent: str = Field(DEFAULT_AGENT, description="Who gets requests that name no agent.")
    timezone: Annotated[str, AfterValidator(zone_name)] | None = Field(
        None, description="The owner's time zone, if it is not this machine's."
    )
    providers: Annotated[dict[Name, ProviderConfig], Named, AfterValidator(complete)] = Field(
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
    fallback_models: Chain | None = Field(None, description="Its own, in place of the shared ones.")
    chore_model: ModelName | None = Field(None, description="Its own, in place of the shared one.")
    reasoning_effort: Effort | None = Field(None, description="off, low, medium or high.")
    context_tokens: Count | None = Field(
        None, ge=1024, description="The most of a model's window that it uses."
    )
    context_strategy: Annotated[Literal["scroll", "summary"], Lower] = Field(
        "scroll", description="What stands in for old messages: scroll's index, or a summary."
    )
    max_iterations: Count = Field(
        100, ge=1, le=10_000, description="Rounds of tool calls per turn."
    )
    approval_level: Annotated[Literal["strict", "smart", "auto", "off"], Lower] = Field(
        "auto", description="When it asks: strict, auto, smart or off, from most to least."
    )
    system_prompt_files: Annotated[tuple[str, ...], Many] = Field(
        ("AGENTS.md", "SOUL.md", "PROFILE.md"),
        max_length=32,
        description="Files of the work folder that open every prompt.",
    )
    tools: Annotated[dict[Name, bool], Named] = Field(
        {}, description="Tools to switch on or off, by name."
    )
    pinned_tools: Annotated[tuple[Name, ...], Many] = Field(
        (), description="Tools that every prompt describes, and does not only name."
    )
    features: Annotated[tuple[Name, ...], Many] = Field(
        (), description="Optional features, which some tools need."
    )
    sandbox: SandboxConfig = SandboxConfig.model_validate({})
    memory: MemoryConfig = MemoryConfig.model_validate({})
    heartbeat: HeartbeatConfig = HeartbeatConfig.model_validate({})
    budget: BudgetConfig = BudgetConfig.model_validate({})
    loop: LoopConfig = LoopConfig.model_validate({})
    coding: CodingConfig = CodingConfig.model_validate({})
    channels: Channels = Field({}, description="Chat apps, by name.")
    guest_tools: Annotated[tuple[Name, ...], Many] = Field(
        (), description="The tools that guests and groups get, with * as a wildcard."
    )
    guest_prompt_files: Annotated[tuple[str, ...], Many] = Field(
        ("SOUL.md",), max_length=32, description="The files that open their prompts."
    )
    drivers: Cards = Field({}, description="MCP servers, by name.")


def documented_keys() -> list[tuple[str, str, str]]:
    """Each key with its file and its meaning."""
    files = {"config.yaml": Config, "agent.yaml": AgentConfig}
    return [(file, *key) for file, schema in files.items() for key in _keys(schema, "")]


def _keys(kind: Any, path: str) -> Iterator[tuple[str, str]]:
    if typing.get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section):
        for name, field in kind.model_fields.items():
            key = f"{path}.{name}".lstrip(".")
            yield from [(key, field.description)] if field.description else []
            yield from _keys(field.annotation, key)
    elif typing.get_origin(kind) is not tuple:  # the entries of a list have no dotted key
        for inner in typing.get_args(kind):
            yield from _keys(inner, path + ".NAME" * (typing.get_origin(kind) is dict))
