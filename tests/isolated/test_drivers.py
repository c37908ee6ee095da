"""A local server in its sandbox."""

import shutil
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.support import mcp_server
from tests.support.driven import Folder


@pytest.fixture(params=["bubblewrap", "landlock"])
def confined(driven, request):
    """The card of a server whose log is in the work folder, which confines it."""
    driven.environment["PAW_SANDBOX"] = request.param
    card = Folder(driven.files / "server").card
    card["args"][1] = shutil.copy(mcp_server.__file__, driven.files / "server")
    return card


async def test_a_card_that_names_the_agents_files_sees_only_what_it_names(
    driven, confined, tmp_path
):
    for folder in (
        shared := tmp_path / "shared",
        tmp_path / "other",
        driven.files,
        driven.files / "server",
    ):
        folder.mkdir(exist_ok=True)
        (folder / "a").write_text("seen")
    (shared / "private").write_text("seen")
    driven.cards(one=confined | {"read": [str(shared), str(driven.home.root)]})
    driven.rules(
        {"action": "allow", "tool": "one__*"}, {"action": "deny", "read": f"{shared}/private"}
    )
    hidden = (tmp_path / "other/a", shared / "private", driven.home.agent("default").config)
    async with driven.running():
        assert await driven.call("one__read", at=f"{shared}/a") == "seen"
        assert (await driven.call("one__write", at=f"{shared}/a")).startswith("failed")
        assert await driven.call("one__write", at="own") == "1"
        for path in hidden:
            assert (await driven.call("one__read", at=str(path))).startswith(
                ("failed", "It gave no")
            )
        driven.cards(False, one=confined)
        assert (await driven.call("one__read", at=f"{driven.files}/a")).startswith("failed")
    assert (driven.home.agent("default").drivers / "one/own").exists()


async def test_it_reaches_only_the_hosts_of_its_card(driven, confined):
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{site.server_address[1]}"
        driven.cards(closed=confined, open=confined | {"hosts": host})
        async with driven.running():
            assert "403" in await driven.call("closed__get", at=f"http://{host}/")
            assert "Directory listing" in await driven.call("open__get", at=f"http://{host}/")
        site.shutdown()


async def test_a_link_that_the_agent_made_does_not_widen_the_card(driven, confined, tmp_path):
    (driven.files / "repository").symlink_to(tmp_path)
    driven.cards(one=confined | {"env": {"AT": f"{driven.files}/repository"}})
    async with driven.running():
        await driven.ask("hello")
        assert "A link" in (await driven.status("one")).error


async def test_without_a_sandbox_it_starts_only_if_its_card_says_so(driven, confined):
    driven.environment["PAW_SANDBOX"] = "none"
    driven.cards(one=confined, two=confined | {"sandbox": False})
    async with driven.running():
        assert (await driven.call("two__pid")).isdigit()
        assert "needs a sandbox" in (await driven.status("one")).error
