"""The exchanges with a card's authorization server, by the SDK's steps, in paw's own errors."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2
import trio
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters
from mcp.client.oauth import (
    AuthorizationServerMetadata,
    Challenge,
    Discovery,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    PendingAuthorization,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
)

from paw import __version__
from paw.drivers.oauth.logins import Target
from paw.drivers.oauth.reach import Reach
from paw.drivers.port import Down, NeedsLogin

T = TypeVar("T")

ATTEMPTS = 3
RETRY_S = 0.2  # times the number of attempts so far
REQUEST_S = 20
EXCHANGE_S = 75
REVOKE_S = 5


class Spent(NeedsLogin):
    """The grant will never work again."""


class Authority:
    def __init__(
        self, target: Target, challenge: Challenge | None, tokens: Tokens | None, pinned: str | None
    ) -> None:
        self._target, self._auth, self._pinned = target, target.auth, pinned
        self._steps = OAuthSteps()
        # An endpoint that the owner gives may be no MCP server's, and refuse `resource`.
        omitted = {} if self._auth.is_discovered else {"resource": None}
        self._context = StepContext(
            server_url=target.url,
            client_name="paw",
            http_client_factory=self._http,
            challenge=challenge,
            tokens=tokens,
            settings=ServerSettings(
                issuer=self._auth.issuer,
                scopes=self._auth.scope.split() if self._auth.scope else None,
                authorization_params=omitted,
                token_params=omitted,
                token_timeout=REQUEST_S,
                allow_fixed_redirect_uri=True,
                allow_insecure_http=True,  # `Reach` judges that, by the address
            ),
        )

    async def grant(self) -> Tokens:
        """No person sees the scopes, so only the card's are asked for."""
        with _explained():
            found = await _retried(self._discover)
            context = self._at(found.authorization_server.issuer)
            about = context, found, context.settings.client, context.settings.scopes or ()
            return await _retried(
                partial(self._steps.request_tokens, *about, grant_type="client_credentials")
            )

    async def refresh(self, tokens: Tokens) -> Tokens:
        with _explained():
            context = self._at(tokens.authorization_server.issuer)
            return await _retried(partial(self._steps.refresh, context, tokens))

    async def begin(self, callback: str) -> PendingAuthorization:
        """A path for each issuer keeps one from passing off another's code as its own."""
        own = callback if self._auth.client_id else f"{callback}/{{issuer_hash}}"
        with _explained():
            found = await _retried(self._discover)
            context = self._at(found.authorization_server.issuer, self._auth.redirect_uri or own)
            scopes = await self._steps.select_scopes(context, found)
            client = await self._steps.get_client(context, found, scopes)
            return await self._steps.start_authorization(context, found, client, scopes)

    async def finish(self, pending: PendingAuthorization, url: str) -> Tokens:
        with _explained():
            context = self._at(pending.discovery.authorization_server.issuer)
            return await self._steps.finish_authorization(context, pending, url)

    async def revoke(self, tokens: Tokens) -> None:
        with _explained(), trio.move_on_after(REVOKE_S):
            await self._steps.revoke(self._at(tokens.authorization_server.issuer), tokens)

    async def _discover(self) -> Discovery:
        auth = self._auth
        if auth.token_endpoint:
            named = urlsplit(auth.authorization_endpoint or auth.token_endpoint)
            server = AuthorizationServerMetadata(
                issuer=auth.issuer or f"{named.scheme}://{named.netloc}",
                token_endpoint=auth.token_endpoint,
                authorization_endpoint=auth.authorization_endpoint,
                code_challenge_methods_supported=("S256",),
            )
            return Discovery(authorization_server=server, resource=self._target.url)
        found = await self._published()
        issuer = found.authorization_server.issuer
        if auth.client_id and self._pinned not in (None, issuer):
            raise NeedsLogin(
                f"It now names {issuer[:200]} as its authorization server, and no longer "
                f"{self._pinned}. If that is right, put it in `auth.issuer`."
            )
        return found

    async def _published(self) -> Discovery:
        """A server of 2025-03 has the metadata at its own root, whatever issuer that names."""
        try:
            return await self._steps.discover(self._context)
        except OAuthError as error:
            if error.reason != "issuer_mismatch":
                raise
            lenient = replace(self._context.settings, skip_issuer_metadata_validation=True)
            found = await self._steps.discover(replace(self._context, settings=lenient))
            if httpx2.URL(self._target.url).join("/") != found.authorization_server.issuer + "/":
                raise
            return found

    def _at(self, issuer: str, redirect_uri: str | None = None) -> StepContext:
        """With the card's own client, if it has one."""
        auth, client = self._auth, None
        if auth.client_id:
            signer = auth.private_key and SignedJWTParameters(
                issuer=auth.client_id,
                subject=auth.client_id,
                signing_key=auth.private_key,
                signing_algorithm=auth.algorithm,
            )
            client = RegisteredClient(
                issuer=issuer,
                client_id=auth.client_id,
                client_secret=auth.client_secret,
                assertion_provider=_signing(signer) if signer else None,
            )
        settings = replace(
            self._context.settings, client=client, issuer=None, redirect_uri=redirect_uri
        )
        return replace(self._context, settings=settings)

    def _http(self) -> httpx2.AsyncClient:
        headers = {"User-Agent": f"paw/{__version__}"}
        return httpx2.AsyncClient(transport=Reach(self._target), headers=headers)


def _signing(signer: SignedJWTParameters) -> Callable[[str], Awaitable[str]]:
    async def sign(audience: str) -> str:
        try:
            return await signer.create_assertion_provider()(audience)
        except Exception:  # PyJWT and cryptography have many kinds for a key that does not fit
            raise OAuthError(
                f"`auth.private_key` is not a PEM key for {signer.signing_algorithm}"
            ) from None

    return sign


async def _retried(step: Callable[[], Awaitable[T]]) -> T:
    for attempt in range(1, ATTEMPTS):
        try:
            return await step()
        except OAuthError as error:
            if not _is_transient(error) or error.reason == "timeout" or error.retry_after:
                raise
        await trio.sleep(RETRY_S * attempt)
    return await step()


def _is_transient(error: OAuthError) -> bool:
    too_early = error.response is not None and error.response.status_code == httpx2.codes.TOO_EARLY
    return too_early or isinstance(error, OAuthUnavailableError)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with trio.fail_after(EXCHANGE_S):
            yield
    except trio.TooSlowError:
        raise Down(f"Its authorization server took more than {EXCHANGE_S} s.") from None
    except PreRegistrationRequiredError as error:
        raise NeedsLogin(
            f"{error.issuer[:200]} lets no client register itself. Register paw there, and "
            "put the id that you get in `auth.client_id`."
        ) from None
    except OAuthError as error:
        sentences = re.split(r"(?<=\.) ", str(error))  # some advise on the SDK's own settings
        said = " ".join(s for s in sentences if "ServerSettings" not in s).rstrip(".")[:500]
        if _is_transient(error):
            raise Down(f"Its authorization server is not available. {said}.") from None
        raise (Spent if error.error_code == "invalid_grant" else NeedsLogin)(f"{said}.") from None
