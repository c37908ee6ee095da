"""A tool of the browser. Its URL is judged as that of `web_fetch`, and its files as reads."""

import json
import os
from functools import partial
from urllib.parse import urlsplit

from paw.drivers.browser import launch
from paw.drivers.browser.files import FILE_BYTES_MAX
from paw.drivers.line import Site
from paw.drivers.port import Capability
from paw.drivers.tool import DriverTool, Given
from paw.governance import paths
from paw.governance.effects import Effect, Invokes, Reads
from paw.home.cards import Card
from paw.sandbox.proxy import host_and_port
from paw.tools.tool import Output, Scope, ToolError
from paw.tools.web import Fetch, web_fetch

UPLOADS_MAX = 8


class BrowserTool(DriverTool):
    """No result vouches for a URL: the model can type one into a page, and read it back."""

    def __init__(
        self, name: str, driver: str, capability: Capability, accepted: str | None
    ) -> None:
        super().__init__(name, driver, capability, accepted)
        self._gating["owner_only"] = True  # the profile holds the owner's sign-ins

    def _effects(self, call: Given) -> list[Effect]:
        arguments = json.dumps(call.values, ensure_ascii=False)
        vetted = self._capability.name in launch.preset().unasked
        return [
            *(web_fetch.effects(page) if (page := _page(call)) else ()),
            *map(Reads, _uploads(call)),
            Invokes(arguments, self._digest, self.is_changed, vetted),
        ]

    async def _run(self, call: Given, scope: Scope) -> Output:
        values = {name: value for name, value in call.values.items() if value is not None}
        if page := _page(call):
            values["url"] = _as_judged(page.whole_url)
        if uploads := _uploads(call):
            folders = scope.grant.root, scope.grant.cwd
            for real in map(scope.real, uploads):
                # A rule that allows the tool also answers the question about such a read.
                if not any(paths.is_inside(real, folder) for folder in folders):
                    raise ToolError(f"Copy {real} into the work folder, and upload the copy.")
            site = Site(self._driver, Card.model_validate({"preset": "browser"}), scope.settings)
            values["paths"] = [
                await scope.read(partial(_hand_over, scope.real(path), site)) for path in uploads
            ]
        return await super()._run(Given(values), scope)


def _page(call: Given) -> Fetch | None:
    if not (url := call.values.get("url")):
        return None
    if not isinstance(url, str):
        raise ToolError("url must be a string.")
    return Fetch(url)


def _as_judged(url: str) -> str:
    """Chromium reads some hosts differently, such as one with an ß."""
    host, port = host_and_port(url)
    name = f"[{host}]" if ":" in host else host
    return urlsplit(url)._replace(netloc=f"{name}:{port}").geturl()


def _uploads(call: Given) -> list[str]:
    given = call.values.get("paths") or []
    if not (isinstance(given, list) and all(isinstance(path, str) for path in given)):
        raise ToolError("paths must be a list of strings.")
    if len(given) > UPLOADS_MAX:
        raise ToolError(f"At most {UPLOADS_MAX} files can be uploaded at once.")
    return given


def _hand_over(real: str, site: Site) -> str:
    """A copy, since the browser sees none of the agent's files."""
    try:
        with paths.file_at(real) as file:
            if os.fstat(file.fileno()).st_size > FILE_BYTES_MAX:
                raise ToolError(f"{real} is over {FILE_BYTES_MAX >> 20} MiB.")
            return paths.copy_in(file, launch.output(site), "uploads", os.path.basename(real))
    except OSError as error:
        raise ToolError(f"{real} cannot be uploaded: {error.strerror}.") from None
