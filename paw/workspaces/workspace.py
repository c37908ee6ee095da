"""One agent's supervision tree."""

import logging
from contextlib import suppress
from typing import Any

from actors import Actor, NotDelivered, Ref
from paw.channels import switchboard
from paw.channels.office import Premises
from paw.errors import PawError
from paw.governance.governor import governor
from paw.home.layout import AgentFolder
from paw.home.settings import SettingsMail
from paw.journal import chats
from paw.journal.actor import Journal, journal
from paw.journal.records import Chat, ChatKey, Terms, Text
from paw.models.desk import Gateways
from paw.registry import Registry
from paw.registry.services import Parts
from paw.sandbox.invocation import Sandboxes
from paw.sandbox.launcher import LauncherMail
from paw.schedule import scheduler
from paw.schedule.reach import Reach
from paw.scribe import scribe
from paw.sessions.messages import Say, SessionMail, Submission, Wake
from paw.sessions.session import session
from paw.turn.services import Services
from supervisors import Backoff, Budget, Child, Keyed, Supervisor

log = logging.getLogger(__name__)

Sessions = Keyed[ChatKey, Child[SessionMail]]


class Workspace(Supervisor):
    """Addresses outlive restarts, so no child has to restart along with a neighbour."""

    def __init__(
        self,
        folder: AgentFolder,
        registry: Registry,
        settings: Ref[SettingsMail],
        gateway: Gateways,
        launcher: Ref[LauncherMail],
        own_port: int,
    ) -> None:
        store = Child(journal, folder.database, mailbox=1024, grace_s=10)
        gate = Child(governor, folder.id, settings, launcher, own_port, mailbox=256)
        files = Child(scribe, mailbox=256)
        sandboxes = Sandboxes(launcher)
        self.folder, self.journal, self.governor = folder, Journal(store.ref), gate.ref
        self.gateway, self.extensions = gateway, registry.extensions
        parts = Parts(
            folder=folder,
            settings=settings,
            gateways=gateway,
            journal=self.journal,
            governor=gate.ref,
            scribe=files.ref,
            sandboxes=sandboxes,
            extensions=registry.extensions,
            service=self._service,
            prompt=self._prompt,
        )
        made = {name: service.make(parts) for name, service in registry.services.items()}
        added = {name: x if isinstance(x, tuple) else (x,) for name, x in made.items()}
        self.services = {name: children[0].ref for name, children in added.items()}
        services = Services(
            agent=folder.id,
            registry=registry,
            settings=settings,
            gateway=gateway,
            journal=self.journal,
            governor=gate.ref,
            scribe=files.ref,
            sandboxes=sandboxes,
            others=self.services,
            restart=self.restart,
        )
        backoff = Backoff(first_s=0.1, cap_s=5, give_up_after=10)
        self.sessions: Sessions = Keyed(
            lambda key: Child(session, key, services, mailbox=256, start_s=120, backoff=backoff),
            name="sessions",
            idle_s=600,
            idle_max=128,
            live_max=4096,
            budget=Budget(5, 60),
        )
        premises = Premises(
            parts,
            lambda key: self.sessions[key].ref,
            lambda text, now: (registry.command_in(text, now) or (None,))[0],
        )
        channels, board = switchboard.make(premises)
        self.services.setdefault(board.name, board.ref)  # a feature may stand in for it
        self.recovery = Child(recovery, self.journal, self.sessions, mailbox=1, grace_s=0)
        self.reach = Reach(parts, lambda key: self.sessions[key].ref, self.services)
        self.schedule = scheduler.Branch(self.reach)
        self.services[scheduler.SERVICE] = self.schedule.scheduler.ref
        super().__init__(
            "one_for_one",
            store,
            gate,
            files,
            sandboxes.supervisor,
            *(child for children in added.values() for child in children),
            self.sessions,
            channels,
            board,
            self.recovery,
            self.schedule.jobs,
            self.schedule.scheduler,
        )

    def _service(self, name: str) -> Ref[Any]:
        return self.services[name]

    async def _prompt(self, chat: Chat, text: str) -> None:
        submission = Submission(
            parts=(Text(f"[paw] {text}"),),
            sender="paw",
            terms=Terms(unattended=True),
            notice=True,
            only_at=chat.head,
        )
        await self.sessions[chat.key].ref.ask(Say, submission, within=120)


async def recovery(me: Actor[Wake], store: Journal, sessions: Sessions) -> None:
    """Wakes the chats that have unfinished work: at start, and whenever it is told to."""
    with suppress(NotDelivered):
        me.ref.send_nowait(Wake())
    async for _ in me:
        try:
            for chat in await store.run(chats.busy):
                with suppress(NotDelivered):  # its mailbox is full, or it is quarantined
                    sessions[chat.key].ref.send_nowait(Wake())
        except PawError as error:
            log.error("%s: %s", me.path, error)
