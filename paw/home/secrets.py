"""The encrypted store of API keys. Its key and its values lie outside every work folder."""

import re

import msgspec
from cryptography.fernet import Fernet, InvalidToken

from paw.disk import exclusive, write_private
from paw.errors import Invalid, NotFound, TooLarge
from paw.home.layout import Home

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
VALUE_BYTES_MAX = 65_536
VERSION = 1


class Versioned(msgspec.Struct):
    version: int


class Stored(Versioned):
    values: dict[str, str]  # Fernet tokens


class Secrets:
    def __init__(self, home: Home) -> None:
        self._folder = home.secrets
        self._key, self._store = home.secrets / "key", home.secrets / "store.json"

    def names(self) -> list[str]:
        return sorted(self._read().values)

    def get(self, name: str) -> str | None:
        if (token := self._read().values.get(name)) is None:
            return None
        try:
            return self._cipher().decrypt(token).decode()
        except (InvalidToken, ValueError):
            raise Invalid(f"{self._key} does not decrypt {name}. Set it again.") from None

    def set(self, name: str, value: str) -> None:
        if not NAME.fullmatch(name):
            raise Invalid("A secret's name has only letters, digits and _, as in OPENAI_API_KEY.")
        if not (data := value.strip().encode()):
            raise Invalid("The secret is empty.")
        if len(data) > VALUE_BYTES_MAX:
            raise TooLarge(f"A secret has at most {VALUE_BYTES_MAX:,} bytes.")
        with exclusive(self._folder):
            stored = self._read()
            if not (stored.values or self._key.exists()):
                write_private(self._key, Fernet.generate_key())
            stored.values[name] = self._cipher().encrypt(data).decode()
            write_private(self._store, msgspec.json.encode(stored))

    def delete(self, name: str) -> None:
        with exclusive(self._folder):
            stored = self._read()
            if stored.values.pop(name, None) is None:
                raise NotFound(f"There is no secret {name[:128]!r}.")
            write_private(self._store, msgspec.json.encode(stored))

    def _cipher(self) -> Fernet:
        try:
            return Fernet(self._key.read_bytes())
        except (OSError, ValueError):
            raise Invalid(
                f"{self._key} is missing, unreadable or damaged. Restore it, or delete it and "
                f"{self._store} and set the secrets again."
            ) from None

    def _read(self) -> Stored:
        try:
            data = self._store.read_bytes()
            if msgspec.json.decode(data, type=Versioned).version > VERSION:
                raise Invalid(f"{self._store} was written by a newer paw.")
            return msgspec.json.decode(data, type=Stored)
        except FileNotFoundError:
            return Stored(VERSION, {})
        except OSError as error:
            raise Invalid(f"{self._store}: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Invalid(f"{self._store} is damaged: {error}") from None
