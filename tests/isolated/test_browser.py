"""Real Chromium through the daemon, on loopback servers of which one stands for a public one."""

import json
import os
import re
import signal
import sqlite3
import tempfile
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import pytest
import trio

from paw.api import mcp
from tests.isolated.shell_support import SECRET, boxed, need_backend, put
from tests.isolated.test_web import PRIVATE, PUBLIC, Web, site
from tests.support import programs
from tests.support.driven import Driven, eventually

HTML = {"Content-Type": "text/html"}
FORM = b"""<title>Order</title><form method=post action=/thanks enctype=multipart/form-data>
<label>Name <input name=name id=name></label><label>Password <input type=password name=word></label>
<input type=file name=file id=file><button id=send>Send</button></form>
<a id=get href=/bill.txt download>Bill</a>"""
PAGES = {
    "/form": (200, HTML, FORM),
    "/thanks": (200, HTML | {"Set-Cookie": "who=ada; Max-Age=9999"}, b"<h1>Thank you</h1>"),
    "/bill.txt": (200, {"Content-Type": "text/plain"}, b"3 loaves"),
}


def processes_in(folder):
    """Those that run in the browser's folder, or name it."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            line = (process / "cmdline").read_text()
            if str(folder) in line + os.readlink(process / "cwd"):
                found[int(process.name)] = line
    return found


class Browsing(Web):
    def __init__(self, root, public, private):
        super().__init__(Driven(root), public, private)
        public.pages |= PAGES
        self.names["denied.test"] = PUBLIC
        self.daemon.environment |= {"PATH": programs.PATH, "PAW_SANDBOX": "bubblewrap"}
        self.daemon.cards(allow=False, browser={"preset": "browser"})
        self.agent = self.daemon.home.agent("default")
        self.folder = self.agent.drivers / "browser"

    @asynccontextmanager
    async def running(self):
        async with self.daemon.running():
            await self.daemon.api(mcp.list_tools, "browser")
            yield
        assert (self.daemon.bugs, processes_in(self.folder)) == ([], {})

    async def do(self, tool, say="go", answer="denied", **arguments):
        [result] = await self.call((f"browser__{tool}", arguments), say=say, answer=answer)
        return result["output"]

    async def open(self, url):
        return await self.do("navigate", say=f"Open {url} please", url=url)

    def audited(self):
        with closing(sqlite3.connect(self.agent.database)) as db:
            query = "SELECT decision, target, rule FROM audit WHERE sender = 'driver'"
            return db.execute(query).fetchall()

    def request(self, path):
        return [each for each in self.public.seen if each[0] == path][-1]


@pytest.fixture
def web(monkeypatch):
    """Not under /tmp, of which the sandbox has its own."""
    need_backend("bubblewrap")
    for name in ("chromium", "playwright-mcp"):
        programs.program(name)
    monkeypatch.setattr("paw.governance.hosts.is_public", lambda address: str(address) == PUBLIC)
    with (
        site(PUBLIC) as public,
        site(PRIVATE) as private,
        tempfile.TemporaryDirectory(dir="/var/tmp") as root,
    ):
        yield Browsing(Path(root), public, private)


async def test_a_form_is_filled_in_unasked_and_its_cookie_outlasts_a_restart(web):
    async with web.running():
        page = await web.open(f"{web.url}/form")
        name, send = (re.search(rf'"{x}" \[ref=(\w+)', page)[1] for x in ("Name", "Send"))
        await web.do("type", target=name, text="Ada")
        await web.do("type", target="[name=word]", text="open sesame")
        assert "Thank you" in await web.do("click", target=send)
        assert b"Ada" in web.request("/thanks")[2]
        await web.do("take_screenshot", scale="css", filename="elsewhere.png")
        assert "data:image/" in json.dumps(web.daemon.model.requests[-1], default=str)
    assert web.asked == []
    assert set(web.looked_up) == {"site.test"}  # Chromium's own services have reached nothing
    async with web.running():
        await web.open(f"{web.url}/later")
    assert web.request("/later")[1]["Cookie"] == "who=ada"


async def test_a_page_reaches_public_hosts_and_no_denied_or_private_one(web):
    port = web.public.server_port
    with site("127.0.0.1") as local:
        closed = [
            f"http://denied.test:{port}",
            f"https://denied.test:{port}",
            web.inner,
            f"http://{PRIVATE}:{web.private.server_port}",
            f"http://localhost:{local.server_port}",
        ]
        sources = [f"{url}/closed" for url in closed]
        sources += [f"http://other.test:{port}/open{n}" for n in range(20)]
        web.public.pages["/"] = (
            200,
            HTML,
            "".join(f"<script src={s}></script>" for s in sources).encode(),
        )
        web.public.pages["/away"] = 302, {"Location": f"{web.inner}/closed"}, b""
        web.rule("action: deny, connect: denied.test")
        async with web.running():
            page = await web.open(f"{web.url}/")
            assert "paw refused denied.test" in page
            assert "private or local" in await web.open(f"{web.url}/away")
            assert "Denied by rule mine" in await web.open(closed[0])
            assert "Denied by built-in rule private-address" in await web.open(closed[-1])
    assert web.private.seen == local.seen == web.asked == []
    assert web.request("/open19")
    assert "/closed" not in [path for path, _, _ in web.public.seen]
    assert "denied.test" not in web.looked_up
    audited = web.audited()
    assert ("deny", f"connect to denied.test:{port}", "policy:mine") in audited
    assert (
        "deny",
        f"connect to localhost:{local.server_port}",
        "builtin:private-address",
    ) in audited
    assert 0 < sum("other.test" in target for _, target, _ in audited) < 20


async def test_what_could_carry_data_away_asks(web):
    made_up = f"http://other.test:{web.public.server_port}/?q=1"
    async with web.running():
        await web.open(f"{web.url}/form")
        await web.do("type", target="#name", text=made_up)
        assert made_up in await web.do("snapshot")
        assert "denied" in await web.do("navigate", url=made_up)
        assert "denied" in await web.do("tabs", action="new", url=made_up)
        assert "denied" in await web.do("evaluate", function="() => 6 * 7")
        for url in (
            "file:///etc/hostname",
            "javascript:alert(1)",
            "data:text/html,x",
            "chrome://version",
            5,
        ):
            assert re.search(
                "cannot be fetched|must be a string", await web.do("navigate", url=url)
            )
        assert "###" not in await web.do("run_code_unsafe", code="() => 1")
        assert (len(web.asked), "other.test" in web.looked_up) == (3, False)
        assert "42" in await web.do("evaluate", answer="once", function="() => 6 * 7")
        web.rule("action: ask, connect: other.test")
        assert "Bread" in await web.do("navigate", answer="once", url=made_up)


async def test_files_go_in_by_the_policy_and_come_out_in_the_work_folder(web):
    async with web.running():
        (web.daemon.files / "cv.txt").write_text("A baker")
        (web.daemon.files / "diary.txt").write_text(SECRET)
        web.rule("action: deny, read: diary.txt")
        await web.open(f"{web.url}/form")
        told = await web.do("click", target="#get")
        told += "" if "Saved as" in told else await web.do("wait_for", time=1)
        saved = Path(re.search(r"Saved as (\S+)\]", told)[1])
        assert (saved.is_relative_to(web.daemon.files), saved.read_text()) == (True, "3 loaves")
        await web.do("click", target="#file")
        for path in ("diary.txt", f"{web.folder}/profile/Default/Cookies"):
            assert "Denied by" in await web.do("file_upload", answer="once", paths=[path])
        await web.do("file_upload", answer="once", paths=["cv.txt"])
        await web.do("click", target="#send")
    assert len(web.asked) == 1
    assert b"A baker" in web.request("/thanks")[2]
    assert list(web.folder.glob("output/*.yml")) == []


async def test_allowing_uploads_does_not_open_files_outside_the_work_folder(web):
    (outside := web.daemon.root / "diary.txt").write_text(SECRET)
    web.rule("action: allow, tool: browser__file_upload")
    async with web.running():
        await web.open(f"{web.url}/form")
        await web.do("click", target="#file")
        assert "into the work folder" in await web.do("file_upload", paths=[str(outside)])


async def test_neither_a_reload_nor_a_crash_leaves_the_profile_locked(web):
    async with web.running():
        await web.open(f"{web.url}/thanks")
        assert (await web.daemon.api(mcp.reload_server, "browser"))["error"] == ""
        assert "Bread" in await web.open(f"{web.url}/reloaded")
        crashed = processes_in(web.folder)
        for pid in crashed:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        await eventually(lambda: web.daemon.crashes)
        assert (web.folder / "profile/SingletonLock").is_symlink()
        assert "Bread" in await web.open(f"{web.url}/crashed")
    assert [web.request(p)[1]["Cookie"] for p in ("/reloaded", "/crashed")] == ["who=ada"] * 2


@pytest.mark.parametrize(
    ("hidden", "backend", "advice"),
    [
        ("chromium", "bubblewrap", "apt install chromium"),
        ("node", "bubblewrap", "apt install nodejs"),
        ("", "landlock", "apt install bubblewrap"),
        ("", "none", "apt install bubblewrap"),
    ],
)
async def test_it_says_what_to_install(web, hidden, backend, advice):
    (folder := web.daemon.root / "bin").mkdir()
    for name in {"chromium", "node", "playwright-mcp"} - {hidden}:
        (folder / name).symlink_to(programs.program(name))
    web.daemon.environment |= {"PATH": str(folder), "PAW_SANDBOX": backend}
    async with web.daemon.running():
        assert advice in (await web.daemon.api(mcp.reload_server, "browser"))["error"]


async def test_without_the_server_npx_is_given_the_pinned_package(web):
    (folder := web.daemon.root / "bin").mkdir()
    put(folder, dict.fromkeys(("node", "npx", "chromium"), '#!/bin/sh\necho "$@" >&2\n'), 0o755)
    (folder / "bwrap").symlink_to(programs.program("bwrap"))
    web.daemon.environment["PATH"] = str(folder)
    async with web.daemon.running():
        told = (await web.daemon.api(mcp.reload_server, "browser"))["error"]
    assert re.search(r"^-y( --\S+=\S+)* @playwright/mcp@0.0.88 --config=", told, re.MULTILINE)


def test_the_command_adds_it_and_a_killed_daemon_leaves_no_process(web):
    url = f"http://{PUBLIC}:{web.public.server_port}"
    with boxed("bubblewrap") as box:
        box.paw.environment["PATH"] = programs.PATH
        box.paw.start()
        added = box.paw.cli("mcp", "add", "browser")
        assert "Added browser, with 24 tools" in added.stdout, added.stderr
        assert box.paw.cli("mcp", "allow", "browser", "-y").returncode == 0
        for tool, verdict in [("navigate", "ask"), ("evaluate", "ask"), ("drop", "allow")]:
            told = box.paw.cli("policy", "explain", "--json", "--tool", f"browser__{tool}")
            assert json.loads(told.stdout)["verdict"] == verdict
        assert "about:blank" in box.call("browser__snapshot", {}).output
        box.rules({"action": "allow", "connect": PUBLIC})
        assert 'button "Send"' in box.call("browser__navigate", {"url": f"{url}/form"}).output
        folder = box.files.parent / "drivers/browser"
        assert processes_in(folder)
        box.paw.kill()
        trio.run(eventually, lambda: not processes_in(folder))
