"""The audit entries that follow from a turn's records, and are committed with them."""

import time
from collections.abc import Callable, Iterator, Sequence

from paw.journal.audit import Entry
from paw.journal.records import Asked, Chat, Decided, Record, Returned, Stepped, outer_call
from paw.sessions.open_turn import OpenTurn


def outcome(chat: Chat, sender: str, tool: str, call: str, decision: str) -> Entry:
    return Entry(
        at=time.time(),
        chat=chat.id,
        sender=sender,
        tool=tool,
        call=call,
        kind="outcome",
        decision=decision,
    )


def entries(
    chat: Chat, turn: OpenTurn | None, records: Sequence[Record], mask: Callable[[str], str]
) -> Iterator[Entry]:
    if turn is None:
        return
    new = {r.event.id: r.event for r in records if isinstance(r.event, Asked)}
    for record in records:
        match event := record.event.returned if isinstance(record.event, Stepped) else record.event:
            case Returned():
                for step in turn.running:  # of a batch that is being broken off
                    if step != event.call and outer_call(step) == event.call:
                        yield outcome(chat, record.sender, "", step, "interrupted")
                call = turn.unanswered.get(event.call)  # only its verdict names a step's tool
                tool = mask(call.name) if call else ""
                state = "failed" if event.failed else event.state
                yield outcome(chat, record.sender, tool, event.call, state)
            case Decided():
                asked = new.get(event.id) or turn.asked[event.id][0]
                yield Entry(
                    at=record.at,
                    chat=chat.id,
                    sender=event.by,
                    tool=asked.tool,
                    call=asked.call,
                    kind="approval",
                    decision=event.answer,
                    target=mask(asked.target),
                    rule=asked.id,
                    reason=mask(event.reason),
                )
