"""The way to one server: a program with a clean environment, or an HTTP client."""

import hashlib
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import trio
from msgspec import Struct

from paw import __version__
from paw.drivers import confinement, credentials
from paw.drivers.oauth.messages import SERVICE as KEYRING
from paw.drivers.port import Connection, Down, NeedsLogin
from paw.errors import Invalid
from paw.governance import paths
from paw.home.cards import REFERENCE, SECRET_NAME, Card
from paw.home.masking import Mask
from paw.home.settings import Settings
from paw.models.connection import proxy_exemption
from paw.registry.services import Parts
from paw.sandbox import surroundings
from paw.sandbox.launcher import NONE, Confinement
from paw.sandbox.piped import Program
from paw.sandbox.proxy import Reach
from paw.sandbox.warden.plan import Plan

# For a server without a sandbox, besides what a command gets.
PASSED_ON = ("HOME", "PATH", "SHELL", "TMPDIR", "XDG_RUNTIME_DIR", "DOCKER_HOST")
PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
INSTALLERS = {"npx": "Node.js", "node": "Node.js", "uvx": "uv", "uv": "uv"}

_answers: ContextVar[list[httpx2.Response]] = ContextVar("answers")


class Site(Struct, frozen=True, eq=False):
    """A card, with the settings that it was read with."""

    name: str
    card: Card
    settings: Settings

    def fill(self, text: str) -> str:
        """With the value of each reference."""
        return REFERENCE.sub(lambda found: self.settings.secret(found[1] or found[2]), text)

    def values(self) -> dict[str, str]:
        return {name: self.settings.secret(name, required=False) for name in self.card.references}

    def key(self) -> str:
        """It changes when a new connection is needed: with the card, or with one of its secrets."""
        return hashlib.sha256(
            f"{self.card.endpoint}{self.values()}".encode(errors="replace")
        ).hexdigest()

    def argv(self) -> list[str]:
        program, rest = self.executable()
        return [program, *(self._at_home(self.fill(word)) for word in (*rest, *self.card.args))]

    def executable(self) -> tuple[str, list[str]]:
        """With the words after it, since people put a whole line into `command`."""
        path = self.settings.environment.get("PATH")

        def find(name: str) -> str | None:
            name = self._at_home(self.fill(name))
            return shutil.which(os.path.join(self.cwd, name) if "/" in name else name, path=path)

        words = [self.card.command or ""]
        try:
            words = words if find(words[0]) else shlex.split(words[0])
        except ValueError as error:
            raise Invalid(f"The command of {self.name} cannot be read: {error}.") from None
        if (program := find(name := words[0])) is None:
            hint = f" It comes with {INSTALLERS[name]}." if name in INSTALLERS else ""
            raise Invalid(f"{name[:200]} is not installed, or not on the daemon's PATH.{hint}")
        return os.path.abspath(program), words[1:]

    def _at_home(self, word: str) -> str:
        is_there = word == "~" or word.startswith("~/")
        return paths.owner_home(self.settings) + word[1:] if is_there else word

    @property
    def folder(self) -> str:
        return os.path.realpath(self.settings.folder.drivers / self.name)

    @property
    def cwd(self) -> str:
        return self.path(self.card.cwd) if self.card.cwd else self.folder

    def path(self, text: str) -> str:
        """A relative one starts in the work folder."""
        root = paths.work_folder(self.settings)
        return paths.resolve(self.fill(text), root, paths.owner_home(self.settings))


