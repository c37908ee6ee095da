"""What a call would do, in the terms that the gate judges."""

from msgspec import Struct


class Reads(Struct, frozen=True):
    path: str


class Writes(Struct, frozen=True):
    path: str


class Configures(Struct, frozen=True):
    key: str


Effect = Reads | Writes | Configures
