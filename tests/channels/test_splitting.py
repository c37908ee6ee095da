import lxml.etree
from hypothesis import given
from hypothesis import strategies as st

from paw.channels import markup
from paw.channels.adapters.telegram import HTML
from paw.channels.splitting import split

BITS = [
    "word ",
    "<&>",
    "🐾",
    "。",
    "\n",
    "\n\n",
    "**",
    "_",
    "`",
    "> ",
    "- ",
    "1. ",
    "[a](http://b)",
    "|a|b|\n|-|-|\n",
    "# ",
    "x" * 90,
]
TEXTS = st.lists(st.sampled_from(BITS), max_size=150).map("".join)


def size(piece):
    return max(len(piece), len(markup.render(piece, HTML)))


@given(TEXTS.filter(lambda text: "```" not in text), st.integers(100, 400))
def test_pieces_fit_once_rendered_and_lose_nothing(text, limit):
    pieces = split(text, limit, size)
    assert all(size(piece) <= limit for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    for piece in pieces:
        assert lxml.etree.fromstring(f"<p>{markup.render(piece, HTML)}</p>").tag == "p"


@given(st.integers(0, 200), st.integers(1, 60), st.sampled_from(["```", "~~~~", "  ```"]))
def test_h1_each_piece_of_a_block_of_code_is_a_block_of_code(before, count, fence):
    lines = [f"{fence[:-3].strip('~')}if a < {n}: *b*" for n in range(count)]
    text = "\n".join(["x" * before, f"{fence}py", *lines, fence, "after"])
    blocks = [
        t
        for piece in split(text, 200, size)
        for t in markup.parser().parse(piece)
        if t.type == "fence"
    ]
    assert {block.info for block in blocks} == {"py"}
    assert "".join(block.content for block in blocks).splitlines() == [
        line.strip() for line in lines
    ]