class Line:
    """For one attempt to connect."""

    def __init__(self, site: Site, parts: Parts) -> None:
        self.site, self.parts = site, parts
        self._answers: list[httpx2.Response] = []  # the latest, outside any call
        self._program: Program | None = None
        # A preset puts its own in their place.
        self.plan: Callable[[Confinement, dict[str, str]], Plan] = self._plan
        self.reach: Reach = partial(confinement.reach, parts, site.name, site.card.hosts)
        own = Mask({f"${k}": v for k, v in site.values().items() if SECRET_NAME.fullmatch(k)})
        self._credential: credentials.Credential | None = None
        self._mask: Callable[[str], str] = lambda text: own(site.settings.mask(text))

    def mask(self, text: str) -> str:
        return self._mask(self._credential.mask(text) if self._credential else text)

    @property
    def refusal(self) -> httpx2.Response | None:
        """Of the latest request of this call, so that no call is repeated for another's."""
        return next((each for each in _answers.get(self._answers) if each.is_error), None)

    def begin_call(self) -> None:
        """For the rest of this task. The SDK sends each request in its sender's context."""
        _answers.set([])

    def failure(self, cause: str) -> Down:
        """With what the server has said last."""
        if self.refusal is not None:
            status = f"HTTP {self.refusal.status_code} {self.refusal.reason_phrase}".strip()
            if self.refusal.status_code == httpx2.codes.UNAUTHORIZED:
                return NeedsLogin(
                    f"It answered {status}. {credentials.advice(self.site.name, self.site.card)}"
                )
            cause = f"It answered {status}."
        errors = self._program.last_errors if self._program else []
        return Down(self.mask("\n".join([cause, *(e for e in errors if e not in cause)])))

    @asynccontextmanager
    async def program(self) -> AsyncIterator[Program]:
        box = await self.parts.sandboxes.confinement()
        credential = await trio.to_thread.run_sync(self._credit)
        own = credential.bound(await credential.values())
        plan = await trio.to_thread.run_sync(self.plan, box, own)
        async with self.parts.sandboxes.piped(plan, self.reach) as self._program:
            yield self._program

    def http(self) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            """A server need not offer the stream that a GET asks for, nor a DELETE."""
            if response.request.method == "POST" or self.site.card.route == "sse":
                _answers.get(self._answers)[:] = [response]

        from paw.drivers.oauth.signer import Signer  # it loads the SDK, so call this in a thread

        credential = self._credit()
        fixed = credential.headers(credential.own_values()) if credential.is_fixed else {}
        return httpx2.AsyncClient(
            headers={"User-Agent": f"paw/{__version__}"} | fixed,
            auth=None if credential.is_fixed else Signer(credential),
            timeout=httpx2.Timeout(None, connect=min(self.site.card.connect_s, 20)),
            mounts=proxy_exemption(urlsplit(self.url).hostname or ""),
            event_hooks={"response": [note]},
        )

    @property
    def url(self) -> str:
        return self.site.fill(self.site.card.url or "")

    def _credit(self) -> credentials.Credential:
        site, ring = self.site, self.parts.service(KEYRING)
        self._credential = credentials.Credential(site.name, site.card, site.fill, ring)
        return self._credential

    def _plan(self, box: Confinement, own: dict[str, str]) -> Plan:
        site, card, settings = self.site, self.site.card, self.site.settings
        os.makedirs(f"{site.folder}/tmp", mode=0o700, exist_ok=True)
        argv = site.argv()
        if not os.path.isdir(site.cwd):
            raise Invalid(f"There is no folder {site.cwd}.")
        named = confinement.agents_files(settings, [*argv, *own.values(), site.cwd], site.cwd)
        if not (
            card.sandbox
            if card.sandbox is not None
            else named or card.read or card.write or card.hosts
        ):
            wanted = (*surroundings.PASSED_ON, *PASSED_ON, *PROXIES, *map(str.upper, PROXIES))
            usual = {k: v for k, v in settings.environment.items() if k in wanted}
            return Plan(
                NONE, argv, {"LANG": "C.UTF-8", "TZ": settings.zone.key} | usual | own, site.cwd, {}
            )
        if box.name == NONE:
            raise Invalid(
                "It needs a sandbox, unless its card has `sandbox: false`. "
                f"{' '.join(box.failures)}"
            )
        return self.confined(box, argv, own, [site.cwd], named)

    def confined(
        self,
        box: Confinement,
        argv: list[str],
        own: dict[str, str],
        reads: list[str],
        writes: list[str],
    ) -> Plan:
        """With these variables and paths, and the paths that its card names."""
        site, card, settings = self.site, self.site.card, self.site.settings
        reads = [*map(site.path, card.read), os.path.realpath(argv[0]), *reads]
        view = confinement.view(
            settings, box.machine, site.folder, reads, [*writes, *map(site.path, card.write)]
        )
        usual = surroundings.environment(
            settings.environment, box.machine, Path(site.folder), settings.zone.key
        )
        usual = surroundings.without_home(usual, box.machine) | {"HOME": site.folder}
        limits = settings.agent.sandbox
        return Plan(
            box.backend,
            argv,
            usual | own,
            site.cwd,
            view,
            limits.memory_mib << 20,
            limits.processes,
        )


Connect = Callable[[Line], Awaitable[AbstractAsyncContextManager[Connection]]]
"""What a protocol registers, as an extension of the kind `driver`."""
