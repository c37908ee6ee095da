"""What a local server sees and reaches from its sandbox: never more than a command would."""

import os
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from paw.errors import Forbidden
from paw.governance import paths
from paw.governance.effects import Connects
from paw.governance.governor import Judge
from paw.governance.hosts import look_up
from paw.governance.places import Places
from paw.governance.rulebook import Rulebook
from paw.governance.sensitive import Locator
from paw.governance.verdict import Verdict
from paw.home.policy import NOBODY
from paw.home.settings import Settings
from paw.journal import audit
from paw.journal.records import Lesson, Terms
from paw.registry.services import Parts
from paw.sandbox.view import Machine, compose, level_of
from paw.sandbox.warden.plan import READ, WRITE, is_inside


def agents_files(settings: Settings, words: Iterable[str], cwd: str) -> list[str]:
    """Those of the words that lead to where the agent can write.

    A program that reads such files can often be made to run what they say, as git does its hooks.
    """
    roots = paths.work_folder(settings), os.path.realpath(settings.folder.home)
    given = (os.path.join(cwd, word.rpartition("=")[2]) for word in words)
    ways = (
        (os.path.normpath(path), os.path.realpath(path)) for path in given if os.path.lexists(path)
    )
    found = [pair[1] for pair in ways if any(is_inside(p, root) for p in pair for root in roots)]
    if strays := [path for path in found if not any(is_inside(path, root) for root in roots)]:
        raise Forbidden(f"A link in the agent's folder leads its card to {strays[0]}.")
    return found


def view(
    settings: Settings, machine: Machine, folder: str, reads: Iterable[str], writes: Iterable[str]
) -> dict[str, int]:
    root, owner, machine = (
        paths.work_folder(settings),
        paths.owner_home(settings),
        machine.with_own(),
    )
    granted = {p: READ for p in reads if p != folder} | dict.fromkeys(writes, WRITE)
    # It outlasts any asker and hour, so a rule with conditions can only restrain it.
    rules = [
        (name, rule)
        for name, rule in settings.policy.rules.items()
        if rule.action != "allow" or not any(rule.narrowness)
    ]
    places = Places(settings, root, None, Locator(owner))
    commands = places.view(Rulebook(root, owner, rules), machine, granted)
    wanted = {
        p: max(n, level_of(os.path.dirname(p), granted)) if n else n
        for p, n in {**machine.view, **granted}.items()
    }
    both = {p: min(level_of(p, wanted), level_of(p, commands)) for p in {*wanted, *commands}}
    return compose(both, {folder: WRITE})


async def reach(parts: Parts, driver: str, hosts: Sequence[str], host: str, port: int) -> list[str]:
    """The hosts that its card names, and those that the agent's policy allows."""

    async def check(*effects: Connects) -> None:
        verdict = await judge(parts, driver, hosts, effects)
        await record(parts, driver, verdict)
        if verdict.decision != "allow":
            raise Forbidden(f"{verdict.reason} The card of {driver} can list it under hosts.")

    return await resolve(Connects(host, port), check)


async def resolve(name: Connects, check: Callable[..., Awaitable[None]]) -> list[str]:
    """The name is checked before it is looked up, since a look-up can carry data too."""
    await check(name)
    addresses = await look_up(name.host, name.port)
    await check(*(Connects(name.host, name.port, address=address) for address in addresses))
    return addresses


async def judge(
    parts: Parts, driver: str, hosts: Sequence[str], effects: tuple[Connects, ...]
) -> Verdict:
    terms = Terms(level="auto", granted=tuple(Lesson("connect", each) for each in hosts))
    verdict: Verdict = await parts.governor.ask(
        Judge, driver, effects, None, terms, NOBODY, within=90
    )
    return verdict


async def record(parts: Parts, driver: str, verdict: Verdict) -> None:
    """Nobody is there to ask, so a question counts as a denial."""
    entry = audit.Entry(
        at=time.time(),
        chat="",
        sender="driver",
        tool=driver,
        call="",
        kind="verdict",
        decision="allow" if verdict.decision == "allow" else "deny",
        target=verdict.mask(verdict.target) if verdict.mask else "",
        rule=verdict.rule,
        reason=verdict.mask(verdict.reason) if verdict.mask else verdict.reason,
    )
    await parts.journal.run(audit.add, [entry])
