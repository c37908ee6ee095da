"""A scripted model that speaks Chat Completions, in process or on a real socket.

A user message carries its own script (see `script`), so the model needs no memory and answers
the same after a crash. Without a script it echoes. Like a real provider, it refuses a request
whose calls and results do not pair, or that has a system message anywhere but first.
"""

import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import trio

ENDED = "[paw] That turn did not finish"
CHORES = {
    "summary": "You keep the running summary",
    "extract": "You pick out of a chat",
    "dream": "You keep a personal assistant's long-term memory",
    "follow up": "If the user has left a task",
}
CUT = object()  # the connection drops here


def script(*steps, say="do"):
    """A message that makes the model take these steps, one for each request.

    A step is some text, or a dict of:
      text, reasoning   streamed word by word
      calls             [(name, arguments)], where a string is sent as it is
      delay             seconds before each word;  wait: seconds before the first
      finish            another finish reason
      fault             an HTTP status, "cut" or "eof" (halfway), or "garbage"
      times             how many attempts the fault spoils (default: all)
      headers           for a fault that is a status
    """
    return f"{say} @@{json.dumps(steps)}"


def text_of(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return (
        text.rpartition("[paw] The chat goes on:\n")[2] if message.get("role") == "user" else text
    )


def words_of(message):
    """A user message without paw's notes and without its script."""
    return re.sub(r"^\[Sent .*\]\n|\n\[paw\](?s:.*)| @@.*", "", text_of(message))


class ScriptedModel:
    def __init__(self):
        self.requests = []  # decoded bodies
        self.bodies = []  # as they were sent
        self.headers = []
        self.urls = []
        self.chores = []  # (kind, request) of background work
        # For each kind of chore: a step, or a function of its text that gives one.
        self.answers = {}
        self.fixed = {}  # the answer to a message that is too short to hold its script
        self._attempts = Counter()

    def respond(self, url, headers, body):
        """A status, headers and a list of (pause, bytes or CUT)."""
        request = json.loads(body)
        if kind := next(
            (k for k, start in CHORES.items() if start in text_of(request["messages"][0])), None
        ):
            return self._chore(kind, request)
        self.requests.append(request)
        self.bodies.append(body)
        self.headers.append({name.lower(): value for name, value in headers.items()})
        self.urls.append(str(url))
        if problem := _malformed(request["messages"]):
            return 400, {}, [(0, json.dumps({"error": {"message": problem}}).encode())]
        key, step = _step_for(request["messages"])
        if self.fixed and (text := self.fixed.get(words_of(request["messages"][-1]))):
            step = {"text": text}
        self._attempts[key] += 1
        fault = step.get("fault") if self._attempts[key] <= step.get("times", 1e9) else None
        if isinstance(fault, int):
            error = json.dumps({"error": {"message": f"scripted {fault}"}}).encode()
            return fault, step.get("headers", {}), [(step.get("wait", 0), error)]
        blocks = _blocks(step, len(self.requests), len(body) // 4)
        half = max(1, (len(blocks) - 3) // 2)
        if fault == "garbage":
            blocks.insert(half, (0, b'data: {"choices": [{"del\n\n'))
        elif fault:
            blocks[half:] = [(0.1, CUT if fault == "cut" else b": bye\n\n")]
        return 200, {"Content-Type": "text/event-stream"}, blocks

    def _chore(self, kind, request):
        self.chores.append((kind, request))
        step = self.answers.get(kind, "NONE")
        step = step(text_of(request["messages"][1])) if callable(step) else step
        step = {"text": step} if isinstance(step, str) else step
        if "fault" in step:
            return step["fault"], {}, []
        return (
            200,
            {"Content-Type": "text/event-stream"},
            _blocks(step, 0, len(json.dumps(request)) // 4),
        )

    def listing(self, url):
        return {"data": [{"id": "scripted"}, {"id": "other"}]}

    def transport(self):
        """For a daemon in this process. It waits on trio's clock."""

        async def body(blocks):
            for pause, block in blocks:
                await trio.sleep(pause)
                if block is CUT:
                    raise httpx2.ReadError("cut")
                yield block

        async def handle(request):
            if request.method == "GET":
                return httpx2.Response(200, json=self.listing(request.url))
            status, headers, blocks = self.respond(request.url, request.headers, request.content)
            return httpx2.Response(status, headers=headers, content=body(blocks))

        return httpx2.MockTransport(handle)

    @contextmanager
    def served(self):
        """On a loopback port, in a thread. Sets `url`."""
        model = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                body = json.dumps(model.listing(self.path)).encode()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                length = int(self.headers["Content-Length"])
                if len(body := self.rfile.read(length)) < length:
                    return  # the daemon was killed
                status, headers, blocks = model.respond(self.path, self.headers, body)
                self.send_response(status)
                for name, value in {**headers, "Transfer-Encoding": "chunked"}.items():
                    self.send_header(name, value)
                self.end_headers()
                for pause, block in [*blocks, (0, b"")]:
                    time.sleep(pause)
                    if block is CUT:
                        self.close_connection = True
                        return
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(block), block))

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

        with Server(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}/v1"
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


def _malformed(messages):
    owed = []
    for index, message in enumerate(messages):
        if (message["role"] == "system") != (index == 0):
            return "the system message must be first"
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                return "a tool result answers no call"
            owed.remove(message["tool_call_id"])
        elif owed:
            return "a tool call has no result"
        for call in message.get("tool_calls", ()):
            owed.append(call["id"])
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                return "arguments are not an object"
    return "a tool call has no result" if owed else None


def _step_for(messages):
    """The newest script that has a step left. An answer or a note of an ending closes it.

    A script goes on past an answer that paw has followed with a note of its own.
    """
    taken, newest = 0, None
    for index in reversed(range(len(messages))):
        message, text = messages[index], text_of(messages[index])
        if message["role"] == "assistant":
            following = "".join(map(text_of, messages[index + 1 : index + 2]))
            if not (message.get("tool_calls") or following.startswith("[paw] ")):
                break
            taken += 1
        elif message["role"] == "user":
            ended, text = ENDED in text, text.rpartition(ENDED)[2]  # some protocols merge messages
            if " @@" in text and not text.startswith("[paw] The goal is"):
                steps = json.JSONDecoder().raw_decode(text, text.index(" @@") + 3)[0]
                step = steps[taken] if taken < len(steps) else "done"
                return (index, text, taken), {"text": step} if isinstance(step, str) else step
            newest = newest or words_of({"content": text[max(0, text.find("[Sent ")) :]})
            if ended:
                break
    return None, {"text": f"echo: {newest}"}


def _blocks(step, number, prompt_tokens):
    def chunk(delta, finish=None):
        return _event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    deltas = [
        {field: word}
        for field, name in (("reasoning_content", "reasoning"), ("content", "text"))
        for word in re.findall(r"\s*\S+\s*", step.get(name, ""))
    ]
    for index, (name, given) in enumerate(step.get("calls", ())):
        arguments = given if isinstance(given, str) else json.dumps(given)
        opening = {"id": f"call_{number}_{index}", "type": "function", "function": {"name": name}}
        middle = len(arguments) // 2
        pieces = [{"function": {"arguments": x}} for x in (arguments[:middle], arguments[middle:])]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in (opening, *pieces)]
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(deltas)}
    finish = step.get("finish", "tool_calls" if step.get("calls") else "stop")
    return [
        (step.get("wait", 0), chunk({"role": "assistant"})),
        *((step.get("delay", 0), chunk(delta)) for delta in deltas),
        (step.get("delay", 0) * 2, chunk({}, finish)),
        (0, _event({"choices": [], "usage": usage})),
        (0, b"data: [DONE]\n\n"),
    ]


def _event(value):
    return f"data: {json.dumps(value)}\n\n".encode()
