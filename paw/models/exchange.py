"""What goes to a model and what comes back, whatever the protocol."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from paw.journal.records import Replied

ToolSchema = Mapping[str, Any]  # {"type": "function", "function": {name, description, parameters}}

REJECTED = "MODEL_REJECTED_REQUEST"
TOO_LONG = "CONTEXT_OVERFLOW"  # rejected, and the turn alone did not fit the window


class Request(Struct, frozen=True):
    model: str
    system: str
    messages: tuple[bytes, ...]  # already in the protocol's words, so a long chat costs nothing
    tools: tuple[ToolSchema, ...]
    may_call: bool


class Completion(Struct, frozen=True):
    replied: Replied
    finish: str


class ModelFailure(Exception):
    """The model gave no whole answer. The message is fit to show."""

    def __init__(
        self,
        message: str,
        code: str = "MODEL_EXECUTION_ERROR",
        *,
        retry: bool = True,
        wait_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.retry, self.wait_s = code, retry, wait_s
