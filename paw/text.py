"""Cutting text, and judging its size for a model."""

TRUNCATED = "<<<TRUNCATED>>>"  # where some text has been left out
BYTES_PER_TOKEN = 3  # on the safe side for prose, and about right for code and CJK text


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_PER_TOKEN


def head(text: str, tokens: int) -> str:
    """As much of its start as fits."""
    size = max(0, tokens) * BYTES_PER_TOKEN
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def tail(text: str, tokens: int) -> str:
    size = tokens * BYTES_PER_TOKEN
    return text[-size:].encode(errors="replace")[-size:].decode(errors="ignore") if size > 0 else ""


def brief(text: str, chars: int) -> str:
    """Its start, on one line."""
    line = " ".join(text[: 4 * chars].split())
    return line if len(line) <= chars and len(text) <= 4 * chars else f"{line[:chars]}…"


def spelled_out(text: str) -> str:
    """For what is to be approved: a character that would not show is written as its escape."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
