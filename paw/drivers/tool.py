"""A server's capability as a tool of the agent's."""

import functools
import io
import json
import math
import mimetypes
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from actors import AskError, NotDelivered, OutcomeUnknown
from paw.drivers import schemas
from paw.drivers.driver import Invoke
from paw.drivers.messages import DEADLINE_S, SERVICE, Locate, Look
from paw.drivers.port import Blob, Capability, Down, Dropped, Result, Stale
from paw.errors import PawError
from paw.governance.effects import Effect, Invokes
from paw.governance.paths import copy_in
from paw.governance.verdict import Grant
from paw.journal.records import Media
from paw.tools import clips, images
from paw.tools.tool import Gating, Output, Scope, Tool, ToolError

ATTEMPTS = 4  # only of a call that is known not to have run
DESCRIPTION_CHARS_MAX = 1024  # in a request; some providers take no more
MEDIA_MAX, FILES_MAX = 8, 64


class Given(Struct, frozen=True):
    values: Mapping[str, Any]


class DriverTool(Tool[Given]):
    def __init__(
        self, name: str, driver: str, capability: Capability, accepted: str | None
    ) -> None:
        self._driver, self._capability, self._digest = driver, capability, capability.digest
        self.is_changed = accepted != self._digest
        function = {
            "name": name,
            "description": capability.description,
            "parameters": capability.parameters,
        }
        gating = Gating(rank="on_demand", owner_only=capability.owner_only)
        super().__init__(self._run, Given, self._effects, gating, self._preview, function=function)

    @functools.cached_property
    def declared(self) -> Mapping[str, Any] | None:
        with suppress(ValueError):
            function = {
                "name": self.name,
                "description": self._capability.description[:DESCRIPTION_CHARS_MAX] or self.name,
                "parameters": schemas.portable(self._capability.parameters),
            }
            return {"type": "function", "function": function}
        return None

    def parse(self, text: str) -> Given:
        """The server checks them."""
        try:
            return Given(msgspec.json.decode(text.strip() or "{}", type=dict[str, Any]))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ToolError(f"The arguments of {self.name} are not valid: {error}") from None

    def _effects(self, call: Given) -> list[Effect]:
        return [Invokes(json.dumps(call.values, ensure_ascii=False), self._digest, self.is_changed)]

    def _preview(self, _call: Given, _grant: Grant) -> str:
        """All that the model has been told of it, since a server can hide orders there."""
        parameters = json.dumps(
            self._capability.parameters.get("properties", {}), ensure_ascii=False
        )
        return f"{self._capability.description}\nParameters: {parameters}".strip()

    async def _run(self, call: Given, scope: Scope) -> Output:
        try:
            result = await self._invoke(call, scope)
        except Down as error:
            raise ToolError(f"Not run: {self._driver} is not available. {error}") from None
        except Dropped as error:
            raise ToolError(
                f"Outcome unknown: {self._driver} may or may not have done this. Check before "
                f"you repeat it. {error}"
            ) from None
        if not result.blobs:
            return Output(result.text or "It gave no output.", failed=result.failed)
        return await scope.read(lambda: _with_blobs(result, scope))

    async def _invoke(self, call: Given, scope: Scope) -> Result:
        registrar, attendant = scope.services[SERVICE], Attending(self._driver, scope)
        failure: PawError = Down("It keeps restarting.")
        for _ in range(ATTEMPTS):
            ref = await registrar.ask(
                Locate, self._driver, self.name, self._digest, within=DEADLINE_S
            )
            if isinstance(ref, PawError):
                raise ref
            try:
                answer = await ref.ask(
                    Invoke, self._capability, call.values, attendant, within=math.inf
                )
            except NotDelivered as error:
                failure = Down(str(error))
                continue
            except OutcomeUnknown:
                raise Dropped(await self._last_error(scope)) from None
            if isinstance(answer, Result):
                return answer
            if not isinstance(failure := answer, Stale):
                break
        raise failure

    async def _last_error(self, scope: Scope) -> str:
        with suppress(AskError, PawError, KeyError):
            error: str = (await scope.services[SERVICE].ask(Look, within=30))[self._driver].error
            return error or "It was stopped."
        return "It was stopped."


class Attending:
    def __init__(self, driver: str, scope: Scope) -> None:
        self._driver, self._scope, self.chat = driver, scope, scope.chat.id
        self.channel = scope.chat.channel

    async def progress(self, text: str) -> None:
        await self._scope.caller.show(self._scope.settings.mask(f"{text}\n"))

    async def inquire(self, message: str, form: Mapping[str, Any]) -> Mapping[str, Any] | None:
        answer = await self._scope.caller.inquire(self._driver, message, json.dumps(form))
        return None if answer is None else dict(json.loads(answer))


def _with_blobs(result: Result, scope: Scope) -> Output:
    """The model sees what it can, and all else goes to the work folder."""
    media, lines = list[Media](), [result.text]
    for blob in result.blobs[:FILES_MAX]:
        if len(media) < MEDIA_MAX and (
            shown := _shown(blob, scope.room // min(MEDIA_MAX, len(result.blobs)))
        ):
            media.append(shown)
            continue
        name = re.sub(r"[^\w.-]+", "_", blob.name)[-100:].strip(".") or "file"
        name += "" if "." in name else mimetypes.guess_extension(blob.media_type) or ""
        lines.append(
            f"[Saved as {copy_in(io.BytesIO(blob.data), scope.grant.root, 'received', name)}]"
        )
    lines += [f"[{len(result.blobs) - FILES_MAX} more files are left out.]"] * (
        len(result.blobs) > FILES_MAX
    )
    return Output(
        "\n".join(filter(None, lines)) or "Its media follow.", tuple(media), failed=result.failed
    )


def _shown(blob: Blob, tokens: int) -> Media | None:
    with suppress(PawError):
        if blob.media_type.startswith("image/"):
            return images.prepare(io.BytesIO(blob.data), tokens)
        if blob.media_type.startswith("audio/"):
            return clips.prepare("audio", io.BytesIO(blob.data))
    return None
