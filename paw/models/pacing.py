"""Merging tokens into pieces: the first goes out at once, later ones every 20 ms."""

from collections.abc import Awaitable, Callable

import trio

from paw.journal.records import Piece

Sink = Callable[[Piece], Awaitable[None]]

WINDOW_S = 0.02
SHORT_ANSWER_S = 0.25


class Trickle:
    """Tells a reader when to rest for a window, and then read several tokens on one waking."""

    def __init__(self) -> None:
        self._began = self.last = trio.current_time()

    def calls_for_rest(self) -> bool:
        """After an event that was waited for, but only briefly. A short answer is never held up."""
        last, self.last = self.last, trio.current_time()
        return WINDOW_S / 100 < self.last - last < WINDOW_S / 2 and (
            last - self._began > SHORT_ANSWER_S
        )


class Pacer:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._runs: list[tuple[bool, list[str]]] = []
        self._arrived = trio.Event()

    def add(self, text: str, reasoning: bool) -> None:
        if not self._runs or self._runs[-1][0] != reasoning:
            self._runs.append((reasoning, []))
            self._arrived.set()
        self._runs[-1][1].append(text)

    async def run(self) -> None:
        """Pass pieces on until cancelled. What is left then arrives with the whole answer."""
        while True:
            if not self._runs:
                self._arrived = trio.Event()
                await self._arrived.wait()
            runs, self._runs = self._runs, []
            for reasoning, texts in runs:
                await self._sink(Piece("".join(texts), reasoning))
            await trio.sleep(WINDOW_S)
