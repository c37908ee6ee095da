"""Reading and editing the YAML files that people also edit by hand."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from paw.disk import exclusive, write_private
from paw.errors import Invalid
from paw.home.config import spelling

Schema = TypeVar("Schema", bound=BaseModel)

BYTES_MAX = 256_000


def read(path: Path | str) -> bytes:
    """The file's bytes. A file that is missing says nothing, as an empty one does."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(BYTES_MAX + 1)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def parse(path: Path, data: bytes, schema: type[Schema]) -> Schema:
    """Raises `Invalid`, naming file, line and cause."""
    return _validate(path, _load(path, _decode(path, data)) or {}, schema)


def load(path: Path, schema: type[Schema]) -> Schema:
    return parse(path, read(path), schema)


def edit(path: Path, schema: type[Schema], changes: Mapping[str, object]) -> Schema:
    """Set dotted keys, or remove those given as None. Comments and references stay as written.

    A file that does not parse, or a change that leaves it invalid, is never written.
    """
    with exclusive(path.parent):
        text = _decode(path, read(path))
        document = _load(path, text)
        out = io.StringIO()
        if document is None:  # only comments, which the parser does not keep by themselves
            document = CommentedMap()
            out.write("".join(f"{line}\n" for line in text.splitlines() if "#" in line))
        for key, value in changes.items():
            _set(path, document, key.split("."), value)
        _validate(path, document, schema)
        _yaml().dump(document, out)
        written = out.getvalue().replace("\r\n", "\n")
        if not document:
            written = written.replace("{}\n", "\n")
        data = written.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
        result = parse(path, data, schema)
        write_private(path, data)
        return result


def value_of(text: str) -> object:
    """What a value typed on the command line means: a list in brackets, or else text."""
    if not text.lstrip().startswith(("[", "{")):
        return {"true": True, "false": False}.get(text, int(text) if _is_number(text) else text)
    try:
        return _yaml().load(text)
    except (YAMLError, RecursionError):
        raise Invalid("That value has brackets that do not match.") from None


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and not text.startswith("0") and len(text) < 16


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _decode(path: Path, data: bytes) -> str:
    if len(data) > BYTES_MAX:
        raise Invalid(f"{path}: larger than {BYTES_MAX:,} bytes")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None


def _load(path: Path, text: str) -> CommentedMap | None:
    try:
        document = _yaml().load(text.replace("\r\n", "\n"))
    except RecursionError:
        raise Invalid(f"{path}: nested too deeply") from None
    except (YAMLError, ValueError) as error:
        # An unclosed bracket or quote is noticed later than where it opens.
        context, problem = getattr(error, "context", None), getattr(error, "problem", None)
        unclosed = context and ("flow" in context or "quoted" in context or "simple key" in context)
        mark = getattr(error, "context_mark" if unclosed else "problem_mark", None)
        cause = ", ".join(filter(None, [context, problem])) or str(error).splitlines()[0]
        cause = cause.partition(" with value")[0]  # values may be secret
        raise Invalid(f"{path}{f', line {mark.line + 1}' if mark else ''}: {cause}") from None
    if not isinstance(document, CommentedMap | None):
        raise Invalid(f"{path}, line 1: expected lines of the form `key: value`")
    return document


def _validate(path: Path, document: Mapping[Any, Any], schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        keys = [*first["loc"], *([first["ctx"]["key"]] if first["type"] == "key" else [])]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "model_type":
            cause = "expected indented lines of the form `key: value`"
        where = f", line {line}" if (line := _line(document, keys)) else ""
        raise Invalid(f"{path}{where}: {'.'.join(map(str, keys))}: {cause}") from None


def _find(node: Mapping[Any, Any], key: object) -> Any:
    """The key as the file spells it."""
    return key if key in node else next((k for k in node if spelling(k) == spelling(key)), key)


def _line(node: Any, keys: Sequence[object]) -> int | None:
    line = None
    for key in keys:
        if not isinstance(node, CommentedMap) or (found := _find(node, key)) not in node:
            break
        if position := (node.lc.data or {}).get(found):
            line = position[0] + 1
        node = node[found]
    return line


def _set(path: Path, node: Any, keys: list[str], value: object) -> None:
    if len(keys) > 8:
        raise Invalid(f"{path}: there is no such key")
    key = _find(node, keys[0])
    if keys[1:]:
        if node.get(key) is None:
            if value is None:
                return
            node[key] = CommentedMap()
        if not isinstance(node[key], dict):
            raise Invalid(f"{path}: {key} has no keys of its own")
        _set(path, node[key], keys[1:], value)
    elif value is not None:
        node[key] = value
    elif isinstance(node, CommentedMap) and key in node.ca.items:
        node[key] = None  # comments hang on the key, and an empty value means the default
    else:
        node.pop(key, None)
