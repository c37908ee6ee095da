"""web_fetch and web_search against servers on loopback, one of which stands for a public one."""

import datetime
import gzip
import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from paw.home.secrets import Secrets
from paw.registry.turn import Decision
from tests.support.inside import Inside, Told
from tests.support.model import script

PUBLIC, PRIVATE = "127.0.0.2", "127.0.0.3"
PAGE = """<html><head><title>Rye</title><script>evil()</script></head><body><nav>Menu</nav>
<main><h2>Bread</h2><p>Mix <b>café</b> flour. <a href="/next?page=2">More</a></p>
<ul><li>one</li></ul></main><footer>Legal</footer></body></html>"""


@contextmanager
def site(address, tls=None):
    """Answers from `server.pages`, and keeps each request in `server.seen`."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append((self.path, self.headers, body))
            usual = (200, {"Content-Type": "text/html; charset=utf-8"}, PAGE.encode())
            status, headers, data = server.pages.get(urlsplit(self.path).path, usual)
            self.send_response(status)
            for pair in {**headers, "Content-Length": len(data)}.items():
                self.send_header(*pair)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(data)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((address, 0), Handler) as server:
        server.pages, server.seen = {}, []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class Web:
    def __init__(self, daemon, public, private):
        self.daemon, self.public, self.private = daemon, public, private
        self.names = {"site.test": PUBLIC, "other.test": PUBLIC, "inner.test": PRIVATE}
        self.looked_up, self.asked = [], []
        self.url = f"http://site.test:{public.server_port}"
        self.inner = f"http://inner.test:{private.server_port}"

    async def getaddrinfo(self, host, port, *_, **__):
        self.looked_up.append(name := host.decode())
        if name not in self.names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (self.names[name], port))]

    async def call(self, *calls, say="look", answer="denied"):
        """One call a step. The script, which holds their URLs, is kept from the user's words."""
        trio.socket.set_custom_hostname_resolver(self)
        text = script(*({"calls": [call]} for call in calls), say=say).replace("/", "\\/")
        follower, told = await self.daemon.send(text.replace("\\/", "/", say.count("/"))), Told()
        while batch := told.add(await follower.read()):
            for frame in told[-len(batch) :]:
                if frame.get("type") == "approval" and frame["status"] == "pending":
                    self.asked.append(frame["exact_target"])
                    await self.daemon.paw.decide(Decision(frame["request_id"], answer))
        return told.results

    async def fetch(self, url, **options):
        [result] = await self.call(("web_fetch", {"url": url}), **options)
        return result

    def rule(self, text):
        self.daemon.home.agent("default").policy.write_text(f"rules:\n  mine: {{{text}}}\n")


@pytest.fixture
async def web(tmp_path, monkeypatch):
    monkeypatch.setattr("paw.governance.hosts.is_public", lambda address: str(address) == PUBLIC)
    with site(PUBLIC) as public, site(PRIVATE) as private:
        async with Inside(tmp_path / "home").running() as daemon:
            yield Web(daemon, public, private)
    assert daemon.crashes == []


async def test_a_page_that_the_user_names_comes_as_markdown_unasked(web):
    result = await web.fetch(f"{web.url}/rye", say=f"What is at {web.url}/rye?")
    assert result["output"] == (
        f"# Rye\n\n## Bread\n\nMix **café** flour. [More]({web.url}/next?page=2)\n\n* one"
    )
    assert web.asked == []
    assert web.public.seen[0][1]["Host"] == web.url.removeprefix("http://")


@pytest.mark.parametrize("made_up", ["/rye?data=1", "/rye/more", "/ry", "/RYE", ""])
async def test_a_url_of_the_models_own_asks_before_the_name_is_looked_up(web, made_up):
    result = await web.fetch(web.url + made_up, say=f"Read {web.url}/rye now")
    assert (result["state"], web.asked) == ("denied", [web.url + made_up])
    assert web.looked_up == web.public.seen == []


async def test_a_link_on_a_fetched_page_does_not_ask(web):
    calls = [("web_fetch", {"url": f"{web.url}{path}"}) for path in ("/a", "/next?page=2", "/b")]
    results = await web.call(*calls, answer="once")
    assert [result["state"] for result in results] == ["success"] * 3
    assert web.asked == [f"{web.url}/a", f"{web.url}/b"]


async def test_a_url_in_a_file_or_an_error_is_not_vouched_for(web):
    write = ("write_file", {"file_path": "a", "content": f"{web.url}/x"})
    fetch = ("web_fetch", {"url": f"{web.url}/x"})
    await web.call(write, ("read_file", {"file_path": "a"}), fetch, fetch)
    assert (len(web.asked), web.public.seen) == (2, [])


async def test_always_allows_the_host_from_then_on(web):
    await web.fetch(f"{web.url}/a", answer="always")
    assert (await web.fetch(f"{web.url}/b"))["state"] == "success"
    await web.fetch(web.url.replace("site", "other"))
    assert [urlsplit(url).hostname for url in web.asked] == ["site.test", "other.test"]


@pytest.mark.parametrize(
    "host", ["inner.test", PRIVATE, f"[::ffff:{PRIVATE}]", "2130706435", "0x7f.3", "localhost"]
)
async def test_a_private_address_is_refused_even_if_the_user_names_it(web, host):
    url = f"http://{host}:{web.private.server_port}/"
    result = await web.fetch(url, say=f"Open {url} please", answer="once")
    assert (result["state"], "private: true" in result["output"]) == ("denied", True)
    assert web.private.seen == []


