"""One call's talk with a language server: start it on a project, open a file and ask."""

import math
import os
from typing import Any

import msgspec
from msgspec import Struct

from paw.tools.coding.client import Client
from paw.tools.coding.documents import Document, path_of, uri_of
from paw.tools.coding.servers import Server
from paw.tools.tool import ToolError

PUBLISHED_QUIET_S = 0.5  # a server may publish an empty list first, and its findings after
CAPABILITIES = {
    "textDocument": {
        "hover": {"contentFormat": ["plaintext", "markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {},
        "diagnostic": {},
    },
    "window": {"workDoneProgress": True},
}


class Initialized(Struct, frozen=True):
    capabilities: dict[str, Any]


class Published(Struct, frozen=True):
    uri: str
    diagnostics: list[Any]


class Conversation:
    def __init__(self, server: Server, client: Client) -> None:
        self.server, self._client = server, client
        self._offered: dict[str, Any] = {}

    async def begin(self, root: str) -> None:
        hello = {
            "processId": None,  # the sandbox does not show paw's, and a server would then exit
            "rootUri": uri_of(root),
            "workspaceFolders": [{"uri": uri_of(root), "name": os.path.basename(uri_of(root))}],
            "capabilities": CAPABILITIES,
            "initializationOptions": self.server.options,
        }
        answer = await self._client.request("initialize", hello)
        self._offered = msgspec.convert(answer, Initialized).capabilities
        await self._client.notify("initialized", {})

    async def open(self, document: Document) -> None:
        item = {
            "uri": uri_of(document.path),
            "languageId": self.server.language_of(document.path) or "plaintext",
            "version": 1,
            "text": "\n".join(document.lines),
        }
        await self._client.notify("textDocument/didOpen", {"textDocument": item})

    async def ask(self, method: str, provider: str, params: object) -> Any:
        if not self._offers(provider):
            raise ToolError(f"{self.server.name} does not offer this operation.")
        while self.server.settle_s and await self._client.receive(self.server.settle_s):
            pass
        return await self._client.request(method, params)

    async def diagnose(self, path: str) -> Any:
        """A report in the shape of one that is asked for, also from a server that only tells."""
        if self._offers("diagnosticProvider"):
            params = {"textDocument": {"uri": uri_of(path)}}
            return await self.ask("textDocument/diagnostic", "diagnosticProvider", params)
        found, quiet_s = list[Any](), math.inf
        while message := await self._client.receive(quiet_s):
            if message.method == "textDocument/publishDiagnostics":
                published = msgspec.convert(message.params, Published)
                if path_of(published.uri) == path:
                    found = published.diagnostics
                    quiet_s = max(PUBLISHED_QUIET_S, self.server.settle_s)
        return {"items": found}

    def _offers(self, provider: str) -> bool:
        return self._offered.get(provider) not in (None, False)  # an empty object means yes
