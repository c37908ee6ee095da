"""Putting a credential on each HTTP request, and trying a new token once if it is rejected."""

from collections.abc import AsyncGenerator, Mapping

import httpx2
from mcp.client.oauth import Challenge, OAuthError

from paw.drivers.credentials import Credential
from paw.drivers.oauth.messages import Rejection
from paw.drivers.port import Down, NeedsLogin
from paw.errors import PawError


# The SDK fails only the one request for an `OAuthError`, and the whole transport for any other.
class SignedOut(OAuthError, NeedsLogin):
    pass


class Unsigned(OAuthError, Down):
    pass


class Signer(httpx2.Auth):
    def __init__(self, credential: Credential) -> None:
        self._credential = credential

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        rejection = None
        while True:  # a final rejection raises
            values = await self._sign(request, rejection)
            response = yield request
            challenge = Challenge.from_response(response, str(request.url))
            if challenge is None or self._credential.target is None:
                return
            token = values.get("access_token", "")
            rejection = Rejection(token, challenge.params, is_final=rejection is not None)

    async def _sign(
        self, request: httpx2.Request, rejection: Rejection | None
    ) -> Mapping[str, str]:
        try:
            values = await self._credential.values(rejection)
            request.headers.update(self._credential.headers(values))
        except PawError as error:
            raise (SignedOut if isinstance(error, NeedsLogin) else Unsigned)(str(error)) from None
        return values
