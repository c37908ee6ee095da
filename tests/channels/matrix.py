"""Real Synapse. The bot reaches it through a relay, which can cut, refuse and repeat."""

import itertools
import json
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx2
import lxml.html

from tests.channels.loopback import listening
from tests.channels.suite import Platform, Seen
from tests.support.outside import until
from tests.support.programs import python_of

BOT = "@paw:localhost"
FAST = {"per_second": 10_000, "burst_count": 10_000}
CONFIG = {
    "server_name": "localhost",
    "report_stats": False,
    "trusted_key_servers": [],
    "federation_domain_whitelist": [],
    "signing_key": "ed25519 a " + "A" * 43,
    "macaroon_secret_key": "for-tests",
    "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
    "enable_registration": True,
    "enable_registration_without_verification": True,
    "bcrypt_rounds": 4,
    "presence": {"enabled": False},
    **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation"), FAST),
    "rc_joins": {"local": FAST},
    "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), FAST),
}
WATCHED = """
import runpy, sys
def note(event, args):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        if "127.0.0.1" not in str(args[0] if "get" in event else args[1]):
            print(event, args, file=open("contacts", "a"), flush=True)
sys.addaudithook(note)
runpy.run_module("synapse.app.homeserver", run_name="__main__")
"""


class Matrix(Platform):
    name, limit, can = "matrix", 24_000, Platform.can - {"buttons"}

    def __init__(self, http):
        self.http, self.numbers = http, itertools.count()
        self.tokens, self.rooms, self.readers = {}, {}, {}
        self.syncs, self.calls, self.last, self.rewound = [], [], None, None
        self.upset = lambda path: None  # may give an answer to put in the place of Synapse's

    def call(self, who, method, path, body=None, **more):
        path = path if path.startswith("/") else f"/_matrix/client/v3/{path}"
        headers = {"Authorization": f"Bearer {self.tokens[who]}"} if who else {}
        response = self.http.request(method, path, json=body, headers=headers, **more)
        assert response.is_success, response.text
        return response.content if "/download/" in path else response.json()

    def person(self, name=None):
        body = {"username": name or f"user{next(self.numbers)}", "password": "x"}
        made = self.call(None, "POST", "register", body | {"auth": {"type": "m.login.dummy"}})
        self.tokens[made["user_id"]] = made["access_token"]
        return made["user_id"]

    def group(self, first, *others, invite=(BOT,), **more):
        body = {"invite": [*invite, *others], **more}
        room = self.call(first, "POST", "createRoom", body)["room_id"]
        for who in others:
            self.call(who, "POST", f"rooms/{room}/join", {})
        self.readers[room] = first
        return room

    def room(self, where):
        if where.startswith("@") and where not in self.rooms:
            self.rooms[where] = self.group(where, is_direct=True)
        return self.rooms.get(where, where)

    def put(self, who, room, content, kind="m.room.message"):
        path = f"rooms/{room}/send/{kind}/{next(self.numbers)}"
        self.last = self.call(who, "PUT", path, content)["event_id"]
        return self.last

    def say(self, who, text, *, group=None, mention=True, file=None, more=None):
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}}
        if group and mention:
            content |= {
                "body": f"Paw: {text}",
                "format": "org.matrix.custom.html",
                "formatted_body": f'<a href="https://matrix.to/#/{BOT}">Paw</a>: {text}',
                "m.mentions": {"user_ids": [BOT]},
            }
        if file:
            url = self.call(who, "POST", "/_matrix/media/v3/upload", content=file[2])["content_uri"]
            content |= {"msgtype": "m.file", "body": text or file[0], "filename": file[0]}
            content |= {"url": url, "info": {"mimetype": file[1]}}
        return self.put(who, group or self.room(who), content | (more or {}))

    def again(self):
        def deliveries():
            return [path for path, data in self.syncs if self.last.encode() in data]

        before, self.rewound = len(deliveries()), deliveries()[0]
        self.drop()
        until(lambda: len(deliveries()) > before)

    def events(self, where):
        room, query = self.room(where), {"dir": "f", "limit": 1000}
        found = self.call(self.readers[room], "GET", f"rooms/{room}/messages", params=query)
        return [e for e in found["chunk"] if e["sender"] == BOT and e["type"] == "m.room.message"]

    def seen(self, where):
        shown = {}
        for event in self.events(where):
            content = event["content"]
            if new := content.get("m.new_content"):
                earlier = shown[content["m.relates_to"]["event_id"]]
                earlier.text, earlier.edits = text_of(new), earlier.edits + 1
            elif url := content.get("url"):
                path = f"/_matrix/client/v1/media/download/{url.removeprefix('mxc://')}"
                data = self.call(self.readers[self.room(where)], "GET", path)
                shown[event["event_id"]] = Seen(file=(content["filename"], data))
            else:
                shown[event["event_id"]] = Seen(text_of(content))
        return list(shown.values())

    def membership(self, room):
        path = f"rooms/{room}/state/m.room.member/{BOT}"
        return self.call(self.readers[room], "GET", path)["membership"]

    def relay(self, method, path, headers, body):
        if "/sync?" in path and self.rewound:
            path, self.rewound = self.rewound, None
        self.calls.append(path)
        passed = {key: headers[key] for key in ("Authorization", "Content-Type") if key in headers}
        try:
            response = self.http.request(method, path, headers=passed, content=body)
        except (httpx2.HTTPError, RuntimeError):  # the tests are over
            raise ConnectionError from None
        if "/sync?" in path:
            self.syncs.append((path, response.content))
        return self.upset(path) or (response.status_code, {}, response.content)


def text_of(content):
    rich = content.get("formatted_body")
    return lxml.html.fromstring(rich).text_content() if rich else content["body"]


@contextmanager
def served(folder):
    python = python_of("synapse")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
    listeners = [listener | {"resources": [{"names": ["client"]}]}]
    (folder / "hs.yaml").write_text(json.dumps(CONFIG | {"listeners": listeners}))
    (folder / "contacts").touch()
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([python, "-c", WATCHED, "-c", "hs.yaml"], cwd=folder, stderr=log) as hs,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http,
    ):

        def is_up():
            assert hs.poll() is None, (folder / "log").read_text()
            with suppress(httpx2.HTTPError):
                return http.get("/_matrix/client/versions").is_success

        try:
            until(is_up)
            platform = Matrix(http)
            with listening(platform.relay) as relay:
                token, platform.drop = platform.tokens[platform.person("paw")], relay.drop
                platform.keys = {"homeserver": relay.url, "user_id": BOT, "access_token": token}
                platform.wrong = {"access_token": "syt_wrong"}
                yield platform
        finally:
            hs.kill()
    assert (folder / "contacts").read_text() == ""
