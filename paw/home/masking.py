"""Hiding the values of known secrets in whatever paw shows or stores."""

import base64
import json
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus

from paw.errors import Invalid
from paw.home import yamlfile
from paw.home.fields import REFERENCE
from paw.home.layout import Home
from paw.home.secrets import Secrets

CHARS_MIN = 8  # masking anything shorter would garble ordinary text
GUESSED_CHARS_MIN = 16  # for variables that paw does not use, such as DB_PASSWORD=postgres

_PLAIN = re.compile(r"\d+|[a-z_]{,20}")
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
        self._json = [  # a number or a plain word could be the protocol's own
            (json.dumps(form, ensure_ascii=False)[1:-1].encode(errors="replace"), label.encode())
            for form, label in self._text
            if not _PLAIN.fullmatch(form)
        ]

    def __call__(self, text: str) -> str:
        for form, label in self._text:
            text = text.replace(form, label)
        return text

    def split(self, text: str) -> tuple[str, str]:
        """For text that will go on: what can be shown, masked, and the end that must wait."""
        cut = len(text)
        for form, _ in self._text:
            at = text.find(form[0], max(0, len(text) - len(form) + 1))
            while at >= 0 and not form.startswith(text[at:]):
                at = text.find(form[0], at + 1)
            cut = cut if at < 0 else min(cut, at)
        while across := [  # the end of a whole one can look like the start of another
            at
            for form, _ in self._text
            if 0 <= (at := text.find(form, max(0, cut - len(form) + 1))) < cut
        ]:
            cut = min(across)
        return self(text[:cut]), text[cut:]

    def restored(self, text: str, source: str) -> str:
        """With each label as what it stands for in `source`, if that has it."""
        for form, label in self._text:
            text = text.replace(label, form) if form in source else text
        return text

    def label_in(self, text: str) -> str | None:
        return next((label for _, label in self._text if label in text), None)

    def json(self, data: bytes) -> bytes:
        for form, label in self._json:
            data = data.replace(form, label)
        return data


def _forms(value: str) -> set[str]:
    """As it is, line by line, and as programs commonly encode it."""
    data = value.encode(errors="replace")
    ends = (data[skip:] for skip in range(3))  # whatever comes before and after it
    in_base64 = (base64.b64encode(end[: len(end) // 3 * 3]).decode() for end in ends)
    in_urls = quote(data), quote(data, safe=""), quote_plus(data)
    lines = {line.strip() for line in value.splitlines()}
    return {value, *lines, json.dumps(value)[1:-1], *in_urls, *in_base64}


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
        named = ["PAW_TOKEN", "OPENAI_API_KEY", *REFERENCE.findall(config.decode(errors="replace"))]
        values = {
            f"${name}": value.strip()
            for name, value in self._environment.items()
            if name in named or (len(value) >= GUESSED_CHARS_MIN and _LOOKS_SECRET.fullmatch(name))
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