@pytest.mark.parametrize(
    ("rule", "state"),
    [
        ("connect: inner.test", "denied"),
        ("connect: inner.test, private: true", "success"),
        ("connect: 'inner.test:1', private: true", "denied"),
    ],
)
async def test_a_private_address_needs_a_grant_of_its_own(web, rule, state):
    web.rule(f"action: allow, {rule}")
    assert (await web.fetch(web.inner))["state"] == state
    assert len(web.private.seen) == (state == "success")


async def test_each_redirect_is_judged(web):
    web.rule("action: deny, connect: other.test")
    targets = {
        "/private": web.inner,
        "/denied": web.url.replace("site", "other"),
        "/file": "file:///notes.txt",
        "/loop": "/loop",
        "/fine": "/rye",
    }
    web.public.pages |= {path: (302, {"Location": to}, b"") for path, to in targets.items()}
    states = [(await web.fetch(web.url + path, answer="once"))["state"] for path in targets]
    assert states == ["denied", "denied", "error", "error", "success"]
    assert (web.private.seen, "other.test" in web.looked_up) == ([], False)


async def test_the_name_is_looked_up_once_so_it_cannot_change_after_the_check(web):
    assert (await web.fetch(web.url, answer="once"))["state"] == "success"
    assert web.looked_up == ["site.test"]


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ((404, {}, b"gone"), "answered 404"),
        ((200, {"Content-Type": "application/pdf"}, b"%PDF"), "application/pdf"),
        ((200, {"Content-Type": "application/json"}, b'{"a": 1}'), '{"a": 1}'),
        ((200, {"Content-Type": "text/plain; charset=latin-1"}, b"caf\xe9"), "café"),
        ((200, {"Content-Type": "text/plain; charset=nonsense"}, b"plain"), "plain"),
        ((200, {"Content-Type": "text/html"}, "<meta charset=gbk>面包".encode("gbk")), "面包"),
        ((200, {"Content-Type": "text/html"}, b"<div>" * 5000 + b"deep"), "nested too deeply"),
        ((200, {"Content-Type": "text/html"}, b"<head><title>T</title><body><p>Mix."), "Mix."),
        ((200, {"Content-Type": "text/html"}, b"<ol>" + b"<li>a" * 600), "599. a\n600. a"),
        ((200, {"Content-Type": "text/html"}, b"<base href=/b/><a href=c>c</a>"), "/b/c)"),
        ((200, {"Content-Type": "text/html"}, b"<ol>" + b"<li>a" * 60_000), "TRUNCATED"),
        ((200, {"Content-Type": "text/plain; charset=hex"}, b"a"), "not one of text"),
        ((302, {"Location": "http://[x"}, b""), "no URL"),
        ((200, {}, bytes(6_000_000)), "over 5,000,000 bytes"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(50_000_000))), "over 5,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_other_answers(web, page, said):
    web.public.pages["/x"] = page
    assert said in (await web.fetch(f"{web.url}/x", answer="once"))["output"]


async def test_a_certificate_is_checked_against_the_name_and_not_the_address(
    web, tmp_path, monkeypatch
):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=site.test"), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("site.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (path := tmp_path / "site.pem").write_bytes(certificate.public_bytes(pem) + private)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    with site(PUBLIC, tls) as secure:
        good = await web.fetch(f"https://site.test:{secure.server_port}", answer="once")
        bad = await web.fetch(f"https://other.test:{secure.server_port}", answer="once")
    assert (good["state"], bad["state"]) == ("success", "error"), good
    assert "CERTIFICATE_VERIFY_FAILED" in bad["output"]


@pytest.mark.parametrize("provider", ["searxng", "tavily", "brave"])
async def test_a_search_gives_urls_that_can_be_fetched_unasked(web, provider):
    hit = {"title": "Rye &amp; spelt", "url": f"{web.url}/found"}
    answer = {"results": [{**hit, "content": "Dark bread"}]}
    if provider == "brave":
        answer = {"web": {"results": [{**hit, "description": "<strong>Dark</strong> bread"}]}}
    path = "/res/v1/web/search" if provider == "brave" else "/search"
    web.private.pages[path] = (200, {}, json.dumps(answer).encode())
    Secrets(web.daemon.home).set("KEY", "search-key-1234")
    url = f"http://{PRIVATE}:{web.private.server_port}"
    key = "" if provider == "searxng" else ', api_key: "${KEY}"'
    web.daemon.configure(f"search: {{provider: {provider}, base_url: '{url}'{key}}}", agent=None)
    term = f"{web.url}/made-up"
    found, fetched, _ = await web.call(
        ("web_search", {"search_term": term}),
        ("web_fetch", {"url": hit["url"]}),
        ("web_fetch", {"url": term}),
    )
    assert found["output"] == f"Rye & spelt\n{hit['url']}\nDark bread"
    assert (fetched["state"], web.asked) == ("success", [term])
    [(target, headers, body)] = web.private.seen
    query = parse_qs(urlsplit(target).query)
    assert {
        "searxng": query == {"q": [term], "format": ["json"]},
        "tavily": headers["Authorization"] == "Bearer search-key-1234" and term.encode() in body,
        "brave": headers["X-Subscription-Token"] == "search-key-1234" and query["q"] == [term],
    }[provider]


async def test_search_is_not_offered_until_it_is_configured(web):
    [result] = await web.call(("web_search", {"search_term": "rye"}))
    assert result["output"].startswith("There is no tool web_search")
