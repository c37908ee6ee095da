"""The default backend: Markdown files that the owner can edit, and an index that follows them."""

import difflib
import sqlite3
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, cast

import trio
from msgspec.structs import replace

from paw.errors import Invalid, StorageError, Unavailable
from paw.governance import paths
from paw.home.settings import Settings
from paw.memory import dream, embedding, notes, ranking
from paw.memory.backend import Hit
from paw.memory.store import Store, Version
from paw.models.choice import Model
from paw.models.desk import Desk
from paw.models.exchange import ModelFailure
from paw.registry.services import Parts
from paw.scribe import Rewrite
from paw.text import BYTES_PER_TOKEN, head

T = TypeVar("T")

AWAITED_MAX = 2000  # passages without a vector that a search waits for
FORGET_LINES_MAX = 20
RERANKED = 30
DREAM_CALLS_MAX = 20


class Markdown:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._path = parts, parts.folder.root / "memory.db"
        self._store: Store | None = None
        self._embedder: embedding.Embedder | None = None
        self._lacking = 0  # vectors
        # One at a time: in the store, at embedding, and at dreaming.
        self._thread, self._embedding, self._dreaming = (trio.CapacityLimiter(1) for _ in range(3))

    @property
    def is_behind(self) -> bool:
        return self._store is not None and (self._store.is_behind or self._lacking > 0)

    async def aclose(self) -> None:
        await trio.to_thread.run_sync(self._close, limiter=self._thread)

    def _close(self) -> None:
        if self._store is not None:
            self._store.close()
        self._store = None

    async def search(
        self, settings: Settings, desk: Desk, query: str, k: int, *, patient: bool
    ) -> list[Hit]:
        config, meaning = settings.agent.memory, None
        if config.embedding_model:
            embed = await self._embedder_of(settings)
            if patient and 0 < self._lacking <= AWAITED_MAX:
                await self.catch_up(settings, desk)
            meaning = (await embed(settings, desk, [head(query, 700)]))[0]
        wanted = max(k, RERANKED) if config.rerank_model and patient else k
        hits = await self._use(
            settings, lambda store: ranking.search(store.index, query, meaning, wanted)
        )
        if not (hits and config.rerank_model and patient):
            return hits
        order = await embedding.rerank(
            settings, desk, config.rerank_model, query, [hit.text for hit in hits]
        )
        return [replace(hits[at], score=round(score, 4)) for at, score in order[:k]]

    async def remember(self, settings: Settings, facts: Sequence[str]) -> str:
        return await self._write(
            settings, lambda root: notes.append(root, datetime.now(settings.zone).date(), facts)
        )

    async def forget(self, settings: Settings, text: str, *, for_good: bool) -> list[str]:
        found = await self._use(settings, lambda store: store.holding(text))
        lines = [f"{path}: {line}" for path, own in found.items() for line in own]
        if len(lines) > FORGET_LINES_MAX:
            some = "\n".join(line[:200] for line in lines[:5])
            raise Invalid(
                f"{len(lines):,} lines have that text, and at most {FORGET_LINES_MAX} go at once. "
                f"Quote more of it.\n{some}"
            )
        for path in found:
            await self._rewrite(settings, path, lambda data: notes.without(data, text)[0])
        earlier = await self._use(settings, lambda store: store.scrub(text)) if for_good else []
        return lines or [f"an earlier version: {line}" for line in dict.fromkeys(earlier)]

    async def dream(self, settings: Settings, desk: Desk) -> str:
        async with self._dreaming:
            name = notes.main_name(root := paths.work_folder(settings))
            before, read, why = (
                await self._use(settings, lambda _: notes.read(root, name)),
                set[str](),
                "",
            )
            try:
                for _ in range(DREAM_CALLS_MAX):
                    if not (some := await self._dream_once(settings, desk, name)):
                        break
                    read |= some
                else:
                    why = "More may be left for the next time."
            except ModelFailure as failure:
                if not read:
                    raise
                why = f"The rest is left for the next time. {failure}"
            after = await self._use(settings, lambda _: notes.read(root, name))
        diff = "\n".join(
            difflib.unified_diff(
                notes.lines_of(before), notes.lines_of(after), name, name, n=1, lineterm=""
            )
        )
        did = f"Read {len(read)} note{'s' * (len(read) > 1)}. {why}".strip()
        return (
            ""
            if not read
            else f"{did}\n````diff\n{diff}\n````"
            if diff
            else f"{did} {name} is unchanged."
        )

    async def notice_changes(self, settings: Settings) -> None:
        await self._use(settings, lambda _: None)

    async def catch_up(self, settings: Settings, desk: Desk) -> None:
        await self.notice_changes(settings)
        async with self._embedding:
            before, self._lacking = 2**62, 0
            embed = (
                await self._embedder_of(settings) if settings.agent.memory.embedding_model else None
            )
            while embed is not None and embed is self._embedder:  # until the model is changed
                batch = await self._use(settings, partial(_lacking, before))
                if not batch:
                    break
                vectors = await embed(settings, desk, [text for _, text in batch])
                await self._use(settings, partial(self._keep, embed, batch, vectors))
                before, self._lacking = batch[-1][0], max(0, self._lacking - len(batch))

    async def status(self, settings: Settings) -> dict[str, Any]:
        if settings.agent.memory.embedding_model:
            await self._embedder_of(settings)
        count, problems = await self._use(
            settings, lambda store: (store.index.count, [*store.problems.values()])
        )
        return {"passages": count, "awaiting_embedding": self._lacking, "problems": problems}

    async def versions(self, settings: Settings, path: str | None) -> list[Version]:
        return await self._use(settings, lambda store: store.versions(path))

    async def version(self, settings: Settings, number: int) -> tuple[str, bytes]:
        return await self._use(settings, lambda store: store.version(number))

    async def restore(self, settings: Settings, number: int) -> str:
        path, content = await self.version(settings, number)
        await self._rewrite(settings, path, lambda _: content)
        return path

    def _keep(
        self,
        embed: embedding.Embedder,
        batch: list[tuple[int, str]],
        vectors: embedding.Vectors,
        store: Store,
    ) -> None:
        if embed is self._embedder:
            store.index.add_vectors(batch, vectors)

    async def _embedder_of(self, settings: Settings) -> embedding.Embedder:
        name = str(settings.agent.memory.embedding_model)
        if self._embedder is None or self._embedder.name != name:
            self._embedder = embedding.Embedder(name)
        embed = self._embedder
        self._lacking = await self._use(settings, lambda store: store.index.use_model(name))
        return embed

    async def _dream_once(self, settings: Settings, desk: Desk, name: str) -> set[str]:
        """Reads as many new notes as one request takes."""
        main, new = await self._use(
            settings, lambda store: (notes.read(store.root, name), store.undreamed())
        )
        lines, taken = notes.lines_of(main), dict[str, bytes]()

        def text(model: Model) -> str:
            room, parts = min(model.window // 3, 12_000) * BYTES_PER_TOKEN, list[str]()
            taken.clear()
            for path, start, content in new:
                end = (
                    len(content)
                    if len(content) - start <= room
                    else content.rfind(b"\n", start, start + room) + 1
                )
                if end > start or not taken:
                    taken[path] = content[: end if end > start else start + room]
                    parts.append(f"## {path}\n{taken[path][start:].decode('utf-8-sig', 'replace')}")
                if (room := room - (len(content) - start) - 50) <= 0:
                    break
            return settings.mask(
                f"# The memory\n{head(dream.numbered(lines), model.window // 3)}\n\n# New notes\n"
                + "\n".join(parts)
            )

        if not new:
            return set()
        answer = await desk.chore(dream.PROMPT, text)
        if (
            answer.finish != "stop"
            or (edits := dream.edits_in(settings.mask(answer.replied.text), lines)) is None
        ):
            raise ModelFailure(
                "The model did not answer with a whole list of changes, so none was made."
            )
        await self._rewrite(settings, name, lambda data: dream.applied(data, edits))
        await self._use(settings, lambda store: store.mark_dreamed(taken))
        return set(taken)

    async def _rewrite(
        self, settings: Settings, path: str, change: Callable[[bytes], bytes]
    ) -> None:
        """The store sees the file before and after, and so keeps what is replaced."""

        def rewrite(root: str) -> None:
            if (new := change(old := notes.read(root, path))) != old:
                notes.write(root, path, new)

        await self.notice_changes(settings)
        await self._write(settings, rewrite)

    async def _write(self, settings: Settings, work: Callable[[str], T]) -> T:
        try:
            result = await self._parts.scribe.ask(
                Rewrite, partial(work, paths.work_folder(settings)), within=300
            )
        except OSError as error:
            raise StorageError(
                f"Cannot write to the notes: {error.strerror}. They cannot be links."
            ) from None
        await self.notice_changes(settings)
        return cast(T, result)

    async def _use(self, settings: Settings, work: Callable[[Store], T]) -> T:
        """Once the store has taken in every change."""

        def attempt() -> list[T]:
            root = paths.work_folder(settings)
            if self._store is None or self._store.root != root:
                self._close()
                self._store = Store(self._path, root)
            return [work(self._store)] if self._store.sync() else []

        try:
            while not (done := await trio.to_thread.run_sync(attempt, limiter=self._thread)):
                pass
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(
                f"Memory is unavailable: {self._path}: {error}. If that file is damaged, "
                "delete it; only earlier versions are lost."
            ) from None
        return done[0]


def _lacking(before: int, store: Store) -> list[tuple[int, str]]:
    return store.index.lacking_vectors(before, embedding.BATCH)
