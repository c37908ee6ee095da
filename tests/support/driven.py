"""A daemon in this process, on the real clock, with MCP servers that a test controls."""

import inspect
import json
import os
import sys
import threading
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import trio

from paw.api import mcp
from paw.api.call import Call
from paw.drivers.port import Down
from tests.support import mcp_server
from tests.support.inside import Inside
from tests.support.model import script


class Folder:
    """That of one test server."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)

    def behave(self, **spec):
        (self.path / "new").write_text(json.dumps(spec))
        (self.path / "new").replace(self.path / "spec.json")

    def logged(self, start):
        lines = (self.path / "log").read_text().splitlines() if (self.path / "log").exists() else []
        return [line.removeprefix(start).strip() for line in lines if line.startswith(start)]

    @property
    def alive(self):
        return [pid for pid in self.logged("start") + self.logged("child") if is_running(pid)]

    @property
    def card(self):
        return {"command": sys.executable, "args": ["-IS", mcp_server.__file__, str(self.path)]}


class Driven(Inside):
    threads = staticmethod(nullcontext)

    def __init__(self, root, *features):
        super().__init__(root / "home", *features)
        self.root, self.environment["PATH"] = root, os.environ["PATH"]

    def server(self, name, **spec):
        folder = Folder(self.root / name)
        folder.behave(**spec)
        return folder

    def cards(self, allow=True, more=None, **cards):
        self.configure(json.dumps({"drivers": cards} | (more or {})))
        if allow:
            self.rules({"action": "allow", "tool": "*__*"})

    def rules(self, *rules):
        named = {f"r{n}": rule for n, rule in enumerate(rules)}
        self.home.agent("default").policy.write_text(json.dumps({"rules": named}))

    def api(self, handler, *arguments):
        return handler(Call(self.paw, None, None), *arguments)

    async def status(self, name):
        return SimpleNamespace(**await self.api(mcp.get_server, name))

    async def begin(self, tool, session="s", /, **arguments):
        return await self.send(script({"calls": [(tool, arguments)]}, "done"), session)

    async def call(self, tool, session="s", /, **arguments):
        """The result of one call by the model."""
        told = await self.ask(script({"calls": [(tool, arguments)]}, "done"), session)
        return told.results[0]["output"]

    async def question(self):
        await eventually(self.paw.approvals)
        return (await self.paw.approvals())[0]

    @property
    def bugs(self):
        return [crash for crash in self.crashes if not isinstance(crash[1], Down)]


async def eventually(condition, seconds=30):
    with trio.fail_after(seconds):
        while not (await found if inspect.isawaitable(found := condition()) else found):
            await trio.sleep(0.01)


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


@contextmanager
def over_http(folder, port=0):
    """The same server on streamable HTTP. Change `status`, `lost` or `sessions` to upset it."""
    core = mcp_server.Server(folder.path, lambda _: None)
    state = SimpleNamespace(status=200, lost=404, sessions=set(), headers=[], url="", drops=False)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            session = self.headers.get("Mcp-Session-Id")
            state.headers.append(self.headers)
            if state.status != 200:
                return self.answer(state.status, None)
            if message.get("method") == "initialize":
                state.sessions.add(session := f"s{len(state.headers)}")
            elif session not in state.sessions:
                error = {"code": -32000, "message": "Bad Request: No valid session ID provided"}
                return self.answer(
                    state.lost if session else 400, {"jsonrpc": "2.0", "id": None, "error": error}
                )
            response = core.handle(message)
            if state.drops and message.get("method") == "tools/call":
                return None
            return self.answer(200 if response else 202, response, session)

        def do_GET(self):
            self.answer(405, None)

        do_DELETE = do_GET

        def answer(self, status, body, session=None):
            data = json.dumps(body).encode() if body else b""
            self.send_response(status)
            headers = {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                "Mcp-Session-Id": session,
            }
            for name, value in headers.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        state.port = server.server_address[1]
        state.url = f"http://127.0.0.1:{state.port}/mcp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
