"""An actor for each driver's tokens. It outlives connections, so they never refresh at once."""

import hmac
import importlib
from typing import TYPE_CHECKING, Any, assert_never

import trio

from actors import Actor, AskError, Ref
from paw.drivers.oauth.logins import Logins
from paw.drivers.oauth.messages import (
    DEADLINE_S,
    SERVICE,
    Begin,
    Check,
    Claim,
    Expect,
    Find,
    Finish,
    Forget,
    KeeperMail,
    KeyringMail,
    Token,
)
from paw.errors import PawError
from paw.registry.services import Parts
from supervisors import Child, Keyed

if TYPE_CHECKING:
    from paw.drivers.oauth.account import Account

GRACE_S = 5  # for a refresh that is under way, whose answer may be the only good token

Keepers = Keyed[str, Child[KeeperMail]]


def make(parts: Parts) -> tuple[Child[KeyringMail], Keepers]:
    keepers: Keepers = Keyed(
        lambda name: Child(keeper, name, parts, mailbox=1024, grace_s=GRACE_S), name="logins"
    )
    return Child(keyring, keepers, name=SERVICE, mailbox=256, grace_s=0), keepers


async def find(ring: Ref[Any], driver: str) -> Ref[KeeperMail]:
    found: Ref[KeeperMail] = await ring.ask(Find, driver, within=30)
    return found


async def forget(ring: Ref[Any], driver: str) -> None:
    await (await find(ring, driver)).ask(Forget, None, within=DEADLINE_S)


async def keyring(me: Actor[KeyringMail], keepers: Keepers) -> None:
    """It holds the states, so that a stranger's callback never gets as far as a keeper."""
    states: dict[str, bytes] = {}
    async for message in me:
        match message:
            case Find(found, driver):
                found.send(keepers[driver].ref)
            case Expect(noted, driver, state):
                states[driver] = state.encode()
                noted.send(None)
            case Claim(claimed, state):
                given = state.encode(errors="replace")
                name = next((n for n, s in states.items() if hmac.compare_digest(s, given)), None)
                states.pop(name or "", None)
                claimed.send(name)
            case _:
                assert_never(message)


async def keeper(me: Actor[KeeperMail], name: str, parts: Parts) -> None:
    """It works in its own loop, so an asker that gives up does not cut a refresh short."""
    account: Account | None = None
    async for message in me:
        try:
            logins = account.logins if account else await _logins(parts)
            if isinstance(message, Forget) and message.target is None:
                account = None
                await trio.to_thread.run_sync(logins.delete, name)
                message.reply.send(None)
            else:
                account = account or await _account(logins)
                await _handle(account, message)
        except (PawError, AskError) as error:
            message.reply.fail(error)


async def _handle(account: "Account", message: KeeperMail) -> None:
    match message:
        case Token(token, target, is_first, rejection):
            token.send(await account.token(target, rejection, is_first=is_first))
        case Begin(invited, target, callback):
            invited.send(await account.begin(target, callback))
        case Finish(finished, target, url):
            await account.finish(target, url)
            finished.send(None)
        case Check(checked):
            checked.send(account.progress())
        case Forget(forgotten, signed_in):
            assert signed_in is not None
            await account.sign_out(signed_in)
            forgotten.send(None)
        case _:
            assert_never(message)


async def _logins(parts: Parts) -> Logins:
    return Logins((await parts.current()).home, parts.folder.id)


async def _account(logins: Logins) -> "Account":
    await trio.to_thread.run_sync(importlib.import_module, "paw.drivers.oauth.account")
    from paw.drivers.oauth.account import Account

    return Account(logins)
