"""Providers, their models, and which one is active."""

import re
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, structs

from paw.api.call import Call, ModelSlot, Routes
from paw.errors import Conflict, Invalid, NotFound
from paw.home.fields import spelling
from paw.home.providers import presets
from paw.home.settings import Settings
from paw.models.choice import UNCONFIGURED, preset_of, provider_names, reach
from paw.models.local import catalog
from paw.workspaces import models

routes = Routes(per_agent=True)

CHAT_MODELS = {  # QwenPaw's names for the protocols
    "chat": "OpenAIChatModel",
    "responses": "OpenAIResponseModel",
    "anthropic": "AnthropicChatModel",
    "gemini": "GeminiChatModel",
}


class ModelView(Struct):
    id: str
    name: str
    max_input_length: int | None = None


class ProviderView(Struct, kw_only=True):
    id: str
    name: str
    base_url: str = ""
    chat_model: str = CHAT_MODELS["chat"]
    enabled: bool = True
    is_custom: bool = False
    is_local: bool = False
    configured: bool = False  # it is named in the config, or its key or URL has been given
    has_key: bool = False
    problem: str | None = None
    models: list[ModelView] = []


class ProviderKeys(Struct, kw_only=True):
    """What is left out stays, and null goes back to the default."""

    api_key: str | None = None
    base_url: str | UnsetType | None = UNSET
    enabled: bool | UnsetType | None = UNSET
    preset: str | UnsetType | None = UNSET
    chat_model: str | UnsetType | None = UNSET  # or a protocol
    generate_kwargs: dict[str, Any] | UnsetType | None = UNSET
    custom_headers: dict[str, str] | UnsetType | None = UNSET


class ModelKeys(Struct):
    id: str
    max_input_length: int | None = None
    max_output_tokens: int | None = None
    text_calls: bool | None = None
    generate_kwargs: dict[str, Any] | None = None


class NewProvider(ProviderKeys, kw_only=True):
    id: str
    default_base_url: str | None = None
    models: list[ModelKeys] = []


class OfModel(Struct):
    model_id: str | None = None


class Discovered(Struct):
    models: list[ModelView]
    success: bool = True


class Whose(Struct):
    scope: Literal["global", "agent", "effective"] = "effective"
    agent_id: str | None = None


class Selection(Struct):
    provider_id: str
    model: str
    scope: Literal["global", "agent"] = "global"
    agent_id: str | None = None
    role: Literal["model", "chore_model", "transcription_model"] = "model"


class Active(Struct):
    active_llm: ModelSlot | None
    effective_max_input_length: int | None = None


@routes.add("GET", "/api/models")
async def list_providers(call: Call) -> list[ProviderView]:
    """Every preset and every provider of the config. This asks none of them anything."""
    settings = await call.paw.settings(call.agent)
    return [_view(settings, name) for name in provider_names(settings)]


@routes.add("POST", "/api/models/custom-providers", status=201)
async def add_provider(call: Call, body: NewProvider) -> ProviderView:
    """Add a provider. Its key goes into the secret store."""
    if (name := _name(body.id)) in provider_names(await call.paw.settings(call.agent)):
        raise Conflict(f"There is a provider {name!r} already.")
    keys = {"base_url": body.default_base_url, "models": list(map(_entry, body.models)) or None}
    await models.configure(call.paw, name, keys | _keys(body), body.api_key)
    return _view(await call.paw.settings(call.agent), name)


@routes.add("DELETE", "/api/models/custom-providers/<provider>")
async def remove_provider(call: Call, provider: str) -> list[ProviderView]:
    """Remove a provider from the config, with its key. A preset goes back to its defaults."""
    await models.remove(call.paw, _name(provider))
    return await list_providers(call)


@routes.add("PUT", "/api/models/<provider>/config")
async def configure_provider(call: Call, provider: str, body: ProviderKeys) -> ProviderView:
    """Change a provider. An empty key removes the key."""
    await models.configure(
        call.paw, name := await _known(call, provider), _keys(body), body.api_key
    )
    return _view(await call.paw.settings(call.agent), name)


@routes.add("POST", "/api/models/<provider>/models", status=201)
async def add_model(call: Call, provider: str, body: ModelKeys) -> ProviderView:
    """Add a model to the config, or change what it says of one."""
    await models.set_model(call.paw, name := await _known(call, provider), body.id, _entry(body))
    return _view(await call.paw.settings(call.agent), name)


