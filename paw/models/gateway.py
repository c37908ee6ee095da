"""One actor per provider. It owns the connections, and runs each request as a child."""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial

import httpx2
import trio
from msgspec import Struct

from actors import Actor, Ended, Reply
from paw import __version__
from paw.errors import cause_of
from paw.models import chat_completions
from paw.models.choice import Provider
from paw.models.exchange import REJECTED, Completion, ModelFailure, Request
from paw.models.local.process import Endpoint, served
from paw.models.pacing import WINDOW_S, Pacer, Sink, Trickle

STREAMS_MAX = 4096
EVENT_BYTES_MAX = 16_000_000
CLOSE_S = 1  # for the response to end after its last event, so that the connection can be kept

MakeTransport = Callable[[], httpx2.AsyncBaseTransport]


class Complete(Struct, frozen=True):
    reply: Reply[Completion | ModelFailure]
    request: Request
    sink: Sink


GatewayMail = Complete | Ended


async def gateway(
    me: Actor[GatewayMail], provider: Provider, transport: MakeTransport | None
) -> None:
    async with AsyncExitStack() as stack:
        if provider.weights:
            locate = await stack.enter_async_context(served(provider))
        else:
            locate = partial(_known, Endpoint(provider.base_url, provider.api_key))
        client = None
        with suppress(ImportError, ValueError, OSError, httpx2.InvalidURL):  # may quote a password
            client = await stack.enter_async_context(_client(provider, transport))

        async def complete(request: Request, sink: Sink) -> Completion | ModelFailure:
            if client is None:
                cause = "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY, NO_PROXY or SSL_CERT_FILE is unusable"
                return ModelFailure(cause, retry=False)
            try:
                endpoint = await locate()
            except ModelFailure as failure:
                return failure
            if client.is_closed:  # children outlast the loop below by a moment
                return ModelFailure("paw was restarting its connections")
            return await _stream(client, endpoint, request, sink)

        async for message in me:
            if isinstance(message, Complete):
                me.delegate(message.reply, complete, message.request, message.sink)


async def _known(endpoint: Endpoint) -> Endpoint:
    return endpoint


def _client(provider: Provider, transport: MakeTransport | None) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        transport=transport() if transport else None,
        headers={"User-Agent": f"paw/{__version__}", "Content-Type": "application/json"},
        limits=httpx2.Limits(max_connections=STREAMS_MAX, max_keepalive_connections=100),
        timeout=httpx2.Timeout(provider.timeout_s, connect=min(provider.timeout_s, 20)),
        trust_env=not provider.weights,  # a proxy is for the way out, not for our own child
    )


async def _stream(
    client: httpx2.AsyncClient, endpoint: Endpoint, request: Request, sink: Sink
) -> Completion | ModelFailure:
    pacer = Pacer(sink)
    result: Completion | ModelFailure
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pacer.run)
        try:
            result = await _exchange(client, endpoint, request, chat_completions.Decoder(pacer.add))
        except ModelFailure as failure:
            message = str(failure).replace(endpoint.key, "***") if endpoint.key else str(failure)
            failure.args, result = (message[:600],), failure  # providers quote a wrong key
        nursery.cancel_scope.cancel()
    return result


async def _exchange(
    client: httpx2.AsyncClient,
    endpoint: Endpoint,
    request: Request,
    decoder: chat_completions.Decoder,
) -> Completion:
    url, body = endpoint.url + chat_completions.PATH, chat_completions.body(request)
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    try:
        async with client.stream("POST", url, content=body, headers=headers) as response:
            kind = response.headers.get("Content-Type", "").lower()
            if response.status_code != 200 or not kind.startswith("text/event-stream"):
                raise await _refusal(response)
            trickle = Trickle()
            with trio.CancelScope() as reading:
                async for event in httpx2.EventSource(response, EVENT_BYTES_MAX):
                    decoder.feed(event.data)
                    if event.data == chat_completions.DONE:
                        reading.deadline = min(reading.deadline, trio.current_time() + CLOSE_S)
                    elif trickle.calls_for_rest() and decoder.finish is None:
                        await trio.sleep(WINDOW_S)
    except httpx2.ReadTimeout:
        if decoder.finish is None:
            silent = f"it was silent for {client.timeout.read:g} s"
            raise ModelFailure(silent, "MODEL_TIMEOUT", retry=False) from None
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
        raise ModelFailure(f"{endpoint.url} is not a usable URL ({error})", retry=False) from None
    except httpx2.HTTPError as error:
        if decoder.finish is None:  # after the finish reason, only the usage can be missing
            cause = cause_of(error)
            raise ModelFailure(f"the connection to {endpoint.url} failed ({cause})") from None
    return decoder.result()


async def _refusal(response: httpx2.Response) -> ModelFailure:
    status, body = response.status_code, b""
    async for block in response.aiter_bytes():
        if len(body := body + block) > 65_536:
            break
    said = chat_completions.error_text(body) or response.reason_phrase
    if status < 400:
        message = f"it sent no event stream, so check its URL (HTTP {status}: {said})"
        return ModelFailure(message, retry=False)
    message = f"HTTP {status}: {said}"
    if status in (401, 403):
        return ModelFailure(message, "UNAUTHORIZED_MODEL_ACCESS", retry=False)
    if status < 500 and status not in (408, 409, 429):
        return ModelFailure(message, REJECTED, retry=False)
    wait_s = None
    with suppress(KeyError, ValueError):
        wait_s = max(0.0, float(response.headers["Retry-After"]))
    return ModelFailure(message, wait_s=wait_s)
