"""The protocols that models speak. Each builds requests and decodes streams, and does no I/O."""

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol, cast

from paw.home.providers import ProtocolName
from paw.journal.records import Part
from paw.models.assembly import Assembly
from paw.models.choice import Model
from paw.models.exchange import Request, Step, Wire


class ModelProtocol(Protocol):
    def headers(self, key: str) -> dict[str, str]: ...

    def user(self, parts: tuple[Part, ...]) -> Iterable[Wire]: ...

    def assistant(self, step: Step, model: Model) -> Iterable[Wire]:
        """The answer, and then the results of its calls."""

    def request(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The path, and the fields of the body."""

    def decoder(self, answer: Assembly) -> Callable[[str], None]:
        """A function that takes the data of each server-sent event."""


@functools.cache
def protocol(name: ProtocolName) -> ModelProtocol:
    return cast(ModelProtocol, importlib.import_module(f"{__name__}.{name}"))
