"""The headers that a card's credentials make."""

import base64
from collections.abc import Callable

from paw.errors import Invalid
from paw.home.cards import Card


def headers(card: Card, fill: Callable[[str], str]) -> dict[str, str]:
    """The card's own `Authorization` is never replaced."""
    found, auth = {name: fill(value) for name, value in card.headers.items()}, card.auth
    if auth and auth.kind == "static" and "authorization" not in map(str.lower, found):
        if auth.token:
            found["Authorization"] = f"Bearer {fill(auth.token)}"
        elif auth.username:
            pair = f"{fill(auth.username)}:{fill(auth.password or '')}"
            found["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    for name, value in found.items():
        if not (value.isascii() and value.isprintable()):
            raise Invalid(f"The header {name} holds characters that cannot be sent.")
    return found


def advice(name: str, card: Card) -> str:
    """For a server that has refused them."""
    return f"Check its credentials, and then run `paw mcp test {name}`."
