"""Rewriting a server's JSON schema into the part of the language that every provider takes."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

NODES_MAX = 5000
DEPTH_MAX = 40
COMBINERS = ("allOf", "anyOf", "oneOf")
NOTES = ("title", "description", "default", "enum", "type", "required", "format", "pattern")
LIMITS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def portable(schema: Mapping[str, Any]) -> dict[str, Any]:
    """It takes all that `schema` does, and the server checks the rest. Raises `ValueError`."""
    top = _merged(_Rewriter(schema).rewritten(schema, (), 0))
    if odd := [name for name in top["properties"] if not PROPERTY.fullmatch(name)]:
        raise ValueError(f"providers refuse the parameter name {odd[0][:80]!r}")
    return top


class _Rewriter:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root, self._nodes = root, 0

    def rewritten(self, node: object, within: tuple[str, ...], depth: int) -> dict[str, Any]:
        self._nodes += 1
        if self._nodes > NODES_MAX or depth > DEPTH_MAX:
            raise ValueError("its schema is too large")
        if not isinstance(node, Mapping):
            return {}

        def inner(each: object) -> dict[str, Any]:
            return self.rewritten(each, within, depth + 1)

        new = {key: node[key] for key in (*NOTES, *LIMITS) if node.get(key) is not None}
        if not isinstance(new.get("required", []), list):
            del new["required"]
        if "const" in node:
            new["enum"] = [node["const"]]
        if isinstance(node.get("properties"), Mapping):
            new["properties"] = {name: inner(each) for name, each in node["properties"].items()}
        if isinstance(node.get("additionalProperties"), Mapping):
            new["additionalProperties"] = inner(node["additionalProperties"])
        kinds = new.get("type")
        if "items" in node or "array" in (kinds if isinstance(kinds, list) else [kinds]):
            new["items"] = {} if "prefixItems" in node else inner(node.get("items"))
        for key in COMBINERS:
            if isinstance(node.get(key), list) and node[key]:
                new["anyOf" if key == "oneOf" else key] = [inner(each) for each in node[key]]
        if isinstance(pointer := node.get("$ref"), str) and pointer not in within:
            return self.rewritten(self._target(pointer), (*within, pointer), depth + 1) | new
        return new

    def _target(self, pointer: str) -> object:
        node: Any = self._root
        try:
            if pointer != "#" and not pointer.startswith("#/"):
                raise LookupError
            for part in unquote(pointer).split("/")[1:]:
                key = part.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"its schema refers to {pointer[:80]}, which is not in it") from None
        return node


def _merged(node: Mapping[str, Any]) -> dict[str, Any]:
    """One object with the properties of all its alternatives, which requires what all do."""
    every, some = ([_merged(each) for each in node.get(key, ())] for key in ("allOf", "anyOf"))
    forms: dict[str, list[object]] = {}
    for each in (node, *every, *some):
        for name, form in each.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    required = [
        name
        for name in forms
        if any(name in each.get("required", ()) for each in (node, *every))
        or (some and all(name in each["required"] for each in some))
    ]
    properties = {
        name: all_[0] if len(all_) == 1 else {"anyOf": all_} for name, all_ in forms.items()
    }
    return {"type": "object", "properties": properties, "required": required}
