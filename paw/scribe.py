"""The actor that makes an agent's file changes, one at a time, so that no chat undoes another's."""

from collections.abc import Callable
from typing import Any

import trio
from msgspec import Struct

from actors import Actor, Reply


class Rewrite(Struct, frozen=True):
    reply: Reply[Any]
    work: Callable[[], object]


async def scribe(me: Actor[Rewrite]) -> None:
    async for job in me:
        try:
            job.reply.send(await trio.to_thread.run_sync(job.work))
        except Exception as error:
            job.reply.fail(error)
