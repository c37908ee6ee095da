"""What can be asked of an agent's keyring, and of the keeper of one driver's tokens."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from actors import Ref, Reply
from paw.drivers.oauth.logins import Target

SERVICE = "keyring"
DEADLINE_S = 170  # for one piece of work, after one that was under way
LOGIN_S = 900


class Rejection(Struct, frozen=True):
    """A server has not taken a request."""

    token: str  # the one that it had, if any
    challenge: Mapping[str, str]  # the parameters of its WWW-Authenticate
    is_final: bool  # another token has been tried already


class Token(Struct, frozen=True):
    """Empty if nobody has signed in. It raises `NeedsLogin` or `Down`, and waits for no person."""

    reply: Reply[str]
    target: Target
    is_first: bool  # of a connection, which goes by the store as it is now
    rejection: Rejection | None


class Invitation(Struct, frozen=True):
    url: str
    state: str
    redirect_uri: str
    expires_in: int = LOGIN_S


class Begin(Struct, frozen=True):
    """It takes the place of a sign-in that is under way."""

    reply: Reply[Invitation]
    target: Target
    callback: str  # the URL of the daemon's own route


class Finish(Struct, frozen=True):
    reply: Reply[None]
    target: Target
    url: str  # that the browser was sent to


class Progress(Struct, frozen=True):
    status: Literal["none", "waiting", "done", "failed"]
    error: str = ""


class Check(Struct, frozen=True):
    reply: Reply[Progress]


class Forget(Struct, frozen=True):
    """With a target, the authorization server is asked to revoke the tokens too."""

    reply: Reply[None]
    target: Target | None


KeeperMail = Token | Begin | Finish | Check | Forget


class Find(Struct, frozen=True):
    reply: Reply[Ref[KeeperMail]]
    driver: str


class Expect(Struct, frozen=True):
    reply: Reply[None]
    driver: str
    state: str


class Claim(Struct, frozen=True):
    """Answered, once, with the driver whose sign-in has this state."""

    reply: Reply[str | None]
    state: str


KeyringMail = Find | Expect | Claim
