"""HTTP to one provider: a streamed answer, or a plain call."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec
import trio

from paw import __version__
from paw.errors import cause_of
from paw.models import failures
from paw.models.assembly import Assembly
from paw.models.choice import Provider, merged
from paw.models.exchange import TIMEOUT, ModelFailure, Request
from paw.models.pacing import WINDOW_S, Trickle
from paw.models.protocols import protocol

STREAMS_MAX = 4096
EVENT_BYTES_MAX = 16_000_000
BODY_BYTES_MAX = 32_000_000
CLOSE_S = 1  # for the response to end after its last event, so that the connection can be kept


def make_client(
    provider: Provider, transport: httpx2.AsyncBaseTransport | None
) -> httpx2.AsyncClient:
    host = urlsplit(provider.base_url).hostname or "127.0.0.1"
    return httpx2.AsyncClient(
        transport=transport,
        headers={"User-Agent": f"paw/{__version__}"},
        limits=httpx2.Limits(max_connections=STREAMS_MAX, max_keepalive_connections=100),
        timeout=httpx2.Timeout(None, connect=min(provider.timeout_s, 20)),
        proxy=provider.proxy or None,
        mounts=None if provider.proxy else proxy_exemption(host),
    )


def proxy_exemption(host: str) -> dict[str, None]:
    """For this machine, since a proxy would reach its own."""
    return {f"all://{f'[{host}]' if ':' in host else host}": None} if is_loopback(host) else {}


class Connection:
    def __init__(self, client: httpx2.AsyncClient, provider: Provider, url: str, key: str) -> None:
        self.provider, self.url, self._client, self._key = provider, url, client, key
        self._protocol = protocol(provider.protocol)
        self._headers = self._protocol.headers(key) | dict(provider.headers)

    async def stream(self, request: Request, answer: Assembly) -> None:
        path, fields = self._protocol.request(request)
        options = request.model.options
        body = msgspec.json.encode(merged(fields, options) if options else fields)
        headers, provider = self._headers | {"Content-Type": "application/json"}, self.provider
        try:
            with self._explained(), trio.move_on_after(provider.timeout_s) as waiting:
                async with self._client.stream(
                    "POST", self.url + path, content=body, headers=headers
                ) as response:
                    kind = response.headers.get("Content-Type", "").lower()
                    if response.status_code != 200 or not kind.startswith("text/event-stream"):
                        raise await _refusal(response)
                    await self._read(response, answer, waiting)
        except ModelFailure as failure:
            if answer.finish is None or not isinstance(failure.__context__, httpx2.HTTPError):
                raise  # after the finish reason, only the usage can be missing
        if waiting.cancelled_caught and answer.finish is None:
            if answer.progress:
                stalled = f"it stalled for {provider.idle_timeout_s:g} s (idle_timeout_s)"
                raise ModelFailure(stalled, TIMEOUT, retries=1)
            # Trying again would only start a slow machine on the same long prompt.
            silent = f"it sent no token in {provider.timeout_s:g} s (timeout_s)"
            raise ModelFailure(silent, TIMEOUT, retries=0)

    async def call(self, method: str, url: str, within: float, **more: Any) -> Any:
        """The JSON that it answers with."""
        with self._explained(), trio.move_on_after(within):
            async with self._client.stream(method, url, headers=self._headers, **more) as response:
                if not response.is_success:
                    raise await _refusal(response)
                return msgspec.json.decode(await _body(response, BODY_BYTES_MAX) or b"null")
        raise ModelFailure(f"it did not answer in {within:g} s", TIMEOUT, retries=0)

    async def _read(
        self, response: httpx2.Response, answer: Assembly, waiting: trio.CancelScope
    ) -> None:
        """Only tokens put the deadline off: a server that has stalled may still send pings."""
        feed, trickle, idle_s = (
            self._protocol.decoder(answer),
            Trickle(),
            self.provider.idle_timeout_s,
        )
        progress, renew_at = 0, 0.0
        async for event in httpx2.EventSource(response, EVENT_BYTES_MAX):
            if answer.over or not event.data:
                continue
            feed(event.data)
            if answer.over:
                waiting.deadline = trio.current_time() + CLOSE_S
                continue
            rest = trickle.calls_for_rest()
            if answer.progress != progress and trickle.last >= renew_at:  # moving it is costly
                renew_at = trickle.last + idle_s / 100
                waiting.deadline = renew_at + idle_s
            progress = answer.progress
            if rest and answer.finish is None:
                await trio.sleep(WINDOW_S)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
            raise ModelFailure(f"{self.url} is not a usable URL ({error})", retries=0) from None
        except httpx2.HTTPError as error:
            raise ModelFailure(f"the connection to {self.url} failed ({cause_of(error)})") from None
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise ModelFailure(f"it sent something that cannot be read ({error})") from None
        except ModelFailure as failure:
            message = str(failure).replace(self._key, "***") if self._key else str(failure)
            failure.args = (message[:600],)  # providers quote a wrong key
            raise


async def _refusal(response: httpx2.Response) -> ModelFailure:
    body = await _body(response, 65_536)
    return failures.of_response(
        response.status_code, response.headers, body, response.reason_phrase
    )


async def _body(response: httpx2.Response, most: int) -> bytes:
    body = bytearray()
    async for block in response.aiter_bytes():
        body += block
        if len(body) > most:
            break
    return bytes(body)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
