"""A strict authorization server, and an MCP server that takes only its tokens, on one port."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import trio

from paw.api import mcp_login
from tests.support import mcp_server

CALLBACK = f"http://127.0.0.1:8088{mcp_login.CALLBACK}"
MACHINE, MACHINE_SECRET = "machine", "secret-of-the-machine"


class Authority:
    """A refresh token works once. Change the public attributes to upset it."""

    def __init__(self, folder, root):
        self._core, self._codes = mcp_server.Server(folder.path, lambda _: None), {}
        self.root, self.url = root, f"{root}/mcp"
        self.clients, self.access, self.refresh = {MACHINE: MACHINE_SECRET}, set(), set()
        self.lifetime, self.delay, self.outages = 3600, 0, 0
        self.issuer, self.metadata, self.is_open = root, {}, False
        self.grants, self.revoked, self.headers, self.paths = [], [], [], []

    def approve(self, url):
        """Where a browser ends up, once the owner has agreed."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert asked["code_challenge_method"] == "S256"
        self._codes[code := secrets.token_hex(8)] = asked
        return f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"

    def answer(self, path, headers, body):
        self.paths.append(path)
        if path == "/mcp":
            return self._mcp(headers, body)
        if path.startswith("/.well-known/oauth-protected-resource"):
            return 200, {"resource": self.url, "authorization_servers": [self.issuer]}
        if path == "/.well-known/oauth-authorization-server":
            names = {"authorization": "authorize", "registration": "register"}
            names |= {"token": "token", "revocation": "revoke"}
            usual = {f"{name}_endpoint": f"{self.root}/{end}" for name, end in names.items()}
            usual |= {"issuer": self.root, "code_challenge_methods_supported": ["S256"]}
            return 200, usual | self.metadata
        if path == "/register":
            self.clients[client := secrets.token_hex(4)] = secrets.token_hex(16)
            return 201, {"client_id": client, "client_secret": self.clients[client]}
        form = dict(parse_qsl(body.decode()))
        if path == "/revoke":
            self.revoked.append(form["token"])
            return 200, {}
        return self._token(headers, form) if path == "/token" else (404, None)

    def _mcp(self, headers, body):
        self.headers.append(headers)
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.is_open and token not in self.access:
            return 401, None
        if not body:
            return 405, None
        response = self._core.handle(json.loads(body))
        return (200 if response else 202), response

    def _token(self, headers, form):
        self.grants.append(grant := form["grant_type"])
        time.sleep(self.delay)
        if self.outages:
            self.outages -= 1
            return 503, None
        pair = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
        client, _, secret = pair.partition(":")
        if self.clients.get(client) != secret:
            return 401, {"error": "invalid_client"}
        if grant == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            if self._codes.pop(form["code"], {}).get("code_challenge") != proof:
                return 400, {"error": "invalid_grant"}
        if grant == "refresh_token":
            if form["refresh_token"] not in self.refresh:
                return 400, {"error": "invalid_grant"}
            self.refresh.remove(form["refresh_token"])
        tokens = {"access_token": secrets.token_hex(16), "expires_in": self.lifetime}
        self.access.add(tokens["access_token"])
        if grant != "client_credentials":
            tokens["refresh_token"] = secrets.token_hex(16)
            self.refresh.add(tokens["refresh_token"])
        return 200, tokens


@contextmanager
def authority(folder):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = state.answer(self.path, self.headers, body)
            data = b"" if answer is None else json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_DELETE = do_POST

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        state = Authority(folder, f"http://127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()


async def begin(driven, name):
    return await mcp_login.begin(await driven.paw.chats(None), name, CALLBACK)


async def sign_in(driven, name, browse):
    """`browse` takes the URL that is shown, and gives the one to paste."""
    pasted = await trio.to_thread.run_sync(browse, (await begin(driven, name)).url)
    return await driven.api(mcp_login.finish_login, name, mcp_login.Pasted(pasted))
