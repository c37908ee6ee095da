"""One session with an MCP server."""

import contextvars
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
import msgspec
import trio
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from actors import AskError
from paw import __version__
from paw.drivers.line import Line
from paw.drivers.mcp import content, mending, stdio
from paw.drivers.port import (
    CAPABILITIES_MAX,
    CHANNEL_KEY,
    MESSAGE_BYTES_MAX,
    Attendant,
    Capability,
    Down,
    Dropped,
    NeedsLogin,
    Result,
    Stale,
)
from paw.errors import PawError, cause_of

PAGES_MAX = 1000
CATALOG_BYTES_MAX = 16 * 2**20
TEXT = {"type": "string"}
RESOURCES = Capability(
    "resources",
    "Read one of this server's resources by its URI. Without a URI, list them.",
    {"type": "object", "properties": {"uri": TEXT}},
    "resources",
)
PROMPTS = Capability(
    "prompts",
    "Get one of this server's prompts by its name. Without a name, list them.",
    {"type": "object", "properties": {"name": TEXT, "arguments": {"type": "object"}}},
    "prompts",
)
BOTH_MODES = types.ElicitationCapability(
    form=types.FormElicitationCapability(), url=types.UrlElicitationCapability()
)

_calling: contextvars.ContextVar[Attendant | None] = contextvars.ContextVar("calling", default=None)


@asynccontextmanager
async def connect(line: Line) -> AsyncIterator["Session"]:
    """Some older servers exit, or end the session, when they are asked which version they speak."""
    async with AsyncExitStack() as stack:
        try:
            session = await stack.enter_async_context(_session(line, "auto"))
        except Older:
            session = await stack.enter_async_context(_session(line, "legacy"))
        yield session


class Older(Exception):
    pass


@asynccontextmanager
async def _session(line: Line, mode: str) -> AsyncIterator["Session"]:
    session, route, opened = Session(line), line.site.card.route, False
    try:
        async with AsyncExitStack() as stack:
            if route == "stdio":
                way: Any = stdio.transport(line, session.ended)
            elif route == "sse":
                way = _sse(line, session.ended)
            else:
                http = await stack.enter_async_context(await _http(line))
                way = streamable_http_client(
                    line.url,
                    http_client=http,
                    max_sse_event_size=MESSAGE_BYTES_MAX,
                    keep_open_on_network_error=True,
                )
            session.client = await stack.enter_async_context(
                Client(
                    way,
                    mode="legacy" if route == "sse" else mode,
                    client_info=types.Implementation(name="paw", version=__version__),
                    message_handler=session.hear,
                    elicitation_callback=session.elicit,
                    elicitation_capabilities=BOTH_MODES,
                    # A result that has been produced is not thrown away.
                    validate_tool_results=False,
                    cache=None,
                    middleware=[mending.result],
                )
            )
            nursery = await stack.enter_async_context(trio.open_nursery())
            stack.callback(nursery.cancel_scope.cancel)
            nursery.start_soon(session.listen)
            opened = True
            yield session
    except Exception as raised:
        error = _innermost(raised)
        if isinstance(error, PawError):
            raise error from None
        if (
            route == "stdio"
            and mode == "auto"
            and not opened
            and isinstance(error, ConnectionClosedError)
        ):
            raise Older from None
        raise line.failure(session.why or _cause(error)) from None


async def _http(line: Line) -> httpx2.AsyncClient:
    http = await trio.to_thread.run_sync(line.http)
    http.event_hooks["response"].append(mending.body)
    return http


@asynccontextmanager
async def _sse(line: Line, ended: Callable[[str], None]) -> AsyncIterator[Any]:
    """The session is the one stream, and the SDK says nothing when that ends."""
    http = await _http(line)
    async with (
        sse_client(
            line.url,
            httpx_client_factory=lambda *_, **__: http,
            max_sse_event_size=MESSAGE_BYTES_MAX,
        ) as (incoming, outgoing),
        trio.open_nursery() as nursery,
    ):
        heard, relayed = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            with heard, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for each in incoming:
                    await heard.send(each)
                ended("It has closed its stream.")

        nursery.start_soon(relay)
        with relayed:
            yield relayed, outgoing
        nursery.cancel_scope.cancel()


