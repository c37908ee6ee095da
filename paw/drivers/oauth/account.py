"""One driver's tokens, and its sign-in if one is under way. Only its keeper touches it."""

import hmac
import time
from contextlib import suppress
from urllib.parse import parse_qs

import msgspec
import trio
from mcp.client.oauth import Challenge, PendingAuthorization, Tokens
from pydantic import ValidationError

from paw.drivers.oauth.authority import Authority, Spent
from paw.drivers.oauth.logins import VERSION, Login, Logins, Target
from paw.drivers.oauth.messages import LOGIN_S, Invitation, Progress, Rejection
from paw.drivers.port import Down, NeedsLogin
from paw.errors import Conflict, Invalid, PawError, StorageError

EARLY_S = 300  # or half of a token's life, if that is less
PAUSE_S = 30  # after a failed renewal, while the old token still works
SHARED_S = 1  # those who were waiting for a renewal share its failure


class Account:
    def __init__(self, logins: Logins) -> None:
        self.logins = logins
        self._target: Target | None = None
        self._tokens: Tokens | None = None
        self._issuer: str | None = None  # the one that has been given the card's secret
        self._unsaved: tuple[Target, Tokens] | None = None
        self._challenge: Challenge | None = None
        self._failure: tuple[float, Down] | None = None
        self._pending: tuple[Target, PendingAuthorization, float] | None = None
        self._progress = Progress("none")

    async def token(self, target: Target, rejection: Rejection | None, *, is_first: bool) -> str:
        await self._turn_to(target, anew=is_first and not target.auth.is_machine)
        if rejection is not None:
            self._note(target, rejection)
        tokens = self._tokens
        if tokens is None and not target.auth.is_machine:
            if rejection is not None:
                raise _needs_login(target, "It answered HTTP 401 Unauthorized.")
            return ""
        if rejection is not None and tokens and rejection.token == tokens.access_token:
            tokens = self._tokens = tokens.model_copy(update={"expires_at": 0})
        if tokens is not None and not _is_due(tokens):
            return tokens.access_token
        try:
            return (await self._renewed(target)).access_token
        except Down:
            if self._tokens is None or self._tokens.expired:
                raise
            return self._tokens.access_token

    async def begin(self, target: Target, callback: str) -> Invitation:
        await self._turn_to(target, anew=True)
        pending = await self._authority(target).begin(callback)
        self._pending = target, pending, trio.current_time() + LOGIN_S
        self._progress = Progress("waiting")
        return Invitation(pending.url, pending.state, pending.redirect_uri)

    def progress(self) -> Progress:
        if self._pending is not None and trio.current_time() > self._pending[2]:
            self._pending, self._progress = None, Progress("failed", "The sign-in has expired.")
        return self._progress

    async def finish(self, target: Target, url: str) -> None:
        """A URL with another state, such as one pasted by mistake, leaves the sign-in open."""
        if self.progress().status != "waiting" or self._pending is None:
            raise Conflict(f"No sign-in is under way. Run `paw mcp login {target.name}` again.")
        begun, pending, _ = self._pending
        state = parse_qs(url.partition("#")[0].partition("?")[2]).get("state", [""])[0]
        if not hmac.compare_digest(state.encode(errors="replace"), pending.state.encode()):
            raise Invalid("That is not the address at which this sign-in ended. Copy all of it.")
        self._pending = None
        try:
            if begun != target:
                raise Conflict("Its card has changed since the sign-in began.")
            await self._keep(target, await self._authority(target).finish(pending, url))
        except PawError as error:
            self._progress = Progress("failed", str(error))
            raise
        self._progress, self._challenge, self._failure = Progress("done"), None, None

    async def sign_out(self, target: Target) -> None:
        with suppress(PawError):  # one that cannot be read can still be deleted
            await self._turn_to(target, anew=False)
        tokens = self._tokens if self._target == target else None
        await trio.to_thread.run_sync(self.logins.delete, target.name)
        self._target = self._tokens = self._unsaved = self._pending = self._challenge = None
        self._progress = Progress("none")
        if tokens is not None:
            with suppress(Down):
                await self._authority(target).revoke(tokens)

    def _note(self, target: Target, rejection: Rejection) -> None:
        """The next sign-in asks for what the server has asked for."""
        self._challenge = Challenge(server_url=target.url, params=dict(rejection.challenge))
        if self._challenge.insufficient_scope:
            scopes = " ".join(self._challenge.scopes)[:200] or "that it does not name"
            raise _needs_login(target, f"It wants more permissions ({scopes}).")
        if rejection.is_final:
            raise _needs_login(target, "It answered HTTP 401 Unauthorized to a new token.")

    async def _renewed(self, target: Target) -> Tokens:
        tokens = self._tokens
        pause_s = SHARED_S if tokens is None or tokens.expired else PAUSE_S
        if self._failure is not None and trio.current_time() < self._failure[0] + pause_s:
            raise type(self._failure[1])(str(self._failure[1]))
        try:
            if target.auth.is_machine:
                tokens = await self._authority(target).grant()
            elif tokens is not None and tokens.refresh_token:
                tokens = await self._authority(target).refresh(tokens)
            else:
                raise NeedsLogin("Its token is no longer good, and cannot be renewed.")
        except Down as error:
            if isinstance(error, Spent) and tokens is not None:
                await self._keep(target, tokens.model_copy(update={"refresh_token": None}))
            failure = _needs_login(target, str(error)) if isinstance(error, NeedsLogin) else error
            self._failure = trio.current_time(), failure
            raise failure from None
        self._failure = None
        await self._keep(target, tokens)
        return tokens

    async def _turn_to(self, target: Target, *, anew: bool) -> None:
        if self._unsaved is not None:
            await self._keep(*self._unsaved)
        if target == self._target and not anew:
            return
        login = await trio.to_thread.run_sync(self.logins.load, target)
        self._failure = self._failure if target == self._target else None
        self._target, self._tokens, self._issuer = target, None, login.issuer if login else None
        if login is not None and login.tokens is not None:
            with suppress(ValidationError):
                self._tokens = Tokens.model_validate_json(msgspec.json.encode(login.tokens))

    async def _keep(self, target: Target, tokens: Tokens) -> None:
        """Saved before it is used. If the disk fails, it is held: the old one may be spent."""
        issuer, client = tokens.authorization_server.issuer, tokens.client
        login, secrets = Login(VERSION, target.binding, issuer), list[str | None]()
        if not target.auth.is_machine:
            login.tokens = tokens.model_dump(mode="json", exclude={"extra"})
            secrets = [tokens.access_token, tokens.refresh_token]
            secrets += [client.client_secret] if client else []
        if login.tokens or (issuer != self._issuer and target.auth.is_discovered):
            self._unsaved = None
            try:
                await trio.to_thread.run_sync(self.logins.save, target.name, login, secrets)
            except OSError as error:
                self._unsaved = target, tokens
                raise StorageError(f"Its token cannot be saved: {error.strerror}.") from None
        self._target, self._tokens, self._issuer = target, tokens, issuer

    def _authority(self, target: Target) -> Authority:
        is_same = self._challenge is not None and self._challenge.server_url == target.url
        return Authority(target, self._challenge if is_same else None, self._tokens, self._issuer)


def _is_due(tokens: Tokens) -> bool:
    if tokens.expires_at is None:
        return False
    early_s = min(EARLY_S, max(tokens.expires_at - tokens.issued_at, 0) / 2)
    return time.time() >= tokens.expires_at - early_s


def _needs_login(target: Target, why: str) -> NeedsLogin:
    if target.auth.is_machine:
        return NeedsLogin(f"{why} Check its `auth`, and then run `paw mcp test {target.name}`.")
    return NeedsLogin(f"{why} Sign in with `paw mcp login {target.name}`.")
