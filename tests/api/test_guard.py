"""Who is let in, and what malformed requests get."""

import re
import socket

import httpx2
import pytest

from paw.features import BUILT_IN
from paw.registry import Registry
from tests.support.outside import TOKEN, answer_of

ROUTES = Registry(*BUILT_IN).routes
SITE = "https://notes.example"
HEAD = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
HANDSHAKE = (
    UPGRADE + b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


@pytest.fixture
def stranger(served):
    with httpx2.Client(base_url=served.url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def trusting(served):
    keys = {"server.allowed_hosts": ["Paw.Example"], "server.allowed_origins": [SITE]}
    served.http.patch("/api/config", json=keys).raise_for_status()
    yield served
    served.http.patch("/api/config", json={"server": None}).raise_for_status()


def test_a5_only_healthz_and_the_oauth_callback_answer_without_the_token(stranger):
    targets = [("GET", "/openapi.json"), ("GET", "/"), ("PUT", "/api/version")]
    for route in ROUTES:
        path = re.sub("<.*?>", "default", route.path)
        targets += [(route.method, path)]
        targets += [(route.method, path.replace("/api/", "/api/agents/default/"))] * route.per_agent
    answered = [t for t in targets if stranger.request(*t, json={}).status_code != 401]
    callbacks = [("GET", "/api/mcp/oauth/callback"), ("GET", "/api/mcp/oauth/callback/default")]
    assert answered == [("GET", "/api/healthz"), *callbacks]
    assert {stranger.request(*target).status_code for target in callbacks} == {404}
    signed = ("POST", "/api/webhooks/<agent>/<channel>")  # it asks for a signature instead
    public = {(r.method, r.path.replace("<issuer>", "default")) for r in ROUTES if r.public}
    assert public == {*answered, signed}


@pytest.mark.parametrize(
    "given",
    [TOKEN, "Bearer", f"Basic {TOKEN}", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", b"\xff"],
)
def test_a_wrong_token_is_refused(stranger, given):
    response = stranger.get(f"/api/version?token={TOKEN}", headers={"Authorization": given})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "paw token" in response.json()["detail"]


def test_a5_the_default_is_loopback_and_a_generated_token(stopped):
    del stopped.environment["PAW_TOKEN"]
    assert stopped.start().url.startswith("http://127.0.0.1:")
    assert stopped.http.get("/api/version").status_code == 401
    token = stopped.cli("token").stdout.strip()
    assert stopped.http.get("/api/version", headers={"Authorization": f"bearer {token}"}).is_success
    assert len(token) >= 32
    assert (stopped.home.secrets / "token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "host", ["paw.example", "localhost.example", "127.0.0.1.example", "a..b", "[", "x" * 500, ""]
)
def test_a_foreign_host_is_refused_even_with_the_token(served, host):
    for path in ("/api/healthz", "/api/version"):
        response = served.http.get(path, headers={"Host": host})
        assert (response.status_code, "allowed_hosts" in response.text) == (403, True)


@pytest.mark.parametrize("origin", [SITE, "null", "http://127.0.0.1:1", "http://localhost"])
def test_a_foreign_origin_is_refused_even_with_the_token(served, origin):
    for method in ("GET", "OPTIONS"):
        response = served.http.request(method, "/api/version", headers={"Origin": origin})
        assert (response.status_code, "allowed_origins" in response.text) == (403, True)
        assert "Access-Control-Allow-Origin" not in response.headers


def test_own_and_configured_names_are_let_in(trusting):
    for headers in (
        {"Host": "LOCALHOST:1"},
        {"Host": "[::1]:1"},
        {"Origin": trusting.url},
        {"Host": "paw.example:443"},
        {"Host": "paw.example", "Origin": "https://paw.example"},
    ):
        assert trusting.http.get("/api/version", headers=headers).status_code == 200


def test_a_configured_origin_gets_cors_and_still_needs_the_token(trusting, stranger):
    asking = {"Origin": SITE, "Access-Control-Request-Headers": "authorization, x-agent-id"}
    preflight = stranger.options("/api/console/chat", headers=asking)
    assert preflight.status_code == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization, x-agent-id"
    refused = stranger.get("/api/chats", headers={"Origin": SITE})
    assert refused.status_code == 401
    with trusting.stream("hello", headers={"Origin": SITE}) as stream:
        for response in (preflight, refused, stream):
            assert response.headers["Access-Control-Allow-Origin"] == SITE


def get(target, headers=b""):
    return b"GET %b HTTP/1.1\r\n%b%b\r\n" % (target, HEAD, headers)


def post(body, headers=b"", target=b"/api/console/chat"):
    length = b"" if b"Length" in headers else b"Content-Length: %d\r\n" % len(body)
    return b"POST %b HTTP/1.1\r\n%b%b%b\r\n%b" % (target, HEAD, headers, length, body)


MALFORMED = {
    "junk": (400, b"\x16\x03\x01\x02\x00\xff" * 20),
    "websocket": (400, get(b"/api/version", HANDSHAKE)),
    "broken websocket": (400, get(b"/", UPGRADE) + b"junk"),
    "no path": (400, get(b"?x")),
    "broken URL": (400, get(b"http://[")),
    "NUL in a header": (400, get(b"/api/chats", b"X-Agent-Id: a\0b\r\n")),
    "odd agent": (404, get(b"/api/chats", b"X-Agent-Id: \xff\xfe\r\n")),
    "odd origin": (403, get(b"/api/chats", b"Origin: \xff\r\n")),
    "odd event id": (422, post(b"{}", b"Last-Event-ID: \xb2.1.1\r\n")),
    "odd key": (422, post(b'{"input": "a"}', b"Idempotency-Key: \xff\r\n")),
    "endless head": (431, b"GET /" + b"a" * 20_000),
    "NUL agent": (404, get(b"/api/agents/%00/chats")),
    "NUL chat": (404, get(b"/api/chats/%00")),
    "NUL file": (403, get(b"/api/files/preview/a%00")),
    "NUL session": (422, post(b'{"input": "a", "session_id": "\\u0000"}')),
    "long agent": (404, get(b"/api/agents/" + b"a" * 9000)),
    "long file": (404, get(b"/api/files/preview/" + b"a" * 3000)),
    "long session": (422, post(b'{"input": "a", "session_id": "%b"}' % (b"s" * 257))),
    "dotted agent": (404, get(b"/api/agents/../chats")),
    "bad query": (422, get(b"/api/chats?archived=perhaps")),
    "cut JSON": (422, post(b'{"input": ')),
    "wrong type": (422, post(b'{"input": 7}')),
    "not UTF-8": (422, post(b'{"input": "\xff"}')),
    "half a surrogate": (422, post(b'{"input": "\\ud800"}')),
    "deep": (422, post(b'{"x": %b%b}' % (b"[" * 100_000, b"]" * 100_000))),
    "huge JSON": (413, post(b"", b"Content-Length: 40000000\r\n")),
    "long text": (413, post(b'{"input": "%b"}' % (b"a" * 1_000_001))),
    "no form": (422, post(b"junk", target=b"/api/console/upload")),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_request_is_refused_and_harms_nothing(served, name):
    status, request = MALFORMED[name]
    with served.connect() as client:
        client.sendall(request)
        assert client.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 %d" % status
    assert answer_of(served.ask("fine", name)) == "echo: fine"
    assert served.complaints() == []


def test_a_client_that_sends_too_much_hears_why_and_can_go_on(served):
    megabyte = b" " * 2**20
    for content in (megabyte * 33, megabyte * 33, iter([megabyte] * 33)):
        response = served.http.post("/api/console/chat", content=content)
        assert (response.status_code, "32 MiB" in response.text) == (413, True)
    opening = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    response = served.http.post(
        "/api/console/upload",
        content=iter([opening, *[megabyte] * 129, b"\r\n--x--\r\n"]),
        headers={"Content-Type": "multipart/form-data; boundary=x"},
    )
    assert (response.status_code, "128 MiB" in response.text) == (413, True)
