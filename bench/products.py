"""How to configure, start and talk to each product.

To add one, subclass ``Product``, list it in ``PRODUCTS`` and pin its version in ``install.py``.
"""

import json
import secrets
import subprocess
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import Any

from bench.model import MODEL, Json
from bench.wire import HOST, Headers, TurnError, fetch, free_port, request, upgrade_headers

CONTEXT_TOKENS = 128_000
SUPERSEDED = "\0"  # yielded in place of a delta: the product withdrew the text so far


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1))


class Product(ABC):
    """One product in a home of its own."""

    ready_path = "/health"
    read_tool = ("read_file", "path")  # tool name, argument name
    shell_tool = ("exec", "command")

    def __init__(self, exe: str, home: Path, model_url: str, raised: bool, env: Headers) -> None:
        self.exe, self.home, self.model_url, self.raised = exe, home, model_url, raised
        self.port, self.token = free_port(), secrets.token_hex(24)
        self.folder = Path(exe).parent.parent  # where it is installed
        self.workspace = home / "workspace"
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **env}

    @abstractmethod
    def configure(self) -> None:
        """Point a fresh home at the mock, with nothing left that calls out."""

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def chat(self, session: str, text: str) -> AsyncGenerator[str, None]:
        """Send one message and yield the reply's text deltas. Raise if the turn fails."""

    def chat_v1(self, session: str, text: str) -> AsyncGenerator[str, None]:
        """``chat`` through an OpenAI-compatible endpoint offered beside the product's own."""
        raise NotImplementedError

    def list_agents(self) -> list[str]:
        """The command that asks the running daemon for its agents."""
        raise NotImplementedError

    async def ready(self) -> bool:
        return (await fetch(self.port, "GET", self.ready_path))[0] == 200

    def cli(self, *args: str) -> None:
        with (self.home / "daemon.log").open("ab") as log:
            subprocess.run(
                [self.exe, *args],
                env=self.env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=300,
                check=True,
            )

    async def openai_chat(self, text: str, body: Json, headers: Headers) -> AsyncIterator[str]:
        """``chat`` for products with an OpenAI-compatible endpoint."""
        body = {"stream": True, "messages": [{"role": "user", "content": text}], **body}
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        finish = None
        async with request(self.port, "POST", "/v1/chat/completions", body, headers) as response:
            async for event in response.events():
                if event.get("error"):
                    raise TurnError(str(event["error"]))
                for choice in event.get("choices", []):
                    finish = choice.get("finish_reason") or finish
                    if delta := choice.get("delta", {}).get("content"):
                        yield delta
        if finish != "stop":
            raise TurnError(f"finish reason {finish}")


class QwenPaw(Product):
    ready_path = "/api/version"
    read_tool = ("read_file", "file_path")
    shell_tool = ("execute_shell_command", "command")

    def configure(self) -> None:
        self.workspace = self.home / ".qwenpaw/workspaces/default"
        self.env |= {"QWENPAW_TELEMETRY_DISABLED": "1", "QWENPAW_DISABLE_KEYRING": "1"}
        if self.raised:
            self.env |= {"QWENPAW_LLM_MAX_CONCURRENT": "1000", "QWENPAW_LLM_MAX_QPM": "0"}
        providers = self.home / ".qwenpaw.secret/providers"
        for name in ("ollama", "lmstudio", "openrouter", "opencode", "kilo"):  # polled at start
            disabled = {"id": name, "name": name, "enabled": False}
            write_json(providers / f"builtin/{name}.json", disabled)
        mock = {"id": "mock", "name": "mock", "base_url": self.model_url, "api_key": "unused"}
        mock_models = {"is_custom": True, "extra_models": [{"id": MODEL, "name": MODEL}]}
        write_json(providers / "custom/mock.json", mock | mock_models)
        write_json(providers / "active_model.json", {"provider_id": "mock", "model": MODEL})
        self.cli("init", "--defaults", "--accept-security")
        (self.workspace / "BOOTSTRAP.md").unlink(missing_ok=True)  # as after onboarding

    def command(self) -> list[str]:
        return [self.exe, "app", "--port", str(self.port)]

    def list_agents(self) -> list[str]:
        return [self.exe, "agents", "list", "--base-url", f"http://{HOST}:{self.port}"]

    @property
    def headers(self) -> Headers:
        return {"X-Agent-Id": "default", "Authorization": f"Bearer {self.token}"}

    @staticmethod
    def body(session: str, text: str) -> Json:
        message = {"role": "user", "content": [{"type": "text", "text": text}]}
        return {"input": [message], "session_id": session, "user_id": "user", "channel": "console"}

    async def chat(self, session: str, text: str, **more: Any) -> AsyncGenerator[str, None]:
        body, status = self.body(session, text) | more, None
        async with request(self.port, "POST", "/api/console/chat", body, self.headers) as response:
            async for event in response.events():
                if event.get("error"):
                    raise TurnError(str(event["error"]))
                if event.get("object") == "response":
                    status = event["status"]
                elif event.get("superseded"):
                    yield SUPERSEDED
                elif event.get("type") == "text" and event.get("delta"):
                    yield event["text"]
        if status != "completed":
            raise TurnError(f"status {status}")


class Paw(QwenPaw):
    """paw speaks QwenPaw's chat protocol. It runs on its defaults: sandbox, audit and fsync on."""

    ready_path = "/api/healthz"

    def configure(self) -> None:
        self.workspace = self.home / ".paw/agents/default/files"
        self.env |= {"PAW_TOKEN": self.token, "PAW_MODEL": f"openai:{MODEL}"}
        self.env |= {"OPENAI_BASE_URL": self.model_url, "OPENAI_API_KEY": "unused"}

    def command(self) -> list[str]:
        return [self.exe, "serve", "--port", str(self.port)]

    def list_agents(self) -> list[str]:
        return [self.exe, "agents", "list"]

    async def chat_v1(self, session: str, text: str) -> AsyncGenerator[str, None]:
        async for delta in self.openai_chat(text, {"model": "default"}, {"X-Session-Id": session}):
            yield delta


