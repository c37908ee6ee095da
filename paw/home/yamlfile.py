"""Reading and editing the YAML files that people also edit by hand.

Every value is read as text, and the schema says what it means: `007` stays a name, and `no` can
be a switch. An edit replaces only the characters of the key that it changes.
"""

import codecs
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from paw.disk import exclusive, write_private
from paw.errors import Invalid
from paw.home.fields import NOT_TEXT, Plain, first_fault, spelling

Schema = TypeVar("Schema", bound=BaseModel)

BYTES_MAX = 256_000
VALUES_MAX = 30_000  # an alias counts as all that it stands for
DEPTH_MAX = 16

_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN = re.compile(r"[\w$/][\w$/{}.,@+-]*([: ][\w$/{}.,@+-]+)*")
_LINES = "expected lines of the form `key: value`"


class _Node(NamedTuple):
    """A value, and where the text has it."""

    data: Any
    start: int
    end: int
    style: str = ""  # its first character if that is a quote, a bracket or an alias's *
    anchor: str | None = None
    inner: Sequence["_Node"] = ()  # a list's items, or a mapping's keys and values in turn
    size: int = 1

    def pairs(self) -> list[tuple["_Node", "_Node"]]:
        inner = self.inner if isinstance(self.data, dict) else ()
        return list(zip(inner[::2], inner[1::2], strict=True))

    def find(self, key: object) -> tuple["_Node", "_Node"] | None:
        alike = (pair for pair in self.pairs() if spelling(pair[0].data) == spelling(key))
        return max(alike, key=lambda pair: pair[0].data == key, default=None)

    def scalars(self) -> Iterator["_Node"]:
        if not self.inner and self.style not in ("[", "{"):  # even empty, these can hold comments
            yield self
        for node in self.inner:
            yield from node.scalars()


