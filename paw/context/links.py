"""Whether a URL is one that the model was given, or one that it made up and could carry data in."""

import re
from collections.abc import Iterator, Sequence

from paw.context.entries import Entry
from paw.journal.records import Text
from paw.models.exchange import Step


def is_given(url: str, entries: Sequence[Entry]) -> bool:
    """In a user's message, a search's results or a page, whole and with nothing added."""
    rest = url.partition("://")[2].partition("#")[0].removesuffix("/")
    host, slash, path = rest.partition("/")
    if "?" in host:
        host, path, slash = *host.split("?", 1), "?"
    before = r"""(?:https?://|(?<![^\s(<\["'`*]))"""
    after = r"""/?(?:#|[)\]>"'`]|[.,;:!?*]*(?:\s|$)|[^\x00-\x7f\w])"""
    pattern = re.compile(f"{before}(?i:{re.escape(host)}){re.escape(slash + path)}{after}")
    return any(path in text and pattern.search(text) for text in _trusted(entries))


def _trusted(entries: Sequence[Entry]) -> Iterator[str]:
    for content in (entry.content for entry in reversed(entries)):
        if isinstance(content, Step):
            yield from (result.output for result in content.results if result.vouches)
        else:
            texts = (part.text for part in content if isinstance(part, Text))
            yield from (text for text in texts if not text.startswith(("[paw] ", "[Audio, ")))
