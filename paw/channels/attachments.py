"""Turning what was attached to a message into parts of it."""

import io
import re
from contextlib import suppress

import trio

from paw.channels.office import Office
from paw.channels.port import FILE_BYTES_MAX, Attachment, Rejected
from paw.errors import Invalid, TooLarge
from paw.governance import paths
from paw.home.settings import Settings
from paw.journal.records import File, Part, Text
from paw.tools import clips, images

DOWNLOAD_S = 120
PAUSES_S = (1, 5, 15)


async def parts_of(
    office: Office, attachment: Attachment, settings: Settings, *, may_store: bool
) -> list[Part]:
    """If it cannot be had, the model is told, so that it can tell the sender."""
    name = (
        re.sub(r"[^\w .()-]+", "_", attachment.name)
        .strip(". ")
        .encode()[-200:]
        .decode(errors="ignore")
        or "file"
    )
    try:
        data = attachment.data or await _download(office, attachment)
        return await trio.to_thread.run_sync(
            _converted, attachment, name, data, settings, may_store
        )
    except Exception as error:
        return [Text(f"[paw] The attachment {name} did not arrive: {office.explain(error)}")]


async def _download(office: Office, attachment: Attachment) -> bytes:
    if attachment.size > FILE_BYTES_MAX:
        raise TooLarge(f"A file has at most {FILE_BYTES_MAX >> 20} MiB.")
    pauses = iter(PAUSES_S)
    while True:
        try:
            with trio.fail_after(DOWNLOAD_S):
                return await office.adapter.download(attachment)
        except Exception as error:
            if isinstance(error, Rejected | TooLarge) or (pause := next(pauses, None)) is None:
                raise
        await trio.sleep(pause)


def _converted(
    attachment: Attachment, name: str, data: bytes, settings: Settings, may_store: bool
) -> list[Part]:
    parts: list[Part] = []
    with suppress(Invalid, TooLarge):
        if attachment.is_voice:
            return [clips.prepare("audio", io.BytesIO(data))]
        if attachment.media_type.startswith("image/"):
            parts.append(images.prepare(io.BytesIO(data)))
    if may_store:
        parts.append(
            File(
                paths.copy_in(io.BytesIO(data), paths.work_folder(settings), "uploads", name), name
            )
        )
    return parts or [
        Text(f"[paw] The file {name} was not kept: here you take only images and voice notes.")
    ]
