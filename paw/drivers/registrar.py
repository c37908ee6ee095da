"""The actor that keeps an agent's drivers in step with its cards, and knows their tools."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, assert_never

import trio

from actors import Actor, AskError, Ended, Ref, Task
from paw.drivers import catalog
from paw.drivers.browser.tool import BrowserTool
from paw.drivers.driver import CALLS_MAX, CLOSE_S, DriverMail, Heard, State, driver
from paw.drivers.line import Site
from paw.drivers.messages import SERVICE, Accept, Locate, Look, Offer, RegistrarMail, Reload, Status
from paw.drivers.oauth import keyring
from paw.drivers.oauth.messages import SERVICE as KEYRING
from paw.drivers.port import Capability, Down
from paw.drivers.tool import DriverTool
from paw.errors import PawError
from paw.home.settings import Settings
from paw.registry.services import Parts
from paw.tools.tool import Tool
from supervisors import Backoff, Child, Keyed, SwapFailed

FIRST_LIST_S = 10  # how long turns wait for the tools of a server that has never listed any
RETRY_S = 5  # a call ends the backoff of a server that failed longer ago than this
DRAIN_S = 86_400  # calls keep their own time
BACKOFF = Backoff(first_s=0.25, cap_s=300, give_up_after=None)

Drivers = Keyed[str, Child[DriverMail]]


def make(parts: Parts) -> tuple[Child[RegistrarMail], Drivers]:
    sites: dict[str, Site] = {}  # the registrar's; read when a driver is made

    def child(name: str) -> Child[DriverMail]:
        site = sites[name]
        return Child(
            driver,
            site,
            parts,
            keeper.ref,
            mailbox=4096,
            tasks_max=CALLS_MAX,
            start_s=3600,
            grace_s=2,
            backoff=BACKOFF,
        )

    drivers: Drivers = Keyed(child, name="drivers")
    keeper = Child(
        registrar, parts, drivers, sites, name=SERVICE, mailbox=4096, tasks_max=8192, grace_s=0
    )
    return keeper, drivers


async def registrar(
    me: Actor[RegistrarMail], parts: Parts, drivers: Drivers, sites: dict[str, Site]
) -> None:
    for name in list(sites):  # those of an earlier incarnation
        await drivers.remove(name)
    sites.clear()
    keeper = Registrar(me, parts, drivers, sites)
    async for message in me:
        try:
            await keeper.handle(message)
        except (PawError, AskError) as error:
            assert not isinstance(message, Ended)
            message.reply.fail(error)


class Slot:
    """One card, and how its driver stands."""

    def __init__(self, site: Site) -> None:
        self.name, self.wanted, self.key = site.name, site, ""
        self.is_removed = False
        self.state: State = "asleep"
        self.error = self.refusal = ""  # of the driver, and of the last candidate to replace it
        self.since = self.began = trio.current_time()
        self.failures = 0  # since it was last connected
        self.listed: Mapping[str, Capability] | None = None
        self.saved = ""  # the endpoint under which that list is on disk
        self.accepted: dict[str, str] = {}
        self.tools: dict[str, DriverTool] = {}
        self.candidate: Heard | None = None
        self.renewal: Task[None] | None = None
        self.is_due = self.is_wanted_up = False
        self.news = trio.Event()

    @property
    def is_off(self) -> bool:
        return self.is_removed or not self.wanted.card.enabled

    def offers_changed(self, tool: str, digest: str) -> bool:
        """A call that has waited may bring a definition that is no longer listed."""
        listed = (self.listed or {}).get(tool)
        return self.accepted.get(tool) != digest and listed is not None and listed.digest == digest

    async def settled(self) -> None:
        while self.renewal is not None or self.state == "starting":
            await self.news.wait()

    def announce(self) -> None:
        self.news.set()
        self.news = trio.Event()

    def status(self) -> Status:
        refusal = (
            self.refusal
            and f"The earlier connection goes on, since a new one failed. {self.refusal}"
        )
        changed = tuple(name for name, tool in self.tools.items() if tool.is_changed)
        return Status(
            self.name, self.wanted.card, self.state, self.error or refusal, self.listed, changed
        )


class Registrar:
    def __init__(
        self, me: Actor[RegistrarMail], parts: Parts, drivers: Drivers, sites: dict[str, Site]
    ) -> None:
        self._me, self._parts, self._drivers, self._sites = me, parts, drivers, sites
        self._slots: dict[str, Slot] = {}
        self._settings: Settings | None = None
        self._tools: Mapping[str, Tool[Any]] | None = None

    async def handle(self, message: RegistrarMail) -> None:
        match message:
            case Offer(reply, settings):
                if (settings.agent.drivers or self._slots) and not self._knows(settings):
                    await self._reconcile()
                if waiting := [slot for slot in self._slots.values() if self._is_awaited(slot)]:
                    self._me.delegate(reply, self._offer_after, waiting)
                else:
                    reply.send(self._offer())
            case Locate(located, name, tool, digest):
                slot = self._slots.get(name)
                if slot is not None and slot.offers_changed(tool, digest):
                    await self._accept(slot, {tool: digest})
                if slot is not None and slot.renewal is not None:
                    self._me.delegate(located, self._locate_after, slot)
                else:
                    located.send(self._locate(slot))
            case Look(looked):
                await self._reconcile()
                looked.send({n: s.status() for n, s in self._slots.items() if not s.is_removed})
            case Reload(reloaded, name, anyway):
                await self._reconcile()
                if (slot := self._slots.get(name)) is not None and anyway:
                    slot.is_wanted_up = True
                    slot.state = "asleep" if message.at_once else slot.state
                    if slot.renewal is None or slot.is_due or self._is_live(slot):
                        self._renew(slot)
                self._me.delegate(reloaded, self._status_after, slot)
            case Accept(accepted, name):
                if (slot := self._slots.get(name)) is not None:
                    await self._accept(slot, {n: c.digest for n, c in (slot.listed or {}).items()})
                accepted.send(None)
            case Heard():
                await self._hear(message)
                message.reply.send(None)
            case Ended():
                pass
            case _:
                assert_never(message)

    def _knows(self, settings: Settings) -> bool:
        """The mask is another object once a secret has changed."""
        known = self._settings
        return known is not None and known.agent is settings.agent and known.mask is settings.mask

    async def _reconcile(self) -> None:
        """By the files as they are now: a turn's settings may be older."""
        if self._knows(settings := await self._parts.current()):
            return
        for name, slot in self._slots.items():
            if name not in settings.agent.drivers and not slot.is_removed:
                slot.is_removed, slot.key = True, ""
                self._renew(slot)
        for name, card in settings.agent.drivers.items():
            key = (site := Site(name, card, settings)).key()
            slot = self._slots.setdefault(name, Slot(site))
            slot.wanted, slot.is_removed = site, False
            if slot.key != key:
                slot.key = key
                self._renew(slot)
            self._make_tools(slot)
        self._settings, self._tools = settings, None

    def _renew(self, slot: Slot) -> None:
        slot.is_due, slot.began = True, trio.current_time()
        slot.renewal = slot.renewal or self._me.spawn(self._renewing, slot, name=slot.name)

    async def _renewing(self, slot: Slot) -> None:
        try:
            while slot.is_due:
                slot.is_due = False
                await (self._swap if self._is_live(slot) and not slot.is_off else self._replace)(
                    slot
                )
        except (PawError, AskError) as error:
            slot.state, slot.error, slot.key, self._settings = "failed", str(error), "", None
        finally:
            slot.renewal, slot.is_wanted_up = None, False
            slot.announce()

    def _is_live(self, slot: Slot) -> bool:
        if slot.name not in self._sites or slot.state != "connected":
            return False
        return self._drivers[slot.name].snapshot().state in ("starting", "idle", "busy")

    async def _swap(self, slot: Slot) -> None:
        """The old connection serves until the new one has listed its tools."""
        site = Site(slot.name, slot.wanted.card, await self._parts.current())
        slot.candidate, limit = None, site.card.connect_s + 2 * CLOSE_S
        try:
            await self._drivers[slot.name].swap(
                driver,
                site,
                self._parts,
                self._me.ref,
                within=limit,
                drain_s=DRAIN_S,
                check=self._check(slot, site),
            )
        except SwapFailed as failure:
            heard = self._heard_of(slot, site)
            slot.refusal = (heard and heard.error) or str(failure)
        else:
            self._sites[slot.name], slot.refusal = site, ""
            if heard := self._heard_of(slot, site):
                await self._apply(slot, heard)

    def _check(self, slot: Slot, site: Site) -> Any:
        async def is_connected(_: object) -> None:
            if (heard := self._heard_of(slot, site)) is None or heard.state != "connected":
                raise Down("It is not connected.")

        return is_connected

    def _heard_of(self, slot: Slot, site: Site) -> Heard | None:
        return slot.candidate if slot.candidate and slot.candidate.site is site else None

    async def _replace(self, slot: Slot) -> None:
        """A server starts when one of its tools is called, or when its tools are not known."""
        self._sites.pop(slot.name, None)
        await self._drivers.remove(slot.name)
        if slot.is_removed:
            await keyring.forget(self._parts.service(KEYRING), slot.name)
        site = Site(slot.name, slot.wanted.card, await self._parts.current())
        listed, slot.accepted = await self._parts.journal.run(
            catalog.load, slot.name, _endpoint(site)
        )
        if listed is not None or slot.is_removed:  # or else the earlier card's tools stay for now
            slot.listed = None if listed is None else catalog.named(slot.name, listed)
        slot.saved = "" if listed is None else _endpoint(site)
        slot.state, slot.error, slot.refusal, slot.failures = "disabled", "", "", 0
        self._make_tools(slot)
        if not slot.is_off:
            self._sites[slot.name], slot.state = site, "asleep"
            if listed is None or slot.is_wanted_up:
                slot.state = "starting"
                self._drivers.wake(slot.name)

    async def _hear(self, heard: Heard) -> None:
        if (slot := self._slots.get(heard.site.name)) is None:
            return
        if heard.site is self._sites.get(slot.name):
            await self._apply(slot, heard)
            if slot.refusal and heard.state != "connected":  # nothing holds the new card back now
                self._renew(slot)
        elif heard.state != "asleep":
            slot.candidate = heard

    async def _apply(self, slot: Slot, heard: Heard) -> None:
        slot.state, slot.error, slot.since = heard.state, heard.error, trio.current_time()
        slot.failures = slot.failures + 1 if heard.state == "failed" else 0
        slot.failures += slot.failures == 1 and heard.catalog is None
        try:
            if heard.state == "connected" and heard.catalog is not None:
                await self._relist(slot, heard.site, heard.catalog)
        finally:
            slot.announce()

    async def _relist(self, slot: Slot, site: Site, listed: Sequence[Capability]) -> None:
        """A tool is first taken as it is found, and the policy says whether it asks."""
        earlier, slot.listed = slot.listed, catalog.named(slot.name, listed)
        new = {name: each.digest for name, each in slot.listed.items() if name not in slot.accepted}
        slot.accepted |= new
        if slot.listed != earlier or slot.saved != _endpoint(site):
            slot.saved = _endpoint(site)
            self._make_tools(slot)
            with suppress(PawError):  # a full disk costs only the start that this would spare
                await self._parts.journal.run(catalog.accept, slot.name, new)
                await self._parts.journal.run(catalog.save, slot.name, _endpoint(site), listed)

    async def _accept(self, slot: Slot, digests: Mapping[str, str]) -> None:
        await self._parts.journal.run(catalog.accept, slot.name, digests)
        slot.accepted |= digests
        self._make_tools(slot)

    def _make_tools(self, slot: Slot) -> None:
        only = slot.wanted.card.tools
        make = BrowserTool if slot.wanted.card.preset else DriverTool
        slot.tools, self._tools = (
            {
                name: make(name, slot.name, each, slot.accepted.get(name))
                for name, each in (slot.listed or {}).items()
                if only is None or each.name in only
            },
            None,
        )

    def _offer(self) -> Mapping[str, Tool[Any]]:
        if self._tools is None:
            slots = (self._slots[name] for name in sorted(self._slots))
            self._tools = {n: t for slot in slots if not slot.is_off for n, t in slot.tools.items()}
        return self._tools

    def _is_awaited(self, slot: Slot) -> bool:
        unsettled = slot.renewal is not None or slot.state == "starting"
        return unsettled and not slot.is_off and trio.current_time() < slot.began + FIRST_LIST_S

    async def _offer_after(self, slots: Sequence[Slot]) -> Mapping[str, Tool[Any]]:
        for slot in slots:
            with trio.move_on_at(slot.began + FIRST_LIST_S):
                await slot.settled()
        return self._offer()

    async def _locate_after(self, slot: Slot) -> Ref[DriverMail] | PawError:
        while slot.renewal is not None and not self._is_live(slot):
            await slot.news.wait()
        return self._locate(slot)

    def _locate(self, slot: Slot | None) -> Ref[DriverMail] | PawError:
        if slot is None or slot.is_off:
            return Down("It has been disabled or removed.")
        if slot.state == "needs_login" or slot.name not in self._sites:
            return Down(slot.error)
        child = self._drivers[slot.name]
        if slot.state == "failed":
            if slot.failures > 1 and trio.current_time() < slot.since + RETRY_S:
                return Down(slot.error)
            if child.snapshot().state in ("restarting", "degraded") and slot.failures > 1:
                child.restart()
        return child.ref

    async def _status_after(self, slot: Slot | None) -> Status | None:
        if slot is not None:
            await slot.settled()
        return None if slot is None or slot.is_removed else slot.status()


def _endpoint(site: Site) -> str:
    """What decides which tools a server has, as far as a card can tell."""
    return site.card.model_dump_json(
        include={"protocol", "preset", "command", "args", "cwd", "env", "url", "headers"}
    )
