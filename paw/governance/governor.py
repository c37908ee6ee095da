"""The gate: the actor that every call of an agent passes. An error in it denies."""

import logging
import secrets
from collections.abc import Sequence
from functools import partial

import trio
from msgspec import Struct
from msgspec.structs import replace

from actors import Actor, Ref, Reply
from paw.errors import PawError, StorageError
from paw.governance.effects import Effect, Inspects, Runs
from paw.governance.engine import Engine, rule_of
from paw.governance.verdict import Verdict
from paw.home import yamlfile
from paw.home.policy import Asker, PolicyFile
from paw.home.settings import GetSettings, Settings, SettingsMail
from paw.journal.records import Lesson, Terms
from paw.sandbox.launcher import GetConfinement, LauncherMail

log = logging.getLogger(__name__)

LONG_CHARS = 2000  # parsing a longer command could hold up every other chat
UNCHECKED = Verdict("deny", "builtin:error", "The call could not be checked.")


class Judge(Struct, frozen=True):
    reply: Reply[Verdict]
    tool: str
    effects: tuple[Effect, ...]
    chat: str | None
    terms: Terms
    asker: Asker


class Learn(Struct, frozen=True):
    """Add rules that the owner has been shown and has accepted."""

    reply: Reply[None]
    lessons: tuple[Lesson, ...]
    chat: str | None


class Unlearn(Struct, frozen=True):
    """Remove the rules of a chat that is being deleted."""

    reply: Reply[None]
    chat: str


GovernorMail = Judge | Learn | Unlearn


async def governor(
    me: Actor[GovernorMail],
    agent: str,
    settings: Ref[SettingsMail],
    launcher: Ref[LauncherMail],
    own_port: int,
) -> None:
    engine = Engine(own_port)

    async def current() -> Settings:
        """Asked for each call: a turn keeps its config, but policy is always current."""
        return await settings.ask(GetSettings, agent, within=10)

    async def judge(call: Judge) -> Verdict:
        try:
            size = sum(len(effect.command) for effect in call.effects if isinstance(effect, Runs))
            runs = size or any(isinstance(effect, Inspects) for effect in call.effects)
            box = await launcher.ask(GetConfinement, within=60) if runs else None
            now = await current()
            about = call.tool, call.effects, call.chat, box, call.terms, call.asker
            work = partial(engine.judge, now, *about)
            verdict = await trio.to_thread.run_sync(work) if size > LONG_CHARS else work()
            return replace(verdict, mask=now.mask)
        except PawError as refusal:
            return Verdict("deny", "builtin:error", str(refusal))
        except Exception:
            log.exception("%s could not judge a call", me.path)
            return UNCHECKED

    async for message in me:
        if isinstance(message, Judge):
            message.reply.send(await judge(message))
            continue
        try:
            now = await current()
            if isinstance(message, Learn):
                changes = _additions(now.policy, message.lessons, message.chat)
            else:
                own = (name for name, r in now.policy.rules.items() if r.chat == message.chat)
                changes = {f"rules.{name}": None for name in own}
            if changes:
                edit = partial(yamlfile.edit, now.folder.policy, PolicyFile, changes)
                await trio.to_thread.run_sync(edit)
            message.reply.send(None)
        except PawError as error:
            message.reply.fail(error)
        except OSError as error:
            message.reply.fail(StorageError(f"Cannot write policy.yaml: {error.strerror}."))


def _additions(
    policy: PolicyFile, lessons: Sequence[Lesson], chat: str | None
) -> dict[str, object]:
    allowing = (r for r in policy.rules.values() if r.action == "allow" and not any(r.narrowness))
    known = {(r.subject, r.pattern, r.chat) for r in allowing}
    return {
        f"rules.learned_{secrets.token_hex(3)}": rule_of(lesson, chat)
        for lesson in lessons
        if (lesson.subject, lesson.pattern, chat) not in known
    }
