"""A command's way to the network. All hosts are mocks on loopback, under made-up names."""

import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.isolated.shell_support import LINUX, boxed, is_question, put
from tests.support.outside import need, until

PUBLIC = "127.0.0.2"
# Starts the real daemon, in which only the resolver and the idea of a public address differ.
WITH_MADE_UP_HOSTS = f"""
import runpy, socket, sys
from paw.governance import hosts
real = socket.getaddrinfo
names = {{"public.test": ["{PUBLIC}"], "other.test": ["{PUBLIC}"], "inner.test": ["127.0.0.1"],
         "mixed.test": ["{PUBLIC}", "127.0.0.1"]}}
def resolve(host, *rest, **options):
    host = host.decode() if isinstance(host, bytes) else host
    if host == "absent.test":
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return [info for name in names.get(host, [host]) for info in real(name, *rest, **options)]
socket.getaddrinfo = resolve
hosts.is_public = lambda address: str(address) == "{PUBLIC}"
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
WHEEL = {
    "tiny.py": "WORD = 'installed'",
    "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
    "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.0.dist-info/RECORD": "",
}
MAKE_SITE = """
git init -q source && cd source && echo cloned > README && git add . &&
git -c user.name=Sam -c user.email=sam@example.com commit -qm First && cd .. &&
git clone -q --bare source repo.git && git -C repo.git update-server-info &&
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert \
  -subj /CN=public.test -addext subjectAltName=DNS:public.test
