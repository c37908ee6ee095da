"""How many requests a provider is sent. Any number, until it says 429 or a limit is set."""

import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from paw.models.choice import Provider

PAUSE_MAX_S = 60
FORGET_S = 300  # after the last 429


class Throttle:
    def __init__(self, provider: Provider) -> None:
        self._most = provider.max_concurrent or math.inf
        self._places = trio.CapacityLimiter(self._most)
        self._per_minute = provider.requests_per_minute
        self._starts: deque[float] = deque(maxlen=self._per_minute or 0)
        self._line = trio.CapacityLimiter(1)  # of those who wait for the minute to pass
        self._paused: dict[str, float] = {}  # until when, by model: limits are mostly per model
        self._refused_at = -math.inf

    @asynccontextmanager
    async def turn(self, model: str) -> AsyncIterator[None]:
        """A request holds no place while its model is paused, since other models can use it."""
        while True:
            if self._paused:
                await self._sit_out(model)
            try:
                self._places.acquire_nowait()
            except trio.WouldBlock:
                await self._places.acquire()
            try:
                if self._per_minute and not self._is_paused(model):
                    await self._within_rate()
                if not self._is_paused(model):
                    yield
                    return
            finally:
                self._places.release()

    def refused(self, model: str, wait_s: float | None) -> None:
        """Halves what runs at once, and has the model's other requests wait too."""
        now = trio.current_time()
        if now - self._refused_at > 1:  # requests that were sent together are refused together
            running = min(self._places.borrowed_tokens, self._places.total_tokens)
            self._places.total_tokens = max(1, int(running // 2))
        self._refused_at = now
        if wait_s and wait_s <= PAUSE_MAX_S:
            self._paused[model] = max(now + wait_s, self._paused.get(model, now))

    def answered(self) -> None:
        if (places := self._places.total_tokens) < self._most:
            forgotten = trio.current_time() - self._refused_at > FORGET_S
            self._places.total_tokens = self._most if forgotten else places + 1

    def _is_paused(self, model: str) -> bool:
        return self._paused.get(model, -math.inf) > trio.current_time()

    async def _sit_out(self, model: str) -> None:
        await trio.sleep_until(self._paused.get(model, -math.inf))
        self._paused = {
            m: until for m, until in self._paused.items() if until > trio.current_time()
        }

    async def _within_rate(self) -> None:
        async with self._line:
            if len(self._starts) == self._per_minute:
                await trio.sleep_until(self._starts[0] + 60)
            self._starts.append(trio.current_time())
