"""A fake of the Bot API, which checks lengths and HTML."""

import email
import email.policy
import itertools
import json
import socket
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import lxml.etree

from tests.channels.suite import Platform, Seen

TOKEN = "4242:AAE-the-token"
BOT = {"id": 4242, "is_bot": True, "first_name": "Paw", "username": "paw_bot"}
TAGS = {"p", "b", "i", "s", "a", "code", "pre", "blockquote"}


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.body = {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def shown(given):
    text = given["text"]
    if given.get("parse_mode") == "HTML":
        try:
            tree = lxml.etree.fromstring(f"<p>{text}</p>")
        except lxml.etree.XMLSyntaxError:
            tree = None
        if tree is None or {node.tag for node in tree.iter()} - TAGS:
            raise Refusal(400, "Bad Request: can't parse entities")
        text = "".join(tree.itertext())
    if len(text.encode("utf-16-le")) // 2 > 4096:
        raise Refusal(400, "Bad Request: message is too long")
    if not text.strip():
        raise Refusal(400, "Bad Request: message text is empty")
    return text


class Telegram(Platform):
    name, limit = "telegram", 4096

    def __init__(self):
        self.numbers, self.changed = itertools.count(100), threading.Condition()
        self.updates, self.files, self.sent = [], {}, defaultdict(dict)
        self.calls, self.sockets, self.last = [], set(), None
        self.upset = lambda method, given: None  # may raise a Refusal

    def person(self):
        return str(next(self.numbers))

    def group(self, *members):
        return f"-100{next(self.numbers)}"

    def say(self, who, text, *, group=None, mention=True, file=None, **more):
        chat = {"id": int(group or who), "type": "supergroup" if group else "private"}
        message = {
            "message_id": next(self.numbers),
            "date": int(time.time()),
            "chat": chat,
            "from": self._user(who),
        }
        message["caption" if file else "text"] = f"@paw_bot {text}" if group and mention else text
        if file:
            self.files[ref := f"f{next(self.numbers)}"] = file[2]
            message["document"] = {"file_id": ref, "file_name": file[0], "mime_type": file[1]}
        self.last = {"message": message | more}
        self.again()

    def again(self):
        with self.changed:
            self.updates.append(self.last | {"update_id": next(self.numbers)})
            self.changed.notify_all()

    def press(self, who, seen, label):
        message = {"message_id": 1, "date": 1, "chat": {"id": int(who), "type": "private"}}
        self.last = {
            "callback_query": {
                "id": self.person(),
                "from": self._user(who),
                "message": message,
                "data": seen.buttons[label],
            }
        }
        self.again()

    def seen(self, where):
        return list(self.sent[int(where)].values())

    def drop(self):
        for each in list(self.sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _user(self, who):
        return {"id": int(who), "is_bot": False, "first_name": f"User {who}"}

    def answer(self, method, given):
        self.calls.append((method, given, time.monotonic()))
        self.upset(method, given)
        if method == "getUpdates":
            with self.changed:
                self.updates = [u for u in self.updates if u["update_id"] >= given.get("offset", 0)]
                self.changed.wait_for(lambda: self.updates, given.get("timeout", 0))
                return self.updates[:100]
        if method == "editMessageText":
            if (seen := self.sent[given["chat_id"]].get(given["message_id"])) is None:
                raise Refusal(400, "Bad Request: message to edit not found")
            if seen.text == shown(given):
                raise Refusal(400, "Bad Request: message is not modified")
            seen.text, seen.edits = shown(given), seen.edits + 1
            return {"message_id": given["message_id"]}
        if method in ("sendMessage", "sendDocument", "sendPhoto"):
            seen = Seen(
                shown(given) if "text" in given else "", given.get("document") or given.get("photo")
            )
            for row in given.get("reply_markup", {}).get("inline_keyboard", ()):
                seen.buttons |= {button["text"]: button["callback_data"] for button in row}
            self.sent[int(given["chat_id"])][number := next(self.numbers)] = seen
            return {"message_id": number}
        return {"getMe": BOT, "getFile": {"file_path": given.get("file_id")}}.get(method, True)


@contextmanager
def served():
    platform = Telegram()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            platform.sockets.add(self.connection)
            with suppress(OSError, ValueError):  # the daemon has been killed
                super().handle()
            platform.sockets.discard(self.connection)

        def do_GET(self):
            self.reply(200, platform.files[self.path.removeprefix(f"/file/bot{TOKEN}/")])

        def do_POST(self):
            body, kind = (
                self.rfile.read(int(self.headers["Content-Length"])),
                self.headers["Content-Type"],
            )
            if "json" in kind:
                given = json.loads(body)
            else:
                form = email.message_from_bytes(
                    f"Content-Type: {kind}\r\n\r\n".encode() + body, policy=email.policy.HTTP
                )
                given = {
                    part.get_param("name", header="Content-Disposition"): (
                        part.get_filename(),
                        part.get_payload(decode=True),
                    )
                    if part.get_filename()
                    else part.get_payload()
                    for part in form.iter_parts()
                }
            try:
                if not self.path.startswith(f"/bot{TOKEN}/"):
                    raise Refusal(401, "Unauthorized")
                answer = {
                    "ok": True,
                    "result": platform.answer(self.path.rpartition("/")[2], given),
                }
            except Refusal as refusal:
                answer = refusal.body
            self.reply(answer.get("error_code", 200), json.dumps(answer).encode())

        def reply(self, status, data):
            self.send_response(status)
            self.send_header("Content-Length", len(data))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size, block_on_close = 512, False

    with Server(("127.0.0.1", 0), Handler) as server:
        platform.keys = {
            "bot_token": TOKEN,
            "base_url": f"http://127.0.0.1:{server.server_address[1]}",
        }
        platform.wrong = {"bot_token": "4242:wrong"}
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield platform
        finally:
            server.shutdown()
