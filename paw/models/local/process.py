"""Keeping a local model's server alive for as long as its gateway is."""

import importlib.util
import re
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import NamedTuple

import trio

from actors import process_group
from paw.models.choice import Provider
from paw.models.exchange import ModelFailure
from paw.models.local.download import NEEDS_EXTRA

LOAD_S = 600
_ERROR = re.compile(r"^[\d.]+ E (.*)", re.MULTILINE)


class Endpoint(NamedTuple):
    url: str
    key: str


class ServerDied(Exception):
    pass


class Server:
    """Starts when it is first needed. Dying later is a crash, which restarts the gateway."""

    def __init__(self, nursery: trio.Nursery, provider: Provider) -> None:
        self._nursery, self._weights = nursery, provider.weights
        given = map(str, (provider.weights, provider.window, provider.answer_tokens))
        self._argv = [sys.executable, "-P", "-m", "paw.models.local.server", *given]
        self._settled: trio.Event | None = None
        self._endpoint: Endpoint | None = None
        self._errors = b""  # the end of what it wrote to standard error

    async def locate(self) -> Endpoint:
        if self._settled is None:
            if importlib.util.find_spec("xllamacpp") is None:
                raise ModelFailure(NEEDS_EXTRA, retries=0)
            self._settled = trio.Event()
            self._nursery.start_soon(self._run, self._settled)
        await self._settled.wait()
        if self._endpoint is None:
            raise ModelFailure(
                f"llama.cpp could not load {self._weights}. If the file is damaged, delete it and "
                f"run `paw setup`. {self._cause()}",
                retries=0,
            )
        return self._endpoint

    async def _run(self, settled: trio.Event) -> None:
        key, self._errors = secrets.token_hex(24), b""
        async with (
            process_group(self._argv, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process,
            trio.open_nursery() as nursery,
        ):
            assert process.stdin and process.stdout and process.stderr  # noqa: PT018
            nursery.start_soon(self._keep_errors, process.stderr)
            with trio.move_on_after(LOAD_S), suppress(trio.BrokenResourceError):
                await process.stdin.send_all(f"{key}\n".encode())
                if address := (await process.stdout.receive_some()).decode().strip():
                    self._endpoint = Endpoint(f"{address}/v1", key)
                    settled.set()
            if self._endpoint is None:
                process.kill()
            status = await process.wait()
        if self._endpoint is not None:
            raise ServerDied(f"llama.cpp exited with status {status}. {self._cause()}")
        self._settled = None
        settled.set()

    async def _keep_errors(self, stream: trio.abc.ReceiveStream) -> None:
        async for block in stream:
            self._errors = (self._errors + block)[-2000:]

    def _cause(self) -> str:
        """The first error that llama.cpp logged, since the later ones follow from it."""
        text = self._errors.decode(errors="replace")
        return " ".join((found[1] if (found := _ERROR.search(text)) else text).split())[-300:]


@asynccontextmanager
async def served(provider: Provider) -> AsyncIterator[Callable[[], Awaitable[Endpoint]]]:
    """Yields a function that waits for the server and says where it is."""
    async with trio.open_nursery() as nursery:
        try:
            yield Server(nursery, provider).locate
        finally:
            nursery.cancel_scope.cancel()
