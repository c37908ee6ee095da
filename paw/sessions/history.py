"""A chat's records as the messages that a client shows."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from paw.journal.records import (
    Chat,
    Clip,
    Closed,
    File,
    Image,
    Part,
    Record,
    Replied,
    Said,
    Waiting,
)
from paw.sessions.frames import Content, Message
from paw.sessions.narrator import Narrator, timestamp


def messages(chat: Chat, records: Sequence[Record], waiting: Sequence[Waiting]) -> list[Message]:
    turns: dict[int, list[Record]] = {}
    for record in records:
        turns.setdefault(record.turn, []).append(record)
    shown = [message for turn in turns.values() for message in _turn(chat, turn)]
    for entry in (entry for entry in waiting if not entry.held):
        metadata = {"timestamp": timestamp(entry.at), "sender": entry.sender}
        shown.append(replace(_said(entry.said), status="created", metadata=metadata))
    return shown


def _turn(chat: Chat, records: list[Record]) -> Iterator[Message]:
    narrator = Narrator(chat, records[0])
    for record in records:
        event, told = record.event, len(narrator.output)
        if isinstance(event, Said):
            new = [_said(event)]
        else:
            whole = replace(event, pieces=()) if isinstance(event, Replied) else event
            narrator.apply(replace(record, event=whole))
            new = narrator.output[told:]
        metadata = {"timestamp": timestamp(record.at), "turn": record.turn, "sender": record.sender}
        if isinstance(event, Closed) and event.message:
            content = (Content(type="text", text=event.message),)
            new = [Message(id=f"outcome_{record.turn}", content=content, status=event.status)]
            metadata["code"] = event.code
        for message in new:
            yield replace(message, metadata=metadata)


def _said(said: Said) -> Message:
    content = tuple(replace(_content(part), index=i) for i, part in enumerate(said.parts))
    role: Literal["system", "user"] = "system" if said.notice else "user"
    return Message(id=said.id, role=role, name=role, content=content)


def _content(part: Part) -> Content:
    if isinstance(part, Image):
        return Content(type="image", image_url=part.url)
    if isinstance(part, Clip):
        return Content(type="audio", audio_url=part.url)
    if isinstance(part, File):
        return Content(type="file", file_url=part.path, filename=part.name)
    return Content(type="text", text=part.text)
