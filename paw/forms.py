"""A question with fields, as a flat JSON schema, and the answers that people type to it."""

import json
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from paw.errors import Invalid

FIELDS_MAX = 100
_SWITCH = {"y": True, "yes": True, "on": True, "n": False, "no": False, "off": False}
_KINDS = {"string": str, "number": float, "integer": int, "boolean": bool}


class Option(Struct, frozen=True):
    const: str
    title: str = ""


class Choice(Struct, frozen=True, rename="camel"):
    enum: tuple[str, ...] = ()
    enum_names: tuple[str, ...] = ()
    one_of: tuple[Option, ...] = ()
    any_of: tuple[Option, ...] = ()

    @property
    def options(self) -> dict[str, str]:
        """Each value with its title."""
        titles = dict(zip(self.enum, self.enum_names, strict=False))
        listed = {value: titles.get(value, "") for value in self.enum}
        return listed | {option.const: option.title for option in (*self.one_of, *self.any_of)}


class Field(Choice, frozen=True, rename="camel"):
    type: Literal["string", "number", "integer", "boolean", "array"] = "string"
    title: str = ""
    description: str = ""
    default: Any = None
    minimum: float | None = None
    maximum: float | None = None
    min_length: int | None = None
    max_length: int | None = None
    items: Choice = Choice()

    def value_of(self, given: object) -> object:
        if self.type == "array":
            many = given if isinstance(given, list) else str(given).split(",")
            return [_chosen(each, self.items.options) for each in many]
        if self.options:
            return _chosen(given, self.options)
        if self.type == "string":
            limits = Meta(min_length=self.min_length, max_length=self.max_length)
            return msgspec.convert(given, Annotated[str, limits])
        if self.type == "boolean":
            return msgspec.convert(_SWITCH.get(str(given).lower(), given), bool, strict=False)
        number: float = msgspec.convert(given, _KINDS[self.type], strict=False)
        if isinstance(number, float) and not math.isfinite(number):
            raise ValueError("write a number")
        if not (self.minimum is None or number >= self.minimum):
            raise ValueError(f"the least is {self.minimum:g}")
        if not (self.maximum is None or number <= self.maximum):
            raise ValueError(f"the most is {self.maximum:g}")
        return number


class Form(Struct, frozen=True):
    properties: Annotated[dict[str, Field], Meta(max_length=FIELDS_MAX)] = {}
    required: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        return [self.line(name) for name in self.properties]

    def line(self, name: str) -> str:
        field = self.properties[name]
        options = (field.options | field.items.options).items()
        kind = " | ".join(f"{value} = {title}" if title else value for value, title in options)
        notes = [kind or field.type, *["required"] * (name in self.required)]
        notes += [f"default {field.default}"] if field.default is not None else []
        about = field.description or field.title
        return f"{name} ({', '.join(notes)}){': ' * bool(about)}{about}"

    def typed(self, text: str) -> Mapping[str, object]:
        """`name=value` for each field, a JSON object, or only the value if one field is needed."""
        if text.lstrip().startswith("{"):
            try:
                return msgspec.json.decode(text, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                raise Invalid(f"That is not a JSON object: {error}") from None
        names = "|".join(map(re.escape, self.properties)) or "(?!)"
        before, *pairs = re.split(rf"(?i)(?:^|[,;\s]+)({names}) *[=:]\s*", text.strip())
        if not before:
            return dict(zip(pairs[::2], pairs[1::2], strict=True))
        if len(needed := self.required or tuple(self.properties)) != 1:
            raise Invalid(f"Answer with name=value for {', '.join(needed) or 'nothing'}.")
        return {needed[0]: text.strip()}

    def filled(self, answer: str) -> str:
        """As JSON, with the defaults. Raises `Invalid`, naming the field."""
        known = {name.lower(): name for name in self.properties}
        values = {n: f.default for n, f in self.properties.items() if f.default is not None}
        for key, given in self.typed(answer).items():
            if (name := key if key in self.properties else known.get(key.lower())) is None:
                raise Invalid(f"There is no field {key[:100]!r}.")
            try:
                values[name] = self.properties[name].value_of(given)
            except (msgspec.ValidationError, ValueError) as error:
                raise Invalid(f"{name}: {error}.") from None
        if missing := [name for name in self.required if name not in values]:
            raise Invalid(
                f"This needs an answer for {', '.join(missing)}: `/answer {missing[0]}=…`."
            )
        return json.dumps(values)


def form_of(schema: str) -> Form:
    try:
        form = msgspec.json.decode(schema, type=dict[str, Any])
        if isinstance(fields := form.get("properties"), dict):
            form["properties"] = {name: _without_null(each) for name, each in fields.items()}
        return msgspec.convert(form, Form)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"That form cannot be shown: {error}") from None


def _without_null(field: object) -> object:
    """Python's servers write an optional field as its type or null."""
    match field:
        case {"anyOf": [dict(own), {"type": "null"}], **rest}:
            return _without_null(own | rest)
        case {"type": [kind, "null"], **rest}:
            return _without_null(rest | {"type": kind})
        case dict():
            return {key: value for key, value in field.items() if value is not None}
    return field


def _chosen(given: object, options: Mapping[str, str]) -> str:
    if (text := str(given).strip()) in options or not options:
        return text
    for value, title in options.items():
        if text.lower() in (value.lower(), title.lower() or None):
            return value
    raise ValueError(f"choose from {', '.join(options)}")
