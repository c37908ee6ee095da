"""An MCP server that starts quickly and misbehaves to order. It needs only the standard library.

    mcp_server.py FOLDER

It reads FOLDER/spec.json at each start and each listing, and appends what happens to FOLDER/log.
The spec may have `tools` (more definitions), `page` (tools per page), `start_s`, `crash` (what it
prints before it exits at start), `forks` (it leaves a child, as npx does), `banner`, `called` (its
name) and `old` (it exits on a method that it does not know).
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

OWN = ("echo", "pid", "env", "sleep", "die", "ask", "give", "change", "read", "write", "get")


class Server:
    def __init__(self, folder, send):
        self.folder, self.send = Path(folder), send
        self.numbers, self.answers = itertools.count(), {}

    @property
    def spec(self):
        path = self.folder / "spec.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def log(self, text):
        with (self.folder / "log").open("a") as file:
            file.write(f"{text}\n")

    def handle(self, message):
        """The response, if it is a request."""
        method, params = message.get("method"), message.get("params") or {}
        if method is None:
            self.answers[message["id"]].put(message)
        elif "id" not in message:
            self.log(method)
        elif (result := self.result(method, params)) is None:
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        else:
            return {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return None

    def result(self, method, params):
        if method == "initialize":
            self.log("initialize")
            info = {"name": self.spec.get("called", "test"), "version": "1"}
            offers = {"tools": {"listChanged": True}}
            return {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": info}
        if method == "tools/list":
            spec, start = self.spec, int(params.get("cursor") or 0)
            own = [{"name": name} for name in spec.get("own", OWN)]
            named = {
                t["name"]: {"inputSchema": {"type": "object"}} | t
                for t in own + spec.get("tools", [])
            }
            tools, end = list(named.values()), start + spec.get("page", 10_000)
            return {"tools": tools[start:end]} | ({"nextCursor": str(end)} if tools[end:] else {})
        if method == "tools/call":
            self.log(f"call {params['name']}")
            out = self.call(
                params["name"], params.get("arguments") or {}, params.get("_meta") or {}
            )
            return out if isinstance(out, dict) else {"content": [{"type": "text", "text": out}]}
        if self.spec.get("old"):
            os._exit(1)
        return None

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def call(self, name, given, meta):
        if name == "sleep":
            for step in range(given.get("steps", 1)):
                time.sleep(given["s"])
                if "steps" in given:
                    self.notify(
                        "progress",
                        progressToken=meta["progressToken"],
                        progress=step + 1,
                        total=given["steps"],
                    )
        elif name == "die":
            print(given.get("words", ""), file=sys.stderr, flush=True)
            os._exit(3)
        elif name == "ask":
            answer = self.answers[key := f"q{next(self.numbers)}"] = queue.Queue()
            self.send(
                {"jsonrpc": "2.0", "id": key, "method": "elicitation/create", "params": given}
            )
            return json.dumps(answer.get().get("result"))
        elif name == "change":
            self.notify("tools/list_changed")
        elif name == "give":
            return json.loads(given["json"]) if "json" in given else given
        elif name in ("read", "write", "get"):
            return self.attempt(name, given["at"])
        elif name != "pid":
            return json.dumps(dict(os.environ) if name == "env" else {name: given})
        return str(os.getpid())

    def attempt(self, name, at):
        try:
            if name == "get":
                import urllib.request

                return urllib.request.urlopen(at, timeout=10).read().decode()
            return Path(at).read_text() if name == "read" else str(Path(at).write_text("x"))
        except OSError as error:
            return f"failed: {error}"


def main(folder):
    speaking = threading.Lock()

    def send(message):
        if message is not None:
            with speaking:
                print(json.dumps(message), flush=True)

    server = Server(folder, send)
    server.log(f"start {os.getpid()}")
    spec = server.spec
    if spec.get("forks"):
        quiet = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        server.log(f"child {subprocess.Popen(['sleep', '1000'], **quiet).pid}")
    time.sleep(spec.get("start_s", 0))
    if "crash" in spec:
        sys.exit(spec["crash"])
    if "banner" in spec:
        print(spec["banner"], flush=True)
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("params", {}).get("name") in ("sleep", "ask"):
            threading.Thread(target=lambda m=message: send(server.handle(m)), daemon=True).start()
        else:
            send(server.handle(message))


if __name__ == "__main__":
    main(sys.argv[1])