def read(path: Path | str) -> bytes:
    """The file's bytes. A file that is missing says nothing, as an empty one does."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(min(BYTES_MAX, os.fstat(file.fileno()).st_size) + 1)
    except FileNotFoundError:
        if os.path.islink(path):
            raise Invalid(f"{path}: a link to a file that is missing") from None
        return b""
    except OSError as error:
        raise Invalid(f"{path}: {error.strerror}") from None


def parse(path: Path, data: bytes, schema: type[Schema]) -> Schema:
    """Raises `Invalid`, naming file, line and cause, but no value: that could be a secret."""
    return _Document(path, _decode(path, data)).validate(schema)


def load(path: Path, schema: type[Schema]) -> Schema:
    return parse(path, read(path), schema)


def edit(path: Path, schema: type[Schema], changes: Mapping[str, object]) -> Schema:
    """Set dotted keys, or remove those given as None. All else stays as it was written.

    A dot that is part of a name follows a backslash. A file that does not parse, or a change that
    leaves it invalid, is never written.
    """
    with exclusive(path.parent):
        old = read(path)
        document, absent = _Document(path, _decode(path, old)), []
        for key, value in changes.items():
            before, document = document, document.changed(key, value)
            if value is None and document is before:
                absent.append(key)
        result = document.validate(schema, changes)
        for key in absent:  # so that a misspelt key is not reported as removed
            document.changed(key, "").validate(schema, changes)
        text = document.text or "\n"  # an empty file looks like one that is being saved
        text = text.replace("\n", "\r\n" if b"\r\n" in old else "\n")
        data = text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")
        _check_size(path, len(data))
        write_private(path, data)
        return result


def value_of(text: str) -> object:
    """What a value typed on the command line means: a list in brackets, or else text."""
    if text.lstrip().startswith(("[", "{")):
        return _Document("The value", text).root.data
    if re.fullmatch("[1-9][0-9]{0,14}", text):
        return int(text)
    return {"true": True, "false": False}.get(text, Plain(text))


def _check_size(path: Path | str, size: int) -> None:
    if size > BYTES_MAX:
        raise Invalid(f"{path}: larger than {BYTES_MAX:,} bytes")


def _decode(path: Path, data: bytes) -> str:
    _check_size(path, len(data))
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}, line {line}: not UTF-8; save the file as UTF-8") from None


class _Document:
    def __init__(self, path: Path | str, text: str) -> None:
        self.path, self.text = path, text
        self.root = _Node(None, 0, 0)
        self._anchors: dict[str, _Node] = {}
        self._size = 0
        self._events = YAML(typ="base", pure=True).parse(text)
        try:
            for event in self._events:
                if not isinstance(event, events.NodeEvent):
                    continue
                if (node := self._node(event, 0)).data is not None:
                    if self.root.data is not None:
                        raise self._refusal(node.start, "a second document; remove the --- above")
                    self.root = node
        except MarkedYAMLError as error:
            raise self._refusal(*_explained(error, text)) from None
        except ReaderError as error:
            cause = "a control character; save the file as plain UTF-8 text"
            raise self._refusal(error.position, cause) from None
        except (AssertionError, OverflowError, ValueError):  # a %YAML version, or a \U escape
            raise Invalid(f"{path}: not YAML 1.2") from None

    def validate(self, schema: type[Schema], changed: Collection[str] = ()) -> Schema:
        try:
            return schema.model_validate(self._mapping().data or {})
        except ValidationError as error:
            (keys, cause), kind = first_fault(error), error.errors()[0]["type"]
        if kind in ("model_type", "dict_type"):
            cause = "expected indented lines of the form `key: value`"
        # Where the space after a colon is missing, the value has become part of the key.
        name = ".".join(re.sub(r"(?s)[:= ].*|(?<=.{40}).+", "…", str(key)) for key in keys)
        if any(spelling(f"{name}.").startswith(spelling(f"{key}.")) for key in changed):
            raise Invalid(f"{self.path}: {name}: {cause}")  # it is on no line yet
        node, at = self.root, self.root.start
        for key in keys:
            if found := node.find(key):
                at, node = found[0].start, found[1]
            elif isinstance(key, int) and key < len(node.inner):
                at, node = node.inner[key].start, node.inner[key]
        raise self._refusal(at, f"{name}: {cause}")

    def changed(self, key: str, value: object) -> "_Document":
        keys = [part.replace(r"\.", ".") for part in re.split(r"(?<!\\)\.", key)]
        try:
            text = self._spliced(self._mapping(), keys, value)
        except RecursionError:
            raise Invalid(f"{self.path}: nested too deeply") from None
        _check_size(self.path, len(text))
        try:
            return self if text == self.text else _Document(self.path, text)
        except Invalid as error:
            raise Invalid(f"Nothing was changed, since that would leave {error}") from None

    def _mapping(self) -> _Node:
        if not isinstance(self.root.data, dict | None):
            raise self._refusal(self.root.start, _LINES)
        return self.root

    def _refusal(self, at: int, cause: str) -> Invalid:
        line = self.text.count("\n", 0, at) + 1
        return Invalid(f"{self.path}, line {line}: {cause}")

    def _node(self, event: Any, depth: int) -> _Node:
        start, end, before = event.start_mark.index, event.end_mark.index, self._size
        self._size += 1
        if depth > DEPTH_MAX:
            raise self._refusal(start, "nested too deeply")
        if isinstance(event, events.AliasEvent):
            if (named := self._anchors.get(event.anchor)) is None:
                raise self._refusal(start, "this * names no anchor above it")
            node = _Node(named.data, start, end, "*")
            self._size += named.size
        elif event.ctag is not None:
            raise self._refusal(start, "text that starts with ! needs quotes")
        elif isinstance(event, events.ScalarEvent):
            # JSON writes an emoji as two escapes, which YAML does not join.
            value = event.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            data = value if event.style else None if value in _NULLS else Plain(value)
            end = start + len(self.text[start:end].rstrip(" \n"))
            node = _Node(data, start, end, event.style or "", event.anchor)
        else:
            node = self._collection(event, depth)
        if self._size > VALUES_MAX:
            raise self._refusal(start, f"more than {VALUES_MAX:,} values")
        if node.anchor:
            self._anchors[node.anchor] = node._replace(size=self._size - before)
        return node

    def _collection(self, opening: Any, depth: int) -> _Node:
        is_mapping, inner = isinstance(opening, events.MappingStartEvent), list[_Node]()
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            node = self._node(event, depth + 1)
            if is_mapping and len(inner) % 2 and node.start == node.end:  # it ends at its colon
                colon = re.compile(" *: ?|" if opening.flow_style else " *:|")
                at = next(colon.finditer(self.text, inner[-1].end)).end()
                node = node._replace(start=at, end=at)
            inner.append(node)
        data = self._keyed(inner) if is_mapping else [node.data for node in inner]
        style = "[{"[is_mapping] if opening.flow_style else ""
        end = event.end_mark.index if style else inner[-1].end
        return _Node(data, opening.start_mark.index, end, style, opening.anchor, inner)

    def _keyed(self, inner: Sequence[_Node]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for key, value in zip(inner[::2], inner[1::2], strict=True):
            if not isinstance(key.data, str):
                raise self._refusal(key.start, _LINES)
            if key.data[:1].isspace():
                raise self._refusal(key.start, "indent with plain spaces, not no-break ones")
            if key.data in data:
                raise self._refusal(key.start, "this key is given twice")
            data[key.data] = value.data
        merged = data.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._refusal(inner[0].start, "<< takes the alias of a section")
            data = other | data
        return data

    def _spliced(self, parent: _Node, keys: list[str], value: object) -> str:
        """The text, with the value at `keys` below `parent` changed."""
        if (found := parent.find(keys[0])) is None:
            if value is not None:
                return self._added(parent, keys[0], _nested(keys[1:], value))
            if spelling(keys[0]) in map(spelling, parent.data or ()):
                return self._added(parent, keys[0], None)  # it came with <<, so override it
            return self.text
        key, old = found
        if not keys[1:]:
            return self._replaced(parent, key, old, value)
        if old.data is None:
            new = _nested(keys[1:], value)
            return self.text if value is None else self._replaced(parent, key, old, new)
        if not isinstance(old.data, dict):
            raise self._refusal(key.start, f"{keys[0]} has no keys of its own")
        if old.style != "*":
            return self._spliced(old, keys[1:], value)
        alias = self.text[old.start : old.end]  # extend it, and leave what it names as it is
        text = f"{self.text[: old.start]}{{<<: {alias}}}{self.text[old.end :]}"
        extended = _Document(self.path, text)
        node = extended.root
        while node.start != old.start:
            node = next(inner for inner in node.inner if inner.end > old.start)
        return extended._spliced(node, keys[1:], value)

    def _added(self, parent: _Node, key: str, value: object) -> str:
        text, pairs = self.text, parent.pairs()
        lead = self._lead(pairs[-1][0]) if pairs else ""
        if parent.style:
            at, entry = parent.end - 1, f"{_quoted(key)}: {_quoted(value)}"
            if pairs:
                at, entry = pairs[-1][1].end, (", " if lead.strip() else f",\n{lead}") + entry
            return text[:at] + entry + text[at:]
        at = (text.find("\n", parent.end) + 1 if pairs else 0) or len(text)
        head = text[:at].removesuffix("\n") + "\n" if text.strip() else ""
        return f"{head}{lead}{_scalar(key)}:{_block(value, lead)}\n{text[at:]}"

    def _replaced(self, parent: _Node, key: _Node, old: _Node, value: object) -> str:
        """Comments from inside the old value move above its key."""
        head, tail, lead = self.text[: key.start], self.text[old.end :], self._lead(key)
        indent, at = " " * len(lead), key.end
        for scalar in (*old.scalars(), _Node(None, old.end, old.end)):
            comments = re.findall("#.*", self.text[at : scalar.start])
            head, at = head + "".join(f"{c}\n{indent}" for c in comments), max(at, scalar.end)
        if value is not None:
            name, anchor = self.text[key.start : key.end], f" &{old.anchor}" if old.anchor else ""
            new = f" {_quoted(value)}" if parent.style else _block(value, indent, old.style)
            return f"{head}{name}:{anchor}{new}{tail}"
        if not parent.style:
            tail = tail.lstrip(" ")
            return head + tail if tail.startswith("#") else head.rstrip(" ") + tail[1:]
        if comma := re.match(r"((?:\s|#.*\n)*),\s*", tail):
            return head + comma[1] + tail[comma.end() :]
        earlier = max((v.end for _, v in parent.pairs() if v.end <= key.start), default=0)
        return (head[:earlier] if head[earlier:].strip() == "," else head) + tail

    def _lead(self, node: _Node) -> str:
        """What is before it on its line."""
        return self.text[self.text.rfind("\n", 0, node.start) + 1 : node.start]


def _explained(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    context, problem = error.context or "", error.problem or ""
    if "'\\t'" in problem:
        return error.problem_mark.index, "a tab; use spaces"
    if (at := text.find(":\xa0")) >= 0:
        return at, "a no-break space after the colon; use a plain one"
    if "mapping values" in problem:
        return error.problem_mark.index, "check the indentation, and quote text that holds `: `"
    # An unclosed bracket or quote is noticed later than where it opens.
    unclosed = re.search("flow [ms]|quoted|simple key", context)
    mark = error.context_mark if unclosed else error.problem_mark
    return mark.index, ", ".join(filter(None, [context, problem]))


def _nested(keys: Sequence[str], value: object) -> object:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _block(value: object, indent: str, style: str = "") -> str:
    """What follows a key's colon."""
    if isinstance(value, dict) and value:
        indent += "  "
        return "".join(f"\n{indent}{_scalar(k)}:{_block(v, indent)}" for k, v in value.items())
    return "" if value is None else f" {_scalar(value, style)}"


def _scalar(value: object, style: str = "") -> str:
    if isinstance(value, str) and value.isprintable():
        if style == "'":
            return "'" + value.replace("'", "''") + "'"
        stays_text = isinstance(value, Plain) or not NOT_TEXT.fullmatch(value)
        if style != '"' and stays_text and _PLAIN.fullmatch(value) and value not in _NULLS:
            return value
    return _quoted(value)


def _quoted(value: object) -> str:
    """JSON, which is YAML too once the characters that only YAML forbids are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
