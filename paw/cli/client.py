"""Finding the home's daemon, starting it if need be, and calling its API."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx2

from paw.cli.terminal import note
from paw.errors import PawError
from paw.home import lock
from paw.home.layout import Home

START_S = 60


class NoDaemon(PawError):
    exit_code = 3


class Client:
    def __init__(self, home: Home, url: str, agent: str | None = None) -> None:
        self.home, self.url = home, url
        headers = {b"Authorization": f"Bearer {lock.token(home, os.environ)}".encode()}
        self.headers = headers | ({b"X-Agent-Id": quote(agent).encode()} if agent else {})
        self._http = httpx2.Client(
            base_url=f"{url}/api",
            headers=self.headers,
            timeout=180,
            trust_env=False,  # no proxy gets the token
            verify=False,  # the daemon speaks plain HTTP, and loading certificates is slow
        )

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        return self.fetch(method, path, body, **query).json()

    def fetch(self, method: str, path: str, body: object = None, **query: Any) -> httpx2.Response:
        try:
            with self.open(method, path, body, **query) as response:
                response.read()
                return response
        except httpx2.TransportError as error:
            raise NoDaemon(f"The daemon did not answer ({error}). See {self.home.log}.") from None

    @contextmanager
    def open(
        self, method: str, path: str, body: object, headers: Any = None, **query: Any
    ) -> Iterator[httpx2.Response]:
        with self._http.stream(method, path, json=body, params=query, headers=headers) as response:
            if response.is_error:
                raise refusal(response)
            yield response


def refusal(response: httpx2.Response) -> PawError:
    if response.status_code == 401:
        return PawError("The daemon has another token. Set PAW_TOKEN as it was set for it.")
    try:
        detail = json.loads(response.read())["detail"]
    except (ValueError, LookupError, TypeError):
        detail = f"The daemon refused the request with HTTP {response.status_code}."
    return (NoDaemon if response.status_code in (503, 504) else PawError)(detail)


def segment(text: str) -> str:
    """Text as one segment of a URL's path."""
    return quote(text, safe="").replace(".", "%2E")


def connect(agent: str | None = None, *, start: bool = True) -> Client:
    home = Home.from_environment()
    if (running := lock.find(home)) is not None and running.url:
        return Client(home, running.url, agent)
    if running is None and not start:
        raise NoDaemon("The daemon is not running. Start it with `paw` or `paw serve`.")
    return Client(home, _start(home, spawn=running is None), agent)


def _start(home: Home, *, spawn: bool) -> str:
    home.prepare()
    with home.log.open("ab") as log:
        logged, argv = log.tell(), [sys.executable, "-P", "-m", "paw", "serve"]
        child = None
        if spawn:
            child = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=home.root,
                env=os.environ | {"PAW_HOME": str(home.root)},
                start_new_session=True,
            )
    deadline = time.monotonic() + START_S
    while time.monotonic() < deadline:
        ended = child is None or child.poll() is not None
        if (running := lock.find(home)) is not None and running.url:
            if child is not None and running.pid == child.pid:
                note(f"Started the daemon at {running.url}. `paw stop` stops it.")
            return running.url
        if ended and running is None:
            break
        time.sleep(0.02)
    why = home.log.read_bytes()[logged:].decode(errors="replace").strip().removeprefix("paw: ")
    raise NoDaemon(f"The daemon did not start: {why[-2000:] or f'see {home.log}'}")
