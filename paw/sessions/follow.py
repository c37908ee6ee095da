"""Watching a turn to its end, through restarts of its session."""

from collections.abc import Sequence

import trio

from actors import Feed, Gap, NotDelivered, OutcomeUnknown, Ref, Subscription
from paw.errors import PawError
from paw.sessions.frames import Framed, Heartbeat, Interrupted, Missed, Position, ReplayEnd
from paw.sessions.messages import SessionMail, Watch

HEARTBEAT_S = 15


class Follower:
    """Holds only a position, so a reader that stalls or leaves costs the turn nothing."""

    def __init__(
        self,
        session: Ref[SessionMail],
        what: int | str | None,
        *,
        feed: Feed[Framed] | None = None,
        after: Position | None = None,
        mark_replay: bool = False,
    ) -> None:
        self._session, self._what, self._after = session, what, after
        self._subscription: Subscription[Framed] | None = feed.subscribe() if feed else None
        self._mark_replay, self._done, self._skipping = mark_replay, False, False

    async def read(self) -> Sequence[Framed]:
        """The frames that are new, or a heartbeat if none come. Empty at the end."""
        with trio.move_on_after(HEARTBEAT_S):
            while not self._done:
                if frames := await self._next():
                    return frames
            return ()
        return [Framed(Heartbeat())]

    async def _next(self) -> list[Framed]:
        if self._subscription is None:
            return await self._attach()
        if not (items := await self._subscription.read()):
            self._subscription = None  # closed before its last frame: the session has ended
        frames = []
        for item in items:
            if isinstance(item, Gap):
                frames.append(Framed(Missed(item.missed)))
                continue
            if item.position is None:  # live output, which a reader who is catching up has had
                frames += [] if self._skipping else [item]
                continue
            self._skipping = self._after is not None and item.position <= self._after
            self._done = item.last
            if not self._skipping:
                self._after, self._what = item.position, item.position.turn
                frames.append(item)
        self._skipping = False
        if self._mark_replay and not self._done:
            self._mark_replay = False
            frames.append(Framed(ReplayEnd()))
        return frames

    async def _attach(self) -> list[Framed]:
        try:
            feed = await self._session.ask(Watch, self._what, within=2 * HEARTBEAT_S)
        except OutcomeUnknown:
            return []  # it is restarting, and the next ask will wait for it
        except NotDelivered as error:
            return self._give_up(
                f"This agent is stopping. Unless it is deleted, the turn goes on later ({error})."
            )
        except PawError as error:
            return self._give_up(str(error))
        if feed is not None:
            self._subscription = feed.subscribe()
            return []
        if self._what is None:  # asked for whatever is running, and nothing is
            self._done = True
            return []
        return self._give_up("This turn is not in the chat, which may be deleted.", False)

    def _give_up(self, why: str, resumable: bool = True) -> list[Framed]:
        self._done = True
        return [Framed(Interrupted(why, resumable))]
