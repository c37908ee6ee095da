"""What the protocols' request builders have in common."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from paw.journal.records import Call, Clip, File, Image, Part, Returned, Text, kind_of
from paw.models.assembly import is_object
from paw.models.choice import Model
from paw.models.exchange import Step, Wire

CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
THINKING_TOKENS = {"off": 0, "low": 1024, "medium": 8192, "high": 24_576}

encode = msgspec.json.encode
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{20,40}")  # a short one, such as call_0, may come again


def text_in(parts: Iterable[Part], takes: tuple[type, ...]) -> str:
    """All but the kinds of media that the protocol `takes`."""
    return "\n".join(_as_text(part) for part in parts if not isinstance(part, takes))


def data_of(url: str) -> tuple[str, str] | None:
    """The media type and the base64 of a data URL."""
    head, _, data = url.partition(",")
    return (head[5:].partition(";")[0], data) if head.startswith("data:") else None


def arguments_of(call: Call) -> str:
    """Servers parse these again, and would refuse the whole chat for one that is broken."""
    return call.arguments if is_object(call.arguments) else "{}"


def paired(step: Step, *, keep_ids: bool) -> list[tuple[Call, Returned]]:
    """Each call with its result, under an id and a name that every provider takes."""
    pairs = []
    for index, (call, result) in enumerate(zip(step.replied.calls, step.results, strict=True)):
        fits = keep_ids or _PORTABLE_ID.fullmatch(call.id)
        own = call.id if fits else f"c{step.seq:06x}{index:02x}"
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64])
        pairs.append((Call(own, name, arguments_of(call), call.opaque), result))
    return pairs


def is_own(step: Step, model: Model) -> bool:
    """Reasoning and opaque fields go back only to the model that issued them."""
    replied = step.replied
    return replied.model == model.name and replied.protocol in ("", model.provider.protocol)


def laid_out(
    step: Step, model: Model, *, keep_ids: bool
) -> Iterator[tuple[dict[str, Any], str | Call | None]]:
    """An answer's items in order: the provider's fields, and the text or call in each."""
    replied, calls = step.replied, [call for call, _ in paired(step, keep_ids=keep_ids)]
    left: dict[object, str | Call] = {"text": replied.text} if replied.text.strip() else {}
    left |= dict(enumerate(calls))
    for slot in replied.slots if is_own(step, model) else ():
        if slot.holds is None or slot.holds in left:
            yield msgspec.json.decode(slot.fields), left.pop(slot.holds, None)
    for held in left.values():
        yield {}, held


def listed(messages: Iterable[Wire]) -> Raw:
    return Raw(b"[%b]" % b",".join([data for _, data in messages]))


def by_role(messages: Iterable[Wire], key: bytes, sent_as: Mapping[str, str] = {}) -> Raw:
    """Neighbours of one role as one message, whose items are under `key`."""
    groups = itertools.groupby(messages, lambda wire: wire[0])
    each = (
        b'{"role":"%b","%b":%b}' % (sent_as.get(role, role).encode(), key, bytes(listed(items)))
        for role, items in groups
    )
    return Raw(b"[%b]" % b",".join(each))


def _as_text(part: Part) -> str:
    match part:
        case Text(text):
            return text
        case File(path):
            return f"[Attached file: {path}]"
        case Image() | Clip():
            return f"[{kind_of(part)} that this model cannot take]"
