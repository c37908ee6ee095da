"""Which messages an actor takes, read from the annotation of its first parameter."""

import functools
import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Never, Union, get_args, get_origin

from msgspec import Struct

from actors.task import Ended

MUTABLE = (list, dict, set, bytearray)


def protocol_of(body: Callable[..., object]) -> tuple[type, ...]:
    """The members of `M` in `body(me: Actor[M], ...)`. Unannotated, any struct will do."""
    return _protocol(getattr(body, "__func__", body))


@functools.lru_cache(maxsize=1024)
def _protocol(function: Callable[..., object]) -> tuple[type, ...]:
    names = [name for name in inspect.signature(function).parameters if name != "self"]
    annotation = getattr(function, "__annotations__", {}).get(names[0])
    if isinstance(annotation, str):
        annotation = inspect.get_annotations(function, eval_str=True)[names[0]]
    (messages,) = get_args(annotation) or (Any,)
    if messages is Any:
        return (Struct,)
    return () if messages is Never else _members(messages)


def _members(annotation: Any) -> tuple[type, ...]:
    union = get_origin(annotation) in (Union, UnionType)
    return tuple(get_origin(m) or m for m in (get_args(annotation) if union else [annotation]))


@functools.lru_cache(maxsize=1024)
def check_message(kind: type, protocol: tuple[type, ...]) -> None:
    """Raise `TypeError` unless messages of this class belong to the protocol and are immutable."""
    if kind is Ended or not issubclass(kind, protocol):
        raise TypeError(f"{kind.__name__} is not a message that this actor takes.")
    if not (issubclass(kind, Struct) and kind.__struct_config__.frozen):
        raise TypeError(f"{kind.__name__} must be a frozen msgspec.Struct.")
    for base in kind.__mro__:
        for name, annotation in inspect.get_annotations(base).items():
            if any(member in MUTABLE for member in _members(annotation)):
                raise TypeError(f"{kind.__name__}.{name} must be immutable.")
