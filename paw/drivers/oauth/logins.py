"""What is kept of a sign-in: one entry of the secret store for each agent and driver."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from paw.errors import Invalid, NotFound
from paw.home.cards import Auth
from paw.home.fields import spelling
from paw.home.layout import Home
from paw.home.secrets import Secrets, Versioned

VERSION = 1


class Target(Struct, frozen=True):
    """What of a card decides its tokens, with each reference filled in."""

    name: str
    url: str  # empty for a local server
    auth: Auth

    @property
    def binding(self) -> str:
        """A login is good only for a card that has the same one."""
        auth = self.auth
        parts = (self.url, auth.kind, auth.client_id, auth.issuer, auth.token_endpoint)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


class Login(Versioned):
    binding: str
    issuer: str
    tokens: dict[str, Any] | None = None  # with the client that was registered for them


class Logins:
    def __init__(self, home: Home, agent: str) -> None:
        readable = re.sub(r"\W", "_", agent[:40])
        digest = hashlib.sha256(agent.encode()).hexdigest()[:8]
        self._store, self._prefix = Secrets(home), f"MCP_LOGIN_{readable}_{digest}_".upper()

    def load(self, target: Target) -> Login | None:
        record = (self._store.get(self._entry(target.name)) or "").partition("\n")[0]
        try:
            if msgspec.json.decode(record, type=Versioned).version > VERSION:
                raise Invalid(f"The login of {target.name} was stored by a newer paw.")
            login = msgspec.json.decode(record, type=Login)
        except msgspec.DecodeError:  # signing in again replaces it
            return None
        return login if login.binding == target.binding else None

    def save(self, name: str, login: Login, secrets: Iterable[str | None]) -> None:
        """Each line of a stored value is masked by itself, so the secrets follow on their own."""
        lines = (msgspec.json.encode(login).decode(), *filter(None, secrets))
        self._store.set(self._entry(name), "\n".join(lines))

    def delete(self, name: str) -> None:
        if (entry := self._entry(name)) in self._store.names():
            with suppress(NotFound):
                self._store.delete(entry)

    def clear(self) -> None:
        for entry in self._store.names():
            if entry.startswith(self._prefix):
                self.delete(entry.removeprefix(self._prefix))

    def _entry(self, name: str) -> str:
        return self._prefix + spelling(name).upper()
