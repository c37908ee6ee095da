"""The kinds of value that config files share, each read as people really type it."""

import difflib
import functools
import json
import re
import zoneinfo
from collections.abc import Collection
from contextlib import suppress
from typing import Annotated, Any, cast
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError

NOT_TEXT = re.compile(r"(?i)true|false|-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?(e[+-]?[0-9]{1,2})?")
REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class Plain(str):
    """Text that had no quotes. Where no schema says what it is, it may be a number or a switch."""

    __slots__ = ()

    @property
    def value(self) -> object:
        return json.loads(self.lower()) if NOT_TEXT.fullmatch(self) else str(self)


def spelling(key: object) -> str:
    """Keys are the same in any letter case, and with `-`, `_` or a space between words."""
    return re.sub(r"[- ]", "_", str(key).strip().lower())


def model_name(text: str) -> str:
    provider, _, model = (part.strip() for part in text.partition(":"))
    if not (re.fullmatch(r"[\w. -]+", provider) and model.isprintable() and 0 < len(model) < 300):
        raise ValueError("write a model as provider:model, such as openai:gpt-5-mini")
    return f"{spelling(provider)}:{model}"


def zone_name(text: str) -> str:
    if found := _zones().get(text.strip().lower().replace(" ", "_")):
        return found
    raise ValueError("that is not a time zone; write one such as Europe/Berlin")


@functools.cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()}


def _reference(text: str) -> str:
    if not REFERENCE.fullmatch(text):
        raise ValueError("store the key with `paw secrets set NAME`, and write ${NAME} here")
    return text


def api_url(text: str) -> str:
    """Where an API starts. Providers' pages often give the URL of the endpoint itself."""
    return re.sub(r"/(chat/completions|responses|messages)$", "", _url(text))


def _url(text: str) -> str:
    parts = split_url(text)
    if parts is None or parts.scheme not in ("http", "https"):
        raise ValueError("write a URL that starts with http:// or https://")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError("a URL must not hold a password, a ? or a #")
    return text.rstrip("/")


def _origin(text: str) -> str:
    return "{}://{}".format(*urlsplit(_url(text))[:2])


def _host(text: str) -> str:
    if (parts := split_url(text if "//" in text else f"//{text}")) is None:
        raise ValueError("write a host name, such as paw.example.org")
    return str(parts.hostname)


def split_url(url: str) -> SplitResult | None:
    with suppress(ValueError):  # its message quotes the text
        parts = urlsplit(url)
        if re.fullmatch(r"[\w.:%-]+", parts.hostname or "") and parts.port != 0:
            return parts
    return None


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _one_or_many(value: object) -> object:
    items = value.split(",") if isinstance(value, str) else value
    return [item for item in items if not _is_blank(item)] if isinstance(items, list) else items


def _tidy(data: object, known: Collection[str] | None = None) -> object:
    """Each key in its one spelling, and only those that have a value."""
    if not isinstance(data, dict):
        return data
    tidy: dict[str, object] = {}
    for key, value in data.items():
        name = spelling(key)
        if known is not None and name not in known:
            close = difflib.get_close_matches(name[:100], known, 1)
            hint = f"did you mean {close[0]}?" if close else "see `paw config keys`"
            raise PydanticCustomError("key", f"unknown key; {hint}", {"key": key})
        if name in tidy:
            raise PydanticCustomError("key", "this key is given twice", {"key": key})
        if known is not None and name == "version" and value not in (None, 1, "1", ""):
            raise PydanticCustomError("key", "this paw reads only version 1", {"key": key})
        tidy[name] = value
    return {name: value for name, value in tidy.items() if not _is_blank(value)}


def first_fault(error: ValidationError) -> tuple[list[Any], str]:
    """The keys that lead to it, and its cause. Neither quotes a value."""
    first = error.errors()[0]
    keys = [*first["loc"], *([first["ctx"]["key"]] if first["type"] == "key" else [])]
    return keys, first["msg"].removeprefix("Value error, ")


def tidied(data: dict[str, Any]) -> dict[str, Any]:
    return cast(dict[str, Any], _tidy(data))


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _count(value: object) -> int:
    """A dot is refused, since 1.000 is one to some and a thousand to others."""
    text = str(value).strip().lower() if isinstance(value, str | int) else ""
    if not (found := re.fullmatch(r"(\d{1,12}|\d{1,3}(?:[,_\s]\d{3}){1,3})\s?([km]?)", text)):
        raise ValueError("write a whole number, such as 128000, 128,000 or 128k")
    return int(re.sub(r"\D", "", found[1])) * {"": 1, "k": 1000, "m": 1_000_000}[found[2]]


def _amount(value: object) -> object:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


Dollars = Annotated[float, BeforeValidator(_amount), Field(ge=0, allow_inf_nan=False)]
Reference = Annotated[str, AfterValidator(_reference)]
Url = Annotated[str, AfterValidator(_url)]
Origin = Annotated[str, AfterValidator(_origin)]
Host = Annotated[str, AfterValidator(_host)]
Lower = BeforeValidator(lower_case)
ModelName = Annotated[str, AfterValidator(model_name)]
Name = Annotated[str, AfterValidator(spelling)]
Count = Annotated[int, BeforeValidator(_count)]
Many = BeforeValidator(_one_or_many)
Named = BeforeValidator(_tidy)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, data: Any) -> Any:
        return _tidy(data, cls.model_fields)
