"""A server of HTTP and websockets on one port, for the fakes of Discord and Slack."""

import base64
import hashlib
import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wsproto import ConnectionType, events
from wsproto.connection import Connection
from wsproto.utilities import LocalProtocolError

GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Refusal(Exception):
    def __init__(self, status, body, headers=None):
        self.answer = status, body, headers or {}


class Link:
    """One websocket. Iterating gives what the bot sends."""

    def __init__(self, stream):
        self.stream, self.wire = stream, Connection(ConnectionType.SERVER)
        self.lock, self.close_code = threading.Lock(), None

    def send(self, value):
        self._write(events.TextMessage(json.dumps(value)))

    def close(self, code):
        self._write(events.CloseConnection(code))

    def cut(self):
        with suppress(OSError):
            self.stream.shutdown(socket.SHUT_RDWR)

    def _write(self, event):
        with self.lock, suppress(OSError, LocalProtocolError):
            self.stream.sendall(self.wire.send(event))

    def __iter__(self):
        text = ""
        with suppress(OSError):
            while data := self.stream.recv(65536):
                self.wire.receive_data(data)
                for event in self.wire.events():
                    if isinstance(event, events.CloseConnection):
                        self.close_code = event.code
                        return
                    if isinstance(event, events.Ping):
                        self._write(event.response())
                    elif isinstance(event, events.TextMessage):
                        text += event.data
                        if event.message_finished:
                            yield json.loads(text)
                            text = ""


@contextmanager
def served(platform):
    """It has `answer(method, path, headers, body)`, `talk(link, path)` and a set of `links`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            with suppress(OSError):  # the daemon has been killed
                super().handle()

        def serve(self):
            if key := self.headers["Sec-WebSocket-Key"]:
                self.upgrade(key)
                return
            length = int(self.headers["Content-Length"] or 0)
            if len(body := self.rfile.read(length)) < length:
                return
            try:
                answer = platform.answer(self.command, self.path, self.headers, body)
                status, headers = 204 if answer is None else 200, {}
            except Refusal as refusal:
                status, answer, headers = refusal.answer
            data = answer if isinstance(answer, bytes | None) else json.dumps(answer).encode()
            self.begin(status, headers | {"Content-Length": len(data or b"")})
            self.wfile.write(data or b"")

        do_GET = do_POST = do_PATCH = serve

        def upgrade(self, key):
            proof = base64.b64encode(hashlib.sha1((key + GUID).encode()).digest()).decode()
            self.begin(
                101,
                {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": proof},
            )
            self.close_connection = True
            platform.links.add(link := Link(self.connection))
            try:
                platform.talk(link, self.path)
            finally:
                platform.links.discard(link)

        def begin(self, status, headers):
            self.send_response(status)
            for pair in headers.items():
                self.send_header(*pair)
            self.end_headers()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size, block_on_close = 512, False

    with Server(("127.0.0.1", 0), Handler) as server:
        platform.host = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield platform
        finally:
            server.shutdown()
