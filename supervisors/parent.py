"""What the two kinds of supervisor share. Each is itself an actor, so that they nest."""

import contextvars
import math
from abc import ABC, abstractmethod
from contextlib import suppress

import trio
from msgspec import Struct

from actors import Actor, Ended, NotDelivered
from supervisors.child import Child, Host
from supervisors.policy import Backoff, Restart


class Changed(Struct, frozen=True):
    """Something has happened among the children."""


class Parent(Child[Changed | Ended], ABC):
    def __init__(self, name: str, restart: Restart, backoff: Backoff | None) -> None:
        # Its children's deadlines bound its start and its stop, so it needs none of its own.
        super().__init__(
            self._run,
            name=name,
            mailbox=1,
            restart=restart,
            backoff=backoff,
            start_s=math.inf,
            grace_s=0,
        )

    @abstractmethod
    async def _supervise(self, me: Actor[Changed | Ended], host: Host) -> None: ...

    @abstractmethod
    async def _stop_children(self) -> None: ...

    async def _run(self, me: Actor[Changed | Ended]) -> None:
        if self._host is None:  # stopped before its first step
            return
        random, report = self._host.random, self._host.report
        async with trio.open_nursery() as nursery:
            host = Host(nursery, contextvars.copy_context(), random, report, self._notify)
            try:
                await self._supervise(me, host)
            finally:
                with trio.CancelScope(shield=True):
                    await self._stop_children()
                nursery.cancel_scope.cancel()
                if self._mailbox.letters:  # a stale notice would pass for mail that awaits it
                    self._mailbox.take()

    def _notify(self) -> None:
        with suppress(NotDelivered):  # one unread notice covers any number of changes
            self.ref.send_nowait(Changed())
