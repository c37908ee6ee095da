"""Asking a language server about code. Each call starts its own, so none has a stale picture."""

import os
from functools import partial
from typing import Annotated, Literal

import msgspec
import trio
from msgspec import Meta

from paw.governance.effects import Inspects
from paw.governance.verdict import Grant
from paw.sandbox.launcher import NONE, Confinement
from paw.sandbox.surroundings import own_programs
from paw.tools.coding import answers, servers
from paw.tools.coding.answers import Spot
from paw.tools.coding.client import Client
from paw.tools.coding.conversation import Conversation
from paw.tools.coding.documents import Document, Position, load, uri_of
from paw.tools.coding.reader import reading, seconds_allowed
from paw.tools.tool import Arguments, Scope, ToolError, tool

AT_A_PLACE = ("definition", "references", "hover", "implementation")


class Lsp(Arguments, frozen=True):
    """Ask a language server. definition, references, hover and implementation need file_path,
    line and character, counted from 1. document_symbols and diagnostics need file_path.
    workspace_symbols needs query.
    """

    operation: Literal[
        "definition",
        "references",
        "hover",
        "implementation",
        "document_symbols",
        "workspace_symbols",
        "diagnostics",
    ]
    file_path: str = ""
    line: Annotated[int, Meta(ge=0)] = 0
    character: Annotated[int, Meta(ge=0)] = 0
    query: Annotated[str, Meta(max_length=200)] = ""


def _effects(call: Lsp) -> list[Inspects]:
    if call.operation == "workspace_symbols":
        if not call.query:
            raise ToolError("workspace_symbols needs a query.")
    elif not call.file_path:
        raise ToolError(f"{call.operation} needs a file_path.")
    if call.operation in AT_A_PLACE and not (call.line and call.character):
        raise ToolError(f"{call.operation} needs a line and a character, counted from 1.")
    return [Inspects(call.file_path or ".", "a language server")]


@tool(Lsp, effects=_effects, modes={"coding"})
async def lsp(call: Lsp, scope: Scope) -> str:
    box = await scope.sandboxes.confinement()
    document, server, argv, root = await scope.read(partial(_choose, call, box, scope))
    placed = call.operation in AT_A_PLACE
    at = document.position(call.line, call.character, server.units) if placed else None
    async with reading(argv, root, box, scope) as program:
        conversation = Conversation(server, Client(server.name, program))
        with trio.move_on_after(seconds := seconds_allowed(scope)):
            try:
                await conversation.begin(root)
                await conversation.open(document)
                return await _answer(call, document, at, conversation, scope)
            except (msgspec.ValidationError, RecursionError) as error:
                raise ToolError(f"{server.name} sent a malformed answer: {error}") from None
    raise ToolError(f"{server.name} did not answer in {seconds:g} s.")


def _choose(
    call: Lsp, box: Confinement, scope: Scope
) -> tuple[Document, servers.Server, list[str], str]:
    real = scope.real(call.file_path or ".")
    if call.operation == "workspace_symbols" and os.path.isdir(real):
        real = servers.typical_file(real, scope.grant)
    # The owner who lets a server run unconfined does not expect one that the agent has written.
    own = () if box.name == NONE else own_programs(scope.settings.folder.home)
    document = load(real)
    server, argv = servers.server_for(real, (*own, *box.machine.path))
    return document, server, argv, servers.root_for(real, server, scope.grant)


async def _answer(
    call: Lsp, document: Document, at: Position | None, conversation: Conversation, scope: Scope
) -> str:
    uri = uri_of(document.path)
    params = {"textDocument": {"uri": uri}} | ({"position": at} if at else {})
    if call.operation == "hover":
        found = await conversation.ask("textDocument/hover", "hoverProvider", params)
        return answers.hover(found) or "Nothing is known about that place."

    async def ask() -> list[Spot]:
        match call.operation:
            case "diagnostics":
                return answers.diagnostics(await conversation.diagnose(document.path), uri)
            case "document_symbols":
                asked = "textDocument/documentSymbol", "documentSymbolProvider", params
                return answers.symbols(await conversation.ask(*asked), uri)
            case "workspace_symbols":
                query = "workspace/symbol", "workspaceSymbolProvider", {"query": call.query}
                return answers.symbols(await conversation.ask(*query), uri)
            case name:
                more = {"context": {"includeDeclaration": True}} if name == "references" else {}
                place = f"textDocument/{name}", f"{name}Provider", {**params, **more}
                return answers.locations(await conversation.ask(*place))

    spots = await ask()
    # Servers differ on whether a BOM on disk takes a column. A file that paw has opened has none.
    if unsure := await scope.read(partial(_behind_a_bom, spots, document, scope.grant)):
        for other in unsure:
            await conversation.open(other)
        spots = await ask()
    nothing = "No problems." if call.operation == "diagnostics" else "Nothing was found."
    listed = partial(answers.listed, spots, conversation.server.units, scope.grant)
    return await scope.read(listed) or nothing


def _behind_a_bom(spots: list[Spot], opened: Document, grant: Grant) -> list[Document]:
    uris = sorted({spot.uri for spot in spots if spot.at.line == 0})[: answers.SPOTS_MAX]
    documents = (answers.readable(uri, grant) for uri in uris)
    return [each for each in documents if each and each.has_bom and each.path != opened.path]
