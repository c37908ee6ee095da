"""Rendering Markdown for a platform that has only a few styles. HTML in it stays text."""

import functools
from collections.abc import Callable, Iterator, Mapping

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct


class Dialect(Struct, frozen=True, kw_only=True):
    escape: Callable[[str], str]
    marks: Mapping[str, tuple[str, str]]  # around strong, em, s and code_inline
    link: Callable[[str, str], str]  # of a URL as it is, and rendered text
    code: Callable[[str, str], str]  # of a language as it is, and escaped text
    quote: Callable[[str], str]


@functools.cache
def parser() -> MarkdownIt:
    """An image is a link, so that no platform fetches what a model has named."""
    return (
        MarkdownIt("commonmark", {"html": False, "breaks": True})
        .enable(["table", "strikethrough"])
        .disable("image")
    )


def render(markdown: str, dialect: Dialect) -> str:
    return _Renderer(dialect).blocks(SyntaxTreeNode(parser().parse(markdown)))


class _Renderer:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def blocks(self, node: SyntaxTreeNode, gap: str = "\n\n", *, quoted: bool = False) -> str:
        return gap.join(self._block(child, quoted=quoted) for child in node.children)

    def _block(self, node: SyntaxTreeNode, *, quoted: bool) -> str:
        dialect = self._dialect
        match node.type:
            case "heading":
                return dialect.escape(_plain(node)).join(dialect.marks["strong"])
            case "fence" | "code_block":
                language = next(iter(node.info.split()), "")
                return dialect.code(language, dialect.escape(node.content.rstrip("\n")))
            case "blockquote":
                inner = self.blocks(node, quoted=True)
                return inner if quoted else dialect.quote(inner)
            case "bullet_list" | "ordered_list":
                return "\n".join(self._items(node, quoted=quoted))
            case "table":
                rows = [
                    [_plain(cell) for cell in row.children]
                    for part in node.children
                    for row in part.children
                ]
                widths = [min(40, max(map(len, column))) for column in zip(*rows, strict=True)]
                lines = (" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
                return dialect.code("", dialect.escape("\n".join(lines)))
            case "hr":
                return "\u2014\u2014\u2014"
            case _:
                return self._inline(node)

    def _items(self, node: SyntaxTreeNode, *, quoted: bool) -> Iterator[str]:
        for item in node.children:
            mark = f"{item.info}." if node.type == "ordered_list" else "\u2022"
            yield f"{'  ' * (node.level // 2)}{mark} " + self.blocks(item, "\n", quoted=quoted)

    def _inline(self, node: SyntaxTreeNode) -> str:
        dialect = self._dialect
        if node.type.endswith("break"):
            return "\n"
        is_leaf = node.type in ("text", "code_inline")
        inner = (
            dialect.escape(node.content) if is_leaf else "".join(map(self._inline, node.children))
        )
        if node.type != "link":
            return inner.join(dialect.marks.get(node.type, ("", "")))
        if (url := str(node.attrs["href"])).startswith(("http://", "https://", "mailto:")):
            return dialect.link(url, inner or dialect.escape(url))
        return f"{inner} ({dialect.escape(url)})"


def _plain(node: SyntaxTreeNode) -> str:
    if node.type in ("text", "code_inline"):
        return node.content
    text = "".join(map(_plain, node.children))
    return (
        f"{text} ({node.attrs['href']})"
        if node.type == "link" and text != node.attrs["href"]
        else text
    )
