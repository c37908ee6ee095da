"""What a turn, or a command that needs none, is told of its chat."""

from msgspec.structs import replace

from paw.governance.effects import Recalls
from paw.governance.governor import Judge
from paw.governance.verdict import Verdict
from paw.home.settings import Settings
from paw.journal.records import Record, Said, Waiting
from paw.journal.usage import Account
from paw.models.desk import Desk
from paw.registry.turn import Standing, Turn, asker_of
from paw.sessions.log import ChatLog, states_of
from paw.sessions.messages import Link
from paw.turn.services import Services


def turn_of(
    log: ChatLog,
    services: Services,
    settings: Settings,
    origin: Waiting | Record,
    link: Link | None,
    *,
    busy: bool,
) -> Turn:
    """`busy` says that the chat has commands in the background."""
    said = origin.said if isinstance(origin, Waiting) else origin.event
    assert isinstance(said, Said)
    number, standing = origin.turn if isinstance(origin, Record) else 0, None
    if said.command:
        standing = Standing(
            running=bool(log.turn or log.waiting or busy),
            waiting=len(log.waiting),
            commands={c.name: c.summary for c in services.registry.commands_of(settings).values()},
            pending=log.turn.pending if log.turn else (),
            tools=tuple(tool.key for tool in services.registry.tools.values()),
        )

    async def hides(path: str) -> bool:
        if not settings.policy.rules:
            return False
        about = "recall", (Recalls("", path),), log.chat.id, replace(said.terms, level="auto")
        verdict: Verdict = await services.governor.ask(
            Judge, *about, asker_of(log.chat, origin.sender), within=90
        )
        return verdict.decision != "allow"

    account = Account(log.chat.id, number, log.chat.channel, said.terms.unattended)
    note = link.note if link else None
    return Turn(
        settings=settings,
        chat=log.chat,
        sender=origin.sender,
        audience=origin.audience,
        message=said,
        standing=standing,
        resumed=bool(link and log.turn and len(log.turn.records) > 1),
        first_run=log.first_run,
        number=number,
        outline=log.transcript.outline,
        services=services.others,
        hides=hides,
        models=Desk(settings, services.gateway, services.journal, account, origin.at, note),
        terms=said.terms,
        states=states_of(log.chat),
        model=said.model or log.chat.model,
    )