def speaking(provider: str, variable: str) -> type[Paw]:
    """paw with its model behind another protocol."""

    class Variant(Paw):
        def configure(self) -> None:
            super().configure()
            url = self.model_url if variable.startswith("OPENAI") else self.model_url[: -len("/v1")]
            self.env |= {"PAW_MODEL": f"{provider}:{MODEL}", variable: url}

    return Variant


class Nanobot(Product):
    def configure(self) -> None:
        # Without cl100k_base in this cache, it tries to download it.
        self.env.setdefault("TIKTOKEN_CACHE_DIR", str(self.folder / "tiktoken"))
        defaults = {"workspace": str(self.workspace), "provider": "custom", "model": MODEL}
        config = {
            "agents": {"defaults": defaults | {"contextWindowTokens": CONTEXT_TOKENS}},
            "providers": {"custom": {"apiBase": self.model_url, "apiKey": "unused"}},
            "channels": {"websocket": {"port": self.port, "token": self.token}},
            "gateway": {"port": free_port()},
        }
        write_json(self.home / ".nanobot/config.json", config)

    def command(self) -> list[str]:
        return [self.exe, "gateway", "--foreground"]

    async def ready(self) -> bool:
        path = f"/?token={self.token}"
        return (await fetch(self.port, "GET", path, None, upgrade_headers()))[0] == 101

    async def chat(self, session: str, text: str) -> AsyncGenerator[str, None]:
        path = f"/?client_id=user&token={self.token}"
        async with request(self.port, "GET", path, None, upgrade_headers()) as link:
            message = {"type": "message", "chat_id": session, "content": text}
            link.send_frame(json.dumps(message).encode())
            async for event in link.frames():
                kind = event.get("event")
                if kind == "error":
                    raise TurnError(str(event))
                if event.get("chat_id") != session:
                    continue
                if kind == "delta" or (kind == "message" and not event.get("kind")):
                    yield event["text"]
                elif kind == "turn_end":
                    if event.get("outcome", "completed") != "completed":
                        raise TurnError(str(event))
                    return
        raise TurnError("closed before the turn ended")


class Hermes(Product):
    shell_tool = ("terminal", "command")

    def configure(self) -> None:
        model = {"provider": "custom", "default": MODEL, "base_url": self.model_url}
        config: Json = {
            "model": model | {"api_key": "unused", "context_length": CONTEXT_TOKENS},
            "terminal": {"cwd": str(self.workspace)},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},  # both download
        }
        if self.raised:
            config["gateway"] = {"api_server": {"max_concurrent_runs": 0}}
        write_json(self.home / ".hermes/config.yaml", config)
        # A fresh cache file stands in for the online model catalogue.
        write_json(self.home / ".hermes/models_dev_cache.json", {"mock": {"models": {}}})
        self.env |= {"API_SERVER_KEY": self.token, "API_SERVER_PORT": str(self.port)}
        self.env |= {"API_SERVER_ENABLED": "true"}

    def command(self) -> list[str]:
        return [self.exe, "gateway", "run"]

    async def chat(self, session: str, text: str) -> AsyncGenerator[str, None]:
        headers = {"X-Hermes-Session-Id": session}
        async for delta in self.openai_chat(text, {"model": "hermes-agent"}, headers):
            yield delta


class OpenClaw(Product):
    ready_path = "/readyz"
    read_tool = ("read", "path")

    def configure(self) -> None:
        self.env |= {"OPENCLAW_DISABLE_BONJOUR": "1", "OPENCLAW_NO_AUTO_UPDATE": "1"}
        self.env |= {"DO_NOT_TRACK": "1", "PATH": f"{self.folder}/node/bin:{self.env['PATH']}"}
        provider = {"baseUrl": self.model_url, "apiKey": "unused", "api": "openai-completions"}
        models = [{"id": MODEL, "name": MODEL, "contextWindow": CONTEXT_TOKENS}]
        defaults: Json = {"workspace": str(self.workspace), "model": {"primary": f"mock/{MODEL}"}}
        defaults |= {"skipBootstrap": True} | ({"maxConcurrent": 1000} if self.raised else {})
        config = {
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "logging": {"file": str(self.home / "openclaw.log")},
            "memory": {"search": {"provider": "none"}},  # the default embedder is a hosted one
            "models": {
                "catalogRefresh": {"enabled": False},
                "providers": {"mock": provider | {"models": models}},
            },
            "agents": {"defaults": defaults},
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": self.token},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            },
        }
        write_json(self.home / ".openclaw/openclaw.json", config)

    def command(self) -> list[str]:
        return [self.exe, "gateway", "run"]

    async def chat(self, session: str, text: str) -> AsyncGenerator[str, None]:
        async for delta in self.openai_chat(text, {"model": "openclaw", "user": session}, {}):
            yield delta


PRODUCTS: dict[str, type[Product]] = {
    "paw": Paw,
    "paw-responses": speaking("openai_responses", "OPENAI_BASE_URL"),
    "paw-anthropic": speaking("anthropic", "ANTHROPIC_BASE_URL"),
    "paw-gemini": speaking("gemini", "GOOGLE_GEMINI_BASE_URL"),
    "qwenpaw": QwenPaw,
    "nanobot": Nanobot,
    "hermes": Hermes,
    "openclaw": OpenClaw,
}
