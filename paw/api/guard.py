"""Who may call: the holder of the token, by a name and from a page that the owner knows."""

import hmac
from urllib.parse import urlsplit

from quart import Request

from paw.errors import Forbidden, PawError
from paw.home.config import ServerConfig

LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})


class Unauthorized(PawError):
    status = 401


def is_plainly_local(request: Request) -> bool:
    """Whether the request needs no config to be let in."""
    return "Origin" not in request.headers and _host(request) in LOOPBACK


def check_site(request: Request, config: ServerConfig, bound_to: str) -> str | None:
    """Keeps out pages of other sites, also by DNS rebinding. Returns an origin to allow."""
    own = (*config.allowed_hosts, bound_to.lower(), (request.server or ("",))[0])
    if (host := _host(request)) not in LOOPBACK and host not in own:
        raise Forbidden(f"The host {host or ''!r} is not in server.allowed_hosts.")
    if (origin := request.headers.get("Origin")) is None:
        return None
    if origin.lower() in (allowed.lower() for allowed in config.allowed_origins):
        return origin
    if origin.lower().partition("://")[2] != request.headers["Host"].lower():
        raise Forbidden(f"The origin {origin[:200]!r} is not in server.allowed_origins.")
    return None


def check_token(request: Request, token: str) -> None:
    """On loopback too, since that is how tunnels and proxies arrive."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    same = hmac.compare_digest(given.strip().encode("latin-1", "replace"), token.encode())
    if scheme.lower() != "bearer" or not same:
        raise Unauthorized("Send the token as `Authorization: Bearer TOKEN`. `paw token` shows it.")


def _host(request: Request) -> str | None:
    try:
        return urlsplit("//" + request.headers.get("Host", "")[:300]).hostname
    except ValueError:
        return None
