"""Turning an audio or video file into a part of a message."""

import base64
from typing import BinaryIO, Literal

from paw.errors import Invalid, TooLarge
from paw.journal.records import Clip

BYTES_MAX = 14 * 2**20  # in base64, that stays under the 20 MB that providers take in a request
USUAL_NAMES = {"x-wav": "wav", "x-flac": "flac", "x-aiff": "aiff", "x-m4v": "mp4", "m4a": "mp4"}
CONTAINERS = ("mp4", "webm", "3gpp")  # a recorder puts sound alone into these too


def prepare(kind: Literal["audio", "video"], file: BinaryIO) -> Clip:
    import filetype

    if len(data := file.read(BYTES_MAX + 1)) > BYTES_MAX:
        raise TooLarge(f"Audio or video has at most {BYTES_MAX >> 20} MiB. Cut or shrink it first.")
    found, _, form = str(filetype.guess_mime(data)).partition("/")
    form = USUAL_NAMES.get(form, form)
    if found != kind and not (kind == "audio" and form in CONTAINERS):
        raise Invalid(f"That is not {kind} in a known format.")
    return Clip(f"data:{kind}/{form};base64,{base64.b64encode(data).decode()}")
