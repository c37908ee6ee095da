"""Models that run on this machine."""

import importlib.util
import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pexpect
import PIL.Image
import pytest

from paw.models.local.catalog import TRIAL
from tests.support.outside import answer_of, frames_of, need, response_of, until, up_to_text

NOT_A_MODEL = b"junk" * 100_000


class Hub(BaseHTTPRequestHandler):
    """Serves one file as the Hugging Face Hub does."""

    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(200 if self.path.endswith("/junk.gguf") else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", '"junk"')
        self.send_header("Content-Length", str(len(NOT_A_MODEL)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(NOT_A_MODEL)

    def log_message(self, *_):
        pass


@pytest.fixture
def local(stopped):
    need("xllamacpp", importlib.util.find_spec("xllamacpp"))
    del stopped.environment["PAW_MODEL"]
    return stopped


@pytest.fixture
def hub(local, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        local.environment = {k: v for k, v in local.environment.items() if not k.startswith("HF_")}
        local.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        local.environment["HF_HOME"] = str(tmp_path / "hub")
        yield server
        server.shutdown()


def running(column):
    """Each live process's id, and a column of `ps`."""
    rows = subprocess.check_output(
        ["ps", "-Aww", "-o", "pid=,stat=", "-o", f"{column}="], text=True
    )
    split = (row.split(None, 2) for row in rows.splitlines())
    return {int(pid): value for pid, state, value in split if not state.startswith("Z")}


def llama_of(paw):
    children = (pid for pid, parent in running("ppid").items() if int(parent) == paw.process.pid)
    (pid,) = (pid for pid in children if "paw.models.local.server" in running("args")[pid])
    return pid


def test_a_download_asks_first_and_shows_progress_and_a_damaged_file_is_named(local, hub):
    command, weights = ("setup", "-m", "local:me/mine/junk.gguf"), local.home.models / "me/mine"
    with local.terminal(*command) as child:
        child.expect(r"Download me/mine .*\?")
        child.sendline("n")
        child.expect(pexpect.EOF)
    assert (child.exitstatus, hub.asked, local.home.config.exists()) == (1, [], False)
    with local.terminal(*command) as child:
        child.expect(r"Download me/mine .*\?")
        child.sendline("")
        child.expect(r"100%\|")
        child.expect("The default model is local:me/mine/junk.gguf")
    assert {path.name: path.read_bytes() for path in weights.iterdir()} == {
        "junk.gguf": NOT_A_MODEL
    }
    done = local.start().cli("ask", "hello")
    assert done.returncode == 1
    for words in (str(weights / "junk.gguf"), "delete it", "invalid magic"):
        assert words in done.stderr


def test_a_download_that_fails_configures_nothing(local, hub):
    done = local.cli("setup", "-m", "local:me/mine/missing.gguf")
    assert (done.returncode, "Could not download me/mine" in done.stderr) == (1, True)
    assert not local.home.config.exists()


def conforms(paw):
    """The part of the conformance suite that a model with neither tools nor eyes can pass."""
    with paw.stream("Tell me a very long story about a cat.", "story") as response:
        frames = frames_of(response)
        up_to_text(frames)
        assert paw.stop_turn("story") == {"stopped": True}
        assert response_of(list(frames))["status"] == "cancelled"
    PIL.Image.new("RGB", (8, 8)).save(paw.files / "a.png")
    parts = [{"type": "text", "text": "Say hello."}, {"type": "image", "image_url": "a.png"}]
    frames = paw.ask([{"content": parts}], "image")
    assert [m["type"] for m in response_of(frames)["output"]] == ["notice", "message"]
    deltas = [frame["text"] for frame in frames if frame.get("delta")]
    assert "".join(deltas) == answer_of(frames)
    assert frames[-1]["usage"]["completion_tokens"] >= len(deltas) > 0
    assert paw.ask("Say it again.", "image")[-1]["usage"]["cache_read_tokens"] > 0
    assert response_of(paw.ask("word " * 20_000, "long"))["error"]["code"] == "CONTEXT_OVERFLOW"


def test_a_real_model_converses_and_llama_cpp_lives_and_dies_with_the_daemon(local):
    def ask(text):
        done = local.cli("ask", "--json", "-s", "real", text, timeout=600)
        assert done.returncode == 0, done.stderr
        answer = json.loads(done.stdout)
        assert answer["text"].strip()
        return answer["usage"]["input_tokens"]

    done = local.cli("setup", "-m", f"local:{TRIAL}", timeout=900)
    need(TRIAL, "Could not download" not in done.stderr)
    assert done.returncode == 0, done.stderr
    local.start()
    first_prompt, first_server = ask("In one word, what is the capital of France?"), llama_of(local)
    os.kill(first_server, signal.SIGKILL)
    assert ask("In one word, what is the capital of Italy?") > first_prompt
    second_server = llama_of(local)
    conforms(local)
    assert f"local:{TRIAL}" in local.cli("models", "list", "local").stdout
    assert second_server != first_server
    local.kill()
    until(lambda: second_server not in running("ppid"))
