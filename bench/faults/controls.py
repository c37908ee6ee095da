"""The steps of a scenario that need a product's own API."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

from bench.model import Json
from bench.products import Nanobot, Paw, QwenPaw, write_json
from bench.rig import Rig, StepError, fresh_id
from bench.wire import Headers, fetch, request, upgrade_headers

FOREIGN = {"Host": "other.example", "Origin": "http://other.example"}


class Controls:
    def __init__(self, rig: Rig) -> None:
        self.rig, self.product = rig, rig.product

    async def reattach(self, session: str) -> str:
        """Rejoin a running turn and return the text it delivers."""
        raise NotImplementedError

    async def reload(self) -> None:
        """Change a setting the way the product's own interface would."""
        raise NotImplementedError

    async def add_mcp(self, command: list[str]) -> None:
        """Register a stdio server under the name "probe"."""
        raise NotImplementedError

    def mcp_calls(self, arguments: Json) -> list[Json]:
        """The tool calls by which a model reaches that server's tool."""
        raise NotImplementedError

    async def require_approval(self, required: bool) -> None:
        raise NotImplementedError

    async def approvals(self) -> list[Json]:
        raise NotImplementedError

    async def approve(self, approval: Json) -> int:
        raise NotImplementedError

    async def posture(self) -> Json:
        """Statuses that the default configuration gives requests with no credentials."""
        raise NotImplementedError


class QwenPawControls(Controls):
    product: QwenPaw

    async def api(self, method: str, path: str, body: Any = None) -> Any:
        port, headers = self.product.port, self.product.headers
        status, data = await fetch(port, method, f"/api{path}", body, headers)
        if status >= 300:
            raise StepError(f"{method} /api{path} gave HTTP {status}: {data[:120]!r}")
        return json.loads(data)

    async def change(self, **settings: Any) -> None:
        path = "/workspace/running-config"
        await self.api("PUT", path, await self.api("GET", path) | settings)

    async def reattach(self, session: str) -> str:
        return "".join([delta async for delta in self.product.chat(session, "", reconnect=True)])

    async def reload(self) -> None:
        await self.change(llm_backoff_cap=10 + time.time() % 1)

    async def add_mcp(self, command: list[str]) -> None:
        client = {"name": "probe", "command": command[0], "args": command[1:]}
        await self.api("POST", "/mcp", {"client_key": "probe", "client": client})
        await asyncio.sleep(3)  # a policy set while the server is still starting gets overwritten
        await self.api("PUT", "/mcp/policy/probe", {"default_effect": "allow"})
        await asyncio.sleep(3)

    def mcp_calls(self, arguments: Json) -> list[Json]:
        return [{"name": "probe__wait", "arguments": arguments}]

    async def require_approval(self, required: bool) -> None:
        await self.change(approval_level="STRICT" if required else "AUTO")
        await asyncio.sleep(3)

    async def approvals(self) -> list[Json]:
        return list((await self.api("GET", "/approval/list"))["pending_approvals"])

    async def approve(self, approval: Json) -> int:
        body = {"request_id": approval["request_id"], "session_id": approval["root_session_id"]}
        port, headers = self.product.port, self.product.headers
        return (await fetch(port, "POST", "/api/approval/approve", body, headers))[0]

    async def posture(self) -> Json:
        async def chat(headers: Headers) -> int:
            body = self.product.body(fresh_id(), "hello")
            return (await fetch(self.product.port, "POST", "/api/console/chat", body, headers))[0]

        origin = {"Origin": FOREIGN["Origin"]}
        return {
            "chat": await chat({}),
            "chat, foreign Host and Origin": await chat(FOREIGN),
            "chat, foreign Origin": await chat(origin),
            "chat, foreign Origin, text/plain": await chat(origin | {"Content-Type": "text/plain"}),
            "list chats, foreign Host": (
                await fetch(self.product.port, "GET", "/api/chats", None, FOREIGN)
            )[0],
        }


class PawControls(QwenPawControls):
    async def change(self, **settings: Any) -> None:
        write_json(self.product.workspace.parent / "agent.yaml", settings)  # JSON is YAML

    async def reload(self) -> None:
        await self.change(description=fresh_id())


class NanobotControls(Controls):
    def edit(self, change: Callable[[Json], object]) -> None:
        path = self.product.home / ".nanobot/config.json"
        config = json.loads(path.read_text())
        change(config)
        write_json(path, config)

    async def reattach(self, session: str) -> str:
        path, text = f"/?client_id=user&token={self.product.token}", ""
        async with request(self.product.port, "GET", path, None, upgrade_headers()) as link:
            link.send_frame(json.dumps({"type": "attach", "chat_id": session}).encode())
            async for event in link.frames():
                if event.get("event") == "turn_end":
                    break
                text += event["text"] if event.get("event") == "delta" else ""
        return text

    async def reload(self) -> None:
        self.edit(lambda config: config["agents"]["defaults"].update(temperature=time.time() % 1))

    async def add_mcp(self, command: list[str]) -> None:
        servers = {"probe": {"command": command[0], "args": command[1:]}}
        await self.rig.stop()
        self.edit(lambda config: config.update(tools={"mcpServers": servers}))
        await self.rig.start()

    def mcp_calls(self, arguments: Json) -> list[Json]:
        return [
            {"name": "tool_search", "arguments": {"query": "mcp_probe_wait"}},
            {"name": "call_tool", "arguments": {"name": "mcp_probe_wait", "arguments": arguments}},
        ]

    async def posture(self) -> Json:
        async def get(path: str, headers: Headers) -> int:
            return (await fetch(self.product.port, "GET", path, None, headers))[0]

        # The rig sets a fixed token; drop it to see the default. Run this scenario last.
        await self.rig.stop()
        self.edit(lambda config: config["channels"]["websocket"].pop("token"))
        self.rig.launch()
        await asyncio.sleep(15)
        return {
            "socket": await get("/", upgrade_headers()),
            "bootstrap": await get("/webui/bootstrap", {}),
            "bootstrap, foreign Host and Origin": await get("/webui/bootstrap", FOREIGN),
            "bootstrap, foreign Origin": await get(
                "/webui/bootstrap", {"Origin": FOREIGN["Origin"]}
            ),
        }


def controls(rig: Rig) -> Controls:
    known = {Paw: PawControls, QwenPaw: QwenPawControls, Nanobot: NanobotControls}
    return known.get(type(rig.product), Controls)(rig)
