"""Random reloads, kills and cancellations, while chats keep calling."""

import itertools
import os
import signal
from collections import Counter
from contextlib import suppress
from random import Random

import trio

from paw.api import mcp
from paw.drivers import registrar
from supervisors import Backoff
from tests.support.driven import eventually
from tests.support.inside import Told

UPSETS = 500
NAMES = ("a", "b", "c")


def descriptors():
    return len(os.listdir("/proc/self/fd"))


async def test_500_upsets_leave_no_process_descriptor_or_hung_call(driven, monkeypatch):
    monkeypatch.setattr(registrar, "BACKOFF", Backoff(first_s=0.01, cap_s=0.05, give_up_after=None))
    random, outcomes, edits = Random(6), Counter(), itertools.count()
    servers = {name: driven.server(name, forks=True) for name in NAMES}
    cards = {name: server.card for name, server in servers.items()}
    busy = True

    async def chat(number):
        for turn in itertools.count():
            if not busy:
                return
            with trio.fail_after(60):
                tool = f"{random.choice(NAMES)}__sleep"
                told = await Told().finish(
                    await driven.begin(tool, f"s{number}-{turn // 10}", s=random.random() / 10)
                )
            said = (
                told.results[0]["output"]
                if told.results and told.status == "completed"
                else told.status
            )
            outcomes["done" if said.isdigit() else said.partition(":")[0]] += 1

    async def upset(nursery):
        name = random.choice(NAMES)
        match random.choice(("reload", "edit", "kill", "restart", "cancel")):
            case "reload":
                nursery.start_soon(driven.api, mcp.reload_server, name)
            case "edit":
                cards[name] = cards[name] | {"env": {"N": str(next(edits))}}
                driven.cards(False, **cards)
            case "kill":
                for pid in set(servers[name].alive).intersection(servers[name].logged("start")):
                    with suppress(ProcessLookupError):
                        os.kill(int(pid), signal.SIGKILL)
            case "restart":
                if child := driven.actor(f"workspaces/default/drivers/{name}"):
                    child.restart()
            case "cancel":
                chats = await driven.paw.chats(None)
                for each in [each for each in await chats.search() if each.busy][:1]:
                    await chats.stop(each.id)

    async def all_gone():
        driven.cards(False)
        await driven.ask("hello")
        await eventually(lambda: not any(server.alive for server in servers.values()))
        await eventually(lambda: not driven.actor("workspaces/default/drivers").children())

    async with driven.running():
        driven.cards(**cards)
        await driven.call("a__pid")
        await all_gone()
        before = descriptors()
        driven.cards(False, **cards)
        async with trio.open_nursery() as nursery:
            for number in range(8):
                nursery.start_soon(chat, number)
            for _ in range(UPSETS):
                await trio.sleep(random.random() / 12)
                await upset(nursery)
            busy = False
        for name in NAMES:
            assert (await driven.api(mcp.reload_server, name))["status"] == "connected"
            assert (await driven.call(f"{name}__pid")).isdigit()
        await all_gone()
        assert descriptors() <= before
    assert set(outcomes) <= {"done", "cancelled", "Outcome unknown", "Not run"}
    assert min(outcomes[kind] for kind in ("done", "cancelled", "Outcome unknown")) >= 5
