"""A web page's content as Markdown."""

import re
import time
from typing import Any
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from bs4.element import PageElement
from markdownify import MarkdownConverter

from paw.text import TRUNCATED

CLUTTER = "script, style, noscript, template, svg, iframe, nav, footer, aside, dialog, [hidden]"
CHARS_MAX = 500_000
SECONDS_MAX = 3  # numbering a list takes markdownify quadratic time


class _Converter(MarkdownConverter):
    """Stops when it has more than a tool may return, or has worked too long."""

    def __init__(self) -> None:
        super().__init__(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
        self._room, self._deadline = CHARS_MAX, time.thread_time() + SECONDS_MAX
        self.cut = False

    def process_element(self, node: PageElement, parent_tags: set[str] | None = None) -> Any:
        self.cut = self._room < 0 or time.thread_time() > self._deadline
        if self.cut:
            return ""
        text = super().process_element(node, parent_tags)  # type: ignore[misc]
        self._room -= len(text.strip()) if isinstance(node, str) else 0
        return text


def markdown(url: str, html: bytes, encoding: str | None) -> str:
    page = BeautifulSoup(html, "lxml", from_encoding=encoding)
    title = page.title.get_text(strip=True) if page.title else ""
    if base := page.select_one("base[href]"):
        url = _link(url, str(base["href"])) or url
    for tag in page.select(f"title, {CLUTTER}"):
        tag.clear()
    body = page.select_one("main, [role=main]") or page
    for tag in body.select("a[href], img[src]"):
        key = "href" if tag.name == "a" else "src"
        tag[key] = _link(url, str(tag[key]))
    converter = _Converter()
    text = re.sub(r"\n{3,}", "\n\n", converter.convert_soup(body)).strip()
    text += f"\n{TRUNCATED}" * converter.cut
    return f"# {title}\n\n{text}" if title and not text.startswith("# ") else text


def _link(base: str, given: str) -> str:
    try:
        target = urljoin(base, given)
    except ValueError:
        return ""
    return target if target.startswith(("http", "mailto:")) else ""
