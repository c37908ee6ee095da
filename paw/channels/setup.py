"""From a channel's keys to its adapter, whose module is loaded only then."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, cast

from msgspec import Struct
from pydantic import ValidationError

from paw.channels import adapters
from paw.channels.port import Adapter
from paw.errors import Invalid, PawError, cause_of
from paw.home.cards import REFERENCE
from paw.home.channels import ChannelConfig
from paw.home.fields import first_fault
from paw.home.masking import Mask
from paw.home.settings import Settings

KIND = "channel"
Load = Callable[[], type[Adapter[Any]]]  # what an extension of that kind is


def built_in() -> dict[str, Load]:
    def loader(name: str) -> Load:
        def load() -> type[Adapter[Any]]:
            try:
                module = importlib.import_module(f"{adapters.__name__}.{name}")
            except ModuleNotFoundError as error:
                raise Invalid(
                    f"This needs {error.name}. Install paw with the extra `{name}`."
                ) from None
            return cast(type[Adapter[Any]], module.ADAPTER)

        return load

    return {each.name: loader(each.name) for each in pkgutil.iter_modules(adapters.__path__)}


def kind_of(kinds: dict[str, Load], name: str) -> type[Adapter[Any]]:
    if name not in kinds:
        raise Invalid(f"There is no platform {name[:40]}. Set `type` to one of {', '.join(kinds)}.")
    return kinds[name]()


def secret_keys(kind: type[Adapter[Any]]) -> list[str]:
    fields = kind.schema.model_json_schema()["properties"].items()
    return [
        key for key, f in fields if any(each.get("secret") for each in (f, *f.get("anyOf", ())))
    ]


def filled(config: ChannelConfig, settings: Settings, *, required: bool = True) -> dict[str, Any]:
    def fill(value: object) -> object:
        if not isinstance(value, str):
            return value
        return REFERENCE.sub(
            lambda found: settings.secret(found[1] or found[2], required=required), value
        )

    return {key: fill(value) for key, value in config.options.items()}


class Made(Struct, frozen=True):
    adapter: Adapter[Any]
    mask: Mask  # of its own secrets, which a URL in an error may hold

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self.mask(str(error) if isinstance(error, PawError) else cause_of(error))[:1000]


def make(kinds: dict[str, Load], name: str, config: ChannelConfig, settings: Settings) -> Made:
    """This blocks. Raises `Invalid`, naming the key."""
    kind, options = kind_of(kinds, config.type or name), filled(config, settings)
    try:
        adapter = kind(kind.schema.model_validate(options))
    except ValidationError as error:
        keys, cause = first_fault(error)
        cause = cause.partition("; see")[0]
        where = ".".join(["channels", name, *(str(key)[:40] for key in keys)])
        raise Invalid(f"{settings.folder.config}: {where}: {cause}") from None
    return Made(
        adapter, Mask({key: str(options[key]) for key in secret_keys(kind) if key in options})
    )
