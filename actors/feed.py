"""One publisher and any number of subscribers, none of whom can hold it up."""

from collections import deque
from itertools import islice
from typing import Generic, TypeVar

import trio
from msgspec import Struct

T = TypeVar("T")


class Gap(Struct, frozen=True):
    """Stands where a subscriber fell too far behind."""

    missed: int


class Feed(Generic[T]):
    """Keeps the newest `keep` items. A subscriber is only a position in them."""

    def __init__(self, keep: int) -> None:
        self._items: deque[T] = deque(maxlen=keep)
        self._published = 0
        self._closed = False
        self._waiting = trio.lowlevel.ParkingLot()

    def publish(self, item: T) -> None:
        if self._closed:
            raise trio.ClosedResourceError
        self._items.append(item)
        self._published += 1
        if self._waiting:
            self._waiting.unpark_all()

    def close(self) -> None:
        self._closed = True
        self._waiting.unpark_all()

    def subscribe(self, *, from_start: bool = True) -> "Subscription[T]":
        return Subscription(self, 0 if from_start else self._published)


class Subscription(Generic[T]):
    def __init__(self, feed: Feed[T], position: int) -> None:
        self._feed, self._position = feed, position

    @property
    def behind(self) -> int:
        return self._feed._published - self._position

    async def read(self) -> list[T | Gap]:
        """Wait for items and return all that are new. Empty once the feed is closed and read."""
        feed = self._feed
        if self.behind or feed._closed:
            await trio.lowlevel.checkpoint()
        else:
            await feed._waiting.park()
        items: list[T | Gap] = list(islice(reversed(feed._items), self.behind))
        if missed := self.behind - len(items):
            items.append(Gap(missed))
        items.reverse()
        self._position = feed._published
        return items
