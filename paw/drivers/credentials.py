"""What a card's credential yields, and the headers and variables that are made of it."""

import base64
import hmac
import re
import time
from collections.abc import Callable, Mapping
from typing import Any

from actors import AskError, Ref
from paw.drivers.oauth import keyring
from paw.drivers.oauth.logins import Target
from paw.drivers.oauth.messages import DEADLINE_S, KeeperMail, Rejection, Token
from paw.drivers.port import Down, NeedsLogin
from paw.errors import Invalid
from paw.home.cards import BINDING, Auth, Card
from paw.home.masking import Mask

Fill = Callable[[str], str]

TOKENS_MASKED = 4  # the latest of a connection


def target_of(name: str, card: Card, fill: Fill) -> Target | None:
    """None unless it uses OAuth, as a remote card may that has no other way to say who calls."""
    url, auth = fill(card.url or ""), card.auth
    if auth is None:
        has_password = re.match(r"\w+://[^/?#]*@", url)
        has_own = has_password or "authorization" in map(str.lower, card.headers)
        auth = None if has_own or not url else Auth.of("oauth2_auth_code")
    if auth is None or not auth.kind.startswith("oauth2"):
        return None
    return Target(name, url, auth.filled(fill))


class Credential:
    """That of one connection."""

    def __init__(self, name: str, card: Card, fill: Fill, ring: Ref[Any]) -> None:
        self._name, self._card, self._ring = name, card, ring
        self._auth = (card.auth or Auth.of("none")).filled(fill)
        self._texts = {  # each secret is read once, and what it holds is never taken for a binding
            key: [piece if n % 2 else fill(piece) for n, piece in enumerate(BINDING.split(text))]
            for key, text in (card.headers | card.env).items()
        }
        self._keeper: Ref[KeeperMail] | None = None
        self._tokens: list[str] = []
        self.target, self.mask = target_of(name, card, fill), Mask({})

    @property
    def is_fixed(self) -> bool:
        return self.target is None and self._auth.kind != "ak_sk"

    async def values(self, rejection: Rejection | None = None) -> Mapping[str, str]:
        """For one request, or one start of a program."""
        if self.target is None:
            return self.own_values()
        if token := await self._token(self.target, rejection):
            return {"access_token": token}
        if self._card.auth is not None:
            raise NeedsLogin(f"Nobody has signed in. Sign in with `paw mcp login {self._name}`.")
        return {}

    def own_values(self) -> Mapping[str, str]:
        """Those that need no other server."""
        auth = self._auth
        if auth.kind != "ak_sk":
            return {"access_token": auth.token} if auth.token else {}
        key, now = auth.access_key or "", str(int(time.time()))
        signed = f"{key}:{now}:{auth.ref or self._name}".encode()
        digest = hmac.digest((auth.secret_key or "").encode(), signed, "sha256")
        return {"access_key": key, "timestamp": now, "signature": base64.b64encode(digest).decode()}

    def bound(self, values: Mapping[str, str]) -> dict[str, str]:
        """The card's headers, or its variables."""
        return {
            key: "".join(values[piece] if n % 2 else piece for n, piece in enumerate(pieces))
            for key, pieces in self._texts.items()
        }

    def headers(self, values: Mapping[str, str]) -> dict[str, str]:
        """`Authorization` is inferred, unless the card has one, or a place for the token."""
        found, auth = self.bound(values), self._auth
        is_placed = any("access_token" in pieces[1::2] for pieces in self._texts.values())
        if "authorization" not in map(str.lower, found) and not is_placed:
            if token := values.get("access_token"):
                found["Authorization"] = f"Bearer {token}"
            elif auth.username:
                pair = f"{auth.username}:{auth.password or ''}"
                found["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        for name, value in found.items():
            if not (value.isascii() and value.isprintable()):
                raise Invalid(f"The header {name} holds characters that cannot be sent.")
        return found

    async def _token(self, target: Target, rejection: Rejection | None) -> str:
        is_first = self._keeper is None
        try:
            self._keeper = self._keeper or await keyring.find(self._ring, self._name)
            token = await self._keeper.ask(Token, target, is_first, rejection, within=DEADLINE_S)
        except AskError as error:
            raise Down(f"Its token is not to be had: {error}.") from None
        if token and token not in self._tokens:
            self._tokens = [token, *self._tokens][:TOKENS_MASKED]
            self.mask = Mask({f"{self._name} token {n}": t for n, t in enumerate(self._tokens, 1)})
        return token


def advice(name: str, card: Card) -> str:
    """For a server that has refused them."""
    if card.auth is not None and card.auth.kind == "oauth2_auth_code":
        return f"Sign in with `paw mcp login {name}`."
    return f"Check its credentials, and then run `paw mcp test {name}`."
