"""What a route's handler is given, and the helpers that handlers share."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from msgspec import Struct
from quart import Request, Response

from paw.registry.routes import Handler, Method, Reads, Route
from paw.workspaces.chats import Chats
from paw.workspaces.operations import Operations

H = TypeVar("H", bound=Handler)


class Call(Struct, frozen=True):
    paw: Operations
    request: Request
    agent: str | None  # from the path or the header; None for the active agent

    async def chats(self, agent: str | None = None) -> Chats:
        return await self.paw.chats(agent or self.agent)


class Routes(list[Route]):
    def __init__(self, *, per_agent: bool = False) -> None:
        self._per_agent = per_agent

    def add(
        self,
        method: Method,
        path: str,
        *,
        status: int = 200,
        public: bool = False,
        produces: str = "application/json",
        reads: Reads = "",
    ) -> Callable[[H], H]:
        def register(handler: H) -> H:
            self.append(
                Route(method, path, handler, status, self._per_agent, public, produces, reads)
            )
            return handler

        return register


class ModelSlot(Struct):
    provider_id: str
    model: str

    def __str__(self) -> str:
        return f"{self.provider_id}:{self.model}"

    @classmethod
    def of(cls, name: str | None) -> "ModelSlot | None":
        return cls(*name.partition(":")[::2]) if name else None


class Delegated(Response):
    """An answer that an ASGI app gives, status and all. Only the headers are taken from here."""

    def __init__(self, answer: Callable[[Any], Awaitable[None]]) -> None:
        super().__init__()
        self.headers.clear()
        self._answer = answer

    async def send_with(self, send: Callable[[Any], Awaitable[None]]) -> None:
        own = [(name.lower().encode(), value.encode("latin-1")) for name, value in self.headers]

        async def with_headers(event: dict[str, Any]) -> None:
            await send(
                event | {"headers": [*event["headers"], *own]} if "status" in event else event
            )

        await self._answer(with_headers)


def event_stream(body: AsyncIterator[bytes], headers: dict[str, str]) -> Response:
    headers |= {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return Response(body, content_type="text/event-stream; charset=utf-8", headers=headers)
