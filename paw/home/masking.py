"""Hiding the values of known secrets in whatever paw shows or stores."""

import base64
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from paw.errors import Invalid
from paw.home import yamlfile
from paw.home.config import REFERENCE
from paw.home.layout import Home
from paw.home.secrets import Secrets

CHARS_MIN = 8  # masking anything shorter would garble ordinary text

_LOOKS_SECRET = re.compile(r".*(API_KEY|_TOKEN|_SECRET|PASSWORD|SECRET_ACCESS_KEY)")


class Mask:
    def __init__(self, values: Mapping[str, str]) -> None:
        forms = {
            form: f"[secret {name}]"
            for name, value in values.items()
            if len(value) >= CHARS_MIN
            for form in _forms(value)
            if len(form) >= CHARS_MIN
        }
        self._text = sorted(forms.items(), key=lambda pair: -len(pair[0]))
        self._json = [  # a bare number in JSON must stay one
            (json.dumps(form, ensure_ascii=False)[1:-1].encode(errors="replace"), label.encode())
            for form, label in self._text
            if not form.isdigit()
        ]

    def __call__(self, text: str) -> str:
        for form, label in self._text:
            text = text.replace(form, label)
        return text

    def json(self, data: bytes) -> bytes:
        for form, label in self._json:
            data = data.replace(form, label)
        return data


def _forms(value: str) -> set[str]:
    """As it is, line by line, and as programs commonly encode it."""
    data = value.encode(errors="replace")
    in_base64 = base64.b64encode(data[: len(data) // 3 * 3]).decode()  # whatever follows it
    lines = {line.strip() for line in value.splitlines()}
    return {value, *lines, json.dumps(value)[1:-1], quote(data, safe=""), in_base64}


class KnownSecrets:
    """The stored secrets, the API's token, and the environment's keys."""

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self._home, self._environment = home, environment
        sources = (home.secrets / "store.json", home.config, home.secrets / "token")
        self._sources = [str(path) for path in sources]
        self._seen: list[bytes] | None = None
        self._mask = Mask({})

    def mask(self) -> Mask:
        with suppress(Invalid):  # an unreadable file leaves the mask as it was
            if (seen := [yamlfile.read(path) for path in self._sources]) != self._seen:
                self._seen, self._mask = seen, Mask(self._values(seen[1], seen[2]))
        return self._mask

    def _values(self, config: bytes, token: bytes) -> dict[str, str]:
        named = REFERENCE.findall(config.decode(errors="replace"))
        values = {
            f"${name}": value.strip()
            for name, value in self._environment.items()
            if name in named or _LOOKS_SECRET.fullmatch(name)
        }
        values["token"] = token.decode("latin-1").strip()
        store = Secrets(self._home)
        with suppress(Invalid):  # what cannot be decrypted cannot leak
            for name in store.names():
                with suppress(Invalid):
                    values[name] = store.get(name) or ""
        return values


class MaskingFormatter(logging.Formatter):
    def __init__(self, secrets: KnownSecrets) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return self._secrets.mask()(super().format(record))
