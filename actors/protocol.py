"""Which messages an actor takes, read from the annotation of its first parameter."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import UnionType
from typing import Any, Never, Union, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

from msgspec import Struct

from actors.task import Ended

MUTABLE = (list, dict, set, bytearray)

# Weak, because a body may be a closure over much that should go when its actor does.
_PROTOCOLS: WeakKeyDictionary[object, tuple[type, ...]] = WeakKeyDictionary()


def protocol_of(body: Callable[..., object]) -> tuple[type, ...]:
    """The members of `M` in `body(me: Actor[M], ...)`. If they are unknown, any struct will do."""
    function = getattr(body, "__func__", body)
    if not inspect.isfunction(function):
        return _protocol(body)
    if (protocol := _PROTOCOLS.get(function)) is None:
        protocol = _PROTOCOLS[function] = _protocol(body)
    return protocol


def _protocol(body: Callable[..., object]) -> tuple[type, ...]:
    annotation = next(iter(inspect.signature(body).parameters.values())).annotation
    if isinstance(annotation, str):  # only this one: the others may exist just for type checkers
        with suppress(NameError):
            annotation = eval(annotation, getattr(inspect.unwrap(body), "__globals__", {}))
    (messages,) = get_args(annotation) or (Any,)
    if messages is Never:
        return ()
    return tuple(m if isinstance(m, type) and m is not Any else Struct for m in _members(messages))


def _members(annotation: Any) -> tuple[object, ...]:
    union = get_origin(annotation) in (Union, UnionType)
    return tuple(get_origin(m) or m for m in (get_args(annotation) if union else [annotation]))


@functools.lru_cache(maxsize=1024)
def check_message(kind: type, protocol: tuple[type, ...]) -> None:
    """Raise `TypeError` unless messages of this class belong to the protocol and are immutable."""
    if kind is Ended or not issubclass(kind, protocol):
        raise TypeError(f"{kind.__name__} is not a message that this actor takes.")
    if not (issubclass(kind, Struct) and kind.__struct_config__.frozen):
        raise TypeError(f"{kind.__name__} must be a frozen msgspec.Struct.")
    for name, annotation in _fields(kind).items():
        if any(member in MUTABLE for member in _members(annotation)):
            raise TypeError(f"{kind.__name__}.{name} must be immutable.")


def _fields(kind: type) -> dict[str, Any]:
    try:
        return get_type_hints(kind)
    except NameError:  # a name that only type checkers see: judge the fields that can be read
        return {
            k: v for base in kind.__mro__[::-1] for k, v in inspect.get_annotations(base).items()
        }
