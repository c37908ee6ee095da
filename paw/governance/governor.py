"""The gate. It allows the work folder and denies the rest; an error in it denies too."""

import logging
from collections.abc import Mapping
from typing import assert_never

from msgspec import Struct

from actors import Actor, Ref, Reply
from paw.errors import Forbidden
from paw.governance import paths
from paw.governance.effects import Configures, Effect, Reads, Writes
from paw.home.settings import GetSettings, Settings, SettingsMail

log = logging.getLogger(__name__)

OPEN_KEYS = frozenset({"timezone"})  # settings that have no say in what the agent may do


class Grant(Struct, frozen=True):
    """What one call may touch: each path as it was given, and where that really leads."""

    root: str
    paths: Mapping[str, str]


class Denial(Struct, frozen=True):
    reason: str


class Judge(Struct, frozen=True):
    reply: Reply[Grant | Denial]
    effects: tuple[Effect, ...]


async def governor(me: Actor[Judge], agent: str, settings: Ref[SettingsMail]) -> None:
    async for call in me:
        verdict: Grant | Denial
        try:
            # Asked for each call: a turn keeps its config, but policy is always current.
            verdict = _grant(await settings.ask(GetSettings, agent, within=10), call.effects)
        except Forbidden as refusal:
            verdict = Denial(str(refusal))
        except Exception:
            log.exception("%s could not judge a call", me.path)
            verdict = Denial("The call could not be checked.")
        call.reply.send(verdict)


def _grant(settings: Settings, effects: tuple[Effect, ...]) -> Grant:
    root, found = paths.work_folder(settings), {}
    for effect in effects:
        if settings.agent.approval_level == "strict" and not isinstance(effect, Reads):
            raise Forbidden("This agent's approval_level is strict, so it may change nothing.")
        match effect:
            case Reads(path) | Writes(path):
                found[path] = paths.locate(root, path)
            case Configures(key):
                if key not in OPEN_KEYS:
                    raise Forbidden(f"Only the owner may set {key}.")
            case _:
                assert_never(effect)
    return Grant(root, found)
