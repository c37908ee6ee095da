"""Recognising a call that a model has written as its whole answer, in place of making it."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

START_CHARS_MAX = 400
_WRAPPERS = ("", "```json", "```", "<tool_call>", "[TOOL_CALLS]")
_WRAPPED = re.compile(r"(?s)(?:```(?:json)?|<tool_call>|\[TOOL_CALLS\])?(.*?)(?:```|</tool_call>)?")
_BETWEEN = re.compile(r"</tool_call>\s*<tool_call>")


class _Written(msgspec.Struct):
    name: str
    arguments: dict[str, Any] | str | None = None
    parameters: dict[str, Any] | None = None  # Llama's word for them


def begins_call(start: str, tools: Collection[str]) -> bool | None:
    """Whether an answer that starts so is to be held back. None while that is open."""
    if not (text := "".join(start.split())):
        return None if len(start) < START_CHARS_MAX else False
    if text[0] not in "{[`<":
        return False
    forms = [f'{w}{b}{{"name":"{name}"' for w in _WRAPPERS for b in ("", "[") for name in tools]
    if text.startswith(tuple(forms)):
        return True
    return (
        None if len(start) < START_CHARS_MAX and any(f.startswith(text) for f in forms) else False
    )


def calls_in(text: str, tools: Collection[str]) -> list[tuple[str, str]]:
    """Each name with its arguments. Empty unless all of the text is calls to these tools."""
    if not (text := text.strip()).startswith(("{", "[", "```", "<tool_call>")):
        return []
    inner = _WRAPPED.fullmatch(text)
    assert inner is not None
    items = _BETWEEN.sub(",", inner[1]).strip()
    try:
        calls = msgspec.json.decode(
            items if items[:1] == "[" else f"[{items}]", type=list[_Written]
        )
    except (msgspec.DecodeError, RecursionError):
        return []
    given = [(c.name, c.parameters if c.arguments is None else c.arguments) for c in calls]
    if any(name not in tools or arguments is None for name, arguments in given):
        return []
    return [(n, a if isinstance(a, str) else msgspec.json.encode(a).decode()) for n, a in given]
