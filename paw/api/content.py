"""Turning the content of a request's messages into parts that the journal keeps."""

import base64
import binascii
import io
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

import msgspec
import trio
from msgspec import Struct

from paw.errors import Invalid, TooLarge
from paw.governance import paths
from paw.home.settings import Settings
from paw.journal.records import File, Image, Part, Text
from paw.tools import clips, images

TEXT_CHARS_MAX = 1_000_000
ATTACHMENTS_MAX = 32


class Link(Struct):
    url: str


class GivenPart(Struct):
    """A part in QwenPaw's form or in OpenAI's."""

    type: str = "text"
    text: str | None = None
    image_url: str | Link | None = None
    file_url: str | None = None
    video_url: str | None = None
    filename: str | None = None
    data: Any = None
    input_audio: dict[str, Any] | None = None


Given = str | list[GivenPart] | None


async def parts_of(contents: Sequence[Given], settings: Settings) -> tuple[Part, ...]:
    given: list[GivenPart] = []
    for content in contents:
        given += [GivenPart(text=content)] if isinstance(content, str) else content or ()
    if not (attachments := sum(part.type != "text" for part in given)):
        parts = _convert(given, settings)
    elif attachments <= ATTACHMENTS_MAX:
        parts = await trio.to_thread.run_sync(_convert, given, settings)
    else:
        raise TooLarge(f"A message has at most {ATTACHMENTS_MAX} attachments.")
    if sum(len(part.text) for part in parts if isinstance(part, Text)) > TEXT_CHARS_MAX:
        raise TooLarge(f"A message has at most {TEXT_CHARS_MAX:,} characters. Upload a file.")
    return parts


def _convert(given: list[GivenPart], settings: Settings) -> tuple[Part, ...]:
    parts = (_part(part, settings) for part in given)
    return tuple(part for part in parts if not isinstance(part, Text) or part.text.strip())


def _part(part: GivenPart, settings: Settings) -> Part:
    image = part.image_url.url if isinstance(part.image_url, Link) else part.image_url
    try:
        match part.type:
            case "text":
                return Text(part.text or "")
            case "data":
                return Text(msgspec.json.encode(part.data).decode())
            case "image" | "image_url" if image:
                return _image(image, settings)
            case "audio" | "input_audio" if isinstance(
                given := (part.input_audio or {}).get("data", part.data), str
            ):
                with _opened(given, settings) as file:
                    return clips.prepare("audio", file)
            case "file" | "video" if url := part.file_url or part.video_url:
                paths.file_at(real := _locate(url, settings)).close()
                return File(real, part.filename or os.path.basename(real))
    except OSError as error:
        raise Invalid(f"An attachment cannot be read: {error.strerror}. Upload it first.") from None
    raise Invalid(f"A part of type {part.type[:40]!r} is not supported, or lacks its URL.")


def _image(url: str, settings: Settings) -> Image:
    if url.startswith(("http://", "https://")):
        return Image(url)
    with _opened(url, settings) as file:
        return images.prepare(file)


def _opened(given: str, settings: Settings) -> BinaryIO:
    """A data URL, a file of the work folder, or bare base64, which has no dot."""
    if not given.startswith("data:") and ("." in given or len(given) < 256):
        return paths.file_at(_locate(given, settings))
    try:
        return io.BytesIO(base64.b64decode(given.rpartition(",")[2]))
    except (binascii.Error, ValueError):
        raise Invalid("An attachment's data is not valid base64.") from None


def _locate(url: str, settings: Settings) -> str:
    return paths.locate(paths.work_folder(settings), url.removeprefix("file://"))
