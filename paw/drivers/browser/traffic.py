"""Where pages may connect: as a redirect of `web_fetch` may, and with nobody to ask."""

import trio
from msgspec.structs import replace

from paw.drivers import confinement
from paw.drivers.browser import launch
from paw.drivers.line import Line
from paw.errors import Forbidden
from paw.governance import hosts
from paw.governance.effects import Connects

REPEAT_S = 60  # the same verdict is put on record no more often
RECORDED_MAX, REFUSALS_MAX = 4096, 8


class Traffic:
    def __init__(self, line: Line) -> None:
        self._parts, self._site = line.parts, line.site
        self._recorded: dict[tuple[str, str, str], float] = {}
        self._refusals: dict[str, str] = {}
        self.visited = ("", 0)  # by the latest call that named a URL, which has passed the gate

    async def reach(self, host: str, port: int) -> list[str]:
        if host in launch.preset().services:
            raise Forbidden(f"{host} is one of Chromium's own services.")
        return await confinement.resolve(Connects(host, port, vouched=True), self._check)

    def refusals(self) -> list[str]:
        """Since the last time. Of a refused tunnel, Chromium itself tells only that it failed."""
        found, self._refusals = self._refusals, {}
        return [f"[paw refused {place}: {why}]" for place, why in found.items()]

    async def _check(self, *effects: Connects) -> None:
        place, site = (effects[0].host, effects[0].port), self._site
        verdict = await confinement.judge(self._parts, site.name, site.card.hosts, effects)
        if verdict.decision == "ask" and place == self.visited:
            verdict = replace(verdict, decision="allow", rule="approved", reason="")
        key, now = (verdict.target, verdict.rule, verdict.reason), trio.current_time()
        if now >= self._recorded.get(key, now):
            if len(self._recorded) >= RECORDED_MAX:
                self._recorded.clear()
            await confinement.record(self._parts, site.name, verdict)
            self._recorded[key] = now + REPEAT_S
        if verdict.decision != "allow":
            why = f"{verdict.reason} ({verdict.rule})".strip()
            if len(self._refusals) < REFUSALS_MAX:
                self._refusals[hosts.shown(*place)] = why
            raise Forbidden(why)
