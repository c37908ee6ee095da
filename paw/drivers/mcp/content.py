"""What a server returns, as text and files."""

import base64
import binascii
import json
from collections.abc import Iterable
from contextlib import suppress

import mcp_types as types

from paw.drivers.port import Blob, Result

Piece = str | types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def of_call(result: types.CallToolResult) -> Result:
    """Structured content is added, unless the text says the same."""
    pieces: list[Piece] = [*result.content]
    if (data := result.structured_content) is not None:
        texts = [piece.text for piece in pieces if isinstance(piece, types.TextContent)]
        if not _says(texts, data):
            pieces.append(json.dumps(data, ensure_ascii=False))
    return of(pieces, failed=result.is_error)


def of(pieces: Iterable[Piece], *, failed: bool = False) -> Result:
    lines, blobs = list[str](), list[Blob]()

    def add(media_type: str | None, data: str, name: str) -> None:
        try:
            blobs.append(Blob(media_type or "", base64.b64decode(data), name))
        except (binascii.Error, ValueError):
            lines.append(f"[It sent {name} that is not valid base64.]")

    for each in pieces:
        match piece := each.resource if isinstance(each, types.EmbeddedResource) else each:
            case str():
                lines.append(piece)
            case types.TextContent():
                lines.append(piece.text)
            case types.ImageContent() | types.AudioContent():
                add(piece.mime_type, piece.data, piece.type)
            case types.ResourceLink():
                lines.append(link(piece.uri, piece.name, piece.description))
            case types.TextResourceContents():
                lines.append(f"[Resource {piece.uri}]\n{piece.text}")
            case types.BlobResourceContents():
                add(piece.mime_type, piece.blob, piece.uri.rpartition("/")[2])
    return Result("\n".join(lines), tuple(blobs), failed)


def link(uri: str, name: str, description: str | None) -> str:
    return f"[Resource {uri}] {name}" + f": {description}" * bool(description)


def _says(texts: list[str], data: object) -> bool:
    """Some SDKs wrap what a tool returns in an object with one key, and list each item as text."""

    def meaning(text: str) -> object:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        return text

    forms = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    meant = [meaning(text) for text in texts]
    return any(form in (texts, meant, *texts, *meant) for form in forms)
