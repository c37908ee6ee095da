"""Asking a provider which models it has, and how large their windows are."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from paw.home.providers import presets
from paw.models import prices
from paw.models.choice import Facts
from paw.models.connection import Connection
from paw.models.exchange import ModelFailure

WITHIN_S = 10
PAGES_MAX = 20
# The first that is present counts: what a server was started with, before what a model could do.
WINDOW_KEYS = (
    "meta.n_ctx",
    "max_model_len",
    "max_input_tokens",
    "inputTokenLimit",
    "context_length",
    "context_window",
)
OUTPUT_KEYS = (
    "max_tokens",
    "max_output_tokens",
    "outputTokenLimit",
    "top_provider.max_completion_tokens",
)


async def listing(connection: Connection) -> list[Facts]:
    protocol, found = connection.provider.protocol, list[Facts]()
    query: dict[str, Any] = {"anthropic": {"limit": 1000}, "gemini": {"pageSize": 1000}}.get(
        protocol, {}
    )
    for _ in range(PAGES_MAX):
        page = await connection.call("GET", f"{connection.url}/models", WITHIN_S, params=query)
        found += map(_facts, _entries(page, "models" if protocol == "gemini" else "data"))
        if token := _at(page, "nextPageToken"):
            query["pageToken"] = token
        elif protocol == "anthropic" and _at(page, "has_more"):
            query["after_id"] = _at(page, "last_id")
        else:
            break
    return [_with_known_window(connection, facts) for facts in found if facts.id]


async def describe(connection: Connection, model: str) -> Facts:
    """Raises only if asking again could help."""
    provider, listed = connection.provider, list[Facts]()
    if not (provider.is_vendor and provider.preset.prices in ("openai", "azure")):  # ids alone
        try:
            listed = await listing(connection)
        except ModelFailure as failure:
            if failure.retries:
                raise
    # An alias is listed under its dated name, and llama.cpp answers to any name.
    named = [f for f in listed if f.id == model] or [
        f for f in listed if f.id.startswith(f"{model}-2")
    ]
    facts = replace((named or (listed if len(listed) == 1 else [Facts("")]))[0], id=model)
    if provider.is_ollama:
        with suppress(ModelFailure):
            url = f"{connection.url.removesuffix('/v1')}/api/show"
            able = _entries(
                await connection.call("POST", url, WITHIN_S, json={"model": model}), "capabilities"
            )
            facts = replace(facts, tools=not able or "tools" in able)
    if facts.window is None and not provider.is_vendor:
        with suppress(ModelFailure):
            facts = replace(facts, window=await _loaded_window(connection, model))
    return _with_known_window(connection, facts)


async def _loaded_window(connection: Connection, model: str) -> int | None:
    """Local servers load a model with less than it could take, and Ollama then cuts unasked."""
    root, preset = connection.url.removesuffix("/v1"), connection.provider.preset
    if connection.provider.is_ollama:
        await connection.call(
            "POST", f"{root}/api/generate", connection.provider.timeout_s, json={"model": model}
        )
        loaded = _entries(await connection.call("GET", f"{root}/api/ps", WITHIN_S), "models")
        own = (
            m
            for m in loaded
            if str(_at(m, "name")).lower() in (model.lower(), f"{model.lower()}:latest")
        )
        return _number(next(own, None), "context_length")
    if preset == presets()["lmstudio"]:
        known = _entries(await connection.call("GET", f"{root}/api/v1/models", WITHIN_S), "models")
        copies = (
            c for m in known if _at(m, "key") == model for c in _entries(m, "loaded_instances")
        )
        return _number(next(copies, None), "config.context_length")
    if preset == presets()["llamacpp"]:
        props = await connection.call("GET", f"{root}/props", WITHIN_S)
        return _number(props, "default_generation_settings.n_ctx")
    return None


def _with_known_window(connection: Connection, facts: Facts) -> Facts:
    return (
        facts
        if facts.window
        else replace(facts, window=prices.window(connection.provider, facts.id))
    )


def _facts(entry: object) -> Facts:
    thinks = _at(entry, "thinking") is True or _at(entry, "capabilities.thinking.supported")
    adapts = _at(entry, "capabilities.thinking.types.adaptive.supported")
    return Facts(
        str(_at(entry, "id") or _at(entry, "name") or "").removeprefix("models/"),
        _number(entry, *WINDOW_KEYS),
        _number(entry, *OUTPUT_KEYS),
        "adaptive" if adapts else "budget" if thinks else "",
    )


def _entries(value: object, key: str) -> list[object]:
    return found if isinstance(found := _at(value, key), list) else []


def _number(value: object, *paths: str) -> int | None:
    return next((n for path in paths if isinstance(n := _at(value, path), int) and n >= 256), None)


def _at(value: object, path: str) -> object:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
