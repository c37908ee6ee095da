"""Starting, reloading, losing and stopping servers."""

import json
import os
import socket

import pytest
import trio

from paw.api import mcp
from paw.drivers import registrar
from paw.home.secrets import Secrets
from tests.support.driven import eventually, over_http
from tests.support.inside import Told


async def is_in(driven, name, state):
    return (await driven.status(name)).status == state


async def test_m1_a_bad_server_loses_only_its_own_tools_and_no_message_tries_it_again(driven):
    good, bad = driven.server("good"), driven.server("bad")
    with over_http(bad) as http, socket.socket() as closed:
        http.status = 530
        closed.bind(("127.0.0.1", 0))
        refusing = {"url": f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"}
        driven.cards(good=good.card, bad={"url": http.url}, refusing=refusing)
        async with driven.running():
            for number in range(40):
                assert await driven.call("good__echo", n=number) == f'{{"echo": {{"n": {number}}}}}'
            assert "There is no tool bad__echo" in await driven.call("bad__echo")
            assert "HTTP 530" in (await driven.status("bad")).error
            assert "refused" in (await driven.status("refusing")).error
            assert len(http.headers) < 20
            http.status = 200
            await eventually(lambda: is_in(driven, "bad", "connected"))
            assert await driven.call("bad__echo") == '{"echo": {}}'


@pytest.mark.parametrize("status", [404, 400])
async def test_m2_a_forgotten_session_is_opened_again_and_the_call_runs_once(driven, status):
    server = driven.server("web")
    with over_http(server) as http:
        driven.cards(web={"url": http.url})
        async with driven.running():
            await driven.call("web__pid")
            http.sessions.clear()
            http.lost = status
            server.behave(tools=[{"name": "new"}])
            assert await driven.call("web__echo") == '{"echo": {}}'
            assert await driven.call("web__new") == '{"new": {}}'
    assert server.logged("call") == ["pid", "echo", "new"]


async def test_m2_a_server_that_was_away_works_again_and_a_dropped_call_is_not_repeated(driven):
    server = driven.server("web")
    async with driven.running():
        with over_http(server) as http:
            driven.cards(web={"url": http.url})
            await driven.call("web__pid")
        assert (await driven.call("web__echo")).startswith("Not run: web is not available.")
        with over_http(server, http.port) as http:
            await eventually(lambda: is_in(driven, "web", "connected"))
            http.drops = True
            assert (await driven.call("web__echo")).startswith("Outcome unknown")
            http.drops = False
            assert await driven.call("web__pid") == str(os.getpid())
    assert server.logged("call") == ["pid", "echo", "pid"]


async def test_m3_all_chats_share_one_process_and_its_children_end_with_it(driven):
    server = driven.server("one", forks=True)
    driven.cards(one=server.card)
    async with driven.running():
        assert len({await driven.call("one__pid", f"s{n}") for n in range(20)}) == 1
        first = set(server.alive)
        assert len(first) == 2
        await driven.api(mcp.reload_server, "one")
        await eventually(lambda: first.isdisjoint(server.alive))
        assert len(server.alive) == 2
    assert server.alive == []


async def test_a_call_in_flight_finishes_on_the_old_connection(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        slow = await driven.begin("one__sleep", "slow", s=1)
        await eventually(lambda: server.logged("call sleep"))
        driven.cards(one=server.card | {"env": {"COLOUR": "red"}})
        assert json.loads(await driven.call("one__env"))["COLOUR"] == "red"
        old, new = server.logged("start")
        assert (await Told().finish(slow)).results[0]["output"] == old
        await eventually(lambda: server.alive == [new])


async def test_a_reload_that_fails_leaves_the_old_connection_and_says_why(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        pid = await driven.call("one__pid")
        server.behave(crash="no such option")
        status = await driven.api(mcp.change_server, "one", {"env": {"A": "b"}})
        assert status["status"] == "connected"
        assert "no such option" in status["error"]
        assert await driven.call("one__pid") == pid
        server.behave()
        await driven.call("one__die")
        await eventually(lambda: is_in(driven, "one", "connected"))
        assert json.loads(await driven.call("one__env"))["A"] == "b"


async def test_policy_and_wording_do_not_reconnect_and_a_new_secret_does(driven):
    server, secrets = driven.server("one"), Secrets(driven.home)
    secrets.set("K", "1")
    driven.cards(one=(card := server.card | {"env": {"N": "${K}"}}))
    async with driven.running():
        pid = await driven.call("one__pid")
        driven.cards(False, one=card | {"description": "New words", "tools": ["pid", "env"]})
        driven.rules({"action": "allow", "tool": "one__*"})
        secrets.set("OTHER", "2")
        assert await driven.call("one__pid") == pid
        assert "There is no tool" in await driven.call("one__echo")
        secrets.set("K", "3")
        assert json.loads(await driven.call("one__env"))["N"] == "3"


async def test_a_dropped_call_has_an_unknown_outcome_and_the_server_comes_back(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        said = await driven.call("one__die", words="out of memory")
        assert said.startswith("Outcome unknown")
        assert "Exit code 3.\nout of memory" in said
        assert await driven.call("one__pid") == server.logged("start")[1]
    assert server.logged("call") == ["die", "pid"]


async def test_the_tools_of_a_dead_server_stay_listed_and_fail_with_its_last_words(driven):
    server = driven.server("one")
    Secrets(driven.home).set("K", "hunter2hunter2")
    driven.cards(one=server.card)
    async with driven.running():
        await driven.call("one__pid")
        server.behave(crash="Bad key hunter2hunter2")
        await driven.call("one__die")
        said = await driven.call("one__echo")
        assert said == "Not run: one is not available. Exit code 1.\nBad key [secret K]"
        status = await driven.status("one")
        assert (status.status, status.tool_count) == ("failed", 11)
        assert "Bad key [secret K]" in (await driven.ask("/mcp")).text
        driven.cards(one=server.card | {"env": {"TRY": "this"}})
        assert await driven.call("one__echo") == said


async def test_a_known_server_starts_on_first_use_and_sleeps_when_idle(driven):
    server = driven.server("one")
    driven.cards(one=server.card | {"idle_s": 1})
    async with driven.running():
        await driven.ask("hello")
    async with driven.running():
        assert '"name":"one__echo"' in await driven.call("find_tools", query="one__echo")
        assert len(server.logged("start")) == 1
        await driven.call("one__pid")
        await eventually(lambda: is_in(driven, "one", "asleep"))
        assert server.alive == []
        assert await driven.call("one__pid") == server.logged("start")[2]


async def test_a_server_that_never_answers_holds_up_one_turn_for_a_while(driven, monkeypatch):
    monkeypatch.setattr(registrar, "FIRST_LIST_S", 0.1)
    server = driven.server("mute", start_s=1000)
    driven.cards(mute=server.card | {"connect_s": 2})
    async with driven.running():
        assert (await driven.ask("hello")).status == "completed"
        assert await is_in(driven, "mute", "starting")
        await eventually(lambda: is_in(driven, "mute", "failed"))
        assert "within 2 s" in (await driven.status("mute")).error
        assert server.logged("start")[0] not in server.alive
    assert server.alive == []


async def test_a_silent_call_is_given_up_and_progress_puts_that_off(driven):
    server = driven.server("one")
    driven.cards(one=server.card | {"timeout_s": 1})
    async with driven.running():
        told = await Told().finish(await driven.begin("one__sleep", s=0.3, steps=5))
        assert told.results[0]["output"] == server.logged("start")[0]
        assert "4/5" in json.dumps([f for f in told if f.get("delta")], default=str)
        assert "timeout_s is 1" in await driven.call("one__sleep", s=100)
        await eventually(lambda: server.logged("notifications/cancelled"))


async def test_stopping_a_turn_tells_the_server_and_keeps_it(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        await driven.begin("one__sleep", s=100)
        await eventually(lambda: server.logged("call sleep"))
        await driven.ask("/stop")
        await eventually(lambda: server.logged("notifications/cancelled"))
        assert [await driven.call("one__pid")] == server.logged("start")


@pytest.mark.parametrize("cards", [{}, {"enabled": False}])
async def test_removing_or_disabling_a_card_ends_its_server(driven, cards):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        await driven.call("one__pid")
        driven.cards(**({"one": server.card | cards} if cards else {}))
        assert "There is no tool" in await driven.call("one__pid")
        await eventually(lambda: server.alive == [])


@pytest.mark.parametrize("spec", [{"old": True}, {"banner": "Listening!\r\n{\n"}, {"page": 2}])
async def test_servers_with_old_or_odd_manners_work(driven, spec):
    driven.cards(one=driven.server("one", **spec).card)
    async with driven.running():
        assert (await driven.call("one__get", at="nonsense:")).startswith("failed")


async def test_a_local_server_gets_a_clean_environment(driven):
    driven.environment |= {"OPENAI_API_KEY": "sk-own", "EDITOR": "vi", "MINE": "yes"}
    driven.cards(one=driven.server("one").card | {"env": {"a": "env:MINE", "B": "<${env:MINE}>"}})
    async with driven.running():
        found = json.loads(await driven.call("one__env"))
    assert (found["a"], found["B"]) == ("yes", "<yes>")
    assert set(found) <= {"a", "B", "PATH", "LANG", "TZ", "LC_CTYPE"}


async def test_a_missing_secret_is_named_and_the_server_starts_once_it_is_there(driven):
    driven.cards(one=driven.server("one").card | {"env": {"API_KEY": "${WANTED}"}})
    async with driven.running():
        await driven.ask("hello")
        assert "paw secrets set WANTED" in (await driven.status("one")).error
        Secrets(driven.home).set("WANTED", "long-enough-to-mask")
        assert json.loads(await driven.call("one__env"))["API_KEY"] == "[secret WANTED]"


async def test_the_registrar_can_be_restarted(driven):
    server = driven.server("one")
    driven.cards(one=server.card)
    async with driven.running():
        await driven.call("one__pid")
        driven.actor("workspaces/default/registrar").restart()
        await trio.sleep(0.05)
        assert [await driven.call("one__pid")] == server.alive
