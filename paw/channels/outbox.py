"""Sending what is in the outbox: in order for each conversation, and chunk by chunk."""

import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from actors import AskError
from paw.channels import store
from paw.channels.office import RETRY_S, Lanes, Office
from paw.channels.port import BadFormat, Chunk, Rejected, Wait
from paw.channels.splitting import split
from paw.channels.store import Letter
from paw.errors import Forbidden, PawError
from paw.governance import paths
from paw.journal import inbox
from paw.journal.records import File

log = logging.getLogger(__name__)

GIVE_UP_S = 86_400
OLD_S = 3600
SEND_S = 300
PAUSE_MAX_S = 300
AT_ONCE_MAX = 16
THREAD_CHARS = 20_000


class Outbox:
    def __init__(self, office: Office) -> None:
        self._office, self._adapter = office, office.adapter
        self.lanes = Lanes(office, self._empty)
        self.places = trio.CapacityLimiter(AT_ONCE_MAX)  # one for each send, until it is recorded
        self.is_closing = False
        self.error = ""  # of the latest send

    async def _empty(self, lane: str) -> float | None:
        office = self._office
        found = await office.journal.run(store.next_letters, office.name, lane)
        if not found:
            return None
        seq, first = found[0]
        letter: Letter | None = await self._in_chunks(first)
        while letter is not None:
            letter = await self._send_next(seq, letter)
            if letter is not None or found[1:]:
                await trio.sleep(self._adapter.pace_s)
        return 0 if found[1:] else None

    async def _in_chunks(self, letter: Letter) -> Letter:
        def size(piece: str) -> int:
            return max(self._adapter.size(piece), self._adapter.size(self._rich(piece) or ""))

        if not letter.text:
            return letter
        work = partial(split, letter.text, self._adapter.limit, size)
        chunks = await trio.to_thread.run_sync(work) if len(letter.text) > THREAD_CHARS else work()
        return replace(letter, text="", chunks=tuple(chunks))

    def _rich(self, text: str) -> str | None:
        try:
            return self._adapter.render(text)
        except Exception:  # such as emphasis that is nested too deeply
            return None

    async def _send_next(self, seq: int, letter: Letter) -> Letter | None:
        """Gives what is left of the letter."""
        office, failures, began = self._office, 0, trio.current_time()
        address = replace(letter.address, reply_to="")
        after = replace(
            letter, address=address, chunks=letter.chunks[1:], sent=letter.sent + 1, replaces=""
        )
        rest = after if after.chunks else None
        while True:
            if self.is_closing:
                await trio.sleep_forever()
            async with self.places:
                try:
                    with trio.fail_after(SEND_S):
                        await self._send(letter)
                except Exception as error:
                    self.error, failures = office.explain(error), failures + 1
                    is_old = time.time() - letter.at > GIVE_UP_S  # it has waited behind others
                    is_over = trio.current_time() - began > (OLD_S if is_old else GIVE_UP_S)
                    if isinstance(error, Rejected) or is_over:
                        await office.journal.run(_give_up, office.name, seq, letter, self.error)
                        return None
                    pause = (
                        error.seconds
                        if isinstance(error, Wait)
                        else min(PAUSE_MAX_S, 2 ** min(failures - 1, 10))
                    )
                else:
                    self.error = ""
                    await self._record(
                        partial(office.journal.run, store.advance, office.name, seq, rest)
                    )
                    return rest
            await trio.sleep(min(max(pause, 0.1), GIVE_UP_S))

    async def _record(self, write: Callable[[], Awaitable[None]]) -> None:
        """On a full disk it waits, since going on would send the same again and again."""
        while True:
            with suppress(PawError, AskError):
                return await write()
            await trio.sleep(RETRY_S)

    async def _send(self, letter: Letter) -> None:
        key = f"{letter.key}:{letter.sent}"
        if await self._office.is_withheld(letter.owner):
            raise Rejected(f"It is for an owner, which {letter.owner} no longer is.")
        if letter.file is not None:
            await self._send_file(letter, letter.file, key)
            return
        if not letter.chunks:
            return
        text, buttons = letter.chunks[0], () if letter.chunks[1:] else letter.buttons
        chunk = Chunk(key, text, self._rich(text), buttons if self._adapter.has_buttons else ())
        if letter.replaces:
            with suppress(Rejected):  # as when the preview has been deleted
                await _or_plain(partial(self._adapter.edit, letter.address, letter.replaces), chunk)
                return
        await _or_plain(partial(self._adapter.send, letter.address), chunk)

    async def _send_file(self, letter: Letter, file: File, key: str) -> None:
        settings, most = (await self._office.current())[0], self._adapter.file_bytes

        def read() -> bytes:
            with paths.file_at(paths.locate(paths.work_folder(settings), file.path)) as opened:
                return opened.read(most + 1)

        try:
            data = await trio.to_thread.run_sync(read)
        except (OSError, Forbidden):
            raise Rejected(f"{file.path} can no longer be read.") from None
        if data and len(data) <= most:
            await self._adapter.send_file(letter.address, key, os.path.basename(file.name), data)
            return
        why = (
            "is empty"
            if not data
            else f"is larger than {most >> 20} MiB"
            if most
            else "cannot be sent here"
        )
        await self._adapter.send(
            letter.address, Chunk(key, f"The file {file.name[:200]} {why}.", None)
        )


async def _or_plain(send: Callable[[Chunk], Awaitable[object]], chunk: Chunk) -> None:
    try:
        await send(chunk)
    except BadFormat:
        await send(replace(chunk, rich=None))


def _give_up(db: Connection, channel: str, seq: int, letter: Letter, why: str) -> None:
    log.warning(
        "A message to %s on %s was not delivered: %s", letter.address.conversation, channel, why
    )
    store.advance(db, channel, seq, None)
    event = inbox.Event(
        id=f"undelivered:{channel}:{letter.key}",
        source_type="channel",
        source_id=channel,
        event_type="undelivered",
        status="error",
        severity="error",
        title=f"Not delivered to {letter.address.conversation} on {channel}: {why}",
        body=letter.file.path if letter.file else "\n".join(letter.chunks),
    )
    inbox.add(db, event)
