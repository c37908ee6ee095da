"""Searching an agent's memory, and looking after it."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast
from urllib.parse import quote

from msgspec import Meta, Struct, json, structs
from quart import Response

from paw.api.call import Call, Routes
from paw.errors import Invalid, NotFound
from paw.home.settings import Settings
from paw.memory import actor
from paw.memory.actor import SERVICE, use
from paw.memory.backend import MARKDOWN, Backend
from paw.models.desk import Desk

if TYPE_CHECKING:
    from paw.memory.markdown import Markdown

T = TypeVar("T")
routes = Routes(per_agent=True)


class Query(Struct):
    q: Annotated[str, Meta(min_length=1, max_length=4000)]
    k: Annotated[int, Meta(ge=1, le=100)] = 10


class Found(Struct):
    path: str
    line: int
    text: str
    score: float


class Fact(Struct):
    text: Annotated[str, Meta(max_length=2000)]

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("The text is blank.")


class Embedding(Struct):
    model: Annotated[str, Meta(max_length=500)]


class OfPath(Struct):
    path: str | None = None


@routes.add("GET", "/api/memory/search")
async def search_memory(call: Call, query: Query) -> list[Found] | Response:
    """Short passages of the notes, the best first. `X-Warning` says if a model has failed."""
    found, warnings = await search(call, query)
    if not warnings:
        return found
    body = (await call.chats()).settings.mask.json(json.encode(found))
    headers = {"X-Warning": quote(" ".join(warnings)[:1000], safe=" :,/()`")}
    return Response(body, content_type="application/json", headers=headers)


@routes.add("POST", "/api/memory/embedding/test")
async def test_embedding(call: Call, body: Embedding) -> dict[str, str]:
    """Have a model embed a few words. Nothing is saved."""
    desk = (await call.chats()).desk("memory")
    await _use_files(call, lambda files, settings: files.try_embedding(settings, desk, body.model))
    return {"model": body.model}


@routes.add("GET", "/api/memory")
async def memory_status(call: Call) -> dict[str, Any]:
    """How many passages are indexed or lack a vector, and any note that cannot be read."""
    return await _use_files(call, lambda files, settings: files.status(settings))


@routes.add("POST", "/api/memory/remember", status=201)
async def remember(call: Call, body: Fact) -> dict[str, str]:
    """Add a fact to today's note."""
    return {
        "path": await _use(
            call, lambda b, settings, _: b.remember(settings, [body.text], by="owner")
        )
    }


@routes.add("POST", "/api/memory/forget")
async def forget(call: Call, body: Fact) -> dict[str, list[str]]:
    """Remove each line that has this text from the notes, their versions and the index."""
    chats = await call.chats()
    gone = await actor.forget(chats.service(SERVICE.name), chats.settings, body.text, "owner")
    return {"removed": [*map(str, gone)]}


@routes.add("POST", "/api/memory/dream")
async def dream(call: Call) -> dict[str, str]:
    """Consolidate the new notes into MEMORY.md. The report is empty if there were none."""
    return {"report": await _use(call, lambda b, settings, desk: b.dream(settings, desk))}


@routes.add("GET", "/api/memory/versions")
async def list_versions(call: Call, query: OfPath) -> list[dict[str, Any]]:
    """What rewritten notes held before, the newest first."""
    return list(
        map(
            structs.asdict,
            await _use_files(call, lambda files, settings: files.versions(settings, query.path)),
        )
    )


@routes.add("GET", "/api/memory/versions/<number>")
async def get_version(call: Call, number: str) -> dict[str, str]:
    """One version's text."""
    path, content = await _use_files(
        call, lambda files, settings: files.version(settings, _number(number))
    )
    return {"path": path, "content": content.decode("utf-8-sig", "replace")}


@routes.add("POST", "/api/memory/versions/<number>/restore")
async def restore_version(call: Call, number: str) -> dict[str, str]:
    """Put a version back. What it replaces becomes a version too."""
    return {
        "path": await _use_files(
            call, lambda files, settings: files.restore(settings, _number(number))
        )
    }


async def search(call: Call, query: Query) -> tuple[list[Found], list[str]]:
    """With a warning for each model that has failed."""
    warnings = list[str]()
    hits = await _use(
        call,
        lambda b, settings, desk: b.search(
            settings, desk, query.q, query.k, patient=True, warn=warnings.append
        ),
    )
    return [Found(hit.path, hit.line, hit.text, hit.score) for hit in hits], warnings


def _number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise NotFound("A version is named by its number.")
    return int(text)


async def _use(call: Call, work: Callable[[Backend, Settings, Desk], Awaitable[T]]) -> T:
    chats = await call.chats()
    return await use(
        chats.service(SERVICE.name),
        chats.settings,
        lambda b: work(b, chats.settings, chats.desk("memory")),
    )


async def _use_files(call: Call, work: Callable[["Markdown", Settings], Awaitable[T]]) -> T:
    async def checked(backend: Backend, settings: Settings, _: Desk) -> T:
        if settings.agent.memory.backend != MARKDOWN:
            raise Invalid("Only the markdown backend has this.")
        return await work(cast("Markdown", backend), settings)

    return await _use(call, checked)
