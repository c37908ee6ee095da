"""A connection to Playwright's server, with the tools and results that paw makes of it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import trio
from msgspec.structs import replace

from paw.drivers.browser import files, launch
from paw.drivers.browser.traffic import Traffic
from paw.drivers.line import Connect, Line, Site
from paw.drivers.port import Attendant, Capability, Connection, Result
from paw.errors import PawError
from paw.governance import paths
from paw.sandbox.proxy import host_and_port

PREFIX = "browser_"
CLOSE_S = 3


@asynccontextmanager
async def connect(line: Line, mcp: Connect) -> AsyncIterator[Connection]:
    traffic = Traffic(line)
    line.plan, line.reach = partial(launch.plan, line), traffic.reach
    with paths.folder_at(line.site.folder, create=True) as folder:
        async with await mcp(line) as server:
            browser = Browser(server, line.site, traffic, folder)
            yield browser
            with trio.move_on_after(CLOSE_S), suppress(PawError):
                await browser.close()


class Browser:
    """Chromium starts with the first call, so a second server can be tried beside the first."""

    def __init__(self, server: Connection, site: Site, traffic: Traffic, folder: int) -> None:
        self._server, self._site, self._traffic, self._folder = server, site, traffic, folder
        self._has_profile = False
        self._turns = trio.CapacityLimiter(1)  # all calls act on the one current tab

    async def changed(self) -> None:
        await self._server.changed()

    async def capabilities(self) -> Sequence[Capability]:
        known = launch.preset().unasked | launch.preset().asking
        offered = map(_offered, await self._server.capabilities())
        return [each for each in offered if each.kind == "tool" and each.name in known]

    async def call(
        self, capability: Capability, arguments: Mapping[str, Any], attendant: Attendant
    ) -> Result:
        # The server also takes arguments that it does not list, such as another root for files.
        given = {k: v for k, v in arguments.items() if k in capability.parameters["properties"]}
        async with self._turns:
            if not self._has_profile:
                await files.claim(self._site, self._folder)
                self._has_profile = True
            if given.get("url"):
                self._traffic.visited = host_and_port(given["url"])
            theirs = replace(capability, name=PREFIX + capability.name)
            result = await self._server.call(theirs, given, attendant)
            result = await trio.to_thread.run_sync(files.with_contents, self._site, result)
            return replace(
                result, text="\n".join([*self._traffic.refusals(), result.text or "Done."])
            )

    async def close(self) -> None:
        """Chromium saves new cookies only every 30 s, and when it is closed."""
        if self._has_profile:
            await self._server.call(Capability(f"{PREFIX}close", "", {}), {}, Nobody())


class Nobody:
    chat = channel = ""

    async def progress(self, text: str) -> None:
        pass

    async def inquire(self, message: str, form: Mapping[str, Any]) -> None:
        pass


def _offered(theirs: Capability) -> Capability:
    """With a `filename`, the result would go to a folder that the agent cannot read."""
    kept = {k: v for k, v in theirs.parameters.get("properties", {}).items() if k != "filename"}
    parameters = {**theirs.parameters, "properties": kept}
    return replace(theirs, name=theirs.name.removeprefix(PREFIX), parameters=parameters)
