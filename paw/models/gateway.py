"""One actor per provider. It owns the connections and limits, and runs requests as children."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, assert_never

import httpx2
import trio
from msgspec import Struct

from actors import Actor, Ended, Reply
from paw.journal.records import Usage
from paw.models import discovery
from paw.models.assembly import Assembly
from paw.models.choice import Facts, Provider
from paw.models.connection import Connection, make_client
from paw.models.exchange import Completion, ModelFailure, Request
from paw.models.local.process import Endpoint, served
from paw.models.pacing import Pacer, Sink
from paw.models.throttle import Throttle

FACTS_KEPT, FACTS_KEPT_S = 256, 1800
BAD_PROXY = "its proxy, HTTP_PROXY, HTTPS_PROXY, ALL_PROXY, NO_PROXY or SSL_CERT_FILE is unusable"

MakeTransport = Callable[[], httpx2.AsyncBaseTransport]

Wasted = Callable[[Usage, int], Awaitable[None]]
"""Told of an answer that began and is not used: what the provider counted, and its characters."""


class Complete(Struct, frozen=True):
    reply: Reply[Completion | ModelFailure]
    request: Request
    sink: Sink
    wasted: Wasted


class Describe(Struct, frozen=True):
    reply: Reply[Facts]
    model: str


class Use(Struct, frozen=True):
    """Any other call, such as a listing or a transcription. Its failure comes as a value too."""

    reply: Reply[Any]
    work: Callable[[Connection], Awaitable[object]]


GatewayMail = Complete | Describe | Use | Ended


async def gateway(
    me: Actor[GatewayMail], provider: Provider, transport: MakeTransport | None
) -> None:
    async with AsyncExitStack() as stack:
        locate = await stack.enter_async_context(served(provider)) if provider.weights else None
        client = None
        with suppress(ImportError, ValueError, OSError, httpx2.InvalidURL):  # may quote a password
            client = await stack.enter_async_context(
                make_client(provider, transport and transport())
            )
        own = Gateway(provider, client, locate)
        async for message in me:
            match message:
                case Complete(completed, request, sink, wasted):
                    me.delegate(completed, own.complete, request, sink, wasted)
                case Describe(described, model) if facts := own.known(model):
                    described.send(facts)
                case Describe(described, model):
                    me.delegate(described, own.describe, model)
                case Use(used, work):
                    me.delegate(used, own.use, work)
                case Ended():
                    pass
                case _:
                    assert_never(message)


class Gateway:
    def __init__(
        self,
        provider: Provider,
        client: httpx2.AsyncClient | None,
        locate: Callable[[], Awaitable[Endpoint]] | None,
    ) -> None:
        self._provider, self._client, self._locate = provider, client, locate
        self._throttle = Throttle(provider)
        self._facts: dict[str, tuple[float, Facts]] = {}
        self._thinkers: set[str] = set()  # whose last answer began inside a think tag
        self._finding = trio.CapacityLimiter(1)

    def known(self, model: str) -> Facts | None:
        until, facts = self._facts.get(model, (0, None))
        return facts if trio.current_time() < until else None

    async def describe(self, model: str) -> Facts:
        async with self._finding:  # so that turns which start together ask once
            if (facts := self.known(model)) is None:
                try:
                    facts, kept_s = (
                        await discovery.describe(await self._connect(), model),
                        FACTS_KEPT_S,
                    )
                except ModelFailure:  # the request that follows will say why
                    facts, kept_s = self._facts.get(model, (0, Facts(model)))[1], 30
                if len(self._facts) >= FACTS_KEPT:
                    self._facts.clear()
                self._facts[model] = trio.current_time() + kept_s, facts
            return facts

    async def use(self, work: Callable[[Connection], Awaitable[object]]) -> object:
        try:
            async with self._throttle.turn(""):
                return await work(await self._connect())
        except ModelFailure as failure:
            return failure

    async def complete(
        self, request: Request, sink: Sink, wasted: Wasted
    ) -> Completion | ModelFailure:
        model, result = request.model.id, None
        answer = Assembly(request, (pacer := Pacer(sink)).add, thinking=model in self._thinkers)
        try:
            result = await self._exchange(request, answer, pacer)
        finally:
            if answer.progress and not isinstance(result, Completion):
                await wasted(answer.usage, answer.progress)
        if isinstance(result, Completion) and answer.opens_thinking != (model in self._thinkers):
            self._thinkers ^= {model}
        return result

    async def _exchange(
        self, request: Request, answer: Assembly, pacer: Pacer
    ) -> Completion | ModelFailure:
        result: Completion | ModelFailure
        async with self._throttle.turn(request.model.id), trio.open_nursery() as nursery:
            nursery.start_soon(pacer.run)
            try:
                await (await self._connect()).stream(request, answer)
                result = answer.result()
                self._throttle.answered()
            except ModelFailure as failure:
                result = failure
                if failure.throttled:
                    self._throttle.refused(request.model.id, failure.wait_s)
            nursery.cancel_scope.cancel()
        return result

    async def _connect(self) -> Connection:
        provider = self._provider
        if self._client is None:
            raise ModelFailure(BAD_PROXY, retries=0)
        url, key = await self._locate() if self._locate else (provider.base_url, provider.api_key)
        if self._client.is_closed:  # children outlast the actor's loop by a moment
            raise ModelFailure("paw was restarting its connections")
        return Connection(self._client, provider, url, key)
