"""What goes to a model and what comes back, whatever the protocol."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from paw.journal.records import Part, Replied, Returned
from paw.models.choice import Model

ToolSchema = Mapping[str, Any]  # {"type": "function", "function": {name, description, parameters}}
Wire = tuple[str, bytes]  # a role, and one JSON item in the protocol's words

FAILED = "MODEL_EXECUTION_ERROR"
REJECTED = "MODEL_REJECTED_REQUEST"
TOO_LONG = "CONTEXT_OVERFLOW"
NO_QUOTA = "MODEL_QUOTA_EXCEEDED"
TIMEOUT = "MODEL_TIMEOUT"
RETRIES = 3


class Step(Struct, frozen=True):
    """An answer with the results of all its calls, so that the two can never be parted."""

    replied: Replied
    results: tuple[Returned, ...] = ()
    seq: int = 0  # of its record


Content = tuple[Part, ...] | Step  # the user's, or the assistant's


class Request(Struct, frozen=True):
    model: Model
    system: str
    messages: Sequence[Wire]  # each encoded only once, so a long chat costs nothing
    tools: tuple[ToolSchema, ...] = ()
    may_call: bool = True
    tokens: int = 0  # about how many it has


class Completion(Struct, frozen=True):
    replied: Replied
    finish: str  # in the words of Chat Completions
    restated: bool = False  # what was streamed has turned out not to be its answer


class ModelFailure(Exception):
    """The model gave no whole answer. The message is fit to show."""

    def __init__(
        self,
        message: str,
        code: str = FAILED,
        *,
        retries: int = RETRIES,
        wait_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.retries, self.wait_s = code, retries, wait_s
        self.window: int | None = None  # what it says that its window is
        self.throttled = False  # by a rate limit
        self.blames = ""  # the kind of content that its words name