"""


class Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        self.server.seen.append(self.headers)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, context=None):
    """On every address of the namespace, so that a connection to the wrong one would be seen."""
    with ThreadingHTTPServer(("", 0), partial(Handler, directory=folder)) as server:
        server.seen = []
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need("openssl and git", shutil.which("openssl") and shutil.which("git"))
    put(folder := tmp_path_factory.mktemp("site"), {"page": "hello\n", "simple/tiny/.keep": ""})
    with zipfile.ZipFile(folder / "simple/tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in WHEEL.items():
            wheel.writestr(name, text)
    subprocess.run(["sh", "-c", MAKE_SITE], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def web(site):
    with serving(site) as server:
        yield server


@pytest.fixture(params=["http", "https"])
def url(request, site, box):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site / "cert", site / "key")
    shutil.copy(site / "cert", box.files)
    with serving(site, context if request.param == "https" else None) as server:
        yield f"{request.param}://public.test:{server.server_port}"


@pytest.fixture(scope="module", params=LINUX)
def daemon(request):
    with boxed(request.param) as box:
        box.paw.start(sys.executable, "-c", WITH_MADE_UP_HOSTS)
        yield box
        assert box.paw.complaints() == []


@pytest.fixture
def box(daemon):
    daemon.reset()
    return daemon


def get(web, host="public.test", options=""):
    return f"no_proxy= NO_PROXY= curl -sS {options} http://{host}:{web.server_port}/page"


def test_a_new_host_asks_once_for_all_of_a_commands_connections(box, web):
    ran = box.run(f"for i in 1 2 3; do {get(web)} & done; wait; {get(web, options='-p')}", "once")
    assert ran.output.split() == ["hello"] * 4
    targets = [question["exact_target"] for question in ran.questions]
    assert targets == [f"connect to public.test:{web.server_port}"]
    assert not any(name.lower().startswith("proxy") for seen in web.seen for name in seen)


def test_a_denied_host_is_not_reached_and_does_not_ask_again(box, web):
    ran = box.run(f"{get(web)} & {get(web)}; wait; {get(web, options='-p')}")
    assert (len(ran.questions), web.seen) == (1, [])
    assert f"[paw] Blocked a connection to public.test:{web.server_port}. The user" in ran.output


@pytest.mark.parametrize(
    ("scope", "asks"), [("once", [1, 1]), ("chat", [0, 1]), ("always", [0, 0])]
)
def test_an_answer_holds_for_its_scope_and_its_host(box, web, scope, asks):
    assert box.run(get(web), scope, chat := box.chat()).output == "hello"
    assert [len(box.run(get(web), chat=name).questions) for name in (chat, box.chat())] == asks
    assert len(box.run(get(web, "other.test"), chat=chat).questions) == 1


def test_a_question_pauses_the_timeout(box, web):
    with box.begin({"command": get(web), "timeout": 1}) as frames:
        question = next(filter(is_question, frames))
        assert "timeout of 1.3 s" in box.run("sleep 100", timeout=1.3).output
        box.answer(question, "once")
        assert box.follow(frames).output == "hello"


def test_a_question_dies_with_its_process(box, web):
    with box.begin({"command": f"{get(web)} & until [ -e go ]; do sleep 0.02; done"}) as frames:
        question = next(filter(is_question, frames))
        (box.files / "go").touch()
        assert box.follow(frames).result["state"] == "success"
    until(lambda: not box.pending(), 20)
    late = box.paw.http.post("/api/approval/approve", json={"request_id": question["request_id"]})
    assert (late.is_client_error, web.seen) == (True, [])


@pytest.mark.parametrize(
    "host", ["inner.test", "mixed.test", "127.0.0.1", "localhost", "2130706433"]
)
def test_a_private_address_is_refused_even_if_its_name_is_approved(box, web, host):
    ran = box.run(get(web, host), "once")
    assert "built-in rule private-address" in ran.output
    assert web.seen == []


def test_a_private_host_can_be_granted_and_a_denied_address_cannot_be_renamed(box, web):
    box.rules(
        {"action": "allow", "connect": "inner.test", "private": True},
        {"action": "allow", "connect": "public.test"},
        {"action": "deny", "connect": PUBLIC},
    )
    assert "Denied by rule r2" in box.run(get(web)).output
    assert web.seen == []
    assert box.run(get(web, "inner.test")).output == "hello"


def test_the_daemons_own_port_is_refused_whatever_is_granted(box, web):
    granted = ("127.0.0.1", "inner.test")
    box.rules(*({"action": "allow", "connect": host, "private": True} for host in granted))
    for host in granted:
        assert box.run(f"curl -sS http://{host}:{web.server_port}/page").output == "hello"
        own = f"http://{host}:{box.paw.http.base_url.port}/api/healthz"
        assert "built-in rule paw-api" in box.run(f"curl -sS {own}", "once").output


def test_going_round_the_proxy_fails_and_says_why(box, web):
    box.rules({"action": "allow", "connect": "public.test"})
    ran = box.run(get(web, PUBLIC, "--noproxy '*'"))
    assert "[paw] The sandbox has no direct network" in ran.output
    assert web.seen == []


def test_a_host_that_is_not_there_and_a_request_that_is_none_get_answers(box, web):
    box.rules({"action": "allow", "connect": "*.test"})
    assert "cannot be reached: Name or service" in box.run(get(web, "absent.test")).output
    assert "cannot be reached" in box.run("curl -sS http://public.test:1/").output
    nonsense = r"exec 3<>/dev/tcp/127.0.0.1/3128; printf 'what\r\n\r\n' >&3; head -1 <&3"
    assert "400 Refused by paw" in box.run(nonsense, "once").output


def test_large_bodies_pass_both_ways_unchanged(box, web):
    box.rules({"action": "allow", "connect": "public.test"})
    post = get(web, options="-H Expect: --data-binary @sent -o back")
    assert box.run(f"seq 500000 > sent; ({post}) && cmp sent back && echo same").output == "same"


def test_a_background_command_cannot_ask_but_can_name_its_host_beforehand(box, web):
    def report(**more):
        ran = box.run(get(web), "once", chat := box.chat(), background=True, **more)
        return len(ran.questions), until(lambda: box.reports(chat))[0]

    asked, text = report()
    assert (asked, "set access to" in text, web.seen) == (0, True, [])
    asked, text = report(access=[f"connect:public.test:{web.server_port}"])
    assert (asked, text.endswith("\nhello")) == (1, True)


def test_git_clones_after_one_approval(box, url):
    folder = url.rpartition(":")[2]
    ran = box.run(f"GIT_SSL_CAINFO=$PWD/cert git clone -q {url}/repo.git {folder}", "once")
    assert len(ran.questions) == 1
    assert (box.files / folder / "README").read_text() == "cloned\n", ran.output


def test_pip_installs_after_one_approval_for_this_agent_only(box, url):
    need("pip", "from" in box.run("pip --version").output)
    options = f"--cert cert --trusted-host public.test -i {url}/simple --disable-pip-version-check"
    install = f"PIP_CONFIG_FILE=/dev/null pip install --force-reinstall {options} tiny"
    ran = box.run(install, "once")
    assert (len(ran.questions), "Successfully installed tiny-1.0" in ran.output) == (1, True)
    use = "python3 -c 'import tiny; print(tiny.WORD, tiny.__file__)'"
    assert box.run(use).output.startswith(f"installed {box.files.parent}/home/")
    assert "No module named 'tiny'" in box.run(use, agent="other").output


def test_only_hosts_that_ask_count_towards_the_limit_of_questions(box, web):
    box.rules({"action": "allow", "connect": "127.0.0.1"})
    allowed = "for p in {1..9}; do curl -s http://127.0.0.1:$p; done"
    ran = box.run(f"{allowed}; for p in {{1..10}}; do curl -s http://public.test:$p; done")
    assert len(ran.questions) == 8
