"""Where an OAuth request may go. A server's metadata names the URLs, so each one is judged."""

import ipaddress
import socket
import urllib.request
from collections.abc import Sequence
from contextlib import suppress

import httpx2
import trio
from mcp.client.oauth import OAuthError

from paw.drivers.oauth.logins import Target
from paw.governance import hosts

PUBLIC = "public"


class Reach(httpx2.AsyncBaseTransport):
    """It connects to the addresses that it has judged, and does not look the name up again."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._opened: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        host, addresses = url.raw_host.decode(), await _addresses(url)
        if why := objection(self._target, url, addresses):
            raise OAuthError(f"paw does not connect to {_origin(url)}: {why}", reason="unsafe_url")
        proxy = None if "loopback" in map(_zone, addresses) else _proxy(url)
        self._opened.append(transport := httpx2.AsyncHTTPTransport(proxy=proxy))
        if proxy:
            return await transport.handle_async_request(request)
        failure: httpx2.TransportError = httpx2.ConnectError(f"{host} has no address.")
        for address in addresses:
            pinned = httpx2.Request(
                request.method,
                url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host},
            )
            try:
                return await transport.handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                failure = error
        raise failure

    async def aclose(self) -> None:
        for transport in self._opened:
            await transport.aclose()


def objection(target: Target, url: httpx2.URL, addresses: Sequence[str]) -> str | None:
    """A card's name for a host may resolve to anything, so only a written address widens this."""
    given = [httpx2.URL(each) for each in (target.auth.issuer, target.auth.token_endpoint) if each]
    if _origin(url) in map(_origin, given):
        return None
    named = [*given, *([httpx2.URL(target.url)] if target.url else [])]
    zones = set(map(_zone, addresses)) or {PUBLIC}
    if url.scheme != "https":
        is_the_server = _origin(url) in map(_origin, named)
        if PUBLIC in zones or not (is_the_server or zones == {"loopback"}):
            return "it is plain http"
        if is_the_server:
            return None
    elif url.host in (each.host for each in named):  # its certificate vouches for the address
        return None
    if "special" in zones or not zones <= {PUBLIC, *(_zone(each.host) for each in named)}:
        return "it is a private address. If it is your own, put its URL in `auth.issuer`"
    return None


def _zone(host: str) -> str:
    """A name counts as public."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return PUBLIC
    if address.is_loopback:
        return "loopback"
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        return "special"
    if (inner := hosts.address_of(host)) is not None and inner != address:
        return _zone(str(inner))
    return PUBLIC if hosts.is_public(address) else "private"


async def _addresses(url: httpx2.URL) -> list[str]:
    """None, where only a proxy can look names up."""
    with suppress(OSError):
        found = await trio.socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        return list(dict.fromkeys(str(each[4][0]) for each in found))
    return []


def _proxy(url: httpx2.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
