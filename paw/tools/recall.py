"""Reading a chat's history again: by its numbers, by words or by a tool call."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from datetime import date, datetime
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from paw import words
from paw.context import history
from paw.context.history import RECALLED, Reach, Row
from paw.governance.effects import Recalls
from paw.home.masking import Mask
from paw.journal.usage import midnight
from paw.text import TRUNCATED, head, tokens_in
from paw.tools.tool import Arguments, Scope, ToolError, tool

EXCERPT_CHARS = 400
KEPT_PER_KIND = 50
STEP_CHARS = 50
Number = Annotated[int, Meta(ge=0, le=2**53)]


class Recall(Arguments, frozen=True):
    """Read what has left your window, or other chats. search takes a query and dates (YYYY-MM-DD),
    expand gives messages lo to hi word for word, and recall_tool a call's result.
    """

    op: Literal["search", "expand", "recall_tool"]
    query: str = ""
    lo: Number | None = None
    hi: Number | None = None
    tool_call_id: str = ""
    session_id: str | None = None
    created_from: date | None = None
    created_to: date | None = None
    k: Annotated[int, Meta(ge=1, le=KEPT_PER_KIND)] = 10
    cursor: str = ""


@tool(Recall, effects=lambda call: [Recalls(call.query)], rank="essential")
async def recall_history(call: Recall, scope: Scope) -> str:
    reach = visible(scope)
    if call.op == "search":
        return await _search(call, replace(reach, session_id=call.session_id or None), scope)
    if call.session_id in (None, "", scope.chat.session_id, scope.chat.id):
        reach = replace(reach, chat=scope.chat.id, not_turn=("", 0))
    else:
        reach = replace(reach, chat=await _chat_named(str(call.session_id), scope))
    if call.op == "recall_tool" and call.tool_call_id:
        reach = await _of_call(call, reach, scope)
    elif call.op == "expand" and call.lo is not None:
        reach = replace(reach, lo=call.lo, hi=call.hi or call.lo + 20)
    else:
        raise ToolError("expand needs lo, and recall_tool needs tool_call_id.")
    return await _page(call, reach, scope)


def visible(scope: Scope) -> Reach:
    return Reach(audience=scope.audience, not_turn=(scope.chat.id, scope.turn))


async def _chat_named(name: str, scope: Scope) -> str:
    """Each chat has its own numbers, and two channels may use one session id."""
    found = await scope.journal.run(history.named, name, scope.audience)
    if len(found) > 1:
        each = ", ".join(f"{chat.id} (on {chat.channel})" for chat in found[:20])
        raise ToolError(f"Several chats have that session_id. Give one of these for it: {each}")
    return found[0].id if found else ""


async def _of_call(call: Recall, reach: Reach, scope: Scope) -> Reach:
    """Ids can repeat: the first call from `lo` on, or else the newest."""
    found = list[Row]()
    async for rows in history.rows(
        scope.journal, replace(reach, lo=call.lo, any_of=(call.tool_call_id[:256],))
    ):
        found += [
            replace(r, content="")
            for r in rows
            if r.tool_call_id == call.tool_call_id and r.role == "result"
        ]
    if not found:
        raise ToolError("No result has that id. Try op search.")
    seq = found[0 if call.lo else -1].seq
    return replace(reach, lo=seq, hi=seq)


async def _page(call: Recall, reach: Reach, scope: Scope) -> str:
    if not (cursor := re.fullmatch(r"(?:(\d{1,15}):(\d{1,15}))?", call.cursor)):
        raise ToolError("Give the cursor as it was given to you.")
    first, skip = int(cursor[1] or reach.lo or 0), int(cursor[2] or 0)
    lines, room, seq, offset = list[str](), scope.room - 50, first, 0
    async with aclosing(history.rows(scope.journal, replace(reach, lo=first))) as slices:
        async for rows in slices:
            for row in rows:
                offset, seq = offset if row.seq == seq else 0, row.seq
                whole = f"{_label(row, scope)} {scope.settings.mask(row.content)}\n"
                start = max(0, skip - offset) if seq == first else 0
                lines.append(shown := head(whole[start:], room))
                room -= tokens_in(shown) + 1
                if start + len(shown) < len(whole):
                    more = f"{TRUNCATED} Go on with cursor {seq}:{offset + start + len(shown)}."
                    return f"{RECALLED}]\n{''.join(lines)}\n{more}"
                offset += len(whole)
    return (
        f"{RECALLED}]\n{''.join(lines)}" if lines else f"{RECALLED}] No message has those numbers."
    )


async def _search(call: Recall, reach: Reach, scope: Scope) -> str:
    """A message counts by the rarity of the words that it has, and then by being recent."""
    zone, given = scope.settings.zone, _needles(call.query)
    if not (given or call.created_from or call.created_to):
        raise ToolError("search needs a query or a date.")
    if any(day and not 1970 < day.year < 3000 for day in (call.created_from, call.created_to)):
        raise ToolError("That date is out of range.")
    reach = replace(
        reach,
        since=midnight(call.created_from, zone) if call.created_from else None,
        until=midnight(call.created_to, zone, 1) if call.created_to else None,
        any_of=tuple(form for forms in given for form in forms if form.isascii()),
        or_not_ascii=bool(given),
    )
    counts, kinds = Counter[str](), dict[tuple[frozenset[str], bool], list[Row]]()
    patterns = {forms[0]: re.compile("|".join(map(_pattern, forms))) for forms in given}
    async for rows in history.rows(scope.journal, reach):
        sift = partial(_matching, rows, patterns, counts, scope.settings.mask)
        for had, row in await scope.read(sift):
            alike = kinds.setdefault((had, row.role in ("user", "assistant")), [])
            alike[:] = [*alike[1 - call.k or len(alike) :], row]
    total = 2 * max(counts.values(), default=1)
    scored = [
        ((1 + spoken / 2) * (sum(math.log(total / counts[n]) for n in had) or 1), row.at, row)
        for (had, spoken), rows in kinds.items()
        for row in rows
    ]
    if not (best := heapq.nlargest(call.k, scored, key=lambda item: item[:2])):
        return f"{RECALLED}] No message matches. Try other words."
    found_lines = "\n".join(f"{_label(row, scope)} {row.content}" for *_, row in best)
    return head(f"{RECALLED}] Excerpts, the best first:\n{found_lines}", scope.room)


def _needles(query: str) -> list[tuple[str, ...]]:
    """For each word, folded, the ways in which it can start: less an English ending."""
    stem, found = words.stemmer().stemWord, list[tuple[str, ...]]()
    typed = words.keywords(query, 16)
    pairs = "".join(word for word in typed if len(word) > 1)
    for word in typed:
        if word.isascii() or len(word) > 1 or word not in pairs:
            root = stem(word)
            shared = next(root[:n] for n in range(len(root), -1, -1) if word.startswith(root[:n]))
            found.append((shared,) if shared == root or len(shared) > 2 else (word, root))
    return found


def _pattern(start: str) -> str:
    return r"(?<![a-z0-9])" * start.isascii() + re.escape(start) + r"(?!\d)" * start.isdigit()


def _matching(
    rows: Sequence[Row], patterns: Mapping[str, re.Pattern[str]], counts: Counter[str], mask: Mask
) -> list[tuple[frozenset[str], Row]]:
    """The words that each has, which it adds to `counts`, and an excerpt around the rarest."""
    matches = []
    for row in rows:
        folded = words.fold(text := mask(row.content))  # half a secret could not be masked
        places = {
            word: found.start()
            for word, pattern in patterns.items()
            if (found := pattern.search(folded))
        }
        if places or not patterns:
            counts.update(places.keys())
            at = places[min(places, key=counts.__getitem__)] if places else 0
            start = max(0, _unfolded(text, at) - EXCERPT_CHARS // 3)
            matches.append((frozenset(places), replace(row, content=_excerpt(text, start))))
    return matches


def _unfolded(text: str, at: int) -> int:
    """About where in a text a place of its folded form is."""
    if text.isascii():
        return at
    start = 0
    while start < len(text) and (at := at - len(words.fold(text[start : start + STEP_CHARS]))) >= 0:
        start += STEP_CHARS
    return start


def _excerpt(text: str, start: int) -> str:
    end = start + EXCERPT_CHARS
    return (
        text
        if len(text) <= EXCERPT_CHARS
        else f"{'…' * (start > 0)}{text[start:end]}{'…' * (end < len(text))}"
    )


def _label(row: Row, scope: Scope) -> str:
    chat = "" if row.chat == scope.chat.id else f" in session {row.session_id}"
    when = datetime.fromtimestamp(row.at, scope.settings.zone)
    return f"[{row.seq}{chat}, {when:%Y-%m-%d %H:%M}] {f'{row.role} {row.tool_call_id}'.strip()}:"
