"""Searching the web through the service that the owner configured."""

import html
import re
from typing import Annotated

import httpx2
import msgspec
from msgspec import Meta, Struct

from paw.errors import cause_of
from paw.governance.effects import Searches
from paw.home.settings import Settings
from paw.tools.tool import Arguments, Output, Scope, ToolError, tool
from paw.tools.web import HEADERS, read_limited

RESULTS = 8
SNIPPET_CHARS = 500


class Search(Arguments, frozen=True):
    """Search the web. Gives titles, URLs and excerpts."""

    search_term: Annotated[str, Meta(min_length=1, max_length=400)]


class Hit(Struct):
    url: str
    title: str | None = None
    content: str | None = None
    description: str | None = None  # Brave's name for it


class Hits(Struct):
    results: list[Hit] = []
    web: "Hits | None" = None  # where Brave has them


@tool(
    Search,
    effects=lambda call: [Searches(call.search_term)],
    configured=lambda settings: settings.config.search,
)
async def web_search(call: Search, scope: Scope) -> Output:
    try:
        async with httpx2.AsyncClient(headers=HEADERS, timeout=30) as client:
            request = _request(client, scope.settings, call.search_term)
            data = await read_limited(response := await client.send(request, stream=True))
    except httpx2.HTTPError as error:
        raise ToolError(f"The search failed: {cause_of(error)}") from None
    if not response.is_success:
        hint = " Check its key; in SearXNG, add json to search.formats." * response.is_client_error
        raise ToolError(f"The search service answered {response.status_code}.{hint}")
    try:
        hits = msgspec.json.decode(data, type=Hits)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ToolError(f"The search service's answer cannot be read: {error}") from None
    # The term is not repeated here: a URL in it would then count as found.
    lines = [
        f"{_plain(hit.title)}\n{hit.url}\n{_plain(hit.content or hit.description)}".strip()
        for hit in (hits.web or hits).results[:RESULTS]
    ]
    return Output("\n\n".join(lines) or "Nothing was found.", vouches=True)


def _request(client: httpx2.AsyncClient, settings: Settings, term: str) -> httpx2.Request:
    config = settings.config.search
    assert config is not None
    key = settings.api_key(config.api_key)
    match config.provider:
        case "searxng":
            url = f"{str(config.base_url).removesuffix('/search')}/search"
            return client.build_request("GET", url, params={"q": term, "format": "json"})
        case "tavily":
            url, body = (
                f"{config.base_url or 'https://api.tavily.com'}/search",
                {"query": term, "max_results": RESULTS},
            )
            return client.build_request(
                "POST", url, json=body, headers={"Authorization": f"Bearer {key}"}
            )
        case "brave":
            url = f"{config.base_url or 'https://api.search.brave.com'}/res/v1/web/search"
            headers = {"X-Subscription-Token": key, "Accept": "application/json"}
            return client.build_request(
                "GET", url, params={"q": term, "count": RESULTS}, headers=headers
            )


def _plain(text: str | None) -> str:
    """Brave marks the words that matched with HTML."""
    return " ".join(html.unescape(re.sub("</?strong>", "", text or "")).split())[:SNIPPET_CHARS]
