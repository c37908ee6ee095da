"""Tells one turn as frames. The same records always give the same frames, live or replayed."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from actors import Feed
from paw.context.outline import FULL
from paw.journal.records import (
    Answered,
    Asked,
    Call,
    Chat,
    Closed,
    Decided,
    Piece,
    Record,
    Replied,
    Returned,
    Said,
    Started,
    Told,
    outer_call,
)
from paw.sessions.frames import (
    Approval,
    Content,
    Failure,
    Frame,
    Framed,
    Joined,
    Kind,
    Message,
    Position,
    Response,
    Status,
    Tokens,
    TurnUsage,
)

F = TypeVar("F", Content, Message, Response)

FRAMES_KEPT = 100_000  # over half an hour of text


class Narrator:
    def __init__(self, chat: Chat, opening: Record) -> None:
        self.feed = Feed[Framed](FRAMES_KEPT)
        self.output: list[Message] = []
        self.approvals: dict[str, Approval] = {}  # those that are pending
        self._chat = chat
        self._outputs: dict[int, Message] = {}
        self._turn, self._session = opening.turn, chat.session_id
        self._stem = f"{chat.id.replace('-', '')[:16]}{opening.turn:08x}"
        self._response = Response(
            id=f"response_{self._stem}00000000",
            status="created",
            created_at=timestamp(opening.at),
            session_id=chat.session_id,
        )
        self._attempt, self._number, self._sequence, self._step = 1, 0, 0, 0
        self._steps: list[Replied] = []
        self._calls: dict[str, tuple[int, Call]] = {}
        self._streamed = 0  # pieces of this step
        self._texts: dict[Kind, list[str]] = {}  # by message, in the order of their opening
        assert isinstance(opening.event, Said)
        if not opening.event.command:
            self._emit(self._response)
            self._emit(replace(self._response, status="in_progress"))

    @classmethod
    def replaying(
        cls, chat: Chat, records: list[Record], draft: Iterable[Piece] = ()
    ) -> "Narrator":
        narrator = cls(chat, records[0])
        for record in records[1:]:
            narrator.apply(record)
        for piece in draft:
            narrator.stream(piece)
        return narrator

    def apply(self, record: Record) -> None:
        match event := record.event:
            case Said():
                self._publish(Joined(event.id))
            case Replied():
                self._replied(event)
            case Started(call):
                self._output_message(outer_call(call))
            case Asked():
                self.approvals[event.id] = _approval(self._chat, event, record.at)
                self._publish(self.approvals[event.id])
            case Decided():
                self._publish(replace(self.approvals.pop(event.id), status=event.answer))
            case Returned():
                self._returned(event)
            case Answered(text):
                self._step += 1
                self._whole(self._id(2), Content(type="text", text=text, msg_id=self._id(2)))
            case Told(text):
                message_id = f"notice_{self._stem}{record.seq:08x}"
                self._whole(message_id, Content(type="text", text=text), kind="notice")
            case Closed():
                self._closed(event, record.at)

    def stream(self, piece: Piece) -> None:
        self._streamed += 1
        kind: Kind = "reasoning" if piece.reasoning else "message"
        if piece.reasoning and "message" in self._texts:
            return  # its message is closed; the journal has it all the same
        if kind not in self._texts:
            if "reasoning" in self._texts:
                self._finish_text("reasoning")
            self._texts[kind] = []
            self._emit(Message(id=self._text_id(kind), type=kind, status="in_progress"))
        self._texts[kind].append(piece.text)
        self._emit(Content(type="text", delta=True, msg_id=self._text_id(kind), text=piece.text))

    def show(self, call: str, text: str) -> None:
        """Output of a call that has started. It is not kept, so it has no place in the turn."""
        slot, outer = self._calls[outer_call(call)]
        data = {"call_id": outer.id, "name": outer.name, "output": text}
        self.feed.publish(Framed(replace(_data(data, self._outputs[slot].id), delta=True)))

    def _replied(self, replied: Replied) -> None:
        replied = replace(replied, text="") if replied.quiet else replied
        for piece in list(_pieces(replied))[self._streamed :]:
            self.stream(piece)
        if replied.status == "whole":
            self._steps.append(replied)
            self._finish_step(replied)
        elif replied.status == "cut":
            for kind in list(self._texts)[-1:]:
                self.output.append(self._emit(self._text_message(kind, "cancelled")))
        else:
            self._supersede(replied)
        self._step, self._streamed, self._texts = self._step + 1, 0, {}

    def _finish_step(self, replied: Replied) -> None:
        if "message" in self._texts:
            self._publish(self._usage())
            self._finish_text("message", Tokens(replied.usage.input, replied.usage.output))
        elif "reasoning" in self._texts:
            self._finish_text("reasoning")
        self._calls = {
            call.id: (4 + 3 * i, call.unwrapped()) for i, call in enumerate(replied.calls)
        }
        self._outputs = {}
        for slot, call in self._calls.values():
            named = {"call_id": call.id, "name": call.name}
            message = self._emit(
                Message(id=self._id(slot), type="plugin_call", status="in_progress")
            )
            for data in ({**named, "arguments": ""}, {"arguments": call.arguments}):
                self._emit(replace(_data(data, message.id), delta=True))
            if call is replied.calls[-1] and "message" not in self._texts:
                self._publish(self._usage())
            self._finish_data(message, {**named, "arguments": call.arguments})

    def _supersede(self, replied: Replied) -> None:
        self._attempt += 1
        ids = {message.id for message in self.output}
        # After a crash there is no knowing which messages a reader saw opened.
        kinds: Iterable[Kind] = (
            ("reasoning", "message") if replied.status == "lost" else self._texts
        )
        for kind in kinds:
            message = self._emit(replace(self._text_message(kind, "cancelled"), superseded=True))
            if message.id in ids:
                self.output.pop()

    def _output_message(self, call_id: str) -> Message:
        """Opened when the call starts, or else when it returns."""
        slot, call = self._calls[call_id]
        if slot not in self._outputs:
            opened = Message(
                id=self._id(slot + 1, self._step - 1), type="plugin_call_output", role="tool"
            )
            self._outputs[slot] = self._emit(replace(opened, status="in_progress"))
            self._emit(_data({"call_id": call.id, "name": call.name, "output": ""}, opened.id))
        return self._outputs[slot]

    def _returned(self, returned: Returned) -> None:
        slot, call = self._calls[returned.call]
        named, step = {"call_id": call.id, "name": call.name}, self._step - 1
        message = self._output_message(call.id)
        self._emit(_data({**named, "output": returned.output}, message.id))
        result = {**named, "output": returned.output, "state": returned.state}
        self._finish_data(message, result | ({"diff": returned.diff} if returned.diff else {}))
        if returned.files:
            files = (Content(type="file", file_url=f.path, filename=f.name) for f in returned.files)
            self._whole(self._id(slot + 2, step), *files)

    def _closed(self, closed: Closed, at: float) -> None:
        failed = closed.status == "failed"
        response = replace(
            self._response,
            output=tuple(self.output),
            status=closed.status,
            completed_at=timestamp(at),
            metadata={"code": closed.code, "note": closed.message} if closed.code else None,
            usage=self._total() if self._steps else UNSET,
            error=Failure(closed.code, closed.message) if failed else UNSET,
        )
        with_usage = bool(self._steps) and closed.status == "completed"
        self._emit(replace(response, metadata=None) if failed else response, last=not with_usage)
        if with_usage:
            self._publish(self._usage(), last=True)
        self.feed.close()

    def _whole(self, message_id: str, *content: Content, kind: Kind = "message") -> None:
        message = Message(
            id=message_id, type=kind, role="system" if kind == "notice" else "assistant"
        )
        self._emit(replace(message, status="in_progress"))
        parts = [replace(part, index=i, msg_id=message_id) for i, part in enumerate(content)]
        numbered = tuple(self._emit(part) for part in parts)
        self.output.append(self._emit(replace(message, content=numbered)))

    def _finish_text(self, kind: Kind, usage: Tokens | UnsetType = UNSET) -> None:
        message = replace(self._text_message(kind, "completed"), usage=usage)
        self._emit(replace(message.content[0], msg_id=message.id))
        self.output.append(self._emit(message))

    def _finish_data(self, message: Message, data: Mapping[str, str]) -> None:
        content = self._emit(
            Content(
                type="data",
                index=0 if message.role == "tool" else None,
                status="completed",
                data=data,
            )
        )
        self.output.append(self._emit(replace(message, content=(content,), status="completed")))

    def _text_message(self, kind: Kind, status: Status) -> Message:
        content = Content(type="text", text="".join(self._texts.get(kind, ())))
        return Message(id=self._text_id(kind), type=kind, content=(content,), status=status)

    def _text_id(self, kind: Kind) -> str:
        return self._id(kind == "message")

    def _id(self, slot: int, step: int | None = None) -> str:
        return f"msg_{self._stem}{self._step if step is None else step:05x}{slot:03x}"

    def _total(self) -> Tokens:
        usages = [step.usage for step in self._steps]
        return Tokens(sum(u.input for u in usages), sum(u.output for u in usages))

    def _usage(self) -> TurnUsage:
        last, total = self._steps[-1], self._total()
        cached = sum(step.usage.cached for step in self._steps)
        costs = [step.usage.cost for step in self._steps if step.usage.cost is not None]
        provider, _, model = last.model.partition(":")
        usage: dict[str, Any] = {
            "provider_id": provider,
            "model_name": model,
            "prompt_tokens": total.input_tokens,
            "last_prompt_tokens": last.usage.input,
            "completion_tokens": total.output_tokens,
            "total_tokens": total.input_tokens + total.output_tokens,
            "cache_read_tokens": cached,
            "cache_write_tokens": sum(step.usage.written for step in self._steps),
            "cache_eligible_input_tokens": total.input_tokens if cached else 0,
            "cache_observed": bool(cached),
            "cache_hit_rate": 100 * cached / total.input_tokens
            if cached and total.input_tokens
            else None,
            "context_size": last.window,
            "compact_threshold": FULL,
        } | ({"cost_usd": sum(costs)} if costs else {})
        context = {
            "estimated_tokens": last.usage.input,
            "max_input_length": last.window,
            "context_usage_ratio": 100 * last.usage.input / (last.window or 1),
        }
        return TurnUsage(self._session, usage, context)

    def _emit(self, frame: F, *, last: bool = False) -> F:
        self._sequence += 1
        frame = replace(frame, sequence_number=self._sequence)
        self._publish(frame, last=last)
        return frame

    def _publish(self, frame: Frame, *, last: bool = False) -> None:
        self._number += 1
        self.feed.publish(Framed(frame, Position(self._turn, self._attempt, self._number), last))


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def _approval(chat: Chat, asked: Asked, at: float) -> Approval:
    return Approval(
        request_id=asked.id,
        status="pending",
        session_id=chat.session_id,
        root_session_id=chat.session_id,
        chat_id=chat.id,
        call_id=outer_call(asked.call),
        tool_name=asked.tool,
        tool_display_name=asked.tool,
        tool_source=asked.rule,
        exact_target=asked.target,
        similar_target=", ".join(lesson.pattern for lesson in asked.lessons) or asked.target,
        is_generalized=asked.lessons != asked.exact,
        rules=tuple(map(str, asked.lessons)),
        detail=asked.detail,
        form=msgspec.json.decode(asked.form) if asked.form else msgspec.UNSET,
        severity=asked.severity.upper(),
        result_summary=asked.reason,
        created_at=at,
        timeout_seconds=round(asked.expires_at - at),
    )


def _data(data: Mapping[str, str], message_id: str) -> Content:
    return Content(type="data", status="in_progress", msg_id=message_id, data=data)


def _pieces(replied: Replied) -> Iterator[Piece]:
    """The text as it was streamed, and then whatever had not been streamed yet."""
    texts, at = {True: replied.reasoning or "", False: replied.text}, {True: 0, False: 0}
    for length in replied.pieces:
        reasoning = length < 0
        start, at[reasoning] = at[reasoning], at[reasoning] + abs(length)
        yield Piece(texts[reasoning][start : at[reasoning]], reasoning)
    for reasoning in (True, False):
        if rest := texts[reasoning][at[reasoning] :]:
            yield Piece(rest, reasoning)