class Session:
    def __init__(self, line: Line) -> None:
        self._line, self._news = line, trio.Event()
        self._attendants: list[Attendant] = []
        self.why = ""  # it has ended
        self.client: Client

    @property
    def _is_paw(self) -> bool:
        return (server := self.client.server_info) is not None and server.name == "paw"

    def ended(self, why: str) -> None:
        self.why = why
        self._news.set()

    async def changed(self) -> None:
        await self._news.wait()
        if self.why:
            raise self._line.failure(self.why)
        self._news = trio.Event()

    async def hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._news.set()

    async def listen(self) -> None:
        """Since 2026, a server tells of changes only on a stream that is opened for them."""
        tools = self.client.server_capabilities.tools
        if self.client.protocol_version not in MODERN_PROTOCOL_VERSIONS or not (
            tools and tools.list_changed
        ):
            return
        while True:
            with suppress(MCPError, RuntimeError):
                async with self.client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._news.set()
            await trio.sleep(30)
            self._news.set()

    async def capabilities(self) -> Sequence[Capability]:
        offered, tools = self.client.server_capabilities, list[types.Tool]()
        with self._explained(sent=Stale):
            try:
                tools = await _all(self.client.list_tools, "tools")
            except MCPError as error:  # some have tools, and do not say so
                if offered.tools is not None or isinstance(error, ConnectionClosedError):
                    raise
        found = [
            Capability(t.name, t.description or t.title or "", t.input_schema, "tool", self._is_paw)
            for t in tools
        ]
        if len(msgspec.json.encode(found)) > CATALOG_BYTES_MAX:
            raise Down(f"Its list of tools has more than {CATALOG_BYTES_MAX >> 20} MiB.")
        return found + [RESOURCES] * bool(offered.resources) + [PROMPTS] * bool(offered.prompts)

    async def call(
        self, capability: Capability, arguments: Mapping[str, Any], attendant: Attendant
    ) -> Result:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            share = f"{progress:g}" + (f"/{total:g}" if total else "")
            await attendant.progress(self._line.mask(f"{share} {message or ''}")[:1000].strip())

        if self.why:
            raise Stale(str(self._line.failure(self.why)))
        _calling.set(attendant)
        self._line.begin_call()
        self._attendants.append(attendant)
        try:
            with self._explained(sent=Dropped):
                if capability.kind == "resources":
                    return await self._resources(arguments)
                if capability.kind == "prompts":
                    return await self._prompts(arguments)
                origin: Any = {CHANNEL_KEY: attendant.channel} if self._is_paw else None
                result = await self.client.call_tool(
                    capability.name, dict(arguments), None, progress, meta=origin
                )
                return content.of_call(result)
        except MCPError as error:
            details = f" {error.data}" if error.data else ""
            return Result(f"Error {error.code}: {error.message}{details}", failed=True)
        except (ValidationError, RuntimeError) as error:
            return Result(f"{mending.UNREADABLE}: {error}", failed=True)
        finally:
            self._attendants.remove(attendant)

    async def elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """Before 2026, a question does not name its call. In doubt, no chat gets it."""
        attendant = _calling.get()
        if attendant is None and len({each.chat for each in self._attendants}) == 1:
            attendant = self._attendants[-1]
        if attendant is None:
            return types.ElicitResult(action="cancel")
        is_form = isinstance(params, types.ElicitRequestFormParams)
        try:
            if isinstance(params, types.ElicitRequestFormParams):
                answer = await attendant.inquire(params.message, params.requested_schema)
            else:
                answer = await attendant.inquire(
                    f"{params.message}\nOpen {params.url} and then approve.", {}
                )
        except (PawError, AskError) as error:
            return types.ErrorData(code=types.INVALID_PARAMS, message=str(error))
        if answer is None:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content=dict(answer) if is_form else None)

    async def _resources(self, arguments: Mapping[str, Any]) -> Result:
        if uri := arguments.get("uri"):
            return content.of((await self.client.read_resource(str(uri))).contents)
        lines = [
            content.link(r.uri, r.name, r.description)
            for r in await _all(self.client.list_resources, "resources", 50_000)
        ]
        with suppress(MCPError):
            templates = await _all(self.client.list_resource_templates, "resource_templates")
            lines += [content.link(t.uri_template, t.name, t.description) for t in templates]
        return content.of(lines or ["It has no resources."])

    async def _prompts(self, arguments: Mapping[str, Any]) -> Result:
        if name := arguments.get("name"):
            given = arguments.get("arguments")
            values = {k: str(v) for k, v in given.items()} if isinstance(given, dict) else None
            messages = (await self.client.get_prompt(str(name), values)).messages
            return content.of(piece for m in messages for piece in (f"[{m.role}]", m.content))
        lines = [
            f"{p.name}({', '.join(a.name + '?' * (not a.required) for a in p.arguments or ())}) "
            f"{p.description or ''}"
            for p in await _all(self.client.list_prompts, "prompts")
        ]
        return content.of(lines or ["It has no prompts."])

    @contextmanager
    def _explained(self, sent: type[PawError]) -> Iterator[None]:
        """Tells a request that never reached a session from one that may have been acted on."""
        try:
            yield
        except SessionNotFoundError:
            raise Stale("It has forgotten the session.") from None
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, PawError):
                raise error.__cause__ from None
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            failure = self._line.failure(self.why or _cause(error))
            raise (Stale if unsent else sent)(str(failure)) from None
        except MCPError as error:
            if (refusal := self._line.refusal) is None:
                raise
            if isinstance(failure := self._line.failure(error.message), NeedsLogin):
                raise Stale(str(failure)) from None
            if refusal.status_code == httpx2.codes.BAD_REQUEST and re.search(
                "(?i)session|not initialized", error.message
            ):
                raise Stale("It has forgotten the session.") from None
            if refusal.is_server_error:
                raise sent(str(failure)) from None
            raise


async def _all(
    ask: Callable[..., Awaitable[Any]], field: str, most: int = CAPABILITIES_MAX
) -> list[Any]:
    found, cursor = list[Any](), None
    for _ in range(PAGES_MAX):
        page = await ask(cursor=cursor)
        found += getattr(page, field)
        if len(found) > most:
            break
        if not page.next_cursor or page.next_cursor == cursor:
            return found
        cursor = page.next_cursor
    raise Down(f"It lists more than {most:,} {field}, or {PAGES_MAX:,} pages of them.")


def _innermost(error: BaseException) -> BaseException:
    """paw's own explanation, if a group has one."""
    if not isinstance(error, BaseExceptionGroup):
        return error.__cause__ if isinstance(error.__cause__, PawError) else error
    inner = [_innermost(each) for each in error.exceptions]
    return next((each for each in inner if isinstance(each, PawError)), inner[0])


def _cause(error: BaseException) -> str:
    return f"{cause_of(error).rstrip('.')[:500]}."
