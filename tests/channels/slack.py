"""Slack's Socket Mode and Web API, as slack_sdk expects them.

An envelope that finds no connection is never sent again, as after five minutes without one.
"""

import html
import itertools
import json
import re
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qsl

from tests.channels.gateway import Refusal
from tests.channels.suite import Platform, Seen

BOT_TOKEN, APP_TOKEN, BOT = "xoxb-1-the-bot-token", "xapp-1-the-app-token", "UBOT"
PAGE = 15


def refusal(error):
    return Refusal(200, {"ok": False, "error": error})


class Slack(Platform):
    name, limit, wrong = "slack", 4000, {"app_token": BOT_TOKEN}

    def __init__(self):
        self.lock, self.numbers, self.links = threading.RLock(), itertools.count(100), set()
        self.history, self.sent = defaultdict(list), defaultdict(dict)
        self.files, self.uploads, self.tickets, self.calls = {}, {}, set(), []
        self.unacknowledged, self.live, self.last, self.clock = set(), None, None, 0
        self.faults = []  # each a ping or an unfurled link
        self.upset = lambda method, given: None  # may raise a Refusal

    @property
    def keys(self):
        url = f"http://{self.host}/api"
        return {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "base_url": url}

    def ts(self):
        with self.lock:
            self.clock = max(self.clock + 1, time.time_ns() // 1000)
            return "{}.{:06}".format(*divmod(self.clock, 10**6))

    def person(self):
        return f"U{next(self.numbers)}"

    def group(self, *members):
        return f"C{next(self.numbers)}"

    def say(self, who, text, *, group=None, mention=True, file=None, **more):
        text = f"<@{BOT}> " * bool(group and mention) + html.escape(text, quote=False)
        if file:
            self.files[path := f"/files-pri/{next(self.numbers)}"] = file[2]
            upload = {"name": file[0], "mimetype": file[1], "size": len(file[2])}
            upload["url_private"] = f"http://{self.host}{path}"
            more |= {"subtype": "file_share", "files": [upload]}
        self.last = self.post(group or direct(who), user=who, text=text, **more)
        if group and mention:
            self.deliver("events_api", {"event": self.last | {"type": "app_mention"}})
        return self.last["ts"]

    def post(self, channel, **more):
        with self.lock:
            self.history[channel].append(message := {"type": "message", "ts": self.ts()} | more)
            self.deliver("events_api", {"event": (event := message | {"channel": channel})})
            return event

    def again(self):
        self.deliver("events_api", {"event": self.last})

    def press(self, who, seen, label):
        action = {"type": "button", "value": seen.buttons[label], "action_ts": self.ts()}
        where = {"user": {"id": who}, "channel": {"id": direct(who)}, "message": {}}
        self.deliver("interactive", where | {"type": "block_actions", "actions": [action]})

    def seen(self, where):
        return list(self.sent[direct(where)].values())

    def drop(self):
        for link in list(self.links):
            link.cut()

    def deliver(self, kind, payload):
        with self.lock:
            self.unacknowledged.add(number := f"e{next(self.numbers)}")
            if self.live:
                self.live.send({"type": kind, "envelope_id": number, "payload": payload})

    def talk(self, link, path):
        with self.lock:
            self.tickets.remove(path)
            link.send({"type": "hello", "num_connections": len(self.links)})
            self.live = link
        for answer in link:
            self.unacknowledged.discard(answer["envelope_id"])

    def answer(self, _, path, headers, body):
        token, method = headers["Authorization"], path.removeprefix("/api/")
        if path.startswith("/upload/"):
            self.uploads[path.removeprefix("/upload/")]["data"] = body
            return b"OK"
        if path in self.files:
            if token != f"Bearer {BOT_TOKEN}":
                raise Refusal(302, b"", {"Location": "/login"})
            return self.files[path]
        if token not in (f"Bearer {BOT_TOKEN}", f"Bearer {APP_TOKEN}"):
            raise refusal("invalid_auth")
        if (APP_TOKEN in token) != (method == "apps.connections.open"):
            raise refusal("not_allowed_token_type")
        self.calls.append((method, given := dict(parse_qsl(body.decode())), time.monotonic()))
        self.upset(method, given)
        with self.lock:
            return {"ok": True} | self.call(method, given)

    def call(self, method, given):
        channel, ts = given.get("channel") or given.get("channel_id"), given.get("ts")
        thread = {"thread_ts": given["thread_ts"]} if "thread_ts" in given else {}
        if method in ("chat.update", "chat.delete") and ts not in self.sent[channel]:
            raise refusal("message_not_found")
        match method:
            case "auth.test":
                return {"user": "paw", "user_id": BOT, "team_id": "T1"}
            case "apps.connections.open":
                self.tickets.add(path := f"/link/?ticket={next(self.numbers)}")
                return {"url": f"ws://{self.host}{path}"}
            case "users.conversations":
                return paged("channels", [{"id": c} for c in self.history if c[0] == "D"], given)
            case "conversations.history" | "conversations.replies":
                newer = [m for m in self.history[channel] if m["ts"] > given["oldest"]]
                found = [m for m in newer if m.get("thread_ts") == ts]
                first = [m for m in self.history[channel] if m["ts"] == ts]
                return paged("messages", first + found if ts else found[::-1], given)
            case "chat.postMessage":
                unfurls = {given.get("unfurl_links"), given.get("unfurl_media")} != {"false"}
                return self.show(channel, self.shown(given, unfurls=unfurls), thread)
            case "chat.update":
                seen, new = self.sent[channel][ts], self.shown(given, unfurls=True)
                seen.text, seen.edits = new.text, seen.edits + 1
                return {}
            case "chat.delete":
                del self.sent[channel][ts]
                return {}
            case "files.getUploadURLExternal":
                self.uploads[number := f"F{next(self.numbers)}"] = given
                return {"file_id": number, "upload_url": f"http://{self.host}/upload/{number}"}
            case "files.completeUploadExternal":
                upload = self.uploads.pop(json.loads(given["files"])[0]["id"])
                if len(upload["data"]) != int(upload["length"]):
                    raise refusal("file_not_found")
                return self.show(channel, Seen(file=(upload["filename"], upload["data"])), thread)
        raise refusal("unknown_method")

    def show(self, channel, seen, thread):
        ts = self.post(channel, user=BOT, bot_id="B1", text=seen.text, **thread)["ts"]
        self.sent[channel][ts] = seen
        return {"ts": ts}

    def shown(self, given, *, unfurls):
        text, buttons = given.get("text", ""), {}
        if not 0 < len(text) <= 4000:
            raise refusal("msg_too_long" if text else "no_text")
        for block in json.loads(given.get("blocks", "[]")):
            buttons |= {b["text"]["text"]: b["value"] for b in block.get("elements", ())}
            if section := block.get("text"):
                if len(text := section["text"]) > 3000:
                    raise refusal("invalid_blocks")
                self.faults += ["ping"] * ("@" in text and not section.get("verbatim"))
        if re.search("<[!@]", text) or given.get("link_names") or given.get("parse") == "full":
            self.faults.append("ping")
        if unfurls and ("<http" in text or ("://" in text and given.get("parse") != "none")):
            self.faults.append("unfurl")
        return Seen(html.unescape(text), buttons=buttons)


def direct(where):
    return re.sub("^U", "D", where)


def paged(key, found, given):
    end = (start := int(given.get("cursor", 0))) + PAGE
    return {
        key: found[start:end],
        "response_metadata": {"next_cursor": str(end) * (end < len(found))},
    }