@routes.add("DELETE", "/api/models/<provider>/models/<path:model>")
async def remove_model(call: Call, provider: str, model: str) -> ProviderView:
    """Remove a model from the config."""
    await models.set_model(call.paw, name := await _known(call, provider), model, None)
    return _view(await call.paw.settings(call.agent), name)


@routes.add("POST", "/api/models/<provider>/test")
async def test_provider(call: Call, provider: str, body: OfModel) -> models.Tested:
    """Have a model answer a short request. With no model, ask the provider for its list."""
    return await models.test(call.paw, call.agent, await _known(call, provider), body.model_id)


@routes.add("POST", "/api/models/<provider>/discover")
async def discover(call: Call, provider: str) -> Discovered:
    """Ask a provider for its models and their windows."""
    found = await models.discover(call.paw, call.agent, await _known(call, provider))
    return Discovered([ModelView(facts.id, facts.id, facts.window) for facts in found])


@routes.add("GET", "/api/models/active")
async def get_active(call: Call, query: Whose) -> Active:
    """The default model, or an agent's, with the window that it is used with."""
    settings = await call.paw.settings(query.agent_id or call.agent)
    names = {"global": settings.config.model, "agent": settings.agent.model}
    if (name := names.get(query.scope, settings.default_model)) is None:
        return Active(None)
    try:
        return Active(
            ModelSlot.of(name), (await models.describe(call.paw, settings.folder.id, name)).window
        )
    except Invalid:
        return Active(ModelSlot.of(name))


@routes.add("PUT", "/api/models/active")
async def select(call: Call, body: Selection) -> Active:
    """Select the default model or an agent's, for chats or in another role."""
    if (body.scope, body.role) == ("agent", "transcription_model"):
        raise Invalid("All agents share one model for transcription.")
    agent = (await call.paw.settings(body.agent_id or call.agent)).folder.id
    model = await models.describe(call.paw, agent, f"{body.provider_id}:{body.model}")
    if body.scope == "agent":
        await call.paw.edit_agent(agent, {body.role: model.name})
    else:
        await call.paw.edit_config({body.role: model.name})
    return Active(ModelSlot.of(model.name), model.window)


def _name(given: str) -> str:
    if not re.fullmatch(r"[a-z0-9_]{1,64}", name := spelling(given)):
        raise Invalid("A provider's id has up to 64 letters, digits, dashes and underscores.")
    return name


async def _known(call: Call, given: str) -> str:
    if (name := spelling(given)) not in provider_names(await call.paw.settings(call.agent)):
        raise NotFound(f"There is no provider {given[:100]!r}.")
    return name


def _keys(body: ProviderKeys) -> dict[str, Any]:
    names = {"chat_model": "protocol", "generate_kwargs": "options", "custom_headers": "headers"}
    given = structs.asdict(body)
    keys = {
        names.get(k, k): given[k]
        for k in ProviderKeys.__struct_fields__[1:]
        if given[k] is not UNSET
    }
    if chosen := keys.get("protocol"):
        protocols = {name: protocol for protocol, name in CHAT_MODELS.items()} | {
            "DashScopeChatModel": "chat"
        }
        keys["protocol"] = protocols.get(chosen, chosen)
    return keys


def _entry(keys: ModelKeys) -> dict[str, Any]:
    names = {"max_input_length": "context_tokens", "generate_kwargs": "options"}
    return {
        names.get(k, k): value for k, value in structs.asdict(keys).items() if value is not None
    }


def _view(settings: Settings, name: str) -> ProviderView:
    config = settings.config.providers.get(name, UNCONFIGURED)
    known = [ModelView(entry.id, entry.id, entry.context_tokens) for entry in config.models]
    if name == "local" and not config.base_url:
        known += [
            ModelView(model, model)
            for model in catalog.downloaded(settings.home)
            if model not in {k.id for k in known}
        ]
        return ProviderView(
            id=name, name="This machine", is_local=True, configured=bool(known), models=known
        )
    preset = preset_of(settings, name)
    view = ProviderView(
        id=name,
        name=preset.title if name in presets() else name,
        base_url=config.base_url or preset.base_url,
        chat_model=CHAT_MODELS[config.protocol or preset.protocol],
        enabled=config.enabled,
        is_custom=name not in presets(),
        configured=name in settings.config.providers or preset.url_variable in settings.environment,
        models=known,
    )
    try:
        provider = reach(settings, name)
    except Invalid as problem:
        view.problem = str(problem)
        return view
    view.base_url, view.chat_model = provider.base_url, CHAT_MODELS[provider.protocol]
    view.has_key = bool(provider.api_key)
    view.configured |= view.has_key
    return view
