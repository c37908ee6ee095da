"""Fetching a page as Markdown."""

import re
from collections.abc import Sequence
from contextlib import aclosing
from functools import partial
from urllib.parse import urljoin

import httpx2
import trio

from paw import __version__
from paw.errors import cause_of
from paw.governance.effects import Connects
from paw.sandbox.proxy import host_and_port
from paw.tools.tool import Arguments, Output, Scope, ToolError, tool

PAGE_BYTES_MAX = 5_000_000
URL_CHARS_MAX = 8000
REDIRECTS_MAX = 8
SECONDS_MAX = 45
HEADERS = {"User-Agent": f"Mozilla/5.0 (compatible; paw/{__version__})"}

_TEXT = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|javascript)|")


class Fetch(Arguments, frozen=True):
    """Read a web page as Markdown."""

    url: str

    @property
    def whole_url(self) -> str:
        url = self.url.strip()
        return url if "://" in url else f"https://{url}"


def _place(url: str) -> tuple[str, int]:
    try:
        if len(url) > URL_CHARS_MAX or not url.isprintable():
            raise ValueError("it is too long, or holds control characters")
        place = host_and_port(url)
        if httpx2.URL(url).userinfo:
            raise ValueError("it holds a user name")
    except (ValueError, httpx2.InvalidURL) as error:
        raise ToolError(f"That URL cannot be fetched: {error}.") from None
    return place


@tool(Fetch, effects=lambda call: [Connects(*_place(call.whole_url), call.whole_url)])
async def web_fetch(call: Fetch, scope: Scope) -> Output:
    url, reach = call.whole_url, scope.caller.reach
    with trio.move_on_after(SECONDS_MAX):
        for hop in range(REDIRECTS_MAX + 1):
            place = _place(url)
            addresses = await (scope.caller.follow(*place) if hop else reach(*place))
            response, data = await _get(url, place[0], addresses)
            if not response.has_redirect_location:
                text = await scope.read(partial(_readable, url, response, data))
                return Output(f"[Redirected to {url}]\n\n{text}" if hop else text, vouches=True)
            try:
                url = urljoin(url, response.headers["Location"])
            except ValueError:
                raise ToolError("It redirected to something that is no URL.") from None
        raise ToolError(f"It redirected more than {REDIRECTS_MAX} times.")
    raise ToolError(f"The page did not arrive in {SECONDS_MAX} s.")


async def _get(url: str, host: str, addresses: Sequence[str]) -> tuple[httpx2.Response, bytes]:
    """From exactly the addresses that were judged: the name is not looked up a second time."""
    named, failure = httpx2.URL(url), ""
    headers = HEADERS | {"Host": named.netloc.decode(), "Accept-Encoding": "identity"}
    direct = httpx2.AsyncHTTPTransport()  # a proxy would look the name up itself
    async with httpx2.AsyncClient(
        transport=direct, timeout=httpx2.Timeout(30, connect=8)
    ) as client:
        for address in addresses:
            pinned, tls = named.copy_with(host=address), {"sni_hostname": host}
            try:
                async with client.stream(
                    "GET", pinned, headers=headers, extensions=tls
                ) as response:
                    return response, await read_limited(response)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                failure = cause_of(error)
            except httpx2.HTTPError as error:
                raise ToolError(f"{host} failed: {cause_of(error)}") from None
    raise ToolError(f"{host} cannot be reached: {failure}")


async def read_limited(response: httpx2.Response) -> bytes:
    data = bytearray()
    async with aclosing(response.aiter_bytes()) as blocks:
        async for block in blocks:
            data += block
            if len(data) > PAGE_BYTES_MAX:
                raise ToolError(f"The answer is over {PAGE_BYTES_MAX:,} bytes.")
    return bytes(data)


def _readable(url: str, response: httpx2.Response, data: bytes) -> str:
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if not response.is_success:
        raise ToolError(f"The server answered {response.status_code} {response.reason_phrase}.")
    if not _TEXT.fullmatch(kind):
        raise ToolError(f"That is {kind}, not a page. Download it with a command.")
    try:
        if "html" not in kind:
            return data.decode(response.encoding or "utf-8", "replace") or "The page is empty."
        from paw.tools.html import markdown  # only when needed: its libraries take 60 ms

        return markdown(url, data, response.charset_encoding) or "The page has no text."
    except (LookupError, UnicodeError):
        raise ToolError("The page's charset is not one of text.") from None
    except RecursionError:
        raise ToolError("The page is nested too deeply to read.") from None
