"""The default backend: Markdown files that the owner can edit, and an index that follows them."""

import difflib
import logging
import math
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, cast

import trio
from msgspec.structs import replace

from paw import words
from paw.errors import Forbidden, Invalid, PawError, StorageError, Unavailable
from paw.governance import paths
from paw.home.masking import Mask
from paw.home.settings import Settings
from paw.memory import dream, embedding, main_file, notes, ranking
from paw.memory.access import Access
from paw.memory.backend import By, Hit, Removed, Warn
from paw.memory.backlog import Unread
from paw.memory.index import Passage
from paw.memory.store import Store, Version
from paw.models.choice import choose
from paw.models.desk import Desk
from paw.models.exchange import ModelFailure
from paw.registry.services import Parts
from paw.scribe import Rewrite
from paw.text import head

log = logging.getLogger(__name__)
T = TypeVar("T")

AWAITED_MAX = 2000  # passages without a vector that a search waits for
FORGET_LINES_MAX = 20
RERANKED = 30
QUICK_S = 1.5  # for the vector of a query that cannot wait
DREAM_CALLS_MAX = 20


class Markdown:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._path = parts, parts.folder.root / "memory.db"
        self._store: Store | None = None
        self._embedder: embedding.Embedder | None = None
        self._lacking = 0  # vectors
        self._rules: Access | None = None
        self._tried: Access | None = None  # under which passages were passed over for vectors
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
        self,
        settings: Settings,
        desk: Desk,
        query: str,
        k: int,
        *,
        patient: bool,
        warn: Warn = log.warning,
    ) -> list[Hit]:
        config, mask = settings.agent.memory, settings.mask
        meaning = (
            await self._meaning(settings, desk, mask(query), warn, patient=patient)
            if config.embedding_model
            else None
        )
        wanted = max(k, RERANKED) if config.rerank_model and patient else k
        hits = await self._use(
            settings, lambda store: ranking.search(store.index, query, meaning, wanted, mask)
        )
        if not (hits and config.rerank_model and patient):
            return hits
        access = await self._access()
        if not (sent := [hit for hit in hits if access.reads(hit.path)]):
            return hits[:k]
        try:
            order = await embedding.rerank(
                settings, desk, config.rerank_model, mask(query), [hit.text for hit in sent]
            )
        except (PawError, ModelFailure) as error:
            warn(mask(f"The hits are not reranked. {error}"))
            return hits[:k]
        ranked = [replace(sent[at], score=round(score, 4)) for at, score in order]
        return [*ranked, *(replace(hit, score=0) for hit in hits if hit not in sent)][:k]

    async def remember(self, settings: Settings, facts: Sequence[str], *, by: By = "chore") -> str:
        path = notes.of_day(day := datetime.now(settings.zone).date())
        if by != "owner" and not (await self._access()).writes(
            path, [notes.DAILY] * (by == "call")
        ):
            raise Forbidden(f"A path rule keeps {path} from being written.")
        return await self._write(settings, lambda root: notes.append(root, day, facts))

    async def forget(self, settings: Settings, text: str, *, by: By) -> list[Removed]:
        has, access, kept = words.phrase(text), await self._access(), list[str]()
        found = await self._use(settings, lambda store: store.holding(has))
        if by != "owner":
            passed = (notes.DAILY, notes.MAIN) if by == "call" else ()
            barred = [path for path in found if not access.writes(path, passed)]
            kept = [path for path in barred if access.reads(path)]
            found = {path: lines for path, lines in found.items() if path not in barred}
        if kept and not found:
            raise Forbidden(f"A path rule keeps {', '.join(kept[:5])} from being changed.")
        gone = [Removed(path, line) for path, own in found.items() for line in own]
        if by == "owner":
            earlier = await self._use(settings, lambda store: store.once_holding(has))
            gone += [
                Removed(f"an earlier version of {path}", line)
                for path, line in earlier
                if line not in found.get(path, ())
            ]
        gone = [replace(removed, line=settings.mask(removed.line)) for removed in gone]
        if len(gone) > FORGET_LINES_MAX:
            some = "\n".join(str(removed)[:200] for removed in gone[:5])
            raise Invalid(
                f"{len(gone):,} lines have that text, and at most {FORGET_LINES_MAX} go at once. "
                f"Quote more of it.\n{some}"
            )
        for path, lines in found.items():
            await self._rewrite(settings, path, lambda data: notes.without(data, has)[0])
            await self._use(settings, partial(_drop, path, lines))
        if by == "owner":
            await self._use(settings, lambda store: store.scrub(has))
        return [*gone, *(Removed(f"Kept by a path rule in {path}", "") for path in kept)]

    async def dream(self, settings: Settings, desk: Desk) -> str:
        async with self._dreaming:
            name = notes.main_name(root := paths.work_folder(settings))
            before = await self._use(settings, lambda _: notes.read(root, name))
            read, remarks = await self._consolidate(settings, desk, name)
            after = await self._use(settings, lambda _: notes.read(root, name))
        if not read:
            return " ".join(remarks)
        old, new = notes.lines_of(before), notes.lines_of(after)
        diff = "\n".join(difflib.unified_diff(old, new, name, name, n=1, lineterm=""))
        did = " ".join([f"Read {read} note{'s' * (read > 1)}.", *remarks, *_overflow(settings)])
        return settings.mask(
            f"{did}\n````diff\n{diff}\n````" if diff else f"{did} {name} is unchanged."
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
                batch = await self._use(settings, partial(_lacking, before, settings.mask))
                if not batch:
                    break
                access = await self._access()
                texts = {p.id: text for p, text in batch.items() if access.reads(p.path)}
                vectors = await embed.of_each(settings, desk, texts)
                await self._use(settings, partial(self._keep, embed, [*batch], vectors))
                before, self._lacking = min(p.id for p in batch), max(0, self._lacking - len(batch))

    async def try_embedding(self, settings: Settings, desk: Desk, name: str) -> None:
        await embedding.Embedder(name)(settings, desk, [embedding.PROBE])

    async def status(self, settings: Settings) -> dict[str, Any]:
        refused = list[str]()
        if name := settings.agent.memory.embedding_model:
            await self._embedder_of(settings)
            access = await self._access()
            refused = [
                f"{path}:{line} is found by keywords alone, since {name} refuses it."
                for path, line in await self._use(settings, lambda store: store.index.passed_over())
                if access.reads(path)
            ]
        count, problems = await self._use(
            settings, lambda store: (store.index.count, [*store.problems.values()])
        )
        problems += [*refused[:20], *_overflow(settings)]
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
        batch: list[Passage],
        vectors: dict[int, embedding.Vectors],
        store: Store,
    ) -> None:
        if embed is self._embedder:
            store.index.add_vectors(batch, vectors)

    async def _access(self) -> Access:
        """A turn keeps its config, but policy is always current."""
        settings = await self._parts.current()
        if self._rules is None or self._rules.policy is not settings.policy:
            self._rules = Access(settings)
        return self._rules

    async def _meaning(
        self, settings: Settings, desk: Desk, query: str, warn: Warn, *, patient: bool
    ) -> embedding.Vectors | None:
        embed, why = await self._embedder_of(settings), ""
        try:
            with trio.move_on_after(math.inf if patient else QUICK_S):
                vector: embedding.Vectors = (await embed(settings, desk, [head(query, 700)]))[0]
                if patient and 0 < self._lacking <= AWAITED_MAX:
                    await self.catch_up(settings, desk)
                return vector
        except (PawError, ModelFailure) as error:
            why = settings.mask(str(error))
        warn(f"Notes were searched by keywords alone. {why or f'{embed.name} has not answered.'}")
        return None

    async def _embedder_of(self, settings: Settings) -> embedding.Embedder:
        name = str(settings.agent.memory.embedding_model)
        if self._embedder is None or self._embedder.name != name:
            self._embedder = embedding.Embedder(name)
        embed = self._embedder
        if (access := await self._access()) is not self._tried:
            await self._use(settings, lambda store: store.index.retry_vectors())
            self._tried = access
        self._lacking = await self._use(settings, lambda store: store.index.use_model(name))
        return embed

    async def _consolidate(
        self, settings: Settings, desk: Desk, name: str
    ) -> tuple[int, list[str]]:
        """Gives how many notes it has read, and what the owner should know."""
        read, calls, remarks = set[str](), 0, list[str]()
        while calls < DREAM_CALLS_MAX:
            if not (access := await self._access()).writes(name):
                raise Forbidden(f"A path rule keeps {name} from being changed.")
            main, (new, unfit) = await self._use(
                settings, partial(_for_dream, name, access, settings.mask)
            )
            remarks = [f"{path} is not UTF-8 text. Save it as UTF-8." for path in unfit[:5]]
            if not new:
                return len(read), remarks
            sitting = dream.Sitting(name, main, new, settings.mask)
            try:
                edits = await sitting.edits(desk)
            except ModelFailure as failure:
                if not read:
                    raise
                return len(read), [*remarks, f"The rest is left for the next time. {failure}"]
            await self._rewrite(settings, name, partial(dream.applied, name, edits=edits))
            await self._use(settings, partial(_mark, sitting.read))
            read, calls = read | {unread.path for unread in sitting.read}, calls + sitting.calls
        return len(read), [*remarks, "More may be left for the next time."]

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


def _lacking(before: int, mask: Mask, store: Store) -> dict[Passage, str]:
    batch = store.index.lacking_vectors(before, embedding.BATCH)
    return {passage: store.index.masked(passage.id, mask) for passage in batch}


def _for_dream(
    name: str, access: Access, mask: Mask, store: Store
) -> tuple[bytes, tuple[list[Unread], list[str]]]:
    return notes.read(store.root, name), store.backlog.next(access.reads, mask)


def _mark(read: Sequence[Unread], store: Store) -> None:
    store.backlog.mark(read)


def _drop(path: str, lines: Sequence[str], store: Store) -> None:
    store.backlog.drop(path, lines)


def _overflow(settings: Settings) -> list[str]:
    with suppress(Invalid):
        return main_file.overflow(settings, choose(settings, None).window)
    return []
