"""Reading the YAML files that ship in `rules/`."""

import functools
from pathlib import Path
from typing import TypeVar, cast

import msgspec
from ruamel.yaml import YAML

T = TypeVar("T")

FOLDER = Path(__file__).parent.parent / "rules"


def load(name: str, shape: type[T]) -> T:
    """`rules/<name>.yaml`, read on first use and then kept."""
    return cast(T, _load(name, shape))  # type: ignore[arg-type]


@functools.cache
def _load(name: str, shape: type) -> object:
    return msgspec.convert(YAML(typ="safe").load(FOLDER / f"{name}.yaml"), shape)
