"""Declaring an HTTP route. The server and the OpenAPI document are both made from these."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

Handler = Callable[..., Awaitable[Any]]
Reads = Literal["", "form", "bytes"]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]


class Route(Struct, frozen=True):
    """The handler's annotations say what it takes: `body`, `query` and the path's variables."""

    method: Method
    path: str
    handler: Handler
    status: int = 200
    per_agent: bool = False  # also served under /api/agents/<agent>/
    public: bool = False  # needs no token
    produces: str = "application/json"
    reads: Reads = ""  # a body that the handler takes itself: a form with a `file`, or bytes
